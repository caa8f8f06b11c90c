"""What two sequences have in common, in linear time. They may be blocks, sentences or letters."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

Items = Sequence[Hashable]
_FEW = 24
"""So many items are compared sooner one by one than by halves."""


class Run(NamedTuple):
    """A stretch that both sequences hold."""

    old: int
    new: int
    length: int


def common_head(old: Items, new: Items, i: int = 0, j: int = 0) -> int:
    """How many items agree from `old[i]` and `new[j]` on. Bisection keeps the comparing in C."""
    low, high = 0, min(len(old) - i, len(new) - j)
    if high > 0 and old[i] != new[j]:
        return 0
    if old[i : i + high] == new[j : j + high]:
        return high
    while high - low > _FEW:
        middle = (low + high) // 2
        if old[i + low : i + middle] == new[j + low : j + middle]:
            low = middle
        else:
            high = middle
    differs = map(ne, old[i + low : i + high], new[j + low : j + high])
    return next(compress(count(low), differs), high)


def align(old: Items, new: Items) -> list[Run]:
    """The common runs in order, from the common head to the common tail, which may be empty.

    Only an item that is unique on both sides starts a run: "OK" says nothing about where it is.
    """
    head = common_head(old, new)
    runs = [Run(0, 0, head)]
    i = j = head
    if i < len(old) and j < len(new) and not set(old[i:]).isdisjoint(new[j:]):
        in_old, in_new = Counter(old[i:]), Counter(new[j:])
        places = dict(zip(new, range(len(new)), strict=True))
        probe = i
        while probe < len(old):
            item = old[probe]
            if in_old[item] == in_new.get(item) == 1 and places[item] >= j:
                back = common_head(old[i:probe][::-1], new[j : places[item]][::-1])
                i, j = probe - back, places[item] - back
                length = common_head(old, new, i, j)
                runs.append(Run(i, j, length))
                probe, i, j = i + length, i + length, j + length
            else:
                probe += 1
    tail = common_head(old[i:][::-1], new[j:][::-1])
    return [*runs, Run(len(old) - tail, len(new) - tail, tail)]
