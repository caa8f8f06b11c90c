"""The report: the totals of the chosen calls, as a whole and by group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from math import fsum
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.link.steps import App
from coldspot.model.report import Checked, Filter, Finding, Group, Replay, Report, Totals
from coldspot.views import caveats
from coldspot.views.bill import PricedTokens, bills, whole_bill
from coldspot.views.changes import changes
from coldspot.views.coverage import coverage
from coldspot.views.findings import findings
from coldspot.views.monthly import MonthlySaving, dates_counted, monthly_savings
from coldspot.views.selection import WINDOW, window
from coldspot.views.tables import Tables
from coldspot.views.view import View, app_name, is_app, moment
from coldspot.views.waits import SavedTime, measured_waits, rate_limit, saved_times

_STARTS = """
    count(distinct conversation) filter (not (is_bucket or (is_summed and not has_body))),
    count_if(cold_usd != 0), coalesce(fsum(cold_usd) filter (cost_usd is not null), 0)
"""
_WHOLE = f"""
select row({WINDOW}), list(distinct app), row({_STARTS}),
    row(
        count_if(is_compared), count_if(is_compared and time is not null),
        count_if(number in (select number from breaks))
    ),
    row(count(agrees), count_if(agrees is true))
from chosen
"""
_PERIOD = (
    f"select (select row({WINDOW}) from calls where passed > 0), count_if(time is null) from calls"
)
_GROUPS = f"""
select grouped, starts, time, value from (
    select grouped, row({_STARTS}) as starts,
        arg_min_null(time, rank) as time, arg_min(labelled, rank) as labelled
    from chosen group by grouped
) left join (from labels where name = 'project') using (labelled)
"""
_STAKES = """
select fault, grouped, greatest(0, fsum(saving_usd)), coalesce(fsum(shares.cost_usd), 0),
    fsum(saving_tokens), fsum(tokens)
from shares join chosen using (number) group by all order by all
"""


class Starts(NamedTuple):
    """A row of _STARTS."""

    conversations: int
    cold_calls: int
    cold_usd: float


class Stake(NamedTuple):
    """What some calls have in one finding. Of several, the greatest is their main one."""

    saving: float
    cost: float
    at_stake: tuple[float, float]
    """The tokens to save and those lost, which rank the findings that have no dollars."""
    id: str
    monthly: float
    tokens: float
    seconds: float | None


def report(tables: Tables) -> Report:
    view, bill = tables.view, whole_bill(tables)
    [[span, app_numbers, starts, checked, replay]] = tables.db.rows(_WHOLE)
    apps = [tables.apps[number] for number in app_numbers]
    # The basis ignores `--where`: a team that was idle on some days saves nothing on those days.
    period, untimed = tables.db.rows(_PERIOD)[0] if view.has_period or view.where else (span, 0)
    chosen, basis = window(*span), window(*period)
    dates = dates_counted(tables, basis, is_personal=all(app.agent for app in apps))
    times = saved_times(tables)
    found = findings(tables, times)
    shifts = changes(tables, found, chosen)
    monthly = monthly_savings(tables, found, shifts, dates)
    for fault, month in monthly.items():
        found[fault] = replace(found[fault], monthly_usd=month.usd, monthly_since=month.since)
    ongoing = [fault for fault, finding in found.items() if finding.active]
    results = list(found.values())
    stakes = list(map(_whole_stake, results))
    totals = _totals(bill, Starts(*starts), stakes, bool(dates), tables.skipped_records)
    median, p95 = measured_waits(tables)
    groups = []
    if view.by:
        groups = _groups(tables, view.by, _apportion(tables, found, times, monthly), bool(dates))
    return Report(
        version=version("coldspot"),
        window=chosen,
        basis=basis,
        filter=_filter(view, apps, untimed if view.has_period else 0),
        apps=len(apps),
        app_keys=sorted(app.key for app in apps),
        models=bill.models,
        checked=Checked(*checked),
        coverage=coverage(tables),
        replay=Replay(*replay),
        totals=replace(totals, wait_median_seconds=median, wait_p95_seconds=p95),
        changes=shifts,
        findings=results,
        groups=groups,
        notes=[*rate_limit(tables, ongoing), *caveats.notes(tables, bill, bool(results))],
        warnings=caveats.warnings(tables),
    )


def _whole_stake(finding: Finding) -> Stake:
    cost, monthly = finding.cost_usd or 0.0, finding.monthly_usd or 0.0
    savings = finding.saving_tokens, finding.saving_seconds
    return Stake(finding.saving_usd, cost, (0, 0), finding.id, monthly, *savings)


def _filter(view: View, apps: Sequence[App], untimed: int) -> Filter:
    """An app may be asked for by a name that quotes its prompt, even under `--no-content`."""
    names = {app.name: app_name(app, view) for app in apps}
    where = {
        label: names.get(value, value) if is_app(label) else value
        for label, value in view.where.items()
    }
    return Filter(moment(view.since), moment(view.until), where, untimed)


def _groups(
    tables: Tables, by: str, own_stakes: Mapping[str | None, list[Stake]], has_month: bool
) -> list[Group]:
    own_bills = bills(tables, "grouped")
    groups = []
    for key, starts, start, project in tables.db.stream(_GROUPS):
        stakes = own_stakes[key]
        totals = _totals(own_bills[key], Starts(*starts), stakes, has_month)
        lost = None if totals.cost_usd is None else max(0.0, fsum(each.cost for each in stakes))
        top_finding = max(stakes).id if stakes else None
        groups.append(Group(key, totals, top_finding, lost, moment(start), project))
    groups.sort(key=lambda group: (group.key is None, group.key))
    if by.lower() != "day":
        groups.sort(
            key=lambda g: (-g.totals.saving_usd, -(g.totals.cost_usd or 0), -g.totals.saving_tokens)
        )
    if by.lower() == "session":  # It is over, so what matters is where the money went.
        groups.sort(key=lambda group: -(group.lost_usd or 0))
    return groups


def _totals(
    bill: PricedTokens,
    starts: Starts,
    stakes: Sequence[Stake],
    has_month: bool,
    skipped: int = 0,
) -> Totals:
    usage, cost = bill.usage, bill.cost
    monthly = fsum(stake.monthly for stake in stakes)
    seconds = [stake.seconds for stake in stakes if stake.seconds is not None]
    return Totals(
        calls=bill.calls,
        conversations=starts.conversations or None,
        uncached_input=usage.uncached,
        cache_read=usage.read,
        cache_write=usage.write,
        output=usage.output,
        hit_rate=bill.hit_rate,
        cost_usd=cost,
        no_cache_usd=bill.no_cache,
        saving_usd=fsum(stake.saving for stake in stakes),
        saving_tokens=round(fsum(stake.tokens for stake in stakes)),
        saving_seconds=fsum(seconds) if seconds else None,
        monthly_usd=monthly if has_month and cost is not None else None,
        expected_usd=starts.cold_usd if starts.conversations and cost is not None else None,
        expected_calls=starts.cold_calls,
        estimated_calls=bill.estimated,
        unpriced_calls=bill.unpriced,
        skipped_records=skipped,
        calls_with_fees=bill.with_fees,
    )


def _apportion(
    tables: Tables,
    found: Mapping[int, Finding],
    times: Mapping[int, SavedTime],
    monthly: Mapping[int, MonthlySaving],
) -> dict[str | None, list[Stake]]:
    """Each group's stake in each finding.

    Where a fix makes one group pay for what others gain, those that gain bear that cost, so that
    no saving is negative and the groups add up.
    """
    rows = defaultdict(list)
    for fault, *row in tables.db.rows(_STAKES):
        rows[fault].append(row)
    stakes = defaultdict(list)
    for fault, finding in found.items():
        scale = finding.saving_usd / (fsum(gain for _, gain, *_ in rows[fault]) or 1.0)
        for key, gain, cost, tokens, lost in rows[fault]:
            seconds = times[fault].by_group.get(key) if fault in times else None
            month = monthly[fault].by_group.get(key, 0.0) if fault in monthly else 0.0
            if gain or cost or tokens or (lost and finding.cost_usd is None):
                size = scale * gain, cost, (max(0, tokens), lost)
                stakes[key].append(Stake(*size, finding.id, month, tokens, seconds))
    return stakes
