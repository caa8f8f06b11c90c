"""Deal threads into shards: those of one kind together, and in the order in which they began."""

import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby, pairwise
from math import ceil, inf
from operator import itemgetter
from pathlib import Path
from sqlite3 import Connection
from tempfile import mkdtemp
from typing import NamedTuple

from coldspot.shards.spill import save
from coldspot.shards.threads import find_threads, load_indexes

FRESH = 240
"""Seconds for which a call surely keeps its start in the cache. No lifetime is under 300."""
IN_FLIGHT = 30
"""Seconds after which a call's entry can surely be read."""
MARGIN = 300
"""Calls on either side of a cut through a series. The linker keeps up to 64 chains open."""


class Places(NamedTuple):
    """Where the bundles of one chunk go."""

    shards: list[int]
    neighbours: list[tuple[int, int]]
    """Bundles, each with a further shard that needs it."""


def cut(folder: Path, chunks: Sequence[str], optional: Sequence[str], shard_bytes: int) -> int:
    """A worker's task. Saves the Places of each chunk, and gives the number of shards."""
    scratch = Path(mkdtemp(dir=folder)) / "cut.sqlite"
    with closing(sqlite3.connect(scratch)) as db:
        db.executescript("pragma journal_mode = off; pragma synchronous = off")
        starts = load_indexes(db, (folder / f"{name}.index" for name in chunks), optional)
        find_threads(db, starts[-1], shard_bytes)
        db.execute("create table owners (thread integer primary key, shard)")
        db.executemany("insert into owners values (?, ?)", _owners(db, shard_bytes))
        _find_neighbours(db)
        for name, (start, stop) in zip(chunks, pairwise(starts), strict=True):
            save(folder / f"{name}.places", _places(db, start, stop))
        [[last]] = db.execute("select max(shard) from owners")
    scratch.unlink()
    return int(last) + 1


def _owners(db: Connection, shard_bytes: int) -> Iterator[tuple[int, int]]:
    """A kind is cut only if it fills a shard on its own, and then into equal parts."""
    threads = db.execute("""
        select kind, total, id, weight from threads
        join (select kind, sum(weight) as total, min(start) as first from threads group by kind)
        using (kind) order by total > ?, first, kind, start, id
    """, [shard_bytes])  # fmt: skip
    shard, filled = 0, 0
    for (_, total), own in groupby(threads, itemgetter(0, 1)):
        if filled and filled + total > shard_bytes:
            shard, filled = shard + 1, 0
        part = total / ceil(total / shard_bytes) if total > shard_bytes else inf
        for _, _, thread, weight in own:
            if filled >= part:
                shard, filled = shard + 1, 0
            filled += weight
            yield thread, shard


def _find_neighbours(db: Connection) -> None:
    db.executescript("""
        create view placed as
            select bundles.*, threads.kind as thread_kind, shard from bundles
            join members on bundle = bundles.id join threads on threads.id = thread
            join owners using (thread);
        create table neighbours (bundle, shard, primary key (bundle, shard)) without rowid;
    """)
    insert = "insert or ignore into neighbours values (?, ?)"
    # A fix can make the heads of one kind equal, and then they share an entry too.
    for start in "opening", "head", "sender || thread_kind":
        calls = db.execute(f"""
            select {start}, time, id, shard from placed where head is not null order by 1, 2, 3
        """)
        for _, own in groupby(calls, itemgetter(0)):
            db.executemany(insert, _warming(own))
    for direction in "asc", "desc":
        bundles = db.execute(f"""
            select series, calls, id, shard from placed
            where series in long_series and period is not null
            order by series, time {direction}, id {direction}
        """)
        for _, own in groupby(bundles, itemgetter(0)):
            db.executemany(insert, _margins(own))


def _warming(calls: Iterator[tuple[object, float, int, int]]) -> Iterator[tuple[int, int]]:
    """Of calls with one start: those that a shard lacks, and that left it warm for its own."""
    recent: deque[tuple[float, int, int]] = deque()
    last_own: dict[int, float] = defaultdict(lambda: -inf)
    for _, time, bundle, shard in calls:
        while len(recent) > 1 and recent[1][0] <= time - IN_FLIGHT:
            recent.popleft()
        if recent and time - last_own[shard] > FRESH:
            for earlier, other, owner in recent[0], recent[-1]:
                if owner != shard and earlier > last_own[shard]:
                    yield other, shard
        last_own[shard] = time
        recent.append((time, bundle, shard))


def _margins(bundles: Iterator[tuple[object, int, int, int]]) -> Iterator[tuple[int, int]]:
    """Of one series: the bundles that a shard lacks just before its own, however long before."""
    recent: deque[tuple[int, int, int]] = deque()
    held = 0
    for _, calls, bundle, shard in bundles:
        if recent and recent[-1][2] != shard:
            yield from ((other, shard) for _, other, owner in recent if owner != shard)
        recent.append((calls, bundle, shard))
        held += calls
        while held - recent[0][0] >= MARGIN:
            held -= recent.popleft()[0]


def _places(db: Connection, start: int, stop: int) -> Places:
    among = f"where bundle >= {start} and bundle < {stop} order by bundle"
    shards = db.execute(f"select shard from members join owners using (thread) {among}")
    neighbours = db.execute(f"select bundle - {start}, shard from neighbours {among}")
    return Places([shard for [shard] in shards], neighbours.fetchall())
