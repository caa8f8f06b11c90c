"""All steps of a batch as columns, of which a `Step` is made only when it is asked for."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, overload

import numpy as np

from coldspot.link.loose import LooseBody
from coldspot.link.steps import NO_STEPS, App, Body, Sender, Step
from coldspot.model.columns import Column, ColumnTable, Counts, Distinct, Flags, Groups, Rows
from coldspot.model.table import CallTable, Usages, or_none
from coldspot.providers import Rates, Rules


class StepTable(ColumnTable):
    """The fields mean what they do in `Step`. Only the linker changes them."""

    call: CallTable
    number: Counts
    app: Distinct[App]
    sender: Distinct[Sender]
    usage: Usages
    rates: Distinct[Rates | None]
    time: Column
    """NaN where the call has none."""
    size: Counts
    read: Counts
    write: Counts
    held: Counts
    reply: Counts
    long: Flags
    body: Distinct[LooseBody | None]
    previous: Rows
    conversation: Counts
    is_neighbour: Flags

    def __len__(self) -> int:
        return len(self.number)

    @property
    def rules(self) -> Distinct[Rules]:
        return self.sender.map(attrgetter("rules"))

    @property
    def follows(self) -> Flags:
        return self.previous >= 0

    @property
    def pause(self) -> Column:
        seconds = self.time - self.time[self.previous]
        return np.where(self.follows & ~np.isnan(seconds), seconds, 0.0)

    def by_sender(self, name: str) -> Any:
        """A column of what holds for all calls of a sender, such as "rules.minimum"."""
        return self.sender.column(attrgetter(name))


class Steps(Sequence[Step]):
    """Some of a table's steps. A position gives the same object each time."""

    def __init__(self, maker: "_StepMaker", positions: Rows) -> None:
        self._maker, self.table, self.positions = maker, maker.table, positions

    @classmethod
    def of(cls, table: StepTable) -> "Steps":
        return cls(_StepMaker(table), np.arange(len(table)))

    def at(self, rows: Rows | Flags | list[int]) -> "Steps":
        return Steps(self._maker, self.positions[rows])

    def own(self, but: Sequence[int] = ()) -> "Steps":
        """Without the neighbours, and the steps with these numbers."""
        table, at = self.table, self.positions
        return self.at(~(table.is_neighbour[at] | np.isin(table.number[at], but)))

    @property
    def with_bodies(self) -> "Steps":
        return self.at(self._maker.has_body[self.positions])

    @property
    def rows(self) -> Rows:
        """The `row` of each."""
        return self._maker.row[self.positions]

    @cached_property
    def _all(self) -> list[Step]:
        return self._maker.steps(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Step]:
        return iter(self._all)

    @overload
    def __getitem__(self, at: int) -> Step: ...
    @overload
    def __getitem__(self, at: slice) -> list[Step]: ...
    def __getitem__(self, at: int | slice) -> Step | list[Step]:
        if isinstance(at, slice):
            return self._maker.steps(self.positions[at])
        return self._maker.made[self.positions[at]] or self._maker.steps(self.positions[[at]])[0]

    def forget(self) -> None:
        """Let go of all the table's steps. They refer to their apps, and those to them."""
        self._maker.made.clear()
        for app in self.table.app.values:
            app.steps = NO_STEPS


class _StepMaker:
    def __init__(self, table: StepTable) -> None:
        self.table, self.has_body, self._pause = table, table.body.is_set, table.pause
        self.row: Rows = Groups(table.app).ranks
        self.made: list[Any] = [None] * (len(table) + 1)
        """By position. The last stays None, for the position -1."""
        self._is_made = np.arange(len(table) + 1) == len(table)
        self.steps(np.flatnonzero(self.has_body))

    def steps(self, positions: Rows) -> list[Step]:
        """A step holds the one before it, so that is made first."""
        is_new, wanted = np.zeros_like(self._is_made), positions
        while len(wanted := wanted[~self._is_made[wanted]]):
            self._is_made[wanted] = is_new[wanted] = True
            wanted = self.table.previous[wanted]
        if len(new := np.flatnonzero(is_new)):
            for step in self._new_steps(new):
                self.made[step.position] = step
        return list(map(self.made.__getitem__, positions.tolist()))

    def _new_steps(self, at: Rows) -> Iterator[Step]:
        """One at a time, since each may refer to any before it."""
        table, bodies = self.table, self.table.body.tolist(at)
        others = iter(table.call.tolist(at[~self.has_body[at]]))
        senders = table.sender.tolist(at)
        counts = table.size, table.read, table.write, table.held, table.reply, table.long
        return map(
            Step,
            [body.layout.call if body else next(others) for body in bodies],
            table.number[at].tolist(),
            at.tolist(),
            self.row[at].tolist(),
            table.app.tolist(at),
            senders,
            [sender.rules for sender in senders],
            table.usage.tolist(at),
            table.rates.tolist(at),
            or_none(table.time[at]),
            *[column[at].tolist() for column in counts],
            (body and self._settled(body) for body in bodies),
            map(self.made.__getitem__, table.previous[at].tolist()),
            table.conversation[at].tolist(),
            self._pause[at].tolist(),
            table.is_neighbour[at].tolist(),
        )

    def _settled(self, body: LooseBody) -> Body:
        return Body(
            layout=body.layout,
            usage=body.usage,
            closest=self.made[body.closest.position] if body.closest else None,
            continues=body.continues,
            runs=body.runs,
            edits=body.edits,
            compacted=body.compacted,
            excused=body.excused,
            is_certain=body.is_certain,
        )
