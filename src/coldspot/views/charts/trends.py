"""The hit rate and the dollars of some calls, period by period."""

from collections import defaultdict
from collections.abc import Mapping
from math import fsum
from typing import Any

from coldspot.model.charts import Amount, Period, Trend
from coldspot.views.bill import bills
from coldspot.views.tables import Tables
from coldspot.views.view import DAY, app_name, utc

MOST_PERIODS = 60
"""So that each is a few pixels wide on a phone. Past so many days, days are merged."""
PERIODS = (60, 300, 900, 3_600, DAY)
"""In seconds."""

_SPANS = f"""
create or replace temp table spans as
select {{key}} as key, count_if(time is null) as untimed, list(distinct app) as apps,
    min(rank) as rank, coalesce(max(time) - min(time), 0) as length,
    coalesce(
        list_filter({list(PERIODS)}, lambda each: length <= each * {MOST_PERIODS})[1],
        {DAY} * ceil(length / {DAY} / {MOST_PERIODS})
    )::bigint as seconds,
    -- Merged days are counted from the first day with a call, and stop at the last.
    least(seconds, {DAY}) as unit,
    floor(min(time) / unit) * unit as first, (floor(max(time) / unit) + 1) * unit as last
from chosen group by 1
"""
_PERIODS = """
select key, first + floor((time - first) / seconds) * seconds as start,
    least(start + any_value(seconds), any_value(last)),
    sum(read) filter (cache_known) / nullif(sum(uncached + read + write) filter (cache_known), 0),
    fsum(cost_usd), coalesce(sum(computed), 0), fsum(lost), sum(lost_tokens)
from drawn join spans on key is not distinct from {key}
where time is not null group by key, start order by start
"""
_LOSSES = """
select {key}, fault, fsum(lost), sum(tokens) from losses join chosen using (number) group by all
"""


def trends(tables: Tables, key: str) -> dict[Any, Trend]:
    """The trend of the chosen calls for each value of `key`, which is a column or WHOLE."""
    db, own_bills = tables.db, bills(tables, key)
    db.run(_SPANS.format(key=key))
    periods, losses = defaultdict(list), defaultdict[Any, dict[int, Amount]](dict)
    for each, start, end, hit_rate, spent, computed, *lost in db.stream(_PERIODS.format(key=key)):
        amounts = Amount(spent, computed), loss(spent, *lost)
        periods[each].append(Period(utc(start), utc(end), hit_rate, *amounts))
    for each, fault, *lost in db.stream(_LOSSES.format(key=key)):
        losses[each][fault] = Amount(*lost)
    found = {}
    spans = db.rows("select key, untimed, apps, seconds from spans order by rank")
    for each, untimed, apps, seconds in spans:
        bill, own = own_bills[each], losses[each].values()
        computed = bill.usage.uncached + bill.usage.write
        found[each] = Trend(
            calls=bill.calls,
            hit_rate=bill.hit_rate,
            cost=Amount(bill.cost, computed, is_partial=bool(bill.unpriced or bill.with_fees)),
            lost=loss(bill.cost, fsum(a.usd or 0 for a in own), sum(a.tokens for a in own)),
            unpriced_calls=bill.unpriced,
            untimed_calls=untimed,
            periods=periods[each],
            period_seconds=seconds,
            losses=by_finding(losses[each], tables.finding_ids),
            apps=sorted(app_name(tables.apps[app], tables.view) for app in apps),
        )
    return found


def loss(spent: float | None, usd: float | None, tokens: int | None) -> Amount:
    """What the misses of some calls cost. It has dollars only if those calls do."""
    return Amount(None if spent is None else max(0.0, usd or 0.0), max(0, tokens or 0))


def by_finding(losses: Mapping[int, Amount], ids: Mapping[int, str]) -> dict[str, Amount]:
    """The faults' losses by the ids of their findings, dearest first."""
    named = sorted((ids[fault], lost) for fault, lost in losses.items() if fault in ids)
    return dict(sorted(named, key=lambda item: item[1].size, reverse=True))
