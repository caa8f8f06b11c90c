"""An app's steps as NumPy columns, with one row for each call."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coldspot.link.first_edit import switch
from coldspot.link.steps import Sender, Step

Column = NDArray[np.float64]
"""Tokens, seconds or dollars. An expected number of tokens need not be whole."""
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]


class Columns:
    """Each is made when it is first asked for. The names mean what they do in `Step`."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        numbers: dict[Sender, int] = {}
        self.sender: Rows = self._of(lambda s: numbers.setdefault(s.sender, len(numbers)), np.intp)
        self.senders = list(numbers)
        self.previous: Rows = self._of(lambda s: s.previous.row if s.previous else -1, np.intp)
        """-1 for an opening, so look a column up there only where `follows` holds."""
        self.follows: Flags = self.previous >= 0
        self.size, self.read, self.write, self.held, self.reply, self.pause = (
            self.number(name) for name in ("size", "read", "write", "held", "reply", "pause")
        )

    def __len__(self) -> int:
        return len(self.steps)

    def number(self, path: str) -> Column:
        """A step's attribute, such as "call.clues.cleared"."""
        return self._of(attrgetter(path), np.float64)

    def flag(self, path: str) -> Flags:
        return self._of(attrgetter(path), np.bool_)

    def by_sender(self, value: Callable[[Sender], Any]) -> NDArray[Any]:
        """What holds for all calls of a sender, such as its model's minimum."""
        found: NDArray[Any] = np.array(list(map(value, self.senders)))[self.sender]
        return found

    def flags_of(self, steps: Sequence[Step]) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        flags[rows_of(steps)] = True
        return flags

    def steps_where(self, flags: Flags) -> list[Step]:
        return list(map(self.steps.__getitem__, np.flatnonzero(flags).tolist()))

    def inherited(self, values: Flags, is_own: Flags) -> Flags:
        """Each call's own value or, where it has none, that of the last call before it that has."""
        source = np.where(is_own | ~self.follows, np.arange(len(self)), self.previous)
        while (further := source[source]).tobytes() != source.tobytes():
            source = further
        return values[source] & is_own[source]

    @cached_property
    def conversation(self) -> Rows:
        return self._of(attrgetter("conversation"), np.intp)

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
        return self._of(attrgetter("position"), np.intp)

    @cached_property
    def is_neighbour(self) -> Flags:
        return self.flag("is_neighbour")

    @cached_property
    def time(self) -> Column:
        return self._of(lambda step: step.time or 0.0, np.float64)

    @cached_property
    def is_user_turn(self) -> Flags:
        return self.flag("call.clues.user_turn")

    @cached_property
    def is_timed(self) -> Flags:
        return self._of(lambda step: step.time is not None, np.bool_)

    @cached_property
    def has_body(self) -> Flags:
        return self._of(lambda step: step.body is not None, np.bool_)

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
        return self.flag("call.clues.compacted")

    @cached_property
    def is_switched(self) -> Flags:
        """Whether a part of the cache key changed since the call before."""
        efforts = np.array([hash(step.call.clues.effort) for step in self.steps])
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

    def _of(self, value: Callable[[Step], Any], kind: Any) -> NDArray[Any]:
        return np.fromiter(map(value, self.steps), kind, len(self.steps))


def rows_of(steps: Sequence[Step]) -> Rows:
    return np.fromiter(map(attrgetter("row"), steps), np.intp, len(steps))
