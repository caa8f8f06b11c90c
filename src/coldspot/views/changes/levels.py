"""Cut an app's hours into levels: stretches over which its hit rate holds steady.

Weekends are held against weekends. So a drop that touches only them, from the log's first on,
passes for the app's habit.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median_low

from coldspot.views.changes.hours import HOUR, CallKind, Hours, Level
from coldspot.views.changes.labels import arrives
from coldspot.views.changes.pelt import Cell, Series, pelt
from coldspot.views.view import DAY

PENALTY = 12
"""What a cut must gain. benchmarks/changes.py counts the false alarms and finds that result."""
SHIFT = 0.10
"""The least shift of a hit rate that is worth an alarm."""
HIGH, SHIFT_WHEN_HIGH = 0.90, 0.05
"""Above this hit rate, so small a drop already adds a quarter to the cost of the input."""
LASTING = 18 * HOUR
"""From a level's first hour to its last, on two dates. An outage or a nightly batch is shorter."""
FEWEST_CONVERSATIONS = 3
"""Conversations in a level, counted hour by hour. One or two may just be odd."""
FEWEST_DAYS = 3
"""With calls. A change needs two before it, and one of its own."""
_MEDIAN_GAIN = 0.455
"""That of a cut between two days that differ by chance alone: the median of chi-square."""
_SATURDAY = 2
"""Days after 1 January 1970, a Thursday."""


def levels(hours: Hours) -> list[Level]:
    """Each differs from the one before. All are lasting but perhaps the last, which is young."""
    starts = sorted(hours)
    days = [at for at, start in enumerate(starts) if not at or start // DAY > starts[at - 1] // DAY]
    if len(days) < FEWEST_DAYS:
        return [starts]
    days.append(len(starts))
    has_weekends = len({_week(start) for start in starts if _is_weekend(start)}) > 1
    line = Timeline(hours, starts, has_weekends)
    penalty = PENALTY * _dispersion(line.like_for_like, days)
    cuts = pelt(line.like_for_like, days, penalty)
    while len(cuts) > 2:
        line.move_to_the_hour(cuts)
        weak = [each for each in _neighbours(cuts) if not line.is_shift(*each, penalty)]
        brief = [(a, b) for a, b in pairwise(cuts[:-1]) if not is_lasting(hours, line.starts[a:b])]
        if weak:
            cuts.remove(min(weak, key=lambda each: line.like_for_like.gain(*each))[1])
        elif brief:  # It belongs to neither side, and the two may be one level without it.
            start, stop = brief[0]
            line = Timeline(hours, line.starts[:start] + line.starts[stop:], has_weekends)
            cuts = [cut - (stop - start) * (cut > start) for cut in cuts if cut != stop]
        else:
            break
    line.move_to_a_new_label(cuts)
    return [line.starts[start:stop] for start, stop in pairwise(cuts)]


def is_lasting(hours: Hours, level: Level) -> bool:
    first, last = level[0], level[-1]
    scores = sum(sample.count for at in level for sample in hours[at].samples.values())
    return last - first >= LASTING and last // DAY > first // DAY and scores >= FEWEST_CONVERSATIONS


def least_shift(one: float, other: float) -> float:
    """Between two hit rates."""
    return SHIFT_WHEN_HIGH if max(one, other) > HIGH else SHIFT


class Timeline:
    """Some hours in their order. A cut is the position of the first hour after it."""

    def __init__(self, hours: Hours, starts: list[int], has_weekends: bool) -> None:
        self.starts, self._hours = starts, hours
        self._plain = Series([self._row(start, False) for start in starts])
        self.like_for_like = Series([self._row(start, has_weekends) for start in starts])
        """Where the log has several weekends, they are held only against each other."""
        self._input = [0, *accumulate(hours[start].input for start in starts)]
        self._read = [0, *accumulate(hours[start].read for start in starts)]

    def move_to_the_hour(self, cuts: list[int]) -> None:
        for at in range(1, len(cuts) - 1):
            cuts[at] = self._plain.likely_cuts(cuts[at - 1], cuts[at + 1])[0]

    def move_to_a_new_label(self, cuts: list[int]) -> None:
        """Few calls leave the hour in doubt. A release within that doubt settles it."""
        for at in range(1, len(cuts) - 1):
            start, stop = cuts[at - 1], cuts[at + 1]
            for cut in self._plain.likely_cuts(start, stop):
                if arrives(self._hours, self.starts[start:cut], self.starts[cut:stop]):
                    cuts[at] = cut
                    break

    def is_shift(self, start: int, cut: int, stop: int, penalty: float) -> bool:
        """It is beyond chance, it is large, and it is there within the kinds of call too."""
        before, after = self._hit_rate(start, cut), self._hit_rate(cut, stop)
        shift, least = after - before, least_shift(before, after)
        own = self.like_for_like.shift(start, cut, stop)
        is_large = abs(shift) >= least and own * shift > 0 and abs(own) >= least / 2
        return is_large and self.like_for_like.gain(start, cut, stop) > penalty

    def _hit_rate(self, start: int, stop: int) -> float:
        return (self._read[stop] - self._read[start]) / (self._input[stop] - self._input[start])

    def _row(self, start: int, weekends_apart: bool) -> list[Cell]:
        row = [(0, 0.0)] * (2 * len(CallKind))
        offset = len(CallKind) if weekends_apart and _is_weekend(start) else 0
        for kind, sample in self._hours[start].samples.items():
            row[offset + kind] = sample.count, sample.score
        return row


def _neighbours(cuts: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    return zip(cuts, cuts[1:], cuts[2:], strict=False)


def _dispersion(series: Series, days: Sequence[int]) -> float:
    """How many times more than by chance one day differs from the next, as a busy app's do."""
    return max(1.0, median_low(series.gain(*each) for each in _neighbours(days)) / _MEDIAN_GAIN)


def _week(time: int) -> int:
    return (time // DAY - _SATURDAY) // 7


def _is_weekend(time: int) -> bool:
    return (time // DAY - _SATURDAY) % 7 < 2
