"""The gates behind `check`. None passes on evidence that it does not have."""

from collections.abc import Sequence
from functools import cached_property
from math import fsum

from msgspec import Struct
from msgspec.structs import replace

from coldspot.guard.baseline import Baseline
from coldspot.guard.breaks import offence
from coldspot.guard.exemptions import Exemptions, how_to_exempt
from coldspot.guard.upgrade import seen_by_every_version
from coldspot.model.report import Finding, Report
from coldspot.render.figures import count, usd
from coldspot.render.verdict import Offence, Verdict
from coldspot.views.activity import stopped_faults
from coldspot.views.occurrence import Occurrence
from coldspot.views.sources import Sources
from coldspot.views.tables import Tables
from coldspot.views.view import app_name, moment

TOLERANCE = 0.5
"""Percentage points of the bill by which waste may exceed the baseline's: live traffic varies."""

UNCACHED_SHARE = 0.1
"""Of an app's bill. Repeats that go uncached at a higher cost fail the default gate."""
_UNCACHED_CAUSES = "no_marker", "prefix_churn", "missing_cache"

_CHECKED = "select count(*), count_if(is_compared), count(distinct app) from chosen"
_BREAKS = """
select fault, recording, count(distinct number)
from breaks semi join chosen using (number) anti join exempt using (fault, number)
group by fault, recording order by min(number)
"""
_UNCACHED = """
with losses as (
    select fault, app, count(*) as calls, fsum(lost) as lost, min(number) as first
    from shares join chosen using (number) anti join exempt using (fault, number)
    where missed and (cache_known or has_body) and list_contains($faults::int[], fault)
    group by fault, app
), bills as (select app, fsum(spent) as bill from chosen group by app)
select fault, calls from losses join bills using (app)
qualify sum(lost) over (partition by app) > $share * bill order by first
"""
"""The faults of each app whose repeats go uncached. A missing cache count proves nothing."""
_BILL = """
select fsum(coalesce(cost_usd, spent)), count_if(not is_priced and (is_estimated or not has_usage))
from chosen
"""
_SAVINGS = "select fault, fsum(saved) from shares semi join chosen using (number) group by fault"
_MISSES = """
select fault, count(distinct number) filter (is_kept), coalesce(
    fsum(lost * is_kept::int) / nullif(fsum(lost), 0), avg(is_kept::int)
) from (
    select fault, number, greatest(0, lost) as lost,
        (fault, number) not in (select fault, number from exempt) as is_kept
    from shares semi join chosen using (number) where missed
) group by fault
"""
"""For each fault, the calls that are not exempt, and their share of what it lost."""
_COVERED = """
select exemption, count(distinct number) from (
    from exempt semi join (from shares where missed) using (fault, number)
    union all
    from exempt semi join (from breaks where $with_breaks) using (fault, number)
) semi join chosen using (number) group by exemption
"""


class Remaining(Struct):
    """What the exemptions leave of a finding."""

    finding: Finding
    offence: Offence
    share: float
    saving: float
    """Of that share. Without a price it is nominal, and never shown."""
    is_seen_by_every_version: bool


class Offences:
    """Words faults as offences."""

    def __init__(self, tables: Tables, apps: int) -> None:
        """`apps` is how many made the calls that were checked."""
        self._tables, self._names_apps = tables, apps > 1
        self._sources = Sources(is_in_program=True)

    @cached_property
    def _stopped(self) -> dict[int, float | None]:
        return stopped_faults(self._tables.db)

    def at(self, first: Occurrence, fault: int, calls: int) -> Offence:
        view, (app, cause, _) = self._tables.view, self._tables.faults[fault]
        return replace(
            offence(cause, first, calls, self._sources, view.quote),
            app=app_name(app, view) if self._names_apps else None,
            stopped=moment(self._stopped.get(fault)),
        )


def check_breaks(tables: Tables, exemptions: Exemptions) -> Verdict:
    """Any prefix break fails, whatever its price, and so do repeats that go uncached at a cost.

    Each cassette has its own breaks.
    """
    [[calls, compared, apps]] = tables.db.rows(_CHECKED)
    offences = Offences(tables, apps)
    failed = [
        offences.at(tables.first_breaks[fault, recording], fault, broken)
        for fault, recording, broken in tables.db.rows(_BREAKS)
    ]
    uncached = [
        offences.at(tables.wordings[fault].first, fault, missed)
        for fault, missed in _uncached(tables)
    ]
    if not (compared or failed or uncached):
        summary = (
            f"nothing to compare in {count(calls, 'call')}. "
            "Record at least two that share a prefix, with their requests or their cache counts."
        )
        return Verdict(False, summary, [], [])
    rejected = sum(each.cause == "rejected" for each in failed)
    breaks = len(failed) - rejected
    summary = count(breaks, "prefix break") if breaks else "no prefix break"
    summary += f" and {count(rejected, 'rule')} of the API broken" if rejected else ""
    summary += f" in {count(calls, 'call')}, {compared:,} of them compared with an earlier one."
    if uncached:
        summary = f"repeats go uncached, at over a tenth of their app's bill; {summary}"
    notes = exemptions.notes(dict(tables.db.rows(_COVERED, with_breaks=True)))
    failed += uncached
    return Verdict(not failed, summary, failed, [*notes, *how_to_exempt(failed)])


def _uncached(tables: Tables) -> list[tuple[int, int]]:
    faults = [at for at, fault in enumerate(tables.faults) if fault.cause in _UNCACHED_CAUSES]
    rows = tables.db.rows(_UNCACHED, faults=faults, share=UNCACHED_SHARE)
    return [(fault, calls) for fault, calls in rows]


def check_waste(
    tables: Tables,
    report: Report,
    exemptions: Exemptions,
    max_waste: float | None,
    baseline: Baseline | None,
) -> Verdict:
    """Waste is what the fixes would save, in percent of the bill.

    A call without a price counts at its cache's usual multipliers, if the log has its usage.
    """
    totals = report.totals
    [[bill, unknown]] = tables.db.rows(_BILL)
    if unknown:
        summary = (
            f"{count(unknown, 'call')} cannot be priced, so the share of the bill "
            "is unknown. Add the prices to coldspot.toml, or leave those calls out with --where."
        )
        return Verdict(False, summary, [], [])
    if not bill or totals.calls == 1:
        return Verdict(False, "nothing to compare. Record at least two billed calls.", [], [])

    # What the provider lost is not the client's to fix, and comes and goes between runs.
    own = [finding for finding in report.findings if finding.cause != "provider_miss"]
    remaining = _remaining(tables, own, report.apps)
    saving = fsum(each.saving for each in remaining)
    waste = 100 * saving / bill
    figures = (
        "at the usual multipliers" if totals.unpriced_calls else f"{usd(saving)} of {usd(bill)}"
    )
    summary = f"waste is {waste:.2f}% of the bill ({figures})"
    too_much, new, notes = False, list[Remaining](), list[str]()
    if max_waste is not None:
        too_much = waste > max_waste + 1e-9
        summary += f"; the limit is {max_waste:g}%"
    if baseline is not None:
        shares = {each.finding.id: each.share for each in remaining}
        counted = [(finding, shares.get(finding.id, 0.0)) for finding in own]
        if totals.unpriced_calls or baseline.totals.unpriced_calls:  # It has no dollars to compare.
            tokens = fsum(max(0, finding.saving_tokens) * share for finding, share in counted)
            waste = 100 * tokens / max(1, totals.uncached_input + totals.cache_write)
            before = baseline.wasted_tokens(counted)
            summary += f"; {waste:.2f}% of the tokens computed are waste"
        else:
            before = baseline.waste(counted)
        grew = waste > before + TOLERANCE
        new = [each for each in remaining if not baseline.covers(each.finding)]
        if baseline.version != report.version:
            grew, new, notes = _allow_for_the_upgrade(baseline, report, grew, new)
        too_much |= grew
        summary += f"; the baseline's is {before:.2f}%; {count(len(new), 'new finding')}"

    failed = [e.offence for e in remaining if e in new or (too_much and e.saving)]
    covered = tables.db.rows(_COVERED, with_breaks=False)
    notes += [*exemptions.notes(dict(covered)), *how_to_exempt(failed)]
    if totals.conversations == totals.calls and not own:
        notes.append("No call continues another, so there was little to compare.")
    if totals.estimated_calls:
        notes.append(f"Estimated, for want of usage: {count(totals.estimated_calls, 'call')}.")
    return Verdict(not (too_much or new), f"{summary}.", failed, notes)


def _allow_for_the_upgrade(
    baseline: Baseline, report: Report, grew: bool, new: list[Remaining]
) -> tuple[bool, list[Remaining], list[str]]:
    """Another version may see and price more in the same traffic. Only the bill is beyond doubt."""
    if baseline.is_of_the_same_calls(report.totals):
        is_worse, certain = False, []
    else:
        is_worse = baseline.caching_lost(report.totals) > TOLERANCE
        certain = [each for each in new if is_worse or each.is_seen_by_every_version]
    notes = [
        f"Not in the baseline, which an earlier version made: {each.offence.heading}."
        for each in new
        if each not in certain
    ]
    if notes or (grew and not is_worse):
        notes.append("This version sees or prices more than the baseline's. Renew the baseline.")
    return grew and is_worse, certain, notes


def _remaining(tables: Tables, findings: Sequence[Finding], apps: int) -> list[Remaining]:
    """An exempt call takes its share of a finding's saving with it, by what it lost."""
    faults = {id: fault for fault, id in tables.finding_ids.items()}
    kept = {fault: (calls, share) for fault, calls, share in tables.db.rows(_MISSES)}
    offences, seen = Offences(tables, apps), seen_by_every_version(tables)
    remaining, savings = [], dict(tables.db.rows(_SAVINGS))
    for finding in findings:
        fault = faults[finding.id]
        calls, share = kept[fault]
        if calls:
            shown = offences.at(tables.wordings[fault].first, fault, calls)
            shown = replace(shown, previous=None, saving_usd=share * finding.saving_usd)
            remaining.append(
                Remaining(finding, shown, share, share * max(0, savings[fault]), fault in seen)
            )
    return remaining
