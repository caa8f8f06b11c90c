"""Calls as columns. Most calls of a large log of counts never become objects."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import astuple

from coldspot.model.calls import Call, Clues, Prompt, Route, Sent, Usage
from coldspot.model.columns import (
    Column,
    ColumnTable,
    Counts,
    Distinct,
    Flags,
    GroupKey,
    Groups,
    Ids,
    Rows,
)

Value = TypeVar("Value")
_NO_USAGE = Usage(cache_known=False)
_RARELY_SHARED = ("id", "parent", "response_id", "request_id", "first_byte", "first_token")


class Usages(ColumnTable):
    """The fields mean what they do in `Usage`. A call without one has zeros."""

    uncached: Counts
    read: Counts
    write: Counts
    write_long: Counts
    output: Counts
    cache_known: Flags
    lifetime_known: Flags
    is_set: Flags

    @classmethod
    def of(cls, usages: Sequence[Usage | None]) -> "Usages":
        own = [usage or _NO_USAGE for usage in usages]
        return cls(
            np.array([usage.uncached for usage in own], np.int64),
            np.array([usage.read for usage in own], np.int64),
            np.array([usage.write for usage in own], np.int64),
            np.array([usage.write_long for usage in own], np.int64),
            np.array([usage.output for usage in own], np.int64),
            np.array([usage.cache_known for usage in own], bool),
            np.array([usage.lifetime_known for usage in own], bool),
            np.array([usage is not None for usage in usages], bool),
        )

    @property
    def input(self) -> Counts:
        return self.uncached + self.read + self.write

    def tolist(self, rows: Rows) -> list[Usage | None]:
        *fields, is_set = (column[rows].tolist() for column in astuple(self))
        usages = zip(map(Usage, *fields), is_set, strict=True)
        return [usage if is_there else None for usage, is_there in usages]

    def replaced(self, rows: Sequence[int], usages: Sequence[Usage | None]) -> "Usages":
        """The table with other usages in these rows."""
        if not rows:
            return self
        columns = [column.copy() for column in astuple(self)]
        for column, values in zip(columns, astuple(Usages.of(usages)), strict=True):
            column[rows] = values
        return Usages(*columns)


class CallTable(ColumnTable):
    """The fields are those of a `Call`, in the same order. A time of NaN is none."""

    file: Distinct[str]
    line: Counts
    model: Distinct[str]
    route: Distinct[Route]
    usage: Usages
    prompt: Distinct[Prompt | None]
    time: Column
    first_byte: Distinct[float | None]
    id: Distinct[str | None] | Ids
    session: Distinct[str | None]
    task: Distinct[str | None]
    parent: Distinct[str | None]
    labels: Distinct[Mapping[str, str]]
    clues: Distinct[Clues]
    origin: Distinct[str | None]
    framework: Distinct[str | None]
    request: Distinct[Sent | None]
    response_id: Distinct[str | None] | Ids
    request_id: Distinct[str | None] | Ids
    first_token: Distinct[float | None]

    @classmethod
    def of(cls, calls: "Sequence[Call] | CallTable") -> "CallTable":
        if isinstance(calls, CallTable):
            return calls
        names = Call.__struct_fields__
        fields = dict.fromkeys(names, ()) | dict(zip(names, zip(*map(astuple, calls))))  # noqa: B905
        return cls(
            line=np.array(fields.pop("line"), np.int64),
            usage=Usages.of(fields.pop("usage")),
            time=np.array(fields.pop("time"), np.float64),
            **{name: Distinct.each(fields.pop(name)) for name in _RARELY_SHARED},
            **{name: Distinct.of(values) for name, values in fields.items()},
        )

    def __len__(self) -> int:
        return len(self.line)

    @property
    def has_body(self) -> Flags:
        """Whether the log has each call's request as it was sent."""
        return self.prompt.column(lambda prompt: prompt is not None and prompt.faithful, bool)

    @property
    def task_or_session(self) -> Distinct[str | None]:
        rows = np.flatnonzero(self.task.is_set)
        return self.session.replaced(rows, self.task[rows])

    def tolist(self, rows: Rows | None = None) -> list[Call]:
        """The calls in these rows, or in all, as new objects."""
        rows = np.arange(len(self)) if rows is None else rows
        fields = {name: getattr(self, name) for name in self.__struct_fields__}
        del fields["line"], fields["time"]
        lists = {name: column.tolist(rows) for name, column in fields.items()}
        lists |= {"line": self.line[rows].tolist(), "time": or_none(self.time[rows])}
        return list(map(Call, *map(lists.__getitem__, Call.__struct_fields__)))

    def by(self, value: Callable[[Call], Value], *keys: GroupKey) -> Distinct[Value]:
        """What a function gives for each call, if that depends on these keys alone."""
        groups = Groups(*keys)
        return Distinct(self.tolist(groups.firsts), groups.numbers).map(value)


def or_none(times: Column) -> list[float | None]:
    """With None for NaN."""
    listed: list[float | None] = np.where(np.isnan(times), None, times).tolist()  # type: ignore[call-overload]
    return listed
