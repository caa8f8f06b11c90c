"""An app's steps as NumPy columns, with one row for each call."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coldspot.link.first_edit import switch
from coldspot.link.steps import Sender, Step
from coldspot.link.table import Steps
from coldspot.model.calls import Clues
from coldspot.model.columns import Column, Distinct, Flags, Groups, Rows, roots


class Columns:
    """Each is made when it is first asked for. The names mean what they do in `Step`."""

    def __init__(self, steps: Steps) -> None:
        table, at = self._table, self.position = steps.table, steps.positions
        self.app, self.steps, self._senders = table.app.at(at[0]), steps, table.sender[at]
        self.senders, self.sender = self._senders.values, self._senders.numbers
        self.follows: Flags = table.previous[at] >= 0
        self.previous: Rows = np.where(self.follows, np.searchsorted(at, table.previous[at]), -1)
        """-1 for an opening, so look a column up there only where `follows` holds."""
        self.size: Column = table.size[at].astype(float)
        self.read: Column = table.read[at].astype(float)
        self.write: Column = table.write[at].astype(float)
        self.held: Column = table.held[at].astype(float)
        self.reply: Column = table.reply[at].astype(float)
        self.conversation, self.is_neighbour = table.conversation[at], table.is_neighbour[at]
        self.wrote_long: Flags = table.long[at]
        self.cache_known: Flags = table.usage.cache_known[at]
        time = table.time[at]
        self.is_timed: Flags = ~np.isnan(time)
        self.time: Column = np.where(self.is_timed, time, 0.0)
        has_pause = self.follows & self.is_timed & self.is_timed[self.previous]
        self.pause: Column = np.where(has_pause, time - time[self.previous], 0.0)

    def __len__(self) -> int:
        return len(self.steps)

    def by_sender(self, value: Callable[[Sender], Any]) -> NDArray[Any]:
        """What holds for all calls of a sender, such as its model's minimum."""
        return self._senders.column(value)

    def by_terms(self, holds: Callable[[Step], bool], among: Flags) -> Flags:
        """Whether something holds of these calls that their sender, clues and prompt decide."""
        flags, rows = among.copy(), np.flatnonzero(among)
        prompts = self._table.call.prompt.numbers[self.position]
        alike = Groups(self.sender[rows], self.clues.numbers[rows], prompts[rows])
        flags[rows] = Distinct(list(self.steps.at(rows[alike.firsts])), alike.numbers).column(holds)
        return flags

    def own(self, flags: Flags) -> int:
        """How many of the flagged calls are no neighbours."""
        return int(np.count_nonzero(flags & ~self.is_neighbour))

    def flags_of(self, steps: Sequence[Step]) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        flags[rows_of(steps)] = True
        return flags

    def steps_where(self, flags: Flags) -> list[Step]:
        return list(self.steps.at(flags))

    def inherited(self, values: Flags, is_own: Flags) -> Flags:
        """Each call's own value or, where it has none, that of the last call before it that has."""
        source = roots(np.where(is_own, -1, self.previous))
        return values[source] & is_own[source]

    @cached_property
    def following(self) -> Rows:
        """The first call that follows each, or -1."""
        rows = np.flatnonzero(self.follows)
        before, first = np.unique(self.previous[rows], return_index=True)
        following = np.full(len(self), -1, np.intp)
        following[before] = rows[first]
        return following

    @cached_property
    def clues(self) -> Distinct[Clues]:
        return self._table.call.clues[self.position]

    @cached_property
    def is_user_turn(self) -> Flags:
        return self.clues.column(attrgetter("user_turn"), bool)

    @cached_property
    def has_parent(self) -> Flags:
        """Whether the log itself names the call that each follows."""
        return self._table.call.parent[self.position].is_set

    @cached_property
    def has_body(self) -> Flags:
        return self._table.body[self.position].is_set

    @cached_property
    def is_replayed(self) -> Flags:
        return self.has_body & (~self.follows | self.has_body[self.previous])

    @cached_property
    def is_counted(self) -> Flags:
        """Whether it is judged by its counts, for lack of its body or of the one before it."""
        return (self.size > 0) & ~self.is_replayed

    @cached_property
    def grew(self) -> Flags:
        return self.follows & (self.size >= (self.size + self.reply)[self.previous])

    @cached_property
    def is_compacted(self) -> Flags:
        return self.clues.column(attrgetter("compacted"), bool)

    @cached_property
    def is_switched(self) -> Flags:
        """Whether a part of the cache key changed since the call before."""
        efforts = self.clues.column(lambda clues: hash(clues.effort))
        differs = (self.sender != self.sender[self.previous]) | (efforts != efforts[self.previous])
        return self.flags_of(list(filter(switch, self.steps_where(self.follows & differs))))

    @cached_property
    def slack(self) -> Column:
        return self.by_sender(attrgetter("slack"))

    @cached_property
    def hides_writes(self) -> Flags:
        return self.by_sender(attrgetter("hides_writes"))

    @cached_property
    def has_long_lifetime(self) -> Flags:
        """Whether its model has one, which its counts would show."""
        return self.by_sender(lambda sender: bool(sender.rules.long) and not sender.hides_writes)

    def lifetime(self, long: Flags | bool) -> Column:
        """Seconds."""
        return np.where(long, *self._lifetimes)

    @cached_property
    def _lifetimes(self) -> tuple[Column, Column]:
        long = self.by_sender(lambda sender: sender.rules.lifetime(long=True).seconds)
        return long, self.by_sender(attrgetter("rules.short.seconds"))


def rows_of(steps: Sequence[Step]) -> Rows:
    if isinstance(steps, Steps):
        return steps.rows
    return np.array([step.row for step in steps], np.intp)
