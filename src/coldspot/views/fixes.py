"""Which findings `fix` takes, what they save together, and why it leaves the others out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import fsum
from typing import NamedTuple

from coldspot.engine.repair import ChangedCall, Repair
from coldspot.engine.verdicts import PricedFault
from coldspot.fixes.file import Entry, as_data
from coldspot.fixes.recipes import recipe, stands_for
from coldspot.link.heads import edges_of
from coldspot.link.steps import Step, layout_of
from coldspot.model.calls import Call, InputError, Sent
from coldspot.model.report import (
    DiffLine,
    Finding,
    FixList,
    LeftOut,
    OfferedFix,
    Risk,
    RiskierFix,
    exceeds,
    highest,
)
from coldspot.views import Analysis
from coldspot.views.diff import diff_lines, fault_changes
from coldspot.views.totals import report
from coldspot.views.view import View


class RepairedCall(NamedTuple):
    call: Call
    name: str
    request: Sent | None
    delay: float
    fixes: list[str]
    """The ids of those that changed it."""


class Fixing:
    """The log must have been read with its bodies."""

    def __init__(self, analysis: Analysis, view: View, risk: Risk, only: Sequence[str]) -> None:
        tables = analysis.tables(view)
        self._view, self._report = view, report(tables)
        self._chosen = set(analysis.chosen(tables))
        found = analysis.faults_by_id(tables)
        self._faults = {finding.id: found[finding.id] for finding in self._report.findings}
        self._ids = {(fault.app, fault.key): id for id, fault in self._faults.items()}
        self._offered: list[OfferedFix] = []
        self._left_out: list[LeftOut] = []
        self.entries: list[Entry] = []
        """For the fixes file, one for each offered fix."""

        findings = self._report.findings
        named = _with_their_needs(only, findings)
        self._limit: Risk = "review" if named else risk
        reasons = {each.id: self._why_not(each, named) for each in findings}
        wanted = defaultdict(list)
        for fault in (self._faults[id] for id, reason in reasons.items() if not reason):
            wanted[fault.app].append(fault)
        verdicts = analysis.verdicts.apps
        self._repairs = {
            app: Repair(verdicts[app], own, self._limit) for app, own in wanted.items()
        }
        for finding in findings:
            if reason := reasons[finding.id] or self._why_dropped(finding):
                self._left_out.append(_left_out(finding, reason))
            else:
                self._offer(finding)

    def result(self) -> FixList:
        refused = Counter(why for each in self._repairs.values() for why in each.refused.values())
        warnings = [
            f"{count:,} request(s) stay as they were sent, with the rest of their conversations, "
            f"and are priced so: {why}."
            for why, count in refused.items()
        ]
        if bare := sum(_unseen(self._faults[each.id], self._chosen) for each in self._offered):
            warnings.append(
                f"The report's saving also covers {bare:,} call(s) with no body. This one does not."
            )
        return FixList(
            apps=self._report.apps,
            cost_usd=self._report.totals.cost_usd,
            saving_usd=fsum(each.saving_usd for each in self._offered),
            fixes=self._offered,
            left_out=self._left_out,
            warnings=self._report.warnings + warnings,
            unpriced_calls=self._report.totals.unpriced_calls,
            calls_with_fees=self._report.totals.calls_with_fees,
            computed_tokens=self._report.totals.computed,
            saving_tokens=sum(each.saving_tokens for each in self._offered),
        )

    def repaired(self) -> Iterator[RepairedCall]:
        """Each chosen call as the fixed client would have sent it, in the input's order."""
        ids = defaultdict(list)
        for offered in self._offered:
            fault = self._faults[offered.id]
            for step in self._repairs[fault.app].changed_by(fault.key):
                ids[step].append(offered.id)
        changed = {s: each for r in self._repairs.values() for s, each in r.requests.items()}
        for step in sorted(self._chosen, key=lambda step: step.number):
            request, delay = changed.get(step, (step.call.request, 0.0))
            yield RepairedCall(step.call, step.name, request, delay, ids[step])

    def _why_not(self, finding: Finding, named: set[str]) -> str:
        fault = self._faults[finding.id]
        if named and finding.id not in named:
            return "It is not named by --only."
        if agent := fault.app.agent:
            return f"{agent} builds its own requests, so none is rewritten. {finding.fix}"
        if not fault.fixes and finding.evidence != "content":
            return f"{finding.fix} For a diff, record the bodies with `coldspot run`."
        if not fault.fixes:
            what = "Its fix is no rewrite." if finding.saves else "No rewrite pays here."
            return f"{what} {finding.fix}"
        if not all(fix.is_in_request for fix in fault.fixes):
            return f"The change is not in the request, but on its way. {finding.fix}"
        if any(fix.mixes_conversations for fix in fault.fixes):
            return f"No request is given text that only other conversations sent. {finding.fix}"
        return ""

    def _why_dropped(self, finding: Finding) -> str:
        fault = self._faults[finding.id]
        repair = self._repairs[fault.app]
        if fault.key in repair.unwritable:
            return f"Its fix gives no valid request: {repair.unwritable[fault.key]}."
        if fault.key in repair.faults:
            return ""
        if exceeds(risk := finding.quality_risk, self._limit):
            return f"Its risk is {risk}. Add --risk {risk}. {finding.fix}"
        missing = self._named(fault, {*fault.fix_with} - {*repair.faults})
        return f"It pays only together with {' and '.join(missing) or 'a fix that is left out'}."

    def _offer(self, finding: Finding) -> None:
        fault = self._faults[finding.id]
        repair = self._repairs[fault.app]
        missed = [step for step in fault.missed if step in self._chosen]
        example = repair.example(fault.key, missed + fault.app.steps)
        fix_with = self._named(fault, repair.fix_with[fault.key])
        entry = self._entry(finding, fix_with)
        self.entries.append(entry)
        saving = repair.saving(fault.key, self._chosen)
        tokens = repair.saving_tokens(fault.key, self._chosen)
        shown = next(step for step in (*missed, *fault.app.steps) if step.body)
        made = repair.fixes(fault.key)
        by_recipe, recipe_saving = stands_for(made, repair.fixes(), layout_of(shown)), None
        if saving and {*by_recipe} != {*made}:
            recipe_saving = saving - repair.extra_cost(fault.key, by_recipe, self._chosen)
        riskier = None
        if exceeds(finding.quality_risk, self._limit):
            more = max(0.0, finding.saving_usd - saving)
            more_tokens = max(0, finding.saving_tokens - tokens)
            riskier = RiskierFix(finding.quality_risk, more, finding.fix, more_tokens)
        self._offered.append(
            OfferedFix(
                id=finding.id,
                cause=finding.cause,
                title=finding.title,
                app=finding.app,
                app_key=finding.app_key,
                active=finding.active,
                cost_usd=finding.cost_usd,
                saving_usd=saving,
                saving_tokens=tokens,
                estimated=finding.estimated,
                quality_risk=entry.risk,
                fix=repair.advice(fault).replace("{path}", finding.path or "the request"),
                recipe=recipe(made, repair.fixes(), layout_of(shown)),
                origin=finding.origin,
                text_origin=finding.text_origin,
                fix_with=fix_with,
                not_live=entry.why_not_live(highest(("low", self._limit))),
                source=example.step.call.source if example else None,
                diff=self._diff(fault, example) if example else finding.diff,
                riskier=riskier,
                recipe_saving_usd=recipe_saving,
            )
        )

    def _named(self, fault: PricedFault, others: Iterable[tuple[str, str]]) -> list[str]:
        """The ids of other faults of its app."""
        return sorted(filter(None, (self._ids.get((fault.app, key)) for key in others)))

    def _diff(self, fault: PricedFault, example: ChangedCall) -> list[DiffLine]:
        repair = self._repairs[fault.app]
        changes = fault_changes(example.step, repair.fixes(fault.key), repair.fixes())
        lines = diff_lines(changes, content=self._quotes(fault))
        if not lines and example.delay:
            return [DiffLine("note", f"The same request, sent {example.delay:.1f} seconds later.")]
        return lines

    def _entry(self, finding: Finding, fix_with: Sequence[str]) -> Entry:
        fault = self._faults[finding.id]
        repair, quotes = self._repairs[fault.app], self._quotes(fault)
        layouts = [step.body.layout for step in fault.app.steps if step.body]
        opens, closes = edges_of(layouts) if quotes else ("", "")
        return Entry(
            id=finding.id,
            cause=finding.cause,
            risk=repair.risk(fault.key),
            fix_with=tuple(fix_with),
            app=finding.app,
            app_key=finding.app_key,
            labels=fault.app.labels,
            opens=opens,
            closes=closes,
            do=[as_data(fix, quote=quotes) for fix in repair.fixes(fault.key)],
        )

    def _quotes(self, fault: PricedFault) -> bool:
        """Hashes would mean nothing to a reader, and match no live request."""
        return self._view.quote and all(map(_has_content, fault.app.steps))


def _unseen(fault: PricedFault, chosen: set[Step]) -> int:
    """How many of its calls have no request to rewrite."""
    return sum(step in chosen and not step.is_replayed for step in fault.missed)


def _has_content(step: Step) -> bool:
    return step.call.prompt is None or step.call.prompt.quotable


def _with_their_needs(ids: Sequence[str], findings: Sequence[Finding]) -> set[str]:
    by_id = {finding.id: finding for finding in findings}
    named, waiting = set(), list(ids)
    while waiting:
        id = waiting.pop()
        if id not in by_id:
            raise InputError(f"No finding has the id {id!r}. Run `coldspot fix` to see the ids.")
        if id not in named:
            named.add(id)
            waiting += by_id[id].fix_with
    return named


def _left_out(finding: Finding, reason: str) -> LeftOut:
    return LeftOut(
        finding.id,
        finding.cause,
        finding.title,
        finding.app,
        finding.saving_usd,
        reason,
        finding.saving_tokens,
    )
