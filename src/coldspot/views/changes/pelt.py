"""Change points by PELT (Killick, Fearnhead and Eckley, 2012), with a quasi-binomial cost.

It finds the cuts that minimise the cost of the segments plus a penalty for each cut. A series has
several columns of scores from 0 to 1, and each column has its own mean in each segment.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import log

IN_DOUBT = 4
"""A cut that costs this much more than the best is a seventh as likely."""

Cell = tuple[int, float]
"""How many scores, and their sum."""


class Series:
    def __init__(self, rows: Sequence[Sequence[Cell]]) -> None:
        columns = [column for column in zip(*rows, strict=True) if any(n for n, _ in column)]
        self._sums = [
            ([0, *accumulate(n for n, _ in column)], [0.0, *accumulate(s for _, s in column)])
            for column in columns
        ]

    def cost(self, start: int, stop: int) -> float:
        """Twice the negative log-likelihood of these rows, as if each score were a coin's toss.

        No score between 0 and 1 varies more than a coin of the same mean, so this errs on the side
        of calling a difference chance.
        """
        cost = 0.0
        for counts, scores in self._sums:
            count, hits = counts[stop] - counts[start], scores[stop] - scores[start]
            if 0 < hits < count:
                cost -= hits * log(hits / count) + (count - hits) * log((count - hits) / count)
        return 2 * cost

    def gain(self, start: int, cut: int, stop: int) -> float:
        return self.cost(start, stop) - self.cost(start, cut) - self.cost(cut, stop)

    def shift(self, start: int, cut: int, stop: int) -> float:
        """Of the mean, in the column where it stands out most."""
        return max(self._shifts(start, cut, stop), default=(0.0, 0.0))[1]

    def _shifts(self, start: int, cut: int, stop: int) -> Iterator[tuple[float, float]]:
        for counts, scores in self._sums:
            before, after = counts[cut] - counts[start], counts[stop] - counts[cut]
            if before and after:
                was = (scores[cut] - scores[start]) / before
                shift = (scores[stop] - scores[cut]) / after - was
                yield shift**2 * before * after / (before + after), shift

    def likely_cuts(self, start: int, stop: int) -> list[int]:
        """Where one cut may lie, the likeliest first. Of equals, the latest comes first."""
        cuts = range(stop - 1, start, -1)
        costs = {cut: round(self.cost(start, cut) + self.cost(cut, stop), 6) for cut in cuts}
        limit = min(costs.values()) + IN_DOUBT
        return sorted((cut for cut in cuts if costs[cut] < limit), key=costs.__getitem__)


def pelt(series: Series, places: Sequence[int], penalty: float) -> list[int]:
    """The best cuts among `places`, whose first and last are the ends. They are returned too."""
    first, *others = places
    least = {first: 0.0}
    cuts = {first: [first]}
    candidates = [first]
    for stop in others:
        costs = {start: least[start] + series.cost(start, stop) for start in candidates}
        best = min(costs, key=costs.__getitem__)
        least[stop], cuts[stop] = costs[best] + penalty, [*cuts[best], stop]
        # A start that is a whole penalty behind can never be the best again.
        candidates = [start for start in candidates if costs[start] < least[stop]] + [stop]
    return cuts[places[-1]]
