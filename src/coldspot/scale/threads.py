"""Join bundles into threads: what must stay in one batch, such as a conversation and its copies.

This only keeps calls together. The linker decides what follows what.
"""

import pickle
from collections.abc import Iterable

import numpy as np

from coldspot.link.order import SKEW
from coldspot.model.columns import Counts, roots
from coldspot.scale.bundles import Index
from coldspot.scale.database import Database, Waiting

LONGEST_SERIES = 4
"""A series that would fill more than one part in this many of a batch is cut by time."""
_BUNDLES = {"bundle", "other"}
"""The columns that hold the number of a bundle."""

_TABLES = """
create table bundles (      -- A mark of 0 is none.
    bundle bigint, time double, calls bigint,
    weight bigint,      -- about the bytes that it takes while it is judged
    kind bigint,        -- equal for the calls of one app; with a body, `pieces` tell that
    series bigint,      -- its session, or the calls among which its conversation is sought
    period bigint       -- its hour or minute of that series
);
-- A call with a body shares a cache with those that have one of its four marks.
create table starts (bundle bigint, opening bigint, head bigint, tools bigint, sender bigint);
-- Bundles that share a mark belong together. Sizes count only where one file retells another.
create table ties (mark bigint, bundle bigint);
create table sizes (mark bigint, bundle bigint);
-- A bundle continues the other, or else the latest that gives what it needs.
create table joins (other bigint, bundle bigint);
create table gives (mark bigint, bundle bigint);
create table needs (mark bigint, bundle bigint);
-- Each piece of a head's sketch, with that head's calls that continue no other of their chunk.
create table pieces (mark bigint, head bigint, calls bigint);

create table leaders (member bigint, leader bigint);
"""

_TIES = f"""
create table long_series as
select series from bundles where series != 0
group by series having sum(weight) > $batch / {LONGEST_SERIES};

insert into ties select series, bundle from bundles anti join long_series using (series)
where series != 0;
insert into ties select period, bundle from bundles semi join long_series using (series)
where period != 0;

create table shared as
select mark, min(bundle) as other from ties group by mark having count(*) > 1;
insert into joins select other, bundle from ties join shared using (mark) where bundle > other;
drop table ties; drop table shared;
"""

_CONTINUED = f"""
create table given as
select mark, time, bundle,
    lag(bundle) over in_turn as before, count(*) over (partition by mark) as givers
from (from gives semi join needs using (mark)) join bundles using (bundle)
window in_turn as (partition by mark order by time, bundle)
qualify lead(time) over in_turn is distinct from time;

create table needed as
select mark, bundle, time + {SKEW} as time from needs join bundles using (bundle);

create table candidates as
select needed.bundle, givers, if(given.bundle = needed.bundle, before, given.bundle) as earlier
from needed asof join given using (mark, time);

insert into joins
select arg_min(earlier, (givers, earlier)), bundle
from candidates where earlier is not null group by bundle;
drop table gives; drop table needs; drop table given; drop table needed; drop table candidates;
"""
"""Of the marks that a call needs, the one that fewest give tells best what it continues."""

_MEMBERS = """
create table members as
select bundles.*, coalesce(leader, bundle) as thread,
    if(period != 0 and series in (from long_series), series, 0) as long_series
from bundles left join leaders on member = bundle;
drop table bundles; delete from leaders;
"""

_TRAITS = """
create table common_pieces as
with shared as (select mark, sum(calls) as users from pieces group by mark having users > 1)
select head, arg_max(mark, (users, mark)) as piece from pieces join shared using (mark)
group by head;

create table traits as select thread, kind as trait from members where kind != 0;
insert into traits
select thread, piece from starts join common_pieces using (head) join members using (bundle);

create table first_traits as
select thread, min(trait) as trait, max(trait) > min(trait) as has_more from traits group by thread;
"""
"""What tells a thread's app: its labels or, with bodies, its heads' most common pieces."""

_TRAITS_TOGETHER = """
select distinct own.trait, traits.trait from traits join (from first_traits where has_more) as own
using (thread)
"""

_THREADS = """
create table sums as
select thread, min(if(calls > 0, time, 'infinity'::double)) as start,
    sum(weight)::bigint as weight, max(long_series) as long_series
from members group by thread;

create table threads as
select sums.*, coalesce(leader, trait, 0) as kind
from sums left join first_traits using (thread) left join leaders on member = trait;
drop table sums; drop table first_traits; drop table traits;
"""
"""Threads that share a trait are of one kind. So are all those that have none."""


def load_indexes(db: Database, indexes: Iterable[bytes], is_retold: bool) -> list[int]:
    """The number of each chunk's first bundle, and then the number of bundles."""
    db.run(_TABLES)
    starts, waiting = [0], Waiting(db)
    for data in indexes:
        index: Index = pickle.loads(data)
        for name, table in index:
            numbered = {each: table[each] + starts[-1] for each in table.keys() & _BUNDLES}
            if name != "sizes" or is_retold:
                waiting.add(name, {**table, **numbered})
        starts.append(starts[-1] + len(dict(index)["bundles"]["bundle"]))
    waiting.insert_all()
    db.run("insert into ties from sizes")
    return starts


def find_threads(db: Database, batch_bytes: int) -> None:
    """Makes the table `threads`, and `members`, which has the bundles with their threads."""
    db.run(_TIES.replace("$batch", str(batch_bytes)))
    db.run(_CONTINUED)
    _find_leaders(db, "from joins")
    db.run(_MEMBERS)
    db.run(_TRAITS)
    _find_leaders(db, _TRAITS_TOGETHER)
    db.run(_THREADS)


def _find_leaders(db: Database, pairs: str) -> None:
    members, leaders = connected(*db.columns(pairs))
    db.insert("leaders", {"member": members, "leader": leaders})


def connected(ones: Counts, others: Counts) -> tuple[Counts, Counts]:
    """The numbers in these pairs, and for each the least that it is connected with.

    The pairs (1, 3) and (3, 2) give [1, 2, 3] and [1, 1, 1].
    """
    members = np.union1d(ones, others)
    ones, others = np.searchsorted(members, ones), np.searchsorted(members, others)
    leaders = np.arange(len(members))
    while (apart := leaders[ones] != leaders[others]).any():
        ones, others = leaders[ones[apart]], leaders[others[apart]]
        np.minimum.at(leaders, np.maximum(ones, others), np.minimum(ones, others))
        leaders = roots(leaders)
    return members, members[leaders]
