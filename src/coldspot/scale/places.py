"""Place threads in batches: those of one kind together, and in the order in which they began.

A kind stands for an app, which is not known before its calls are linked. One that fills several
batches is cut by time. It also gets a sample, which is placed like a further batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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

    bundles: NDArray[np.int64]
    batches: NDArray[np.int64]
    is_lent: NDArray[np.bool_]
    """It goes there as a neighbour."""


class Cut(NamedTuple):
    places: Places
    """In the order of the bundles."""
    starts: Sequence[int]
    """The number of each chunk's first bundle, and then the number of bundles."""
    batches: int
    sample_of: dict[int, int]
    """By batch, where its kind is cut. Samples are numbered behind the batches."""

    @property
    def samples(self) -> int:
        return len(set(self.sample_of.values()))


_OWNERS = """
create table owners as
with kinds as (
    select kind, sum(weight) as total, min(start) as first,
        -- A kind has batches of its own, or shares one with those that start in the same half.
        sum(total) over () > $batch and 2 * total > $batch as is_large,
        ceil(total / $batch) as parts
    from threads group by kind
), packed as (
    select *, case
        when is_large then row_number() over in_turn
        when sum(total) over () <= $batch then 0
        else 2 * (sum(total) over in_turn - total) // $batch
    end as pack
    from kinds window in_turn as (partition by is_large order by first, kind)
), ordered as (
    -- Each cut through a series costs two margins, so long ones are cut one after another.
    select *, sum(weight) over in_turn - weight as before
    from threads join packed using (kind)
    window in_turn as (partition by kind order by long_series, start, thread)
)
select thread, kind, parts > 1 as is_cut,
    dense_rank() over (order by is_large, pack, floor(before * parts / total)) - 1 as batch,
    parts > 1 and (
        before % ((total - $stretch) / ($stretches - 1)) < $stretch or before + weight = total
        or total <= $stretch * $stretches
    ) as is_sampled
from ordered
"""

_PLACED = """
create table samples as
select kind, (select max(batch) from owners) + row_number() over (order by min(batch)) as sample
from owners where is_cut group by kind having min(batch) < max(batch);

create table placed as
select bundle, batch, kind as thread_kind from members join owners using (thread)
union all
select bundle, sample, kind from members join owners using (thread) join samples using (kind)
where is_sampled;

create table lent (bundle bigint, batch bigint);
"""

_WARMING = """
insert into lent
with starts as materialized (
    select {start} as start, time, bundle, batch from placed join bundles using (bundle)
    where head != 0
), callers as materialized (
    select start, time, max(bundle) as bundle,
        min(batch) as first_batch, arg_min(bundle, (batch, bundle)) as first
    from starts group by start, time
), in_need as materialized (
    select start, time, batch, coalesce(lag(time) over in_turn, '-infinity'::double) as last_own
    from starts window in_turn as (partition by start, batch order by time, bundle)
    qualify time - last_own > {fresh}
), moments as (
    select start, batch, last_own, unnest([time - 1e-6, time - {in_flight}]) as time from in_need
)
select bundle, batch from moments asof join callers using (start, time)
where callers.time > last_own
union all
select first, batch from in_need join callers using (start, time) where first_batch < batch
"""
"""Of calls with one start: those that left it warm, where a batch's own calls did not.

Of calls at one time, that of the earlier batch counts as the earlier.
"""

_OPENINGS = """
insert into lent
select arg_min(bundle, (time, bundle)), batch
from (select distinct thread, batch from lent join members using (bundle))
join members using (thread) join bundles using (bundle)
where head != 0 group by thread, batch
"""
"""An entry is sized by the call that wrote it. For a shared start, that was an opening."""

_STARTS = "opening", "head", "xor(tools, thread_kind)", "xor(sender, thread_kind)"
"""Fixes can make the heads of one kind equal, or only their tools. Then they share an entry too."""

_MARGINS = """
insert into lent
with lined_up as materialized (
    select series, bundle, sum(calls) over in_turn - calls as before, before + calls as after
    from bundles join all_series using (series) where is_long and period != 0
    window in_turn as (partition by series order by time, bundle)
), runs as (
    select series, batch, before, after,
        lag(after) over in_turn is distinct from before as opens,
        lead(before) over in_turn is distinct from after as closes
    from lined_up join placed using (bundle)
    window in_turn as (partition by series, batch order by before)
), margins as (
    select series, batch, before - $margin as low, before as high from runs where opens
    union all
    select series, batch, after, after + $margin from runs where closes
)
select bundle, batch
from (select *, unnest([low // $margin, high // $margin]) as stretch from margins)
join (
    select *, unnest(range((before // $margin)::bigint, (after // $margin + 1)::bigint)) as stretch
    from lined_up
) using (series, stretch)
where after > low and before < high
"""
"""Of a series that is cut: the calls on either side of a batch's own, however far away in time."""

_PLACES = """
select bundle, batch, bool_and(is_lent) from (
    select bundle, batch, false as is_lent from placed union all select *, true from lent
) group by bundle, batch order by bundle, batch
"""


def place(db: Database, starts: Sequence[int], batch_bytes: int, sample_bytes: int) -> Cut:
    """The places of all bundles. A kind is cut only if it outweighs a batch, into equal parts."""
    db.run(_OWNERS, batch=batch_bytes, stretch=sample_bytes // STRETCHES, stretches=STRETCHES)
    db.run(_PLACED)
    for start in _STARTS:
        db.run(_WARMING.format(start=start, fresh=FRESH, in_flight=IN_FLIGHT))
    db.run(_OPENINGS)
    db.run(_MARGINS, margin=MARGIN)
    [[batches]] = db.rows("select max(batch) + 1 from owners")
    samples = db.rows("select distinct batch, sample from owners join samples using (kind)")
    return Cut(Places(*db.columns(_PLACES)), starts, batches, dict(samples))
