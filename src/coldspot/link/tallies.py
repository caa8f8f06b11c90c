"""Verdicts that rest on counts over many calls, such as "this sender's entries expire early".

A batch may have too few of those calls, or unusual ones. So it is told its sample's verdicts, and
keeps its own counts. Where their sums give another verdict, all batches are judged again.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cache
from math import isclose
from typing import Any, NamedTuple, TypeVar, cast

from coldspot.link.heads import key_among
from coldspot.link.steps import App

Tally = Counter[Any]
Answer = TypeVar("Answer", bound=float)
"""Yes or no, or a rate."""
Test = Callable[[Tally], Answer]
CLOSE = 0.005
"""The share by which a rate or a saving may be off, and not be worth another pass."""


class Claim(NamedTuple):
    test: Test[float]
    subject: tuple[Hashable, ...]
    """It is equal in every batch."""


class TallySums(NamedTuple):
    """The tallies of one batch, or the sums of several."""

    tallies: dict[Claim, Tally]
    given: set[tuple[Claim, float]]
    """The verdicts on which something rests."""

    def add(self, other: "TallySums") -> None:
        for claim, tally in other.tallies.items():
            self.tallies.setdefault(claim, Tally()).update(tally)
        self.given.update(other.given)

    def verdicts(self) -> dict[Claim, float]:
        return {claim: claim.test(tally) for claim, tally in self.tallies.items()}

    def overruled(self) -> dict[Claim, float]:
        """The verdicts of these sums, where any batch had another."""
        sums = self.verdicts()
        wrong = (c for c, given in self.given if not isclose(given, sums[c], rel_tol=CLOSE))
        return {claim: sums[claim] for claim in wrong}


class Tallies:
    def __init__(self, told: Mapping[Claim, float], app_keys: Collection[str] = ()) -> None:
        """`app_keys` are those by which all batches know the apps that several have."""
        self._told, self._app_keys = told, app_keys
        self._own: dict[Hashable, tuple[Claim, Tally]] = {}
        """An app may be asked twice, and counts once. Two apps may have one key, and add up."""
        self._given: set[tuple[Claim, float]] = set()

    def key_of(self, app: App) -> str:
        return key_among(self._app_keys, app.key) or app.key

    def count(self, test: Test[Answer], tally: Tally, *subject: Hashable) -> Callable[[], Answer]:
        """Keeps a tally of this batch's own calls, and gives a function for the verdict.

        Call that only where something rests on it, since a wrong verdict costs another pass.
        """
        named = (self.key_of(each) if isinstance(each, App) else each for each in subject)
        claim = Claim(test, tuple(named))
        self._own[test, subject] = claim, tally

        @cache
        def verdict() -> Answer:
            given = self._told.get(claim, test(tally))
            self._given.add((claim, given))
            return cast(Answer, given)

        return verdict

    def holds(self, test: Test[bool], tally: Tally, *subject: Hashable) -> bool:
        """What the test says of the tally, unless this batch was told the verdict."""
        return self.count(test, tally, *subject)()

    def sums(self) -> TallySums:
        """Without the tallies of nothing on which nothing rests."""
        sums, asked = TallySums({}, self._given), {claim for claim, _ in self._given}
        for claim, tally in self._own.values():
            if claim in asked or any(tally.values()):
                sums.add(TallySums({claim: tally}, set()))
        return sums
