"""Join bundles into threads: what must stay in one shard, such as a conversation and its copies.

The work is sorting and joining, which SQLite does on disk.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from sqlite3 import Connection

from coldspot.link.order import SKEW
from coldspot.shards.bundles import Index
from coldspot.shards.spill import load

LONGEST_SERIES = 4
"""A series that would fill more than one part in this many of a shard is cut by time."""

_TABLES = """
create table bundles (
    id integer primary key, time, calls, weight, kind, series, period, opening, head, sender
);
create table ties (mark, bundle);
create table joins (bundle, other);
create table gives (mark, bundle, time);
create table needs (mark, bundle);
create table pieces (mark, head, calls);
"""


def load_indexes(db: Connection, paths: Iterable[Path], optional: Sequence[str]) -> list[int]:
    """Gives the id of each chunk's first bundle, and then the number of bundles.

    `optional` names the further marks of an Index that tie bundles in this log.
    """
    db.executescript(_TABLES)
    starts = [0]
    for path in paths:
        index: Index = load(path)
        start = starts[-1]
        db.executemany(
            "insert into bundles values (?, coalesce(?, 0), ?, ?, ?, ?, ?, ?, ?, ?)",
            ((id, *bundle) for id, bundle in enumerate(index.bundles, start)),
        )
        ties = chain(index.ties, *(getattr(index, name) for name in optional))
        for table, marks in ("ties", ties), ("needs", index.needs):
            db.executemany(f"insert into {table} values (?, ? + {start})", marks)
        db.executemany("insert into pieces values (?, ?, ?)", index.pieces)
        db.executemany(f"insert into joins values (? + {start}, ? + {start})", index.joins)
        db.executemany(
            f"insert into gives select ?, id, time from bundles where id = ? + {start}", index.gives
        )
        starts.append(start + len(index.bundles))
    return starts


def find_threads(db: Connection, bundles: int, shard_bytes: int) -> None:
    """Makes the tables `members` and `threads`."""
    db.executescript(f"""
        create table long_series (series integer primary key);
        insert into long_series select series from bundles where series is not null
            group by series having sum(weight) > {shard_bytes // LONGEST_SERIES};
        insert into ties select series, id from bundles
            where series is not null and series not in long_series;
        insert into ties select period, id from bundles
            where series in long_series and period is not null;
    """)
    db.execute("create table members (bundle integer primary key, thread)")
    pairs = chain(db.execute("select * from joins"), _tied(db), _continued(db))
    db.executemany("insert into members values (?, ?)", enumerate(_leaders(bundles, pairs)))
    _kinds_of_bodies(db)
    db.executescript("""
        create table threads (id integer primary key, kind, start, weight);
        insert into threads
            select thread, coalesce(min(coalesce(kind, piece)), 0), min(iif(calls, time, 1e18)),
                sum(weight)
            from members join bundles on id = bundle left join kinds using (head) group by thread;
    """)


def _tied(db: Connection) -> Iterable[tuple[int, int]]:
    db.execute("create index by_mark on ties (mark, bundle)")
    return db.execute("""
        select bundle, first from ties
        join (select mark, min(bundle) as first from ties group by mark having count(*) > 1)
        using (mark) where bundle > first
    """)


def _continued(db: Connection) -> Iterable[tuple[int, int]]:
    """Of the marks that a call needs, the one that fewest give tells best what it continues."""
    db.executescript("""
        create index by_time on gives (mark, time, bundle);
        create table givers (mark integer primary key, count);
        insert into givers select mark, count(*) from gives group by mark;
    """)
    # With min(), SQLite takes the other columns from the row that has it.
    return db.execute(f"""
        select bundle, earlier from (
            select bundle, earlier, min(count) from (
                select bundle, count, (
                    select gives.bundle from gives
                    where gives.mark = needs.mark and gives.bundle != needs.bundle
                        and gives.time <= bundles.time + {SKEW}
                    order by gives.time desc, gives.bundle desc limit 1
                ) as earlier
                from needs join givers using (mark) join bundles on id = bundle
            ) where earlier is not null group by bundle
        )
    """)


def _leaders(count: int, pairs: Iterable[tuple[int, int]]) -> Iterator[int]:
    """For each bundle, the first of those that the pairs connect it with."""
    leaders = array("q", range(count))

    def leader(bundle: int) -> int:
        while (above := leaders[bundle]) != bundle:
            leaders[bundle] = bundle = leaders[above]
        return bundle

    for one, other in pairs:
        one, other = leader(one), leader(other)
        leaders[max(one, other)] = min(one, other)
    return map(leader, range(count))


def _kinds_of_bodies(db: Connection) -> None:
    """For each head, its piece that most calls have. Calls that resemble none are of one kind."""
    db.executescript("""
        create table users (mark integer primary key, count);
        insert into users select mark, sum(calls) from pieces group by mark having sum(calls) > 1;
        create table kinds (head integer primary key, piece, rank);
        insert into kinds select head, mark, max(count * 1024 + mark % 1024)
            from pieces join users using (mark) group by head;
    """)
