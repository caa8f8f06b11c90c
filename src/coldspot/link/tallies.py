"""Verdicts that rest on counts over many calls, such as "this sender's entries expire early".

A batch may have too few of those calls, or unusual ones. So it is told its sample's verdicts, and
keeps its own counts. Where their sums give another verdict, all batches are judged again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple

from coldspot.link.heads import key_among
from coldspot.link.steps import App

Tally = Counter[Any]
Test = Callable[[Tally], bool]


class Claim(NamedTuple):
    test: Test
    subject: tuple[Hashable, ...]
    """It is equal in every batch."""


class Tallies:
    def __init__(self, settled: Mapping[Claim, bool], app_keys: Collection[str] = ()) -> None:
        """`app_keys` are those by which all batches know the apps that several have."""
        self._settled, self._app_keys = settled, app_keys
        self._counts: dict[Claim, Tally] = defaultdict(Counter)
        self._given: set[tuple[Claim, bool]] = set()

    def key_of(self, app: App) -> str:
        return key_among(self._app_keys, app.key) or app.key

    def count(self, test: Test, tally: Tally, *subject: Hashable) -> Callable[[], bool]:
        """Keeps a tally of this batch's own calls, and gives a function for the verdict.

        Call that only where something rests on it, since a wrong verdict costs another pass.
        """
        named = (self.key_of(each) if isinstance(each, App) else each for each in subject)
        claim = Claim(test, tuple(named))
        self._counts[claim] = tally

        def verdict() -> bool:
            holds = self._settled.get(claim, test(tally))
            self._given.add((claim, holds))
            return holds

        return verdict

    def holds(self, test: Test, tally: Tally, *subject: Hashable) -> bool:
        """What the test says of the tally, unless this batch was told the verdict."""
        return self.count(test, tally, *subject)()

    @property
    def verdicts(self) -> dict[Claim, bool]:
        """Of all these counts."""
        return {claim: claim.test(tally) for claim, tally in self._counts.items()}

    def add(self, batch: "Tallies") -> None:
        for claim, tally in batch._counts.items():
            self._counts[claim].update(tally)
        self._given |= batch._given

    def overruled(self) -> dict[Claim, bool]:
        """The verdicts of the sums, where any batch had the opposite."""
        sums = self.verdicts
        return {claim: sums[claim] for claim, given in self._given if given != sums[claim]}
