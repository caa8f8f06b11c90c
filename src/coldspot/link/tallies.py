"""Verdicts that rest on counts over many calls, such as "this sender's entries expire early".

A batch may have too few of those calls. So it keeps its counts, and is told the whole log's verdict
where their sums give another.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple

from coldspot.link.heads import key_among
from coldspot.link.steps import App

Tally = Counter[Any]


class Claim(NamedTuple):
    test: Callable[[Tally], bool]
    subject: Hashable
    """It is equal in every batch."""


class Tallies:
    def __init__(self, settled: Mapping[Claim, bool], app_keys: Collection[str] = ()) -> None:
        """`app_keys` are those by which all batches know the apps that several have."""
        self._settled, self._app_keys = settled, app_keys
        self._counts: dict[Claim, Tally] = defaultdict(Counter)
        self._verdicts: set[tuple[Claim, bool]] = set()

    def key_of(self, app: App) -> str:
        return key_among(self._app_keys, app.key) or app.key

    def count(self, test: Callable[[Tally], bool], subject: Hashable, tally: Tally) -> None:
        """For the sake of other batches, where nothing in this one rests on the verdict."""
        self._counts[Claim(test, subject)].update(tally)

    def holds(self, test: Callable[[Tally], bool], subject: Hashable, tally: Tally) -> bool:
        """What the test says of this batch's tally, unless the whole log has settled it."""
        self.count(test, subject, tally)
        claim = Claim(test, subject)
        verdict = self._settled.get(claim, test(tally))
        self._verdicts.add((claim, verdict))
        return verdict

    def add(self, batch: "Tallies") -> None:
        for claim, tally in batch._counts.items():
            self._counts[claim].update(tally)
        self._verdicts |= batch._verdicts

    def overruled(self) -> dict[Claim, bool]:
        """The verdicts of the sums, where any batch had the opposite."""
        return {
            claim: not verdict
            for claim, verdict in self._verdicts
            if claim not in self._settled and claim.test(self._counts[claim]) != verdict
        }
