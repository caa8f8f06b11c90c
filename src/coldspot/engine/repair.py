"""Make some of an app's fixes in its real requests, and price just what was made."""

from collections import Counter
from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

from coldspot.apis.rewriting import Rewriter, Unwritable
from coldspot.caches.replay import WholeReplay
from coldspot.causes import CAUSES
from coldspot.causes.ballot import Ballot
from coldspot.causes.case import Case, Fault, Remedy, Share
from coldspot.engine.advice import advice
from coldspot.engine.attribution import needed_with, share_out
from coldspot.engine.choice import choose
from coldspot.engine.trial import Trial, fixes_of
from coldspot.fixes.fix import Fixes, Stage
from coldspot.link.steps import Step
from coldspot.logs.sent import Bodies
from coldspot.model.calls import Sent
from coldspot.model.report import Risk, exceeds
from coldspot.model.rewrites import Delay, Rewrite

_NO_BODY = "the log does not hold the request as it was sent"
_UNLIMITED = 2**62
"""Bytes that the rewriter may remember. The log's bodies are in memory anyway."""


class Repaired(NamedTuple):
    request: Sent
    delay: float
    """Seconds by which it is sent later."""


class Example(NamedTuple):
    step: Step
    before: Sent
    after: Sent
    delay: float


class Repair:
    def __init__(
        self, case: Case, whole: WholeReplay, wanted: Collection[Fault], limit: Risk
    ) -> None:
        """Each of the wanted faults gets its best fix within the limit."""
        self._case, self._whole = copy(case), whole
        self._case.limit, self._case.ballot = limit, Ballot()
        self._rewriter = Rewriter(case.catalog, _UNLIMITED)
        self._trial = Trial(self._case, whole)
        self._taken = tuple(remedy for remedy in case.taken if remedy.fault in wanted)
        if any(exceeds(fault.risk or "none", limit) for fault in wanted):
            self._taken = self._choose_again(wanted, limit)
        self.unwritable: dict[Fault, str] = {}
        """Why each of these has no valid fix."""
        self.refused: dict[Step, str] = {}
        """Why each of these calls cannot be rewritten. Their conversations stay as they were."""
        self.requests: dict[Step, Repaired] = {}
        """The calls that the fixes change."""
        self._remember()
        self._settle()

    @property
    def faults(self) -> list[Fault]:
        """Those that are fixed."""
        return list(dict.fromkeys(remedy.fault for remedy in self._taken))

    def fixes(self, fault: Fault | None = None) -> Fixes:
        """Those that are made for one fault, or for all."""
        return fixes_of(remedy for remedy in self._taken if fault in (None, remedy.fault))

    def risk(self, fault: Fault) -> Risk:
        return self._trial.risk(self.fixes(fault), self.fixes())

    def advice(self, fault: Fault) -> str:
        return advice(self._trial, fault, self.fixes(fault), self.fixes())

    @cached_property
    def shares(self) -> dict[Fault, list[Share]]:
        return share_out(self._trial, self._taken)

    def fix_with(self, fault: Fault) -> set[Fault]:
        return needed_with(self._trial, self._taken, fault, self.shares)

    def changed_by(self, fault: Fault) -> set[Step]:
        """The calls that would be sent otherwise without this fault's fix."""
        every = self._trial.rewrites(fixes_of(self._taken))
        others = self._trial.rewrites(fixes_of(r for r in self._taken if r.fault is not fault))
        return {step for step in every if every[step] != others.get(step)}

    def example(self, fault: Fault, steps: Sequence[Step]) -> Example | None:
        """The first of these calls that the fault's fix changes, before and after.

        A fix that changes nothing on its own is shown on top of the others.
        """
        others = fixes_of(remedy for remedy in self._taken if remedy.fault is not fault)
        for given, fixes in ((), self.fixes(fault)), (others, fixes_of(self._taken)):
            before, after = self._trial.rewrites(given), self._trial.rewrites(fixes)
            for step in steps:
                if step.call.request and before.get(step) != after.get(step):
                    try:
                        old, new = (
                            self._write(step, each.get(step, ())) for each in (before, after)
                        )
                    except Unwritable:
                        continue
                    return Example(step, old, new, _delay(after.get(step, ())))
        return None

    def _choose_again(self, wanted: Collection[Fault], limit: Risk) -> tuple[Remedy, ...]:
        def allows(remedy: Remedy) -> bool:
            fixes = remedy.fixes
            is_made = all(fix.is_in_request and not fix.mixes_conversations for fix in fixes)
            if remedy.fault not in wanted or not is_made:
                return False
            return not any(exceeds(fix.least_risk, limit) for fix in fixes)

        # To offer their remedies, causes word their faults anew. The report's are to stay.
        worded = [(fault, fault.advice, fault.breaks) for fault in self._case.faults.values()]
        self._case.faults = dict(self._case.faults)
        _, taken = choose(self._case, list(CAUSES.values()), self._trial, allows=allows)
        for fault, words, breaks in worded:
            fault.advice, fault.breaks = words, breaks
        return taken

    def _remember(self) -> None:
        fixes = fixes_of(self._taken)
        if any(fix.stage is Stage.RESTORE or fix.needs_history for fix in fixes):
            for step in self._trial.steps:
                if step.call.request:
                    self._rewriter.remember(step.call.request, step.call)

    def _settle(self) -> None:
        """Leave out what does not pay, and what cannot be written, until all that is left can."""
        while True:
            self._taken = _paying(self._trial, self._taken)
            self.requests, refused = self._write_all(fixes_of(self._taken))
            if not refused:
                return
            if culprits := self._never_writable(refused):
                self.unwritable |= culprits
                self._taken = tuple(each for each in self._taken if each.fault not in culprits)
            else:
                self.refused |= refused
                untouched = {step.conversation for step in self.refused}
                self._trial = Trial(self._case, self._whole, untouched)

    def _write_all(self, fixes: Fixes) -> tuple[dict[Step, Repaired], dict[Step, str]]:
        bodies, written, refused = Bodies(), {}, {}
        for step, rewrites in self._trial.rewrites(fixes).items():
            try:
                sent = self._write(step, rewrites)
            except Unwritable as error:
                refused[step] = str(error)
            else:
                kept = bodies.sent(sent.body, sent.url, sent.headers)
                written[step] = Repaired(kept, _delay(rewrites))
        return written, refused

    def _write(self, step: Step, rewrites: Sequence[Rewrite]) -> Sent:
        if not step.call.request:
            raise Unwritable(_NO_BODY)
        return self._rewriter.apply(step.call.request, rewrites, step.call)

    def _never_writable(self, refused: Collection[Step]) -> dict[Fault, str]:
        """The faults whose own fix fails on most of the requests that it changes."""
        culprits = {}
        for fault in self.faults:
            rewrites, reasons = self._trial.rewrites(self.fixes(fault)), Counter[str]()
            for step in rewrites.keys() & refused:
                try:
                    self._write(step, rewrites[step])
                except Unwritable as error:
                    reasons[str(error)] += 1
            if 2 * reasons.total() > len(rewrites):
                culprits[fault] = max(sorted(reasons), key=reasons.__getitem__)
        return culprits


def _delay(rewrites: Sequence[Rewrite]) -> float:
    return sum(each.seconds for each in rewrites if isinstance(each, Delay))


def _paying(trial: Trial, taken: tuple[Remedy, ...]) -> tuple[Remedy, ...]:
    """Without the faults whose fix saves nothing beside the others."""
    while taken:
        faults = dict.fromkeys(remedy.fault for remedy in taken)
        rests = [tuple(each for each in taken if each.fault is not fault) for fault in faults]
        best = min(rests, key=lambda rest: trial.bill(fixes_of(rest)).total)
        if trial.bill(fixes_of(best)).total > trial.bill(fixes_of(taken)).total:
            break
        taken = best
    return taken
