"""Columns with one row for each call: numbers as NumPy arrays, and objects that rows share."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

Column = NDArray[np.float64]
"""Tokens, seconds or dollars. An expected number of tokens need not be whole."""
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]
"""Positions in a table. -1 is none."""

Value = TypeVar("Value")
Other = TypeVar("Other")


class Distinct(Generic[Value]):
    """A column of objects, such as routes. One that many rows share is looked at only once."""

    __slots__ = ("numbers", "values")

    def __init__(self, values: Sequence[Value], numbers: NDArray[np.integer]) -> None:
        self.values = values
        self.numbers: Rows = numbers.astype(np.intp, copy=False)
        """Of each row's value."""

    def __reduce__(self) -> tuple[Any, ...]:
        if len(self.values) == 1:
            return Distinct.same, (self.values[0], len(self.numbers))
        return Distinct, (self.values, self.numbers.astype(np.min_scalar_type(len(self.values))))

    @classmethod
    def of(cls, objects: Sequence[Value]) -> "Distinct[Value]":
        """Rows share a value where they hold the very same object."""
        if _is_constant(objects):
            return cls.each(objects)
        groups = Groups(np.fromiter(map(id, objects), np.intp, len(objects)))
        return cls([objects[at] for at in groups.firsts.tolist()], groups.numbers)

    @classmethod
    def each(cls, objects: Sequence[Value]) -> "Distinct[Value]":
        """For objects that rows rarely share, unless all do."""
        if _is_constant(objects):
            return cls(objects[:1], np.zeros(len(objects), np.intp))
        return cls(objects, np.arange(len(objects)))

    @classmethod
    def same(cls, value: Value, rows: int) -> "Distinct[Value]":
        return cls([value], np.zeros(rows, np.intp))

    def __getitem__(self, rows: Rows | Flags) -> "Distinct[Value]":
        """These rows, with only the values that they have."""
        if len(self.values) == 1:
            return Distinct(self.values, self.numbers[rows])
        numbers, is_used = self.numbers[rows], np.zeros(len(self.values), np.bool_)
        is_used[numbers] = True
        if len(used := np.flatnonzero(is_used)) == len(self.values):
            return Distinct(self.values, numbers)
        return Distinct([self.values[at] for at in used.tolist()], np.searchsorted(used, numbers))

    def at(self, row: int) -> Value:
        return self.values[self.numbers.item(row)]

    def tolist(self, rows: Rows) -> list[Value]:
        if len(self.values) == 1:
            return [self.values[0]] * len(rows)
        return list(map(self.values.__getitem__, self.numbers[rows].tolist()))

    def map(self, of_value: Callable[[Value], Other]) -> "Distinct[Other]":
        mapped = Distinct.of(list(map(of_value, self.values)))
        return Distinct(mapped.values, mapped.numbers[self.numbers])

    def column(self, of_value: Callable[[Value], Any], kind: Any = None) -> NDArray[Any]:
        return np.array(list(map(of_value, self.values)), kind).take(self.numbers)

    @property
    def is_set(self) -> Flags:
        """Whether each row's value is neither None nor empty."""
        return self.column(bool, bool)

    def kinds(self, key: Callable[[Value], Hashable] = lambda value: value) -> Rows:
        """A number for each row, which is the same where their values have equal keys."""
        numbers: dict[Hashable, int] = {}
        return self.column(lambda value: numbers.setdefault(key(value), len(numbers)), np.intp)

    def replaced(self, rows: Rows, others: "Distinct[Value]") -> "Distinct[Value]":
        """The column with other values in these rows."""
        numbers = self.numbers.copy()
        numbers[rows] = others.numbers + len(self.values)
        return Distinct([*self.values, *others.values], numbers)


class Ids:
    """A column of ASCII text in one array, where an empty text is none.

    Ids are as many as the rows and rarely read. As objects, they would be most of what it costs to
    move a table.
    """

    def __init__(self, texts: NDArray[np.bytes_]) -> None:
        self.texts = texts

    def __getitem__(self, rows: Rows | Flags) -> "Ids":
        return Ids(self.texts[rows])

    def at(self, row: int) -> str | None:
        return self.texts[row].decode() or None

    def tolist(self, rows: Rows) -> list[str | None]:
        return [text.decode() or None for text in self.texts[rows].tolist()]

    def as_objects(self) -> Distinct[str | None]:
        return Distinct.each(self.tolist(np.arange(len(self.texts))))


def _is_constant(objects: Sequence[object]) -> bool:
    return not objects or (objects[0] is objects[-1] and objects.count(objects[0]) == len(objects))


class Numbering(list[Value], Generic[Value]):
    """Distinct values, each of which a column holds by its position."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def numbers(self, values: Iterable[Value]) -> list[int]:
        """Their positions. Those that are new are added."""
        found = []
        for value in values:
            found.append(self._numbers.setdefault(value, len(self)))
            if found[-1] == len(self):
                self.append(value)
        return found


GroupKey = NDArray[Any] | Distinct[Any]


class Groups:
    """The rows that are equal in every key. Groups are numbered in the order of their first rows.

    The keys [7, 5, 7] and [0, 0, 0] give the `numbers` [0, 1, 0] and the `firsts` [0, 1].
    """

    def __init__(self, *keys: GroupKey) -> None:
        columns = [key.numbers if isinstance(key, Distinct) else key for key in keys]
        varying = [each for each in columns if (each != each[:1]).any()]
        count = len(columns[0])
        self._order = np.lexsort(varying) if varying else np.arange(count)
        self._opens: Flags = np.arange(count) == 0
        for column in varying:
            ordered = column[self._order]
            self._opens[1:] |= ordered[1:] != ordered[:-1]
        firsts = self._order[self._opens]
        self.firsts: Rows = np.sort(firsts)
        self.numbers: Rows = np.empty(count, np.intp)
        self.numbers[self._order] = np.searchsorted(self.firsts, firsts)[self._opens.cumsum() - 1]

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def before(self) -> Rows:
        """For each row, the one before it in its group."""
        before = np.empty(len(self.numbers), np.intp)
        before[self._order] = np.where(self._opens, -1, np.roll(self._order, 1))
        return before

    @cached_property
    def ranks(self) -> Rows:
        """For each row, how many are before it in its group."""
        ranks, places = np.empty(len(self.numbers), np.intp), np.arange(len(self.numbers))
        ranks[self._order] = places - np.maximum.accumulate(places * self._opens)
        return ranks

    def count(self, flags: Flags | None = None) -> Counts:
        """The rows of each group, or those of them that are flagged."""
        numbers = self.numbers if flags is None else self.numbers[flags]
        return np.bincount(numbers, minlength=len(self))

    def rows(self) -> list[Rows]:
        """Those of each group."""
        return np.split(np.argsort(self.numbers, kind="stable"), self.count().cumsum())[:-1]


class ColumnTable(Struct, eq=False):
    """A record of equally long columns. A column may be a table itself."""

    def __getitem__(self, rows: Rows | Flags) -> Self:
        return type(self)(*[column[rows] for column in astuple(self)])

    def in_order(self, rows: Rows) -> Self:
        """As indexing, where these are all its rows. They are often in that order already."""
        return self if (rows[1:] > rows[:-1]).all() else self[rows]


def joined(parts: Sequence[Any]) -> Any:
    """One column or table, with the rows of all these."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], ColumnTable):
        return type(parts[0])(*map(joined, zip(*map(astuple, parts), strict=True)))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if all(isinstance(part, Ids) for part in parts):
        return Ids(np.concatenate([part.texts for part in parts]))
    values: list[Any] = []
    numbers = []
    for part in (each.as_objects() if isinstance(each, Ids) else each for each in parts):
        is_same = len(part.values) == len(values) == 1 and part.values[0] == values[0]
        numbers.append(part.numbers if is_same else part.numbers + len(values))
        values += () if is_same else part.values
    return Distinct(values, np.concatenate(numbers))


def roots(previous: Rows) -> Rows:
    """For each row, the one at which its chain of `previous` rows ends. [-1, 0, 1] gives zeros."""
    found = np.where(previous < 0, np.arange(len(previous)), previous)
    while not np.array_equal(further := found[found], found):
        found = further
    return found
