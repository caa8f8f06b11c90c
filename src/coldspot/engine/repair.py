"""Make some of an app's fixes in its real requests, and price just what was made."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from functools import cached_property
from math import fsum
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coldspot.apis.rewriting import Rewriter, Unwritable
from coldspot.engine.advice import with_its_fixes
from coldspot.engine.agreement import FilledSlot
from coldspot.engine.choice import choose_next
from coldspot.engine.diagnosis import find_rewrites
from coldspot.engine.misses import case_as_sent
from coldspot.engine.needs import needed_with
from coldspot.engine.offers import Offer, Offers, fixes, remedies
from coldspot.engine.shares import FaultKey, Gain, paying_rewrites, share_out
from coldspot.engine.verdicts import AppVerdict, PricedFault
from coldspot.fixes.fix import Fixes, Stage
from coldspot.link.steps import Step
from coldspot.logs.sent import Bodies
from coldspot.model.calls import Sent
from coldspot.model.columns import Column
from coldspot.model.report import Risk, exceeds
from coldspot.model.rewrites import Delay, Rewrite
from coldspot.remedies.remedy import Rewrites
from coldspot.remedies.trial import Trial

_NO_BODY = "the log does not hold the request as it was sent"
_UNLIMITED = 2**62
"""Bytes that the rewriter may remember. The log's bodies are in memory anyway."""


class Repaired(NamedTuple):
    request: Sent
    delay: float
    """Seconds by which it is sent later."""


class ChangedCall(NamedTuple):
    step: Step
    delay: float


class Repair:
    def __init__(
        self,
        verdict: AppVerdict,
        wanted: Collection[PricedFault],
        limit: Risk,
        agreed: Sequence[FilledSlot] | None = None,
    ) -> None:
        """Each of the wanted faults gets its best fix within the limit.

        Or these calls get what is `agreed` for all of the app's, whether it pays here or not.
        """
        self._traffic, self._wanted = verdict.traffic, {fault.key for fault in wanted}
        self._rewriter = Rewriter(verdict.traffic.log.catalog, _UNLIMITED)
        self._trial, self._is_agreed = Trial(verdict.traffic, limit), agreed is not None
        rewrites = verdict.rewrites
        needs_its_own = agreed is None or not all(each.fixes for each in agreed)
        if needs_its_own and any(exceeds(fault.risk or "none", limit) for fault in wanted):
            rewrites = self._choose_again(verdict, limit)
        late = tuple(offer for offer in verdict.others if offer.option.remedy.fixes)
        self._late = set(late)
        self._taken = tuple(offer for offer in rewrites + late if offer.fault.key in self._wanted)
        if agreed is not None:
            self._follow(agreed)
        self.unwritable: dict[FaultKey, str] = {}
        """Why each of these has no valid fix."""
        self.refused: dict[Step, str] = {}
        """Why each of these calls cannot be rewritten. Their conversations stay as they were."""
        self.requests: dict[Step, Repaired] = {}
        """The calls that the fixes change."""
        self._made: dict[Step, list[Rewrite]] = {}
        """What all the fixes do to those calls."""
        self._remember()
        self._settle()

    @property
    def faults(self) -> list[FaultKey]:
        """Those that are fixed."""
        return list(dict.fromkeys(offer.fault.key for offer in self._taken))

    @property
    def slots(self) -> list[FilledSlot]:
        """What is made, as the app's other calls can be told."""
        worths: dict[FaultKey, float] = defaultdict(float)
        for offer, gain in self._gains:
            worths[offer.fault.key] += float(gain.dollars.sum())
        return [FilledSlot.of(o, o in self._late, worths[o.fault.key]) for o in self._taken]

    def fixes(self, key: FaultKey | None = None) -> Fixes:
        """Those that are made for one fault, or for all."""
        return fixes(offer for offer in self._taken if key in (None, offer.fault.key))

    def risk(self, key: FaultKey) -> Risk:
        return self._trial.replayer.risk(self.fixes(key), self.fixes())

    def advice(self, fault: PricedFault) -> str:
        return with_its_fixes(self._trial.replayer, fault, self.fixes(fault.key), self.fixes())

    def saving(self, key: FaultKey, among: Container[Step]) -> tuple[float, dict[Step, float]]:
        """The dollars that the fault's fix spares these calls' bodies, and each one's tokens."""
        dollars, tokens = np.zeros((2, len(self._traffic.calls)))
        for gain in (gain for offer, gain in self._gains if offer.fault.key == key):
            dollars[gain.rows] += gain.dollars
            tokens[gain.rows] += gain.tokens
        priced = dollars * self._traffic.is_priced
        return fsum(self._by_step(priced, among).values()), self._by_step(tokens, among)

    def extra_cost(self, key: FaultKey, instead: Fixes, among: Container[Step]) -> float:
        """How much more these calls would cost with other fixes in place of the fault's own."""
        others = remedies(offer for offer in self._taken if offer.fault.key != key)
        extra = self._trial.costs([*others, Rewrites(instead)])
        extra -= self._trial.costs(remedies(self._taken))
        return fsum(self._by_step(extra * self._traffic.is_priced, among).values())

    def _by_step(self, column: Column, among: Container[Step]) -> dict[Step, float]:
        steps = self._traffic.calls.steps_where((column != 0) & self._traffic.calls.is_replayed)
        return {step: column[step.row] for step in steps if step in among}

    @cached_property
    def fix_with(self) -> dict[FaultKey, set[FaultKey]]:
        return needed_with(self._trial, *self._turns(), {})

    def changed_by(self, key: FaultKey) -> set[Step]:
        """The calls that would be sent otherwise without this fault's fix."""
        others = self._rewrites(self._fixes_but(key))
        return {step for step, own in self._made.items() if own != others.get(step)}

    def example(self, key: FaultKey, steps: Sequence[Step]) -> ChangedCall | None:
        """The first of these calls that the fault's fix changes.

        A fix that changes nothing on its own is shown on top of the others.
        """
        steps = [step for step in steps if step.call.request]
        changed = self._made if self.fixes(key) == self.fixes() else self._rewrites(self.fixes(key))
        if changed.keys().isdisjoint(steps):
            changed = {step: self._made[step] for step in self.changed_by(key)}
        first = next((step for step in steps if step in changed), None)
        return ChangedCall(first, _delay(changed[first])) if first else None

    def _turns(self) -> tuple[Offers, Offers]:
        """The offers as the report prices them: those replayed together, and those after them."""
        together = tuple(offer for offer in self._taken if offer not in self._late)
        return together, self._taken[len(together) :]

    @cached_property
    def _gains(self) -> list[tuple[Offer, Gain]]:
        return list(share_out(self._trial, *self._turns()))

    def _fixes_but(self, key: FaultKey) -> Fixes:
        return fixes(offer for offer in self._taken if offer.fault.key != key)

    def _rewrites(self, made: Fixes) -> dict[Step, list[Rewrite]]:
        return self._trial.replayer.rewrites(made) if made else {}

    def _choose_again(self, verdict: AppVerdict, limit: Risk) -> Offers:
        def allows(offer: Offer) -> bool:
            return offer.fault.key in self._wanted and all(
                fix.is_in_request
                and not (fix.mixes_conversations or exceeds(fix.least_risk, limit))
                for fix in offer.option.remedy.fixes
            )

        case = replace(case_as_sent(self._traffic), limit=limit)
        _, chosen = find_rewrites(case, self._trial, {}, allows)
        # These calls may be too few to show where a marker belongs that the app's sample has.
        told = (each for each in verdict.rewrites if each.slot in verdict.diagnosis.decided)
        markers = tuple(o for o in told if o.option.remedy.suits_any_calls and allows(o))
        return choose_next(self._trial, chosen.taken, markers, {})

    def _follow(self, agreed: Sequence[FilledSlot]) -> None:
        """Take the agreed rules, and those of its own fixes that no rule can stand for."""
        tables = {each.terms for each in agreed if not each.fixes}
        own = [offer for offer in self._taken if FilledSlot.of(offer, False, 0).terms in tables]
        self._late |= {each.offer for each in agreed if each.is_late}
        offers = [*own, *(each.offer for each in agreed if each.fixes)]
        self._taken = tuple(sorted(offers, key=self._late.__contains__))

    def _remember(self) -> None:
        if any(fix.stage is Stage.RESTORE or fix.needs_history for fix in self.fixes()):
            for step in self._trial.replayer.steps:
                if step.call.request:
                    self._rewriter.remember(step.call.request, step.call)

    def _settle(self) -> None:
        """Leave out what does not pay, and what cannot be written, until all that is left can."""
        while True:
            if not self._is_agreed:
                self._taken = paying_rewrites(self._trial, self._taken)
            self._made = self._rewrites(self.fixes())
            self.requests, refused = self._write_all()
            if not refused:
                return
            if not self._is_agreed and (culprits := self._never_writable(refused)):
                self.unwritable |= culprits
                self._taken = tuple(each for each in self._taken if each.fault.key not in culprits)
            else:
                self.refused |= refused
                untouched = {step.conversation for step in self.refused}
                self._trial = Trial(self._traffic, self._trial.limit, untouched=untouched)

    def _write_all(self) -> tuple[dict[Step, Repaired], dict[Step, str]]:
        bodies, written, refused = Bodies(), {}, {}
        for step, rewrites in self._made.items():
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

    def _never_writable(self, refused: Collection[Step]) -> dict[FaultKey, str]:
        """The faults whose own fix fails on most of the requests that it changes."""
        culprits = {}
        for key in self.faults:
            rewrites, reasons = self._rewrites(self.fixes(key)), Counter[str]()
            for step in rewrites.keys() & refused:
                try:
                    self._write(step, rewrites[step])
                except Unwritable as error:
                    reasons[str(error)] += 1
            if 2 * reasons.total() > len(rewrites):
                culprits[key] = max(sorted(reasons), key=reasons.__getitem__)
        return culprits


def _delay(rewrites: Sequence[Rewrite]) -> float:
    return sum(each.seconds for each in rewrites if isinstance(each, Delay))
