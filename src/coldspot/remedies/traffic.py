"""One app's calls as they were sent and billed. Causes and remedies both start from this."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from coldspot.caches.counted import counted_misses
from coldspot.caches.hit_rates import ENOUGH_COUNTED, ENOUGH_PROVEN, HitRates
from coldspot.caches.misses import Miss, Sign
from coldspot.caches.replay import AsSent
from coldspot.link.columns import Columns, rows_of
from coldspot.link.first_edit import switch
from coldspot.link.steps import App, Sender, Step, body_of
from coldspot.link.table import Steps
from coldspot.link.tallies import Tallies
from coldspot.model.calls import Usage
from coldspot.model.columns import Column, Distinct, Flags
from coldspot.providers import Catalog, Rates
from coldspot.remedies.bill import Bill, Prices

Found = TypeVar("Found")
_FREE = Rates(0, 0, 0, 0, 0)


class LinkedLog:
    """All calls that are judged together. Apps share a cache where they share a prefix."""

    def __init__(self, steps: Steps, catalog: Catalog, tallies: Tallies) -> None:
        self.steps, self.catalog, self.tallies = steps, catalog, tallies
        self.as_sent = AsSent(list(steps.with_bodies))
        self.hit_rates = HitRates(self.as_sent.intact, ENOUGH_PROVEN, tallies, "bodies")
        self._found: dict[object, Any] = {}

        replayed = {step: own for step, own in self.as_sent.usages.items() if not step.usage}
        positions = [step.position for step in replayed]
        rates = [catalog.rates(step.call, usage.input) for step, usage in replayed.items()]
        self.usages = steps.table.usage.replaced(positions, list(replayed.values()))
        """The log's figures or, for a body that has none, the replay's."""
        self.prices = steps.table.rates.replaced(np.array(positions, int), Distinct.of(rates))
        """Those of that usage. None where they are unknown."""

    def usage(self, step: Step) -> Usage | None:
        return step.usage or self.as_sent.usages.get(step)

    def rates(self, step: Step) -> Rates | None:
        return self.prices.at(step.position)

    def once(self, search: Callable[[Steps], Found]) -> Found:
        """What a search across all apps finds, kept for the next app that asks."""
        if search not in self._found:
            self._found[search] = search(self.steps)
        found: Found = self._found[search]
        return found


class Traffic:
    def __init__(self, app: App, log: LinkedLog) -> None:
        self.app, self.log, self.calls = app, log, Columns(app.steps)
        calls, replayed = self.calls, log.as_sent.usages
        self.requests = [log.as_sent.requests[step] for step in app.steps.with_bodies]
        """Its calls that have bodies."""
        self.counted = counted_misses(calls, log.catalog, log.tallies)
        self._hit_rates = HitRates(self.counted.intact, ENOUGH_COUNTED, log.tallies, app)

        guessed = self._guessed = {
            step.row: replace(replayed[step], output=step.usage.output)
            for request in self.requests
            if (step := request.step).usage and _hides_its_hits(step, bool(request.markers))
        }
        """The log does not say what the cache served, and the replay stands in."""
        usages = log.usages[calls.position].replaced(list(guessed), list(guessed.values()))
        self.output: Column = usages.output.astype(float)
        self.billed = Bill.of(usages)._replace(is_intact=self._is_intact())

        rates = log.prices[calls.position]
        self.is_priced: Flags = rates.is_set
        """Other calls' dollars only serve to choose, and are never shown."""
        unpriced, lent = np.flatnonzero(~self.is_priced), np.flatnonzero(calls.is_neighbour)
        self.is_priced[list(guessed)] = False
        nominal = Distinct([sender.nominal for sender in calls.senders], calls.sender[unpriced])
        self.rates = rates.map(lambda own: own or _FREE).replaced(unpriced, nominal)
        self.rates = self.rates.replaced(lent, Distinct.same(_FREE, len(lent)))
        self.prices = Prices.of(self.rates)

    def usage(self, step: Step) -> Usage:
        """What a call with a body is billed."""
        return self._guessed.get(step.row) or step.usage or self.log.as_sent.usages[step]

    def hit_rate(self, sender: Sender) -> float:
        """How often this sender's calls would hit, once nothing in them breaks the prefix."""
        return self._hit_rates.of(sender.rules) if sender.automatic else 1.0

    def tokens_of(self, misses: Sequence[Miss]) -> Column:
        """The tokens that each call loses in these misses."""
        rows, tokens = rows_of([miss.step for miss in misses]), [miss.tokens for miss in misses]
        return np.bincount(rows, tokens, len(self.calls)).astype(np.float64)

    @cached_property
    def lapsed(self) -> Column:
        """By counts: the tokens that each call wrote again, and the long lifetime would keep."""
        return self.tokens_of(list(filter(is_lapsed, self.counted.misses)))

    def _is_intact(self) -> Flags:
        calls = self.calls
        expired = [miss.step for miss in self.counted.misses if miss.sign is Sign.EXPIRED]
        intact = calls.flags_of(expired) | (calls.read + calls.slack >= calls.held[calls.previous])
        for request in self.requests:
            if (body := request.step.body) and request.step.is_replayed:
                intact[request.step.row] = not (body.compacted or body.excused or body.edits)
        return intact & calls.follows & ~calls.is_compacted & ~calls.is_switched


def is_lapsed(miss: Miss) -> bool:
    """Whether the long lifetime would have prevented it."""
    step, long = miss.step, miss.step.rules.long
    if miss.sign is not Sign.EXPIRED or miss.long or not long or miss.pause > long.seconds:
        return False
    return not (step.sender.hides_writes or (step.previous and switch(step)))


def _hides_its_hits(step: Step, has_markers: bool) -> bool:
    usage = step.is_replayed and body_of(step).usage
    return bool(usage and not usage.cache_known) and (has_markers or not step.rules.uses_markers)
