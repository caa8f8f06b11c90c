"""Join bundles into threads: what must stay in one batch, such as a conversation and its copies.

This only keeps calls together. The linker decides what follows what.
"""

import pickle
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from coldspot.link.order import SKEW
from coldspot.scale.database import Database, Table, Waiting

LONGEST_SERIES = 4
"""A series that would fill more than one part in this many of a batch is cut by time."""

_TABLES = """
create table bundles (
    bundle bigint, time double, calls bigint, weight bigint,
    kind bigint, series bigint, period bigint,
    opening bigint, head bigint, tools bigint, sender bigint
);
create table ties (mark bigint, bundle bigint);
create table joins (other bigint, bundle bigint);
create table gives (mark bigint, bundle bigint);
create table needs (mark bigint, bundle bigint);
create table pieces (mark bigint, head bigint, calls bigint);
create table members (bundle bigint, thread bigint);
create table kinds (trait bigint, kind bigint);
"""

_TIE_SERIES = """
insert into ties
select if(is_long, period, series), bundle
from bundles join all_series using (series) where period != 0 or not is_long
"""

_TIED = """
select first, bundle from ties
join (select mark, min(bundle) as first from ties group by mark having count(*) > 1) using (mark)
where bundle > first
"""

_CONTINUED = f"""
with given as (
    select mark, time, bundle,
        lag(bundle) over in_turn as before, count(*) over (partition by mark) as givers
    from gives join bundles using (bundle)
    window in_turn as (partition by mark order by time, bundle)
    qualify lead(time) over in_turn is distinct from time
), needed as (
    select mark, bundle, time + {SKEW} as time from needs join bundles using (bundle)
), candidates as (
    select needed.bundle, givers, if(given.bundle = needed.bundle, before, given.bundle) as earlier
    from needed asof join given using (mark, time)
)
select arg_min(earlier, (givers, earlier)), bundle
from candidates where earlier is not null group by bundle
"""
"""Of the marks that a call needs, the one that fewest give tells best what it continues."""

_TRAITS = """
create table traits as
with shared as (
    select mark, sum(calls) as users from pieces group by mark having users > 1
), heads as (
    select head, arg_max(mark, (users, mark)) as piece
    from pieces join shared using (mark) group by head
)
select thread, dense_rank() over (order by mark) as trait from (
    select distinct thread, coalesce(nullif(kind, 0), piece) as mark
    from members join bundles using (bundle) left join heads using (head) where mark is not null
)
"""
"""What tells a thread's app: its labels or, with bodies, its heads' most common pieces."""

_TRAITS_TOGETHER = "select distinct trait, min(trait) over (partition by thread) from traits"

_THREADS = """
create table threads as
select thread, coalesce(kind, 0) as kind, start, weight, long_series from (
    select thread, min(if(calls > 0, time, 'infinity'::double)) as start,
        sum(weight)::bigint as weight, max(if(is_long and period != 0, series, 0)) as long_series
    from members join bundles using (bundle) left join all_series using (series) group by thread
) left join (select distinct thread, kind from traits join kinds using (trait)) using (thread)
"""
"""Threads that share a trait are of one kind. So are all those that have none."""


def load_indexes(db: Database, indexes: Iterable[bytes], optional: Sequence[str]) -> list[int]:
    """The number of each chunk's first bundle, and then the number of bundles.

    `optional` names the further marks of an Index that tie bundles in this log.
    """
    db.run(_TABLES)
    starts, waiting = [0], Waiting(db)
    for index in indexes:
        tables: dict[str, Table] = pickle.loads(index)
        start, count = starts[-1], len(tables["bundles"]["time"])
        waiting.add("bundles", {**tables["bundles"], "bundle": np.arange(start, start + count)})
        waiting.add("pieces", tables["pieces"])
        waiting.add("joins", {name: column + start for name, column in tables["joins"].items()})
        for name in "ties", "gives", "needs", *optional:
            marks = {**tables[name], "bundle": tables[name]["bundle"] + start}
            waiting.add("ties" if name in optional else name, marks)
        starts.append(start + count)
    waiting.insert_all()
    return starts


def find_threads(db: Database, bundles: int, batch_bytes: int) -> None:
    """Makes the tables `all_series`, `members` and `threads`."""
    db.run(f"""
        create table all_series as
        select series, sum(weight) > {batch_bytes // LONGEST_SERIES} as is_long
        from bundles where series != 0 group by series
    """)
    db.run(_TIE_SERIES)
    leaders = np.arange(bundles)
    for pairs in "from joins", _TIED, _CONTINUED:
        leaders = connected(leaders, *db.columns(pairs))
    db.insert("members", {"bundle": np.arange(bundles), "thread": leaders})

    db.run(_TRAITS)
    ones, others = db.columns(_TRAITS_TOGETHER)
    traits = np.arange(ones.max(initial=0) + 1)
    db.insert("kinds", {"trait": traits, "kind": connected(traits, ones, others)})
    db.run(_THREADS)
    db.run("drop table ties; drop table joins; drop table gives; drop table needs")


def connected(
    leaders: NDArray[np.int64], ones: NDArray[np.int64], others: NDArray[np.int64]
) -> NDArray[np.int64]:
    """For each number, the least that it is connected with, once these pairs are connected too.

    With the leaders [0, 1, 2, 3] and the pairs (1, 3) and (3, 2), that is [0, 1, 1, 1].
    """
    leaders = leaders.copy()
    while (apart := leaders[ones] != leaders[others]).any():
        ones, others = leaders[ones[apart]], leaders[others[apart]]
        np.minimum.at(leaders, np.maximum(ones, others), np.minimum(ones, others))
        while not np.array_equal(above := leaders[leaders], leaders):
            leaders = above
    return leaders
