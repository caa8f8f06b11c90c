"""An app's misses: those that its counts show, and those that a replay of its bodies does."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from coldspot.caches import Caches
from coldspot.caches.misses import Miss, Sign, by_sign
from coldspot.caches.request import Request
from coldspot.causes.case import Case
from coldspot.causes.shared.servers import names_its_slot
from coldspot.causes.shared.slots import sharing
from coldspot.engine.offers import Offers, fixes
from coldspot.link.align import common_head
from coldspot.link.edits import Edit
from coldspot.link.steps import Step, body_of
from coldspot.model.calls import Usage
from coldspot.remedies.replayer import is_opaque
from coldspot.remedies.traffic import Traffic
from coldspot.remedies.trial import Trial

FEW_CACHES = 8
"""Replicas that a server may have, though too few conversations run at once to show them."""


def case_as_sent(traffic: Traffic) -> Case:
    """The case with the misses that no rewrite mends: by counts, and of an intact prefix."""
    counted, replayed = traffic.counted, traffic.log.as_sent.usages
    misses, hits, short_by = list(counted.misses), counted.hits.copy(), counted.short_by.copy()
    empty_caches = 0
    for request in traffic.requests:
        step, billed = request.step, body_of(request.step).usage
        due = replayed[step].read
        if not (due and billed and billed.cache_known) or is_opaque(step):
            continue
        if due - billed.read > request.tolerance(due):
            sign = _sign(request, replayed)
            if step.rules.self_hosted and not step.previous:
                empty_caches += 1
                caches = max(FEW_CACHES, len(sharing(traffic, step.rules).openers))
                if empty_caches <= caches or names_its_slot(step):
                    sign = Sign.COLD  # Each cache computes once the start that all calls share.
            misses.append(Miss(sign, step, due - billed.read, billed))
        elif billed.read:
            hits[step.row], short_by[step.row] = True, max(due - billed.read, 0)
    return Case(traffic, "review", by_sign(misses), hits, short_by, np.zeros_like(hits))


def case_once_rewritten(as_sent: Case, trial: Trial, rewrites: Offers) -> Case:
    """Also with the misses that are left in the bodies once these rewrites are made."""
    if not as_sent.requests:
        return replace(as_sent, found={})
    known = [miss for own in as_sent.misses.values() for miss in own]
    withheld = {miss.step: miss.tokens for miss in known if miss.step.is_replayed}
    left = RewrittenBodies(trial, rewrites).misses(withheld)
    return replace(as_sent, misses=by_sign([*known, *left]), found={})


def _sign(request: Request, replayed: Mapping[Step, Usage]) -> Sign:
    step, closest = request.step, body_of(request.step).closest
    if step.call.clues.compacted:
        return Sign.CLEARED
    if step.rules.learns_prefixes and closest:
        due, earlier = replayed[step].read, replayed[closest]
        slack = request.tolerance(due)
        if earlier.read + slack < due < earlier.input - slack:
            return Sign.COLD  # It is the first to part from an earlier call here.
    return Sign.INTACT


def _in_tokens(request: Request, size: int) -> int:
    """The request's tokens that a part of this size stands for."""
    return size * request.total // max(request.sizes[-1], 1)


class RewrittenBodies:
    """Holds each rewritten request against the one before it."""

    def __init__(self, trial: Trial, rewrites: Offers) -> None:
        replayer, self._caches = trial.replayer, Caches()
        self._sent = {request.step: request for request in replayer.sent}
        self._rewritten = {each.step: each for each in replayer.requests(fixes(rewrites))}
        self._mended = {edit for offer in rewrites for edit in offer.fault.edits}
        self._continued = {step.previous for step in replayer.steps}
        self._bill = replayer.bill(fixes(rewrites))
        self._caching = set(trial.traffic.calls.conversation[self._bill.held > 0].tolist())

    def misses(self, withheld: Mapping[Step, float]) -> Iterator[Miss]:
        """`withheld` are the tokens that calls should have read even as they were sent."""
        for step, request in self._rewritten.items():
            if is_opaque(step) or not step.rules.has_cache:
                continue
            if miss := self._miss(request, self._bill.usage(step.row), withheld.get(step, 0)):
                yield miss

    def _miss(self, request: Request, usage: Usage, withheld: float) -> Miss | None:
        step = request.step
        if step.conversation not in self._caching and (repeats := self._too_short(step)):
            return Miss(Sign.TOO_SHORT, step, repeats, step.usage or usage)
        if step.previous in self._rewritten:
            before = self._rewritten[step.previous]
            return self._in_conversation(before, request, usage, usage.read + withheld)
        if withheld:
            return None
        if lost := self._lost_head(request, usage):
            edit = self._first_unmended(body_of(step).edits)
            return Miss(Sign.EDITED, step, lost, usage, edit=edit)
        return Miss(Sign.COLD, step, self._first_write(request, usage), usage)

    def _lost_head(self, request: Request, usage: Usage) -> int:
        """What an opening repeats of a live call's, behind an edit."""
        body, layout = body_of(request.step), request.layout
        in_head = [edit for edit in body.edits if edit.subject in ("tools", "system")]
        edits = in_head or [edit for edit in body.edits if edit.subject == "text"]
        if not edits or body.closest not in self._rewritten or not self._first_unmended(edits):
            return 0
        before = self._sent[body.closest]  # A fix may drop its marker, since no call reads it.
        if common_head(before.layout.blocks, body.layout.blocks) < min(edit.new for edit in edits):
            return 0  # They part earlier, by a difference that is no fault.
        cache = self._caches.of(before)
        if request.time - before.time > cache.lifetime(before).seconds:
            return 0
        changed = _in_tokens(request, sum(edit.changed for edit in edits))
        if not in_head:
            lost = _in_tokens(request, edits[0].behind)
            is_held = cache.held(before) >= max(request.minimum, usage.read + lost)
            is_cacheable = usage.read + lost >= request.minimum
            return lost if is_held and is_cacheable and lost >= changed else 0
        lost = min(request.tokens(layout.messages), cache.held(before)) - changed - usage.read
        return lost if lost >= max(request.minimum, changed) else 0

    def _first_unmended(self, edits: Sequence[Edit]) -> Edit | None:
        return next((edit for edit in edits if edit not in self._mended), None)

    def _first_write(self, request: Request, usage: Usage) -> int:
        """A cache that logs no writes takes a cold prompt whole, which counts if it goes on."""
        is_cold = request.step.rules.best_effort and not usage.read
        if is_cold and request.step in self._continued and usage.uncached >= request.minimum:
            return usage.uncached
        return usage.write

    def _too_short(self, step: Step) -> int:
        """The tokens that repeat in a marked prefix which is below the minimum."""
        sent, closest = self._sent[step], body_of(step).closest
        if not sent.markers or closest not in self._sent:
            return 0
        if step.rules.implicit and not any(part.markers for part in sent.layout.prompt.parts):
            return 0  # The client asked for nothing.
        cache, earlier = self._caches.of(sent), self._sent[closest]
        marked, marked_before = cache.held(sent), cache.held(earlier) if earlier.markers else 0
        repeats = min(sent.shared_tokens(earlier), marked, marked_before)
        return repeats if marked < sent.minimum and 2 * repeats > marked_before else 0

    def _in_conversation(
        self, before: Request, request: Request, usage: Usage, read: float
    ) -> Miss | None:
        step, body = request.step, body_of(request.step)
        cache = self._caches.of(before)
        held, lifetime = cache.held(before), cache.lifetime(before)
        lost = min(held, request.total) - read
        if held < request.minimum or lost <= request.tolerance(held):
            return None
        if body.compacted or body.excused:
            return Miss(Sign.COLD, step, lost, usage)
        if step.pause > lifetime.seconds:
            lost = min(lost, request.shared_tokens(before) - read)
            long = lifetime is step.rules.long
            is_lost = lost > request.tolerance(0)
            return Miss(Sign.EXPIRED, step, lost, usage, long, step.pause) if is_lost else None
        lost -= _in_tokens(request, sum(edit.changed for edit in body.edits))
        if lost > request.tolerance(held) and (edit := self._first_unmended(body.edits)):
            return Miss(Sign.EDITED, step, lost, usage, edit=edit)
        return None
