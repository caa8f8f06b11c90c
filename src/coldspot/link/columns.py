"""An app's steps as NumPy columns, with one row for each call."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter, is_
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from coldspot.link.first_edit import switch
from coldspot.link.steps import Sender, Step
from coldspot.model.calls import Clues

Column = NDArray[np.float64]
"""Tokens, seconds or dollars. An expected number of tokens need not be whole."""
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]
Value = TypeVar("Value")


class Distinct(Generic[Value]):
    """Objects that many rows share, such as their sender. Each is looked at only once."""

    def __init__(self, shared: Sequence[Value]) -> None:
        self.values = list(shared[:1])
        """In the order of their first rows."""
        self.numbers: Rows = np.zeros(len(shared), np.intp)
        """Of each row's value."""
        if shared and not all(map(is_, shared, repeat(shared[0]))):
            ids = list(map(id, shared))
            by_id = dict(zip(ids, shared, strict=True))
            numbers = {each: number for number, each in enumerate(by_id)}
            self.values, self.numbers[:] = list(by_id.values()), [numbers[each] for each in ids]

    def column(self, of_value: Callable[[Value], Any], kind: Any = None) -> NDArray[Any]:
        found: NDArray[Any] = np.array(list(map(of_value, self.values)), kind)[self.numbers]
        return found


class Columns:
    """Each is made when it is first asked for. The names mean what they do in `Step`."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self._senders = Distinct([step.sender for step in steps])
        self.senders, self.sender = self._senders.values, self._senders.numbers
        self.previous: Rows = np.array([s.previous.row if s.previous else -1 for s in steps], int)
        """-1 for an opening, so look a column up there only where `follows` holds."""
        self.follows: Flags = self.previous >= 0
        self.size: Column = np.array([step.size for step in steps], float)
        self.read: Column = np.array([step.read for step in steps], float)
        self.write: Column = np.array([step.write for step in steps], float)
        self.held: Column = np.array([step.held for step in steps], float)
        self.reply: Column = np.array([step.reply for step in steps], float)
        self.pause: Column = np.array([step.pause for step in steps], float)

    def __len__(self) -> int:
        return len(self.steps)

    def by_sender(self, value: Callable[[Sender], Any]) -> NDArray[Any]:
        """What holds for all calls of a sender, such as its model's minimum."""
        return self._senders.column(value)

    def flags_of(self, steps: Sequence[Step]) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        flags[rows_of(steps)] = True
        return flags

    def steps_where(self, flags: Flags) -> list[Step]:
        return [self.steps[row] for row in np.flatnonzero(flags).tolist()]

    def inherited(self, values: Flags, is_own: Flags) -> Flags:
        """Each call's own value or, where it has none, that of the last call before it that has."""
        source = np.where(is_own | ~self.follows, np.arange(len(self)), self.previous)
        while (further := source[source]).tobytes() != source.tobytes():
            source = further
        return values[source] & is_own[source]

    @cached_property
    def conversation(self) -> Rows:
        return np.array([step.conversation for step in self.steps], int)

    @cached_property
    def following(self) -> Rows:
        """The first call that follows each, or -1."""
        rows = np.flatnonzero(self.follows)
        before, first = np.unique(self.previous[rows], return_index=True)
        following = np.full(len(self), -1, np.intp)
        following[before] = rows[first]
        return following

    @cached_property
    def position(self) -> Rows:
        return np.array([step.position for step in self.steps], int)

    @cached_property
    def is_neighbour(self) -> Flags:
        return np.array([step.is_neighbour for step in self.steps], bool)

    @cached_property
    def time(self) -> Column:
        return np.array([step.time or 0.0 for step in self.steps], float)

    @cached_property
    def clues(self) -> Distinct[Clues]:
        return Distinct([step.call.clues for step in self.steps])

    @cached_property
    def is_user_turn(self) -> Flags:
        return self.clues.column(attrgetter("user_turn"), bool)

    @cached_property
    def wrote_long(self) -> Flags:
        return np.array([step.long for step in self.steps], bool)

    @cached_property
    def has_parent(self) -> Flags:
        """Whether the log itself names the call that each follows."""
        return np.array([bool(step.call.parent) for step in self.steps], bool)

    @cached_property
    def is_timed(self) -> Flags:
        return np.array([step.time is not None for step in self.steps], bool)

    @cached_property
    def has_body(self) -> Flags:
        return np.array([step.body is not None for step in self.steps], bool)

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
    return np.array([step.row for step in steps], np.intp)
