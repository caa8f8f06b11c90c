"""How often a cache that promises nothing serves a prefix which is intact and live."""

from collections.abc import Callable, Hashable, Mapping

from msgspec import Struct

from coldspot.link.tallies import Tallies, Tally
from coldspot.providers import Rules

ENOUGH_PROVEN, ENOUGH_COUNTED = 5, 20
"""Calls on an intact prefix from which the log's own hit rate beats its model's usual one.

Bodies prove that a prefix was intact. Counts only suggest it, and leave out the habitual misses.
"""

Intact = Mapping[Rules, Tally]
"""For each model, such `calls`, with what they were `due` to read and what they did `read`."""


class HitRate(Struct, frozen=True):
    """Gives a tally's rate. 20 calls with 2 misses give 0.9, and too few calls the usual one."""

    fewest: int
    usual: float

    def __call__(self, tally: Tally) -> float:
        return tally["read"] / tally["due"] if tally["calls"] >= self.fewest else self.usual


class HitRates:
    """Those that the whole log shows. Calls that are all faulty cannot show their own."""

    def __init__(self, intact: Intact, fewest: int, tallies: Tallies, whose: Hashable) -> None:
        self._fewest, self._tallies, self._whose = fewest, tallies, whose
        self._rates = {rules: self._count(rules, tally) for rules, tally in intact.items()}

    def of(self, rules: Rules) -> float:
        if rules not in self._rates:
            self._rates[rules] = self._count(rules, Tally())
        return self._rates[rules]()

    def _count(self, rules: Rules, tally: Tally) -> Callable[[], float]:
        test = HitRate(self._fewest, rules.reliability)
        return self._tallies.count(test, tally, self._whose, rules.key)
