"""One app's calls as they were sent and billed. Causes and remedies both start from this."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from coldspot.caches.counted import counted_misses
from coldspot.caches.misses import Intact, Miss, Sign
from coldspot.caches.replay import AsSent
from coldspot.link.columns import Column, Columns, Flags, rows_of
from coldspot.link.first_edit import switch
from coldspot.link.steps import App, Sender, Step
from coldspot.model.calls import Usage
from coldspot.providers import Catalog, Rates, Rules
from coldspot.remedies.bill import Bill, Prices

Found = TypeVar("Found")
SeenIntact = Mapping[tuple[str, str], Intact]
"""By an app's key and a model. Bodies are replayed together, and have an empty key."""
_NO_USAGE, _FREE = Usage(), Rates(0, 0, 0, 0, 0)


class LinkedLog:
    """All calls that are judged together. Apps share a cache where they share a prefix."""

    def __init__(self, steps: Sequence[Step], catalog: Catalog, seen: SeenIntact) -> None:
        """`seen` is what a sample of the same apps showed."""
        self.steps, self.catalog, self._seen = steps, catalog, seen
        self.as_sent = AsSent([step for step in steps if step.body])
        self._found: dict[object, Any] = {}

    def usage(self, step: Step) -> Usage | None:
        """The log's figures or, for a body that has none, the replay's."""
        return step.usage or self.as_sent.usages.get(step)

    def rates(self, step: Step) -> Rates | None:
        """The prices of that usage. None where they are unknown."""
        if step.usage or not step.body:
            return step.rates
        return self.catalog.rates(step.call, self.as_sent.usages[step].input)

    def hit_rate(self, rules: Rules) -> float:
        """How often the bodies sent to this model hit an intact prefix."""
        return self.by_most_calls(self.as_sent.intact, "", rules).hit_rate(rules)

    def by_most_calls(self, own: Mapping[Rules, Intact], app: str, rules: Rules) -> Intact:
        """What these calls show or, if it has more that were intact, what the sample did."""
        both = own.get(rules, Intact()), self._seen.get((app, rules.model), Intact())
        return max(both, key=lambda each: each.proven + each.counted)

    def once(self, search: Callable[[Sequence[Step]], Found]) -> Found:
        """What a search across all apps finds, kept for the next app that asks."""
        if search not in self._found:
            self._found[search] = search(self.steps)
        found: Found = self._found[search]
        return found


class Traffic:
    def __init__(self, app: App, log: LinkedLog) -> None:
        self.app, self.log, self.calls = app, log, Columns(app.steps)
        self.requests = [log.as_sent.requests[step] for step in app.steps if step.body]
        """Its calls that have bodies."""
        self.counted = counted_misses(self.calls, log.catalog)

        self.usages = [step.usage or _NO_USAGE for step in app.steps]
        rates = [step.rates for step in app.steps]
        self.is_guessed = np.zeros(len(app.steps), np.bool_)
        """The log does not say what the cache served, and the replay stands in."""
        for request in self.requests:
            step, row = request.step, request.step.row
            if step.usage is None:
                self.usages[row], rates[row] = log.as_sent.usages[step], log.rates(step)
            elif step.is_replayed and _hides_its_hits(step, bool(request.markers)):
                self.usages[row] = replace(log.as_sent.usages[step], output=step.usage.output)
                self.is_guessed[row] = True

        self.is_priced: Flags = np.array(list(map(bool, rates))) & ~self.is_guessed
        """Other calls' dollars only serve to choose, and are never shown."""
        self.rates = [
            _FREE if step.is_neighbour else own or step.sender.nominal
            for step, own in zip(app.steps, rates, strict=True)
        ]
        self.prices = Prices.of(self.rates)
        self.billed = Bill.of(self.usages)._replace(is_intact=self._is_intact())

    def hit_rate(self, sender: Sender) -> float:
        """How often this sender's calls would hit, once nothing in them breaks the prefix."""
        if not sender.automatic:
            return 1.0
        intact = self.log.by_most_calls(self.counted.intact, self.app.key, sender.rules)
        return intact.hit_rate(sender.rules)

    def tokens_of(self, misses: Sequence[Miss]) -> Column:
        """The tokens that each call loses in these misses."""
        rows, tokens = rows_of([miss.step for miss in misses]), [miss.tokens for miss in misses]
        return np.bincount(rows, tokens, len(self.calls)).astype(np.float64)

    @cached_property
    def lapsed(self) -> Column:
        """By counts: the tokens that each call wrote again, and the long lifetime would keep."""
        return self.tokens_of(list(filter(is_lapsed, self.counted.misses)))

    @cached_property
    def output(self) -> Column:
        return np.array([usage.output for usage in self.usages], np.float64)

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
    usage = step.body and step.body.usage
    return bool(usage and not usage.cache_known) and (has_markers or not step.rules.uses_markers)
