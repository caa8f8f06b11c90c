"""Remedies for a prefix that changes, where no rewrite of a body can be replayed."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from coldspot.caches.misses import Miss
from coldspot.link.columns import rows_of
from coldspot.link.steps import Step
from coldspot.model.calls import Usage
from coldspot.model.columns import Column
from coldspot.model.table import Usages
from coldspot.remedies.bill import Bill
from coldspot.remedies.remedy import Remedy
from coldspot.remedies.traffic import Traffic


class ReadAgain(Remedy, frozen=True):
    """End what made these calls miss. They then read what they lost, as often as any call does."""

    misses: Sequence[Miss]
    hit_rate: float | None = None
    """None: that of each call's sender."""

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        rate = traffic.calls.by_sender(traffic.hit_rate) if self.hit_rate is None else self.hit_rate
        return bill.reading(traffic.tokens_of(self.misses) * rate)


class KeepCleared(Remedy, frozen=True):
    """Have the server clear nothing. What it cleared is then written once, and read after that."""

    misses: Sequence[Miss]

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        calls, lost = traffic.calls, traffic.tokens_of(self.misses)
        cleared: Column = calls.clues.column(attrgetter("cleared"), float)
        earlier = np.minimum(cleared, cleared[calls.previous] * calls.follows)
        hit, newly = bill.reading(lost), cleared - earlier
        kept = hit._replace(
            read=hit.read + earlier,
            write=hit.write + newly,
            write_long=hit.write_long + newly * calls.wrote_long,
        )
        return kept.where(lost > 0, bill)


class Continue(Remedy, frozen=True):
    """Append a request to the conversation that it quotes, wherever that is cheaper."""

    steps: Sequence[Step]
    usages: Sequence[Usage]
    """What each would then be billed."""

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        continued = Bill._make(column.copy() for column in bill)
        for column, values in zip(continued, Bill.of(Usages.of(self.usages)), strict=True):
            column[rows_of(self.steps)] = values
        return continued.where(traffic.prices.costs(continued) < traffic.prices.costs(bill), bill)
