"""What each fix would save in a month, at the present rate of its fault."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from math import comb, fsum
from typing import NamedTuple

from coldspot.model.report import Change, Finding, Window
from coldspot.views.activity import CHANCE
from coldspot.views.tables import Tables
from coldspot.views.view import DAY, utc

MONTH = 30

_DATES = f"select distinct floor(time / {DAY}) from calls where passed > 0 and time is not null"
_FAULTY_DATES = f"""
select fault, row(count(distinct floor(time / {DAY})), any_value(apps_first))
from shares join chosen using (number)
join (select app, floor(min(time) / {DAY}) as apps_first from chosen group by app) using (app)
where missed group by fault
"""
_STARTS = """
create or replace temp table rate_starts as
select unnest($faults::int[]) as fault, unnest($apps::int[]) as app,
    unnest($times::double[]) as since
"""
_FIRST_DATES = f"""
select fault, sum(if(time >= since, uncached + read + write, 0)) / sum(uncached + read + write)
from rate_starts join chosen using (app)
where floor(time / {DAY}) = floor(since / {DAY}) and uncached + read + write > 0 group by fault
"""
_SAVINGS = """
select fault, grouped, fsum(saving_usd)
from shares join chosen using (number) left join rate_starts using (fault)
where saving_usd is not null and (since is null or time >= since) group by all order by all
"""


class MonthlySaving(NamedTuple):
    usd: float
    by_group: dict[str | None, float]
    """None is below zero, and they add up."""
    since: datetime | None


def dates_counted(tables: Tables, basis: Window, is_personal: bool) -> list[int]:
    """The UTC dates that a month is projected from, in days since 1970. None for under a day.

    A coding agent logs every call, so a date with none is a day off, and no gap in the log.
    """
    if not (basis.start and basis.end) or (basis.end - basis.start).total_seconds() < DAY:
        return []
    if is_personal:
        return list(range(_date(basis.start), _date(basis.end) + 1))
    return [int(date) for [date] in tables.db.rows(_DATES)]


def monthly_savings(
    tables: Tables, found: Mapping[int, Finding], changes: Sequence[Change], dates: Sequence[int]
) -> dict[int, MonthlySaving]:
    """Of each priced finding. $12 in the last 9 days of a log of 30 is $40 a month, not $12."""
    priced = {fault: each for fault, each in found.items() if each.cost_usd is not None}
    if not (priced and dates):
        return {}
    starts = _starts(tables, priced, changes, dates)
    apps = tables.apps.numbers(tables.faults[fault].app for fault in starts)
    times = [since.timestamp() for since in starts.values()]
    tables.db.run(_STARTS, faults=list(starts), apps=apps, times=times)
    # The first date counts by the share of the app's tokens that came after the start.
    first_dates = dict(tables.db.rows(_FIRST_DATES)) if starts else {}
    savings: dict[int, dict[str | None, float]] = defaultdict(dict)
    for fault, group, saving in tables.db.rows(_SAVINGS):
        savings[fault][group] = saving

    monthly = {}
    for fault, finding in priced.items():
        days: float = len(dates)
        if since := starts.get(fault):
            days = sum(date > _date(since) for date in dates) + (first_dates.get(fault) or 1)
        is_live = finding.active and finding.saves
        usd = max(0.0, fsum(savings[fault].values())) * MONTH / days if is_live else 0.0
        gains = {group: saving for group, saving in savings[fault].items() if saving > 0}
        scale = usd / (fsum(gains.values()) or 1.0)
        monthly[fault] = MonthlySaving(usd, {g: scale * each for g, each in gains.items()}, since)
    return monthly


def _starts(
    tables: Tables, found: Mapping[int, Finding], changes: Sequence[Change], dates: Sequence[int]
) -> dict[int, datetime]:
    """When each live fault took its present rate, where that was within the log."""
    faulty_dates, starts = dict(tables.db.rows(_FAULTY_DATES)), {}
    for fault, finding in found.items():
        if not (finding.active and finding.saves) or _has_a_published_month(finding):
            continue
        if own := [each.recovered or each.time for each in changes if each.finding == finding.id]:
            starts[fault] = max(own)
        elif first := finding.first_seen:
            left = sum(date >= _date(first) for date in dates)
            faulty, apps_first = faulty_dates[fault]
            if _is_new(faulty, left, len(dates), was_spared=apps_first < _date(first)):
                starts[fault] = utc(_date(first) * DAY)
    return starts


def _has_a_published_month(finding: Finding) -> bool:
    """The formula for counts in `missing_cache` has its own, over all the log's dates."""
    return finding.cause == "missing_cache" and "cacheable_tokens" in finding.detail


def _is_new(faulty: int, left: int, dates: int, was_spared: bool) -> bool:
    """Whether a fault began within the log, given that its `faulty` dates are in the last `left`.

    It did if its app `was_spared` before and on no date since. Or if that is beyond chance: of 30
    dates, 2 in the last 4 are, and 2 in the last 5 are not. One date shows no rate.
    """
    is_beyond_chance = comb(left, faulty) / comb(dates, faulty) <= CHANCE
    return faulty > 1 and (is_beyond_chance or (was_spared and faulty == left))


def _date(time: datetime) -> int:
    return int(time.timestamp() // DAY)
