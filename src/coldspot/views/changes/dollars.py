"""What a change costs, and which fault that money goes to."""

from collections import Counter
from collections.abc import Collection

from coldspot.views.changes.hours import Hour, Hours, Level
from coldspot.views.view import DAY

EXPLAINS = 1 / 3
"""The share of a change's dollars by which a fault's losses must move to explain it."""


def extra_cost(before: Hour, after: Hour) -> float:
    """What the later calls cost, over what they would have had each kind hit as before."""
    read = 0.0
    for kind, sample in after.samples.items():
        earlier = before.samples.get(kind, sample)
        read += sample.readable * earlier.read / earlier.readable
    hit_rate = read / after.input
    as_before = hit_rate * after.paid_read + (1 - hit_rate) * after.paid_uncached * _premium(before)
    return after.paid - as_before


def _premium(hour: Hour) -> float:
    """What a token that was not read cost, as a multiple of plain input."""
    plain = (1 - hour.hit_rate) * hour.paid_uncached
    return (hour.paid - hour.hit_rate * hour.paid_read) / plain if plain else 1.0


def _per_dollar(dollars: float, hour: Hour) -> float:
    """For each dollar that the input would have cost with no cache."""
    return dollars / hour.paid_uncached if hour.paid_uncached else 0.0


def explanation(before: Hour, after: Hour) -> int | None:
    """The number of the fault that came with a drop, or went with a rise."""
    better, worse = sorted((before, after), key=lambda hour: -hour.hit_rate)
    whole = _per_dollar(worse.paid, worse) - _per_dollar(better.paid, better)
    moved = {
        fault: _per_dollar(loss, worse) - _per_dollar(better.losses.get(fault, 0.0), better)
        for fault, loss in worse.losses.items()
    }
    fault = max(moved, key=moved.__getitem__, default=None)
    return fault if fault is not None and moved[fault] > max(0.0, EXPLAINS * whole) else None


def days_of(hours: Hours, level: Level, days: Collection[float]) -> float:
    """The log's dates that a level spans. The first and last count by its share of their tokens."""
    first, last = level[0] // DAY, level[-1] // DAY
    inside, whole = Counter[int](), Counter[int]()
    for start, hour in hours.items():
        whole[start // DAY] += hour.input
        inside[start // DAY] += hour.input if level[0] <= start <= level[-1] else 0
    ends = sum(inside[day] / whole[day] for day in {first, last})
    return ends + sum(first < day < last for day in days)
