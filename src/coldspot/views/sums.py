"""Figures of the shards of a log that add up to those of the whole log.

A view has two halves. One sums up a shard, on any worker, in a record that is small however many
calls the shard has. The other words the merged record. To add a figure, add a field.

A record may hold an `App`, also as a key, but ask for its name, key or labels only in the second
half: by then it stands for the app in the whole log, and has no steps.
"""

from collections.abc import Iterable
from math import inf
from typing import Any, Generic, TypeVar

from msgspec import Struct

from coldspot.model.report import Window
from coldspot.views.view import DAY, moment

Sums = TypeVar("Sums")
Value = TypeVar("Value")


def merge(ours: Sums, theirs: Sums) -> Sums:
    """Numbers add, flags and sets unite, and dicts and Structs merge entry by entry.

    Anything else has a `+` of its own. Neither argument is of use afterwards.
    """
    merged: Any = ours
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    if isinstance(ours, bool | set):
        merged |= theirs
    elif isinstance(theirs, dict):
        for key, value in theirs.items():
            merged[key] = merge(merged.get(key), value)
    elif isinstance(ours, Struct) and not hasattr(ours, "__add__"):
        names = ours.__struct_fields__
        merged = type(ours)(**{n: merge(getattr(ours, n), getattr(theirs, n)) for n in names})
    else:
        merged += theirs
    return merged  # type: ignore[no-any-return]


class Least(Struct, Generic[Value]):
    """Of all the values in all shards, the few of lowest rank."""

    by_rank: dict[Any, Value]
    most: int = 1

    def __post_init__(self) -> None:
        self.by_rank = {rank: self.by_rank[rank] for rank in sorted(self.by_rank)[: self.most]}

    def __add__(self, other: "Least[Value]") -> "Least[Value]":
        return Least(other.by_rank | self.by_rank, self.most)

    @property
    def values(self) -> list[Value]:
        return list(self.by_rank.values())

    @property
    def first(self) -> Value:
        return self.values[0]


class Span(Struct):
    """When some calls were made."""

    start: float
    end: float
    days: set[float]

    @classmethod
    def of(cls, times: Iterable[float | None]) -> "Span":
        known = [time for time in times if time is not None]
        days = {time // DAY for time in known}
        return cls(min(known, default=inf), max(known, default=-inf), days)

    def __add__(self, other: "Span") -> "Span":
        return Span(min(self.start, other.start), max(self.end, other.end), self.days | other.days)

    @property
    def window(self) -> Window:
        if not self.days:
            return Window(None, None)
        return Window(moment(self.start), moment(self.end), len(self.days))
