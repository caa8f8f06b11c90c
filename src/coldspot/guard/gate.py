"""The gates behind `check`. None passes on evidence that it does not have."""

from collections.abc import Sequence
from math import fsum

from msgspec import Struct
from msgspec.structs import replace

from coldspot.engine.verdicts import PricedFault
from coldspot.guard.baseline import Baseline
from coldspot.guard.breaks import offence, offences
from coldspot.guard.exemptions import Exemptions, how_to_exempt
from coldspot.guard.upgrade import every_version_sees
from coldspot.link.steps import Step
from coldspot.model.report import Finding, Report
from coldspot.render.figures import count, usd
from coldspot.render.verdict import Offence, Verdict
from coldspot.views import Analysis, View
from coldspot.views.checked import is_compared
from coldspot.views.sources import Sources

TOLERANCE = 0.5
"""Percentage points of the bill by which waste may exceed the baseline's: live traffic varies."""


class Remaining(Struct):
    """What the exemptions leave of a finding."""

    finding: Finding
    offence: Offence
    share: float
    is_seen_by_every_version: bool


def check_breaks(analysis: Analysis, view: View, exemptions: Exemptions) -> Verdict:
    """Any prefix break fails, whatever its price."""
    chosen = set(analysis.chosen(view))

    def counts(fault: PricedFault, step: Step) -> bool:
        return step in chosen and not exemptions.cover(fault, step)

    apps = len({step.app for step in chosen})
    failed = offences(analysis.faults, counts, quote=view.quote, apps=apps)
    compared = sum(map(is_compared, chosen))
    if not (compared or failed):
        summary = (
            f"nothing to compare in {count(len(chosen), 'call')}. "
            "Record at least two that share a prefix, with their requests or their cache counts."
        )
        return Verdict(False, summary, [], [])
    rejected = sum(each.cause == "rejected" for each in failed)
    breaks = len(failed) - rejected
    summary = count(breaks, "prefix break") if breaks else "no prefix break"
    summary += f" and {count(rejected, 'rule')} of the API broken" if rejected else ""
    summary += (
        f" in {count(len(chosen), 'call')}, {compared:,} of them compared with an earlier one."
    )
    return Verdict(not failed, summary, failed, [*exemptions.notes(), *how_to_exempt(failed)])


def check_waste(
    analysis: Analysis,
    view: View,
    exemptions: Exemptions,
    max_waste: float | None,
    baseline: Baseline | None,
) -> Verdict:
    """Waste is what the fixes would save, in percent of the bill."""
    report = analysis.report(view)
    totals = report.totals
    if totals.unpriced_calls:
        summary = (
            f"{count(totals.unpriced_calls, 'call')} cannot be priced, so the share of the bill "
            "is unknown. Add the prices to coldspot.toml, or leave those calls out with --where."
        )
        return Verdict(False, summary, [], [])
    if not totals.cost_usd or totals.calls == 1:
        return Verdict(False, "nothing to compare. Record at least two billed calls.", [], [])

    # What the provider lost is not the client's to fix, and comes and goes between runs.
    own = [finding for finding in report.findings if finding.cause != "provider_miss"]
    remaining = _remaining(analysis, view, own, exemptions, report.apps)
    saving = fsum(each.offence.saving_usd or 0 for each in remaining)
    waste = 100 * saving / totals.cost_usd
    summary = f"waste is {waste:.2f}% of the bill ({usd(saving)} of {usd(totals.cost_usd)})"
    too_much, new, notes = False, list[Remaining](), list[str]()
    if max_waste is not None:
        too_much = waste > max_waste + 1e-9
        summary += f"; the limit is {max_waste:g}%"
    if baseline is not None:
        shares = {each.finding.id: each.share for each in remaining}
        before = baseline.waste([(finding, shares.get(finding.id, 0.0)) for finding in own])
        grew = waste > before + TOLERANCE
        new = [each for each in remaining if not baseline.covers(each.finding)]
        if baseline.version != report.version:
            grew, new, notes = _allow_for_the_upgrade(baseline, report, grew, new)
        too_much |= grew
        summary += f"; the baseline's is {before:.2f}%; {count(len(new), 'new finding')}"

    failed = [e.offence for e in remaining if e in new or (too_much and e.offence.saving_usd)]
    notes += [*exemptions.notes(), *how_to_exempt(failed)]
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


def _remaining(
    analysis: Analysis, view: View, findings: Sequence[Finding], exemptions: Exemptions, apps: int
) -> list[Remaining]:
    """An exempt call takes its share of a finding's saving with it, by what it lost."""
    parts = analysis.parts(view)
    remaining, sources = [], Sources(is_in_program=True)
    for finding in findings:
        fault, shares, missed = (
            parts[finding.id].fault,
            parts[finding.id].shares,
            parts[finding.id].missed,
        )
        misses = dict(zip(missed, shares.cost[shares.missed].tolist(), strict=True))
        kept = [step for step in misses if not exemptions.cover(fault, step)]
        if not kept:
            continue
        lost, kept_lost = (fsum(max(0.0, misses[step]) for step in each) for each in (misses, kept))
        share = kept_lost / lost if lost else len(kept) / len(misses)
        shown = offence(fault, kept, view.quote, sources, apps)
        shown = replace(shown, previous=None, saving_usd=share * finding.saving_usd)
        remaining.append(Remaining(finding, shown, share, every_version_sees(fault)))
    return remaining
