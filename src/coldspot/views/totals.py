"""Total the chosen calls into a Report, as a whole and by group."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from math import fsum
from typing import NamedTuple

from coldspot.engine import Verdicts
from coldspot.link.steps import Step
from coldspot.logs import Log
from coldspot.model.report import Finding, Group, Report, Totals, Window
from coldspot.providers import Catalog
from coldspot.views import caveats
from coldspot.views.bill import Bill
from coldspot.views.checked import checked
from coldspot.views.findings import Part, findings, parts
from coldspot.views.view import DAY, Label, View, choose, in_period, label, moment

MONTH = 30


class Stake(NamedTuple):
    """What some calls have in one finding."""

    saving: float
    cost: float
    id: str
    active: bool


def report(log: Log, verdicts: Verdicts, view: View, catalog: Catalog) -> Report:
    chosen = choose(verdicts.steps, view)
    window = _window(chosen)
    # A team that was idle on some of the log's days saves nothing on those days.
    basis = _window(in_period(verdicts.steps, view)) if view.where else window
    per_month = _per_month(basis)
    bill, found = Bill(chosen, catalog), parts(verdicts, chosen)
    results = findings(found, bill.cost or 0.0, per_month, view)
    stakes = [Stake(f.saving_usd, f.cost_usd or 0.0, f.id, f.active) for f in results]

    groups = []
    if view.by:
        read, members = label(view.by, verdicts.steps, view), defaultdict(list)
        for step in chosen:
            members[read(step)].append(step)
        own_stakes = _apportion(results, found, read)
        for key, own in members.items():
            totals = _totals(own, Bill(own, catalog), own_stakes[key], per_month)
            groups.append(Group(key, totals, max(own_stakes[key]).id if own_stakes[key] else None))
        groups.sort(key=lambda group: (group.key is None, group.key))
        if view.by.lower() != "day":
            groups.sort(key=lambda g: (-g.totals.saving_usd, -(g.totals.cost_usd or 0)))

    return Report(
        version=version("coldspot"),
        window=window,
        basis=basis,
        apps=len({step.app for step in chosen}),
        app_keys=sorted(app.key for app in {step.app for step in chosen} if app),
        models=bill.models,
        checked=checked(verdicts.faults, chosen),
        replay=caveats.replay(chosen),
        totals=_totals(chosen, bill, stakes, per_month, log.skipped_records),
        findings=results,
        groups=groups,
        notes=caveats.onset(results, window) + caveats.notes(chosen, bill, bool(results)),
        warnings=caveats.warnings(log, chosen, view, catalog),
    )


def _totals(
    steps: Sequence[Step],
    bill: Bill,
    stakes: Sequence[Stake],
    per_month: float | None,
    skipped: int = 0,
) -> Totals:
    cold = [step for step in steps if step.expected]
    conversations = len({step.conversation for step in steps}) - bill.buckets
    is_priced = bill.cost is not None
    ongoing = fsum(stake.saving for stake in stakes if stake.active)
    expected = fsum(step.expected for step in cold if step.rates)
    return Totals(
        calls=bill.calls,
        conversations=conversations or None,
        uncached_input=bill.usage.uncached,
        cache_read=bill.usage.read,
        cache_write=bill.usage.write,
        output=bill.usage.output,
        hit_rate=bill.hit_rate,
        cost_usd=bill.cost,
        no_cache_usd=bill.no_cache,
        saving_usd=fsum(stake.saving for stake in stakes),
        monthly_usd=ongoing * per_month if per_month and is_priced else None,
        expected_usd=expected if conversations and is_priced else None,
        expected_calls=len(cold),
        estimated_calls=bill.estimated,
        unpriced_calls=bill.unpriced,
        skipped_records=skipped,
    )


def _window(steps: Sequence[Step]) -> Window:
    times = [step.call.time for step in steps if step.call.time is not None]
    days = len({time // DAY for time in times})
    return Window(moment(min(times, default=None)), moment(max(times, default=None)), days)


def _per_month(window: Window) -> float | None:
    if not (window.start and window.end) or (window.end - window.start).total_seconds() < DAY:
        return None
    return MONTH / window.days


def _apportion(
    results: list[Finding], found: list[Part], read: Label
) -> dict[str | None, list[Stake]]:
    """Each group's stake in each finding.

    Where a fix makes one group pay for what others gain, those that gain bear that cost, so that
    no saving is negative and the groups add up.
    """
    by_id = {finding.id: finding for finding in results}
    stakes = defaultdict(list)
    for part in found:
        finding, shares = by_id[part.id], defaultdict(list)
        for share in part.priced:
            shares[read(share.step)].append(share)
        gains = {key: max(0.0, fsum(each.saving for each in own)) for key, own in shares.items()}
        scale = finding.saving_usd / (fsum(gains.values()) or 1.0)
        for key, own in shares.items():
            cost = fsum(share.cost for share in own)
            if gains[key] or cost:
                stakes[key].append(Stake(scale * gains[key], cost, part.id, finding.active))
    return stakes
