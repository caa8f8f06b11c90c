"""Price any set of remedies on one app."""

from collections.abc import Container, Iterable, Sequence
from copy import copy
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from coldspot.caches.misses import Miss
from coldspot.caches.request import Request
from coldspot.fixes.fix import Fixes
from coldspot.link.columns import rows_of
from coldspot.model.columns import Column, Rows
from coldspot.model.report import Risk
from coldspot.remedies.bill import Bill
from coldspot.remedies.editions import editions_of
from coldspot.remedies.remedy import Remedy, Rewrites, fixes_of
from coldspot.remedies.replayer import Replayer
from coldspot.remedies.traffic import Traffic

MOST_KEPT = 8
"""Bills. Remedies are tried one by one on top of the same few."""


class Unsaved(NamedTuple):
    """The misses that some remedies leave."""

    rows: Rows
    read: Column
    """What each of their calls reads."""
    dollars: float


class Trial:
    def __init__(
        self, traffic: Traffic, limit: Risk = "review", untouched: Container[int] = ()
    ) -> None:
        """Fixes are made within the `limit`, but not in the `untouched` conversations."""
        self.traffic, self.limit = traffic, limit
        self.replayer = Replayer(traffic, editions_of(traffic.requests, limit), untouched)
        self._bills: dict[tuple[Fixes, tuple[Remedy, ...]], Bill] = {}
        self._unsaved: dict[object, tuple[Sequence[Miss], Unsaved]] = {}

    def on(self, sample: Sequence[Request]) -> "Trial":
        """A trial that replays only these whole conversations. Its edits serve this one too."""
        other, editions = copy(self), self.replayer.editions
        numbers = (request.step.conversation for request in sample)
        other.replayer = Replayer(self.traffic, {each: editions[each] for each in numbers})
        other._bills, other._unsaved = {}, {}
        return other

    def bill(self, remedies: Iterable[Remedy]) -> Bill:
        """What the app would be billed: its bodies are replayed, and then each remedy applies."""
        ordered = sorted(remedies, key=attrgetter("order"))
        applied = tuple(remedy for remedy in ordered if not isinstance(remedy, Rewrites))
        return self._bill(fixes_of(ordered), applied)

    def costs(self, remedies: Iterable[Remedy]) -> Column:
        """What each call's input would cost."""
        return self.traffic.prices.costs(self.bill(remedies))

    def cost(self, remedies: Iterable[Remedy]) -> float:
        return float(self.costs(remedies).sum())

    def unsaved(self, remedies: Sequence[Remedy], misses: Sequence[Miss]) -> Unsaved:
        """It is kept, since each number of pings is offered for the very same list of misses."""
        if (key := (id(misses), *remedies)) not in self._unsaved:
            bill, traffic = self.bill(remedies), self.traffic
            left = [miss for miss in misses if bill.read[miss.step.row] <= miss.usage.read]
            rows = rows_of([miss.step for miss in left])
            read = np.array([miss.usage.read for miss in left], float)
            dollars = float(traffic.prices.over_a_hit(bill, traffic.tokens_of(left)).sum())
            self._unsaved[key] = misses, Unsaved(rows, read, dollars)
        return self._unsaved[key][1]

    def _bill(self, fixes: Fixes, applied: tuple[Remedy, ...]) -> Bill:
        if not applied:
            return self.replayer.bill(fixes)
        bill = self._bills.pop((fixes, applied), None)
        bill = bill or applied[-1].apply(self.traffic, self._bill(fixes, applied[:-1]))
        self._bills[fixes, applied] = bill
        if len(self._bills) > MOST_KEPT:
            del self._bills[next(iter(self._bills))]
        return bill
