"""The gates behind `check`. None passes on evidence that it does not have."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from os.path import relpath
from pathlib import Path

from msgspec import Struct

from coldspot.diagnose.breaks import prefix_breaks
from coldspot.diagnose.ledger import NONE, Claim
from coldspot.diagnose.partition import has_body
from coldspot.guard.baseline import Baseline
from coldspot.guard.breaks import offences, require_known
from coldspot.model.calls import Call
from coldspot.model.report import Finding
from coldspot.providers.config import Exemption
from coldspot.render.figures import count, usd
from coldspot.render.verdict import Offence, Verdict
from coldspot.views import Analysis, View
from coldspot.views.findings import finding_id, shares
from coldspot.views.view import choose

COUNTED_BREAKS = {"rewritten", "setting_changed", "tools_changed"}
"""The causes by which token counts alone show a prefix break."""
TOLERANCE = 0.5
"""Percentage points of the bill by which waste may exceed the baseline's: live traffic varies."""


class Exemptions:
    """Applied call by call, since one fault can be acceptable in one log and not in another."""

    def __init__(self, exemptions: Sequence[Exemption]) -> None:
        for exemption in exemptions:
            require_known(exemption.cause)
        self._calls: dict[Exemption, set[int]] = {exemption: set() for exemption in exemptions}

    def cover(self, cause: str, path: str | None, call: Call) -> bool:
        covering = [
            calls
            for exemption, calls in self._calls.items()
            if exemption.cause == cause
            and (exemption.path is None or _matches(path or "", exemption.path, within="[.[]*"))
            and (exemption.source is None or _is_from(call.file, exemption.source))
        ]
        for calls in covering:
            calls.add(id(call))
        return bool(covering)

    def notes(self) -> Iterator[str]:
        for exemption, calls in self._calls.items():
            name = exemption.cause + (f" at {exemption.path}" if exemption.path else "")
            name += f" in {exemption.source}" if exemption.source else ""
            if calls:
                yield f"Exempt: {name} ({count(len(calls), 'call')}): {exemption.reason}"
            else:
                yield f"Unused exemption: {name} matched nothing here."


def _is_from(file: str, glob: str) -> bool:
    """However the file was named on the command line."""
    names = (Path(file).as_posix(), Path(relpath(file)).as_posix(), Path(file).name)
    return any(_matches(name, Path(glob).as_posix(), within="/*") for name in names)


def _matches(name: str, glob: str, within: str) -> bool:
    """A glob covers all within what it names. Brackets are literal, as in `test_x[gpt].yaml`."""
    pattern = glob.replace("[", "[[]")
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern + within)


def _how_to_exempt(failed: list[Offence]) -> Iterator[str]:
    for first in failed[:1]:
        source = json.dumps(Path(relpath(first.file)).as_posix(), ensure_ascii=False)
        yield (
            "To accept one, add an [[exemptions]] table to coldspot.toml, such as with "
            f'cause = "{first.cause}", source = {source} and reason = "...".'
        )


class Remaining(Struct):
    """What the exemptions leave of a finding."""

    offence: Offence
    share: float


def check_breaks(analysis: Analysis, view: View, exemptions: Exemptions) -> Verdict:
    """Any prefix break fails, whatever its price."""
    ledger, calls = analysis.ledger, analysis.log.calls
    chosen = choose(ledger, view)
    inside = {id(calls[index]) for index in chosen}
    breaks = prefix_breaks([calls[index] for index in ledger.order], analysis.catalog)
    failed = offences(
        (
            each
            for each in breaks.found
            if id(each.call) in inside and not exemptions.cover(each.cause, each.path, each.call)
        ),
        quote=view.quote,
    )
    counted = [
        finding
        for finding in analysis.report(view).findings
        if finding.evidence != "content" and finding.cause in COUNTED_BREAKS
    ]
    failed += [each.offence for each in _remaining(analysis, view, counted, exemptions).values()]

    compared = {id(call) for call in breaks.compared} & inside
    for index in chosen:
        call = calls[index]
        has_counts = call.usage and call.usage.cache_known
        if has_counts and not has_body(call) and ledger.previous[index] != NONE:
            compared.add(id(call))
    if not (compared or failed):
        summary = (
            f"nothing to compare in {count(len(chosen), 'call')}. "
            "Record at least two that share a prefix, with their requests or their cache counts."
        )
        return Verdict(False, summary, [], [])
    summary = (
        f"{count(len(failed), 'prefix break') if failed else 'no prefix break'} in "
        f"{count(len(chosen), 'call')}, {len(compared):,} of them compared with an earlier one."
    )
    return Verdict(not failed, summary, failed, [*exemptions.notes(), *_how_to_exempt(failed)])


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
    remaining = _remaining(analysis, view, own, exemptions)
    saving = sum(each.offence.saving_usd or 0 for each in remaining.values())
    waste = 100 * saving / totals.cost_usd
    summary = f"waste is {waste:.2f}% of the bill ({usd(saving)} of {usd(totals.cost_usd)})"
    too_much, new = False, []
    if max_waste is not None:
        too_much = waste > max_waste + 1e-9
        summary += f"; the limit is {max_waste:g}%"
    if baseline is not None:
        kept = {f.id: remaining[f.id].share if f.id in remaining else 0.0 for f in own}
        before = baseline.waste(kept)
        too_much |= waste > before + TOLERANCE
        new = [name for name in remaining if name not in {f.id for f in baseline.findings}]
        summary += f"; the baseline's is {before:.2f}%; {count(len(new), 'new finding')}"

    failed = [
        each.offence
        for name, each in remaining.items()
        if name in new or (too_much and each.offence.saving_usd)
    ]
    notes = [*exemptions.notes(), *_how_to_exempt(failed)]
    if totals.conversations == totals.calls and not own:
        notes.append("No call continues another, so there was little to compare.")
    if totals.estimated_calls:
        notes.append(f"Estimated, for want of usage: {count(totals.estimated_calls, 'call')}.")
    return Verdict(not (too_much or new), f"{summary}.", failed, notes)


def _remaining(
    analysis: Analysis, view: View, findings: list[Finding], exemptions: Exemptions
) -> dict[str, Remaining]:
    """By id. An exempt call takes its share of a finding's saving with it, by what it lost."""
    ledger = analysis.ledger
    misses: dict[str, list[Claim]] = defaultdict(list)
    wanted = {finding.id for finding in findings}
    for key, parts in shares(ledger, choose(ledger, view)).items():
        for part in parts if (name := finding_id(key)) in wanted else ():
            claims = list(part.fault.claims)
            misses[name] += [claims[at] for at in part.missed]

    remaining = {}
    for finding in findings:
        every = misses[finding.id]
        kept = [
            c for c in every if not exemptions.cover(finding.cause, c.path, ledger.calls[c.call])
        ]
        if not kept:
            continue
        lost = sum(max(0.0, claim.cost) for claim in every)
        share = (
            sum(max(0.0, claim.cost) for claim in kept) / lost if lost else len(kept) / len(every)
        )
        example = finding.example
        shown = [claim for claim in kept if ledger.calls[claim.call].source == example.source]
        first = (shown or kept)[0]
        offence = Offence(
            finding.cause,
            first.path,
            finding.title,
            finding.fix,
            example.was if shown else None,
            example.now if shown else None,
            ledger.calls[first.call].file,
            ledger.calls[first.call].line,
            calls=len({claim.call for claim in kept}),
            saving_usd=share * finding.saving_usd,
        )
        remaining[finding.id] = Remaining(offence, share)
    return remaining
