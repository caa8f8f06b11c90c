"""What the fixes save beside dollars: seconds of waiting, and room under a rate limit."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from coldspot.scale.database import Table
from coldspot.views.prefill import Timings, fit_prefill
from coldspot.views.tables import Tables

NEARLY_ALL = 0.9
"""A figure needs timings for this share of what it speaks of. Some logs time only quick calls."""
SAMPLE = 2000
"""Calls to fit on. More would not move the fit by what a reader could see."""
MOST_RANKED = 200_000
"""A median needs its values in memory, so that of more calls is taken on an even sample."""
WORTH_SAYING = 1.1
"""Times the traffic that fits under a rate limit."""

_MEASURED = f"""
select quantile_cont(wait, [0.5, 0.95])
    filter (hash(number) % (select 1 + count(*) // {MOST_RANKED} from chosen)::ubigint = 0)
from chosen having count(wait) >= {NEARLY_ALL} * count(*)
"""
_KIND = "line, provider, waits_for_output"
"""Calls that share one fit."""
_KINDS = f"""
select distinct {_KIND} from chosen semi join (from shares where saving_tokens != 0) using (number)
where wait is not null and cache_known order by all
"""
_SAMPLE = f"""
select uncached + write, read, if(waits_for_output, output, 0), wait from calls
where ({_KIND}) = ($line, $provider, $waits_for_output) and wait is not null
    and cache_known and not is_estimated
order by hash(number) limit {SAMPLE}
"""
_SAVINGS = f"""
with fits as (select unnest($fits, recursive := true)),
saved as (
    select fault, grouped, abs(saving_tokens) as tokens,
        (1 + count(*) over (partition by fault) // {MOST_RANKED})::ubigint as stride,
        missed and hash(number) % stride = 0 as is_ranked,
        -- A call's fixes together read on from where its read ended.
        read + sum(saving_tokens) over (partition by number) / 2 as position,
        saving_tokens * (first_token + more_per_position * position) as seconds
    from query_table($shares) join chosen using (number) left join fits using ({_KIND})
    where saving_tokens != 0
)
select fault, grouping(grouped), grouped, coalesce(fsum(seconds), 0),
    median(seconds) filter (is_ranked),
    coalesce(sum(tokens) filter (seconds is not null), 0) >= {NEARLY_ALL} * sum(tokens)
from saved group by grouping sets ((fault), (fault, grouped))
"""
_UNDER_A_LIMIT = """
with limited as not materialized (
    from chosen where reads_spare_the_limit and is_own_code and cache_known
)
select (select sum(uncached + write) from limited), fsum(saving_tokens)
from shares semi join limited using (number) where fault in (select unnest($faults))
"""


class SavedTime(NamedTuple):
    """The seconds that one fault's fix saves."""

    total: float
    typical: float | None
    """In the median call that missed."""
    by_group: dict[str | None, float]


def measured_waits(tables: Tables) -> tuple[float | None, float | None]:
    """The median and the 95th percentile of the chosen calls' waits for a first token."""
    rows = tables.db.rows(_MEASURED)
    median, p95 = rows[0][0] if rows else (None, None)
    return median, p95


def saved_times(tables: Tables, shares: str = "shares") -> dict[int, SavedTime]:
    """By fault, where the timings of its calls' model bear a fit out."""
    fits = []
    for values in tables.db.rows(_KINDS):
        kind = dict(zip(_KIND.split(", "), values, strict=True))
        sample = np.array(tables.db.rows(_SAMPLE, **kind), np.float64).reshape(-1, 4)
        if prefill := fit_prefill(Timings(*sample.T)):
            fits.append(kind | prefill._asdict())
    rows = tables.db.rows(_SAVINGS, fits=fits, shares=shares) if fits else []
    saved = {
        fault: SavedTime(seconds, typical, {})
        for fault, is_whole, _, seconds, typical, is_timed in rows
        if is_whole and is_timed
    }
    for fault, is_whole, group, seconds, _, _ in rows:
        if not is_whole and fault in saved:
            saved[fault].by_group[group] = seconds
    return saved


def seconds_spared(tables: Tables, fixes: Mapping[str, Iterable[Table]]) -> dict[str, float]:
    """By id, where the timings bear a fit out. Each fix comes with the tokens that calls save."""
    tables.db.run("create or replace temp table spared as from shares limit 0")
    for number, parts in enumerate(fixes.values()):
        for part in parts:
            tables.db.insert("spared", part, f"*, {number} as fault")
    times = saved_times(tables, "spared")
    return {id: times[number].total for number, id in enumerate(fixes) if number in times}


def rate_limit(tables: Tables, faults: Collection[int]) -> list[str]:
    """A note on how much more traffic fits once these are fixed, where reads do not count."""
    if not faults:
        return []
    [[computed, saving]] = tables.db.rows(_UNDER_A_LIMIT, faults=list(faults))
    if not saving or saving >= computed or (gain := computed / (computed - saving)) < WORTH_SAYING:
        return []
    return [
        "Anthropic does not count cache reads towards its limit on input tokens a minute. Once "
        f"fixed, up to {gain:.1f} times this traffic fits under it."
    ]
