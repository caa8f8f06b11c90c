"""Which findings `fix` takes in one batch, what they save together, and why it leaves others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import fsum
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from coldspot.engine import Verdicts
from coldspot.engine.agreement import FilledSlot
from coldspot.engine.repair import ChangedCall, Repair
from coldspot.engine.verdicts import PricedFault, Shares
from coldspot.fixes.file import Entry, as_data
from coldspot.fixes.recipes import recipe, stands_for
from coldspot.link.heads import edges_of
from coldspot.link.steps import App, Step, layout_of
from coldspot.model.calls import Call, Sent
from coldspot.model.report import (
    DiffLine,
    Finding,
    OfferedFix,
    Risk,
    exceeds,
    highest,
)
from coldspot.scale.database import Table
from coldspot.views.diff import diff_lines, fault_changes
from coldspot.views.view import View


class FixOrder(NamedTuple):
    """What a batch is told to fix."""

    view: View
    limit: Risk
    named: set[str]
    """The ids that --only asks for, if any."""
    wants_requests: bool
    findings: Mapping[int, Finding] = {}
    """In the report's order, by the position of their fault among the batch's."""
    left_out: Sequence[int] = ()
    """The numbers of the calls that the view does not ask for."""
    agreed: Mapping[int, Sequence[FilledSlot]] = {}
    """What all batches are to make in each app that several have, by its position here."""
    absent: Sequence[tuple[int, Finding]] = ()
    """Findings of those apps that this batch has no part in, each with its app's position."""


class RepairedCall(NamedTuple):
    number: int
    call: Call
    """Without the blocks of its prompt, and without its request as it was sent."""
    name: str
    request: Sent | None
    delay: float
    fixes: list[str]
    """The ids of those that changed it."""


class MadeFix(NamedTuple):
    offered: OfferedFix
    """With what it saves in one batch."""
    entry: Entry
    has_missed: bool
    """A chosen call of that batch missed by its fault."""
    spared: Table
    """Each call's `number`, and its `saving_tokens`."""


class BatchFixes(NamedTuple):
    made: list[MadeFix]
    reasons: dict[str, str]
    """Why each other finding is left out, by its id."""
    refused: Counter[str]
    """The requests that cannot be rewritten, by the reason."""
    bare: int
    """The misses of the fixed faults that have no request to rewrite."""
    repaired: list[RepairedCall]
    slots: dict[int, list[FilledSlot]]
    """What was made in each app that has bodies, by its position."""


def make_fixes(order: FixOrder, verdicts: Verdicts) -> BatchFixes:
    """The fixes made in one batch's requests. It must have been read with its bodies."""
    return _Fixing(order, verdicts).result()


class _Fixing:
    def __init__(self, order: FixOrder, verdicts: Verdicts) -> None:
        self._order, self._view, self._limit = order, order.view, order.limit
        self._chosen = set(verdicts.steps.own(but=order.left_out))
        self._faults = {each.id: verdicts.faults[at] for at, each in order.findings.items()}
        self._findings = list(order.findings.values())
        self._reasons = {f.id: self._why_not(f, order.named) for f in self._findings}
        self._apps = list(verdicts.apps.values())
        agreed = {self._apps[at].app: slots for at, slots in order.agreed.items()}
        for at, finding in order.absent:
            self._add_absent(finding, self._apps[at].app, order.agreed[at])
        self._ids = {(fault.app, fault.key): id for id, fault in self._faults.items()}
        wanted = defaultdict(list)
        for id, fault in self._faults.items():
            if any(slot.offer.fault.key == fault.key for slot in agreed.get(fault.app, ())):
                self._reasons[id] = ""
            if not self._reasons[id]:
                wanted[fault.app].append(fault)
        self._repairs = {
            app: Repair(verdicts.apps[app], own, self._limit, agreed.get(app))
            for app, own in wanted.items()
        }

    def _add_absent(self, finding: Finding, app: App, agreed: Sequence[FilledSlot]) -> None:
        """A rule reaches the calls that lack its fault too, and is priced on them."""
        faults = (slot.offer.fault for slot in agreed if slot.fixes)
        if fault := next((f for f in faults if f.key == (finding.cause, finding.place)), None):
            nothing = Shares.merged([])
            priced = PricedFault(**asdict(fault), app=app, shares=nothing, missed=app.steps.at([]))
            self._faults[finding.id] = priced
            self._findings.append(finding)

    def result(self) -> BatchFixes:
        made, reasons = [], {}
        for finding in self._findings:
            if reason := self._reasons[finding.id] or self._why_dropped(finding):
                reasons[finding.id] = reason
            else:
                made.append(self._offer(finding))
        fixed = [each.offered.id for each in made]
        refused = Counter(
            why
            for repair in self._repairs.values()
            for step, why in repair.refused.items()
            if not step.is_neighbour
        )
        bare = sum(_unseen(self._faults[id], self._chosen) for id in fixed)
        repaired = list(self._repaired(fixed)) if self._order.wants_requests else []
        slots = {
            at: self._repairs[each.app].slots if each.app in self._repairs else []
            for at, each in enumerate(self._apps)
            if each.traffic.requests
        }
        return BatchFixes(made, reasons, refused, bare, repaired, slots)

    def _repaired(self, fixed: Sequence[str]) -> Iterator[RepairedCall]:
        """Each chosen call as the fixed client would have sent it."""
        ids = defaultdict(list)
        for id in fixed:
            fault = self._faults[id]
            for step in self._repairs[fault.app].changed_by(fault.key):
                ids[step].append(id)
        changed = {s: each for r in self._repairs.values() for s, each in r.requests.items()}
        for step in self._chosen:
            call = step.call
            request, delay = changed.get(step, (call.request, 0.0))
            bare = replace(
                call, prompt=call.prompt and replace(call.prompt, parts=()), request=None
            )
            yield RepairedCall(step.number, bare, step.name, request, delay, ids[step])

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

    def _offer(self, finding: Finding) -> MadeFix:
        fault = self._faults[finding.id]
        repair = self._repairs[fault.app]
        missed = [step for step in fault.missed if step in self._chosen]
        example = repair.example(fault.key, [*missed, *fault.app.steps])
        fix_with = self._named(fault, repair.fix_with[fault.key])
        entry = self._entry(finding, fix_with)
        saving, tokens = repair.saving(fault.key, self._chosen)
        shown = next(step for step in (*missed, *fault.app.steps) if step.body)
        made = repair.fixes(fault.key)
        by_recipe, recipe_saving = stands_for(made, repair.fixes(), layout_of(shown)), None
        if saving and {*by_recipe} != {*made}:
            recipe_saving = saving - repair.extra_cost(fault.key, by_recipe, self._chosen)
        offered = OfferedFix(
            id=finding.id,
            cause=finding.cause,
            title=finding.title,
            app=finding.app,
            app_key=finding.app_key,
            active=finding.active,
            cost_usd=finding.cost_usd,
            saving_usd=saving,
            saving_tokens=round(fsum(tokens.values())),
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
            recipe_saving_usd=recipe_saving,
        )
        spared = {
            "number": np.array([step.number for step in tokens], np.int64),
            "saving_tokens": np.array(list(tokens.values()), np.float64),
        }
        return MadeFix(offered, entry, bool(missed), spared)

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
