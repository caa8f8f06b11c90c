"""Place threads in batches: those of one kind together, and in the order in which they began.

A kind stands for an app, which is not known before its calls are linked. One that fills several
batches is cut by time, its long series one after another. It also gets a sample, which is placed
like a further batch.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coldspot.model.columns import Flags
from coldspot.scale.database import Database

STRETCHES = 8
"""Of time, in a sample. They lie evenly among the calls, so that the sample has their true mix.
The last ends with the log, so that it has any fault which starts late."""
FRESH = 240
"""Seconds for which a call surely keeps its start in the cache. No lifetime is under 300."""
IN_FLIGHT = 30
"""Seconds after which a call's entry can surely be read."""
MARGIN = 300
"""Calls on either side of a cut through a series. The linker keeps up to 64 chains open."""


class Places(NamedTuple):
    """Where bundles go. A bundle has one row for each batch that needs it."""

    bundles: NDArray[np.integer]
    """Counted from the first of their chunk, and in that order."""
    batches: NDArray[np.integer]
    is_lent: Flags
    """It goes there as a neighbour."""


class Cut(NamedTuple):
    batches: int
    sample_of: dict[int, int]
    """By batch, where its kind is cut. Samples are numbered behind the batches."""

    @property
    def samples(self) -> int:
        return len(set(self.sample_of.values()))


_KINDS = """
create table kinds as
with sums as (
    select kind, sum(weight)::bigint as total, min(start) as first,
        -- A kind has batches of its own, or shares one with those that start in the same half.
        sum(total) over () > $batch and 2 * total > $batch as is_large,
        ceil(total / $batch) as parts
    from threads group by kind
)
select *, (sum(total) over (order by kind) - total)::bigint as before_kind, case
    when is_large then row_number() over in_turn
    when sum(total) over () <= $batch then 0
    else 2 * (sum(total) over in_turn - total) // $batch
end::bigint as pack
from sums window in_turn as (partition by is_large order by first, kind)
"""

_IN_TURN = """
create or replace table threads as
select thread, kind, weight from threads order by kind, long_series, start, thread
"""
"""Each cut through a series costs two margins, so long ones are cut one after another."""

_PARTS = """
create table parts as
select thread, kind, is_large, pack, floor(before * parts / total) as part, parts > 1 as is_cut,
    parts > 1 and (
        before % ((total - $stretch) / ($stretches - 1)) < $stretch or before + weight = total
        or total <= $stretch * $stretches
    ) as is_sampled
from (
    select *, so_far - weight - before_kind as before
    from (select *, (sum(weight) over (rows unbounded preceding))::bigint as so_far from threads)
    join kinds using (kind)
)
"""

_OWNERS = """
create table batches as
select *, row_number() over (order by is_large, pack, part) - 1 as batch
from (select distinct is_large, pack, part from parts);

create table owners as
select thread, kind, is_cut, is_sampled, batch from parts join batches using (is_large, pack, part);
drop table threads; drop table parts;
"""

_PLACED = """
create table samples as
select kind, (select max(batch) from owners) + row_number() over (order by min(batch)) as sample
from owners where is_cut group by kind having min(batch) < max(batch);

create table placed as
select bundle, batch, owners.kind, time from members join owners using (thread);
insert into placed
select bundle, sample, kind, time
from (select thread, kind, sample from owners join samples using (kind) where is_sampled)
join (select bundle, thread, time from members) using (thread);

create table placed_starts as
select starts.*, batch, kind, time from placed join starts using (bundle);
create table lent (bundle bigint, batch bigint);
"""

_WARMING = """
create or replace table callers as
select {start} as start, time, max(bundle) as bundle,
    min(batch) as first_batch, arg_min(bundle, (batch, bundle)) as first
from placed_starts group by all;

create or replace table in_need as
select {start} as start, time, batch, coalesce(lag(time) over in_turn, '-inf'::double) as last_own
from placed_starts window in_turn as (partition by start, batch order by time, bundle)
qualify time - last_own > {fresh};

insert into lent
select bundle, batch
from (select start, batch, last_own, unnest([time - 1e-6, time - {in_flight}]) as time from in_need)
asof join callers using (start, time) where callers.time > last_own;

insert into lent
select first, batch from in_need join callers using (start, time) where first_batch < batch;
"""
"""Of calls with one start: those that left it warm, where a batch's own calls did not.

Of calls at one time, that of the earlier batch counts as the earlier.
"""

_OPENINGS = """
create table lenders as select distinct thread, batch from lent join members using (bundle);
insert into lent
select arg_min(bundle, (time, bundle)), batch
from lenders join members using (thread) semi join starts using (bundle) group by thread, batch
"""
"""An entry is sized by the call that wrote it. For a shared start, that was an opening."""

_STARTS = "opening", "head", "xor(tools, kind)", "xor(sender, kind)"
"""Fixes can make the heads of one kind equal, or only their tools. Then they share an entry too."""

_MARGINS = f"""
create table in_turn as
select long_series, bundle, calls from members where long_series != 0
order by long_series, time, bundle;

create table lined_up as
select long_series, bundle, (sum(calls) over (rows unbounded preceding))::bigint as after,
    after - calls as before
from in_turn;

create table runs as select lined_up.*, batch from lined_up join placed using (bundle);
create or replace table runs as from runs order by batch, before;

create table edges as
select *, (lag(batch) over (), lag(after) over ()) is distinct from (batch, before) as opens,
    (lead(batch) over (), lead(before) over ()) is distinct from (batch, after) as closes
from runs qualify opens or closes;

insert into lent
with margins as (
    select long_series, batch, before - {MARGIN} as low, before as high from edges where opens
    union all
    select long_series, batch, after, after + {MARGIN} from edges where closes
)
select bundle, batch
from (select *, unnest(range(before // {MARGIN}, after // {MARGIN} + 1)) as stretch from lined_up)
join (select *, unnest([low // {MARGIN}, high // {MARGIN}]) as stretch from margins)
using (long_series, stretch)
where after > low and before < high
"""
"""Of a series that is cut: the calls on either side of a batch's own, however far away in time."""

_PLACES = """
create table borrowed as select distinct bundle, batch from lent;
create table places as select bundle, batch, false as is_lent from placed;
insert into places select bundle, batch, true from borrowed anti join placed using (bundle, batch);
create or replace table places as from places order by bundle, batch;
"""


def place(db: Database, batch_bytes: int, sample_bytes: int) -> Cut:
    """Makes the table `places`. A kind is cut only if it outweighs a batch, into equal parts."""
    db.run(_KINDS, batch=batch_bytes)
    db.run(_IN_TURN)
    db.run(_PARTS, stretch=sample_bytes // STRETCHES, stretches=STRETCHES)
    db.run(_OWNERS)
    db.run(_PLACED)
    if db.rows("from starts limit 1"):
        for start in _STARTS:
            db.run(_WARMING.format(start=start, fresh=FRESH, in_flight=IN_FLIGHT))
        db.run(_OPENINGS)
    if db.rows("from long_series limit 1"):
        db.run(_MARGINS)
    db.run(_PLACES)
    [[batches]] = db.rows("select max(batch) + 1 from owners")
    samples = db.rows("select distinct batch, sample from owners join samples using (kind)")
    return Cut(batches, dict(samples))


def places_by_chunk(db: Database, starts: Sequence[int]) -> list[Places]:
    """`starts` has the number of each chunk's first bundle, and then the number of bundles."""
    found = []
    for start, end in pairwise(starts):
        query = f"from places where bundle >= {start} and bundle < {end}"
        bundles, batches, is_lent = db.columns(query)
        found.append(Places(_narrow(bundles - start), _narrow(batches), is_lent.copy()))
    return found


def _narrow(numbers: NDArray[np.integer]) -> NDArray[np.integer]:
    """Those of the whole log are in memory together."""
    return numbers.astype(np.min_scalar_type(numbers.max()))
