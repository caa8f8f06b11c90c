"""Word the merged summary as a Report, as a whole and by group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from math import fsum
from typing import NamedTuple

from coldspot.model.report import Filter, Finding, Group, Report, Totals, Window
from coldspot.views import caveats
from coldspot.views.changes import changes
from coldspot.views.faults import FaultKey, Tally
from coldspot.views.findings import findings
from coldspot.views.selection import Selection
from coldspot.views.summary import Spending, Summary
from coldspot.views.view import DAY, Key, View, app_name, key_name, moment

MONTH = 30


class Stake(NamedTuple):
    """What some calls have in one finding."""

    saving: float
    cost: float
    id: str
    active: bool
    tokens: float


def report(
    summary: Summary, selection: Selection, view: View, skipped: int, warnings: list[str]
) -> Report:
    # The basis ignores `--where`: a team that was idle on some days saves nothing on those days.
    basis = selection.period.window
    window, bill = summary.span.window, summary.spending.bill
    per_month = _per_month(basis, is_personal=all(app and app.agent for app in summary.apps))
    found = findings(summary.faults, per_month, view)
    results = list(found.values())
    stakes = [
        Stake(f.saving_usd, f.cost_usd or 0.0, f.id, f.active, f.saving_tokens) for f in results
    ]

    groups = []
    if view.by:
        own_stakes = _apportion(found, summary.faults.tallies)
        for key, spending in summary.groups.items():
            groups.append(_group(key_name(key, view), spending, own_stakes[key], per_month))
        groups.sort(key=lambda group: (group.key is None, group.key))
        if view.by.lower() != "day":
            groups.sort(key=lambda g: (-g.totals.saving_usd, -(g.totals.cost_usd or 0)))
        if view.by.lower() == "session":  # It is over, so what matters is where the money went.
            groups.sort(key=lambda group: -(group.lost_usd or 0))

    return Report(
        version=version("coldspot"),
        window=window,
        basis=basis,
        filter=_filter(view, summary, selection),
        apps=len(summary.apps),
        app_keys=sorted(app.key for app in summary.apps if app),
        models=bill.models,
        checked=summary.checked,
        replay=summary.replay,
        totals=_totals(summary.spending, stakes, per_month, skipped),
        changes=changes(summary.hours, found, summary.span.days, view),
        findings=results,
        groups=groups,
        notes=caveats.onset(results, window) + caveats.notes(summary.gaps, bill, bool(results)),
        warnings=warnings,
    )


def _filter(view: View, summary: Summary, selection: Selection) -> Filter:
    """An app may be asked for by a name that quotes its prompt, even under `--no-content`."""
    names = {app.name: app_name(app, view) for app in summary.apps if app}
    where = {
        label: names.get(value, value) if label.lower() == "app" else value
        for label, value in view.where.items()
    }
    return Filter(moment(view.since), moment(view.until), where, selection.untimed)


def _group(
    key: str | None, spending: Spending, stakes: Sequence[Stake], per_month: float | None
) -> Group:
    totals, opening = _totals(spending, stakes, per_month), spending.opening.first
    lost = max(0.0, fsum(stake.cost for stake in stakes))
    return Group(
        key=key,
        totals=totals,
        top_finding=max(stakes).id if stakes else None,
        lost_usd=None if totals.cost_usd is None else lost,
        start=moment(opening.time),
        project=opening.project,
    )


def _totals(
    spending: Spending, stakes: Sequence[Stake], per_month: float | None, skipped: int = 0
) -> Totals:
    bill, usage, cost = spending.bill, spending.bill.usage, spending.bill.cost
    ongoing = fsum(stake.saving for stake in stakes if stake.active)
    return Totals(
        calls=bill.calls,
        conversations=spending.conversations or None,
        uncached_input=usage.uncached,
        cache_read=usage.read,
        cache_write=usage.write,
        output=usage.output,
        hit_rate=bill.hit_rate,
        cost_usd=cost,
        no_cache_usd=bill.no_cache,
        saving_usd=fsum(stake.saving for stake in stakes),
        saving_tokens=round(fsum(stake.tokens for stake in stakes)),
        monthly_usd=ongoing * per_month if per_month and cost is not None else None,
        expected_usd=spending.cold_usd if spending.conversations and cost is not None else None,
        expected_calls=spending.cold_calls,
        estimated_calls=bill.estimated,
        unpriced_calls=bill.unpriced,
        skipped_records=skipped,
        calls_with_fees=bill.with_fees,
    )


def _per_month(window: Window, is_personal: bool) -> float | None:
    """A coding agent logs every call, so a date with none is a day off, and no gap in the log."""
    if not (window.start and window.end) or (window.end - window.start).total_seconds() < DAY:
        return None
    dates = (window.end.date() - window.start.date()).days + 1
    return MONTH / (dates if is_personal else window.days)


def _apportion(
    found: Mapping[FaultKey, Finding], tallies: Mapping[FaultKey, Tally]
) -> dict[Key, list[Stake]]:
    """Each group's stake in each finding.

    Where a fix makes one group pay for what others gain, those that gain bear that cost, so that
    no saving is negative and the groups add up.
    """
    stakes = defaultdict(list)
    for fault, finding in found.items():
        groups = tallies[fault].by_group
        gains = {key: max(0.0, dollars.saving) for key, dollars in groups.items()}
        scale = finding.saving_usd / (fsum(gains.values()) or 1.0)
        for key, tokens in tallies[fault].tokens_by_group.items():
            gain, cost = gains.get(key, 0.0), groups[key].cost if key in groups else 0.0
            if gain or cost or tokens:
                stakes[key].append(Stake(scale * gain, cost, finding.id, finding.active, tokens))
    return stakes
