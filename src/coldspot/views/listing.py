"""All the explained calls of a log, sorted on disk, to be printed one after another."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from math import inf
from operator import itemgetter
from typing import NamedTuple

import msgspec
from msgspec import Struct

from coldspot.link.steps import Step
from coldspot.model.report import ExplainedCall
from coldspot.shards.spill import sorting
from coldspot.views.caveats import Doubts
from coldspot.views.explain import explain
from coldspot.views.shard import Shard
from coldspot.views.sums import merge
from coldspot.views.view import View

PAGE = 500
"""Calls that travel together."""


class Legend(Struct):
    """Whether any call has each of these."""

    replay: bool = False
    estimate: bool = False
    breaks: bool = False


class Page(NamedTuple):
    rows: list[tuple[float, int, bytes]]
    """Each call's time, its conversation, and the call itself."""
    legend: Legend

    @classmethod
    def of(cls, calls: Sequence[ExplainedCall], times: Iterable[float]) -> "Page":
        legend = Legend(
            replay=any(call.predicted and call.observed for call in calls),
            estimate=any(call.observed is None for call in calls),
            breaks=any(call.breaks for call in calls),
        )
        packed = map(pickle.dumps, msgspec.to_builtins(calls))
        conversations = (call.conversation for call in calls)
        return cls(list(zip(times, conversations, packed, strict=True)), legend)


class Openings(NamedTuple):
    """Conversations are numbered in the order in which they began, chosen or not."""

    times: dict[int, float]


class Section(NamedTuple):
    conversation: int | None
    """None for the calls that are on their own."""
    length: int
    calls: Iterator[ExplainedCall]


def pages(shard: Shard, chosen: Sequence[Step], _: View) -> Iterator[Page | Openings | Doubts]:
    yield Doubts.of(chosen, shard.verdicts)
    openings: dict[int, float] = {}
    for step, time in zip(shard.steps, _times(shard.steps), strict=True):
        openings.setdefault(step.conversation, time)
    yield Openings(openings)
    calls, times = explain(shard.verdicts, chosen), _times(chosen)
    while page := list(islice(calls, PAGE)):
        yield Page.of(page, islice(times, len(page)))


def _times(steps: Sequence[Step]) -> Iterator[float]:
    """A call without a time stays behind the one before it."""
    clock = -inf
    for step in steps:
        clock = clock if step.time is None else step.time
        yield clock


class Listing:
    """SQLite keeps a small one in memory, and a large one in a private file that has no name."""

    def __init__(self) -> None:
        self.legend = Legend()
        self.warnings: list[str] = []
        self._db = sqlite3.connect("")
        weakref.finalize(self, self._db.close)
        self._db.executescript("""
            pragma journal_mode = off;
            create table calls (time, conversation, call);
            create table openings (conversation unique, time);
            create table conversations (conversation integer primary key, number, length);
        """)

    def add(self, part: Page | Openings) -> None:
        with sorting():
            if isinstance(part, Page):
                self._db.executemany("insert into calls values (?, ?, ?)", part.rows)
                self.legend = merge(self.legend, part.legend)
            else:
                insert = "insert or ignore into openings values (?, ?)"
                self._db.executemany(insert, part.times.items())

    def close(self, warnings: list[str]) -> None:
        self.warnings = warnings
        with sorting():
            self._db.execute("""
                insert into conversations
                select conversation, row_number() over (order by time, openings.rowid), length
                from openings left join (
                    select conversation, count(*) as length from calls group by conversation
                ) using (conversation)
            """)

    def calls(self) -> Iterator[ExplainedCall]:
        """Earliest first."""
        return map(_unpacked, self._rows("time"))

    def sections(self) -> Iterator[Section]:
        """Each conversation, and last the calls that are on their own."""
        [[lone]] = self._db.execute("select count(*) from conversations where length = 1")
        rows = self._rows("section nulls last, time")
        for (number, length), own in groupby(rows, itemgetter(0, 1)):
            yield Section(number, length if number else lone, map(_unpacked, own))

    def _rows(self, order: str) -> Iterator[tuple[int | None, int, int, bytes]]:
        with sorting():
            yield from self._db.execute(f"""
                select iif(length > 1, number, null) as section, length, number, call
                from calls join conversations using (conversation) order by {order}, calls.rowid
            """)


def _unpacked(row: tuple[int | None, int, int, bytes]) -> ExplainedCall:
    *_, number, packed = row
    return msgspec.convert(pickle.loads(packed) | {"conversation": number}, ExplainedCall)
