"""The misses that are left in an app's bodies once every fix that pays is made."""

from collections.abc import Mapping, Sequence

from coldspot.caches import Caches
from coldspot.caches.request import Request
from coldspot.causes.case import Case, Miss, Sign
from coldspot.engine.trial import Trial
from coldspot.fixes.fix import Fixes
from coldspot.link.align import common_head
from coldspot.link.edits import Edit
from coldspot.link.steps import Step, body_of
from coldspot.model.calls import Usage


def find_withheld(case: Case, trial: Trial, replayed: Mapping[Step, Usage]) -> dict[Step, int]:
    """The tokens that calls should have read as they were sent, and did not. No fix mends that."""
    withheld = {}
    for request in trial.sent:
        step, billed = request.step, body_of(request.step).usage
        due = replayed[step].read
        if not (due and billed and billed.cache_known) or step in trial.opaque:
            continue
        short = due - billed.read
        if short > request.tolerance(due):
            withheld[step] = short
            case.misses[_sign(request, replayed)].append(Miss(step, short, billed))
        elif billed.read:
            case.hits[step] = max(short, 0)
    return withheld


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


def find_replayed_misses(
    case: Case, trial: Trial, fixes: Fixes, withheld: Mapping[Step, int]
) -> None:
    finder = Finder(case, trial, fixes)
    for request, usage in zip(finder.fixed.values(), trial.bill(fixes).usages, strict=True):
        if request.step not in trial.opaque and request.step.rules.has_cache:
            finder.judge(request, usage, withheld.get(request.step, 0))


class Finder:
    def __init__(self, case: Case, trial: Trial, fixes: Fixes) -> None:
        self._case, self._caches = case, Caches()
        self._sent = {request.step: request for request in trial.sent}
        self.fixed = {request.step: request for request in trial.requests(fixes)}
        self._continued = {step.previous for step in trial.steps}
        usages = zip(trial.steps, trial.bill(fixes).usages, strict=True)
        self._caching = {step.conversation for step, usage in usages if usage.read or usage.write}

    def judge(self, request: Request, usage: Usage, withheld: int) -> None:
        step, misses = request.step, self._case.misses
        if step.conversation not in self._caching and (repeats := self._too_short(step)):
            misses[Sign.TOO_SHORT].append(Miss(step, repeats, step.usage or usage))
        elif step.previous in self.fixed:
            self._in_conversation(self.fixed[step.previous], request, usage, usage.read + withheld)
        elif not withheld and (lost := self._lost_head(request, usage)):
            misses[Sign.EDITED].append(Miss(step, lost, usage))
        elif not withheld:
            misses[Sign.COLD].append(Miss(step, self._first_write(request, usage), usage))

    def _lost_head(self, request: Request, usage: Usage) -> int:
        """What an opening repeats of a live call's, behind an edit."""
        body, layout = body_of(request.step), request.layout
        in_head = [edit for edit in body.edits if edit.subject in ("tools", "system")]
        edits = in_head or [edit for edit in body.edits if edit.subject == "text"]
        if not edits or body.closest not in self.fixed or self._is_fixed(edits):
            return 0
        before = self._sent[body.closest]  # A fix may drop its marker, since no call reads it.
        if common_head(before.layout.blocks, body.layout.blocks) < min(edit.new for edit in edits):
            return 0  # They part earlier, by a difference that is no fault.
        cache = self._caches.of(before)
        if request.time - before.time > cache.lifetime(before).seconds:
            return 0
        changed = sum(edit.changed for edit in edits) * request.total // max(request.sizes[-1], 1)
        if not in_head:
            lost = edits[0].behind * request.total // max(request.sizes[-1], 1)
            is_held = cache.held(before) >= max(request.minimum, usage.read + lost)
            return (
                lost if is_held and usage.read + lost >= request.minimum and lost >= changed else 0
            )
        lost = min(request.tokens(layout.messages), cache.held(before)) - changed - usage.read
        return lost if lost >= max(request.minimum, changed) else 0

    def _is_fixed(self, edits: Sequence[Edit]) -> bool:
        return all(self._case.fault_of[edit].fixes for edit in edits)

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

    def _in_conversation(self, before: Request, request: Request, usage: Usage, read: int) -> None:
        step, body, misses = request.step, body_of(request.step), self._case.misses
        cache = self._caches.of(before)
        held, lifetime = cache.held(before), cache.lifetime(before)
        lost = min(held, request.total) - read
        if held < request.minimum or lost <= request.tolerance(held):
            return
        if body.compacted or body.excused:
            misses[Sign.COLD].append(Miss(step, lost, usage))
        elif step.pause > lifetime.seconds:
            lost = min(lost, request.shared_tokens(before) - read)
            if lost > request.tolerance(0):
                long = lifetime is before.layout.rules.long
                misses[Sign.EXPIRED].append(Miss(step, lost, usage, long, step.pause))
        elif body.edits:
            changed = sum(edit.changed for edit in body.edits)
            lost -= changed * request.total // max(request.sizes[-1], 1)
            if lost > request.tolerance(held):
                misses[Sign.EDITED].append(Miss(step, lost, usage))
