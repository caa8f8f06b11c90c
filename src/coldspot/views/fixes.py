"""Which findings `fix` takes, what they save together, and why it leaves the others out."""

from collections import Counter
from collections.abc import Sequence
from math import fsum

from coldspot.causes.case import Fault
from coldspot.engine.repair import Repair, Repaired
from coldspot.fixes.file import Entry, as_data
from coldspot.fixes.moving import holds_bound_thinking
from coldspot.link.steps import Step
from coldspot.model.calls import InputError
from coldspot.model.report import RISKS, Finding, FixList, LeftOut, OfferedFix, Risk
from coldspot.views import Analysis
from coldspot.views.diff import diff
from coldspot.views.view import View


class Fixing:
    """The log must have been read with its bodies."""

    def __init__(
        self, analysis: Analysis, view: View, risk: Risk = "review", only: Sequence[str] = ()
    ) -> None:
        self._view, self.report = view, analysis.report(view)
        self.steps = analysis.chosen(view)
        self._chosen = set(self.steps)
        self._parts = analysis.parts(view)
        self._ids = {part.fault: id for id, part in self._parts.items()}
        self.offered: list[OfferedFix] = []
        self.left_out: list[LeftOut] = []
        self.entries: list[Entry] = []
        """For the fixes file, one for each offered fix."""
        self.requests: dict[Step, Repaired] = {}
        """The calls that the fixes change."""

        findings = self.report.findings
        named = _with_their_needs(only, findings)
        reasons = {each.id: self._why_not(each, risk, named) for each in findings}
        wanted = {self._parts[id].fault for id, reason in reasons.items() if not reason}
        repairs = {
            case.app: Repair(case, analysis.verdicts.replay, wanted)
            for case in analysis.verdicts.cases
            if not wanted.isdisjoint(case.faults.values())
        }
        for finding in findings:
            fault = self._parts[finding.id].fault
            if reason := reasons[finding.id] or self._why_dropped(fault, repairs[fault.app]):
                self.left_out.append(_left_out(finding, reason))
            else:
                self._offer(finding, fault, repairs[fault.app])
        for repair in repairs.values():
            self.requests |= repair.requests
        refused = [why for repair in repairs.values() for why in repair.refused.values()]
        self._warnings = self.report.warnings + [
            f"{count:,} request(s) stay as they were sent, and are priced so: {why}"
            for why, count in Counter(refused).items()
        ]

    def result(self) -> FixList:
        return FixList(
            cost_usd=self.report.totals.cost_usd,
            saving_usd=fsum(each.saving_usd for each in self.offered),
            fixes=self.offered,
            left_out=self.left_out,
            warnings=self._warnings,
        )

    def _why_not(self, finding: Finding, risk: Risk, named: set[str]) -> str:
        fault = self._parts[finding.id].fault
        if named and finding.id not in named:
            return "It is not named by --only."
        if agent := fault.app.agent:
            return f"{agent} builds its own requests, so none is rewritten. {finding.fix}"
        if "pings" in fault.detail:
            return f"Its fix is no rewrite. {finding.fix}"
        if not fault.fixes and finding.evidence != "content":
            return "Its fix needs the requests' bodies. Record them with: coldspot run -- COMMAND"
        if not fault.fixes and finding.saving_usd:
            return "No rewrite makes this change. Follow the finding's advice in `coldspot report`."
        if not fault.fixes:
            return "No rewrite of the requests pays on this log."
        if not all(fix.is_in_request for fix in fault.fixes):
            return "The change is not in the request, but on its way to the provider."
        if not named and RISKS.index(finding.quality_risk) > RISKS.index(risk):
            return f"Its risk is {finding.quality_risk}. Add --risk {finding.quality_risk}."
        return ""

    def _why_dropped(self, fault: Fault, repair: Repair) -> str:
        if fault in repair.unwritable:
            return f"Its fix gives no valid request: {repair.unwritable[fault]}."
        if fault in repair.faults:
            return ""
        missing = sorted(self._ids[f] for f in fault.fix_with - {*repair.faults} if f in self._ids)
        return f"It pays only together with {' and '.join(missing) or 'a fix that is left out'}."

    def _offer(self, finding: Finding, fault: Fault, repair: Repair) -> None:
        shares = [share for share in repair.shares[fault] if share.step in self._chosen]
        missed = [share.step for share in shares if share.missed]
        example = repair.example(fault, missed + fault.app.steps)
        fix_with = sorted(self._ids[f] for f in repair.fix_with(fault) if f in self._ids)
        actions = [as_data(fix, quote=self._view.quote) for fix in fault.fixes]
        self.offered.append(
            OfferedFix(
                id=finding.id,
                cause=finding.cause,
                title=finding.title,
                app=finding.app,
                app_key=finding.app_key,
                saving_usd=fsum(share.saving for share in shares if share.step.rates),
                estimated=finding.estimated,
                quality_risk=finding.quality_risk,
                fix=finding.fix,
                fix_with=fix_with,
                source=example[0].call.source if example else None,
                diff=diff(*example[1:], content=self._view.quote) if example else finding.diff,
            )
        )
        self.entries.append(
            Entry(
                id=finding.id,
                cause=finding.cause,
                risk=finding.quality_risk,
                fix_with=tuple(fix_with),
                app=finding.app,
                app_key=finding.app_key,
                labels=fault.app.labels,
                binds_thinking=any(
                    step.body and holds_bound_thinking(step.body.layout) for step in fault.app.steps
                ),
                do=actions,
            )
        )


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
        finding.id, finding.cause, finding.title, finding.app, finding.saving_usd, reason
    )
