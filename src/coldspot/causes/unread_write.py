"""Cache writes are paid for and never read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import fsum

from coldspot.apis.spelling import sentence, spelling
from coldspot.caches.detour import DIRECT
from coldspot.caches.request import Request
from coldspot.causes.case import Case, Cause, Fault, Remedy, Share, at_path, refigure
from coldspot.causes.contrast import find_patterns
from coldspot.causes.lifetimes import are_many
from coldspot.causes.marked import last_marker
from coldspot.fixes.markers import StopCaching
from coldspot.fixes.placement import Placement, Side
from coldspot.link.steps import Sender, Step
from coldspot.model.calls import Usage

LONE_WRITERS = 5
"""By counts alone, fewer are conversations that happened to end at once."""
FEEDS_OTHERS = 0.1
"""If this share of an app's writes serves other apps, stopping them would raise those bills."""
_TITLE = "Cache writes are paid for and never read"


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    writers = [request.step for request in placement.requests if _writes(request.step)]
    if _feeds_others(case, writers):
        return
    lacks_fork = any(each.place == "fork" and each.side is Side.BEFORE for each in placement.wanted)
    unmark = placement.unmark_openings()
    is_habit = are_many(writers)
    if not (is_habit or (unmark and placement.shared)):
        return
    fault = case.fault("unread_write", "request", _TITLE)
    fault.locate = at_path("unread_write", last_marker)
    if unmark and not lacks_fork:
        yield Remedy(fault, (unmark,))
    if case.app.agent:
        return  # Its user cannot turn the cache off.
    # Where a clue explains the misses, to mend that is worth more than to stop caching.
    if is_habit and _may_cost_more_than_it_saves(placement.requests) and not _has_clue(case):
        yield Remedy(fault, (StopCaching(),), is_instead=True)


def _has_clue(case: Case) -> bool:
    return any(pattern.is_proven for pattern in find_patterns(case))


def _may_cost_more_than_it_saves(requests: Sequence[Request]) -> bool:
    """Spares a trial: all the writes' premiums, against the reads that would surely be lost."""
    balance = 0.0
    for request in requests:
        step = request.step
        if not (usage := step.usage):
            continue
        prices = step.prices
        balance += usage.write * max(0.0, prices.write - prices.input)
        balance += usage.write_long * (prices.write_long - prices.write)
        if step.agrees and step.is_replayed and request.detour is DIRECT:
            balance -= usage.read * (prices.input - prices.read)
    return balance >= 0


def _writes(step: Step) -> bool:
    return bool(step.usage and step.usage.write)


def _feeds_others(case: Case, writers: Sequence[Step]) -> bool:
    return case.app.read_by_others > FEEDS_OTHERS * len(writers)


def _explain(case: Case) -> None:
    for sender, writers in case.first_writers().items():
        _first_calls(case, sender, writers)
    _stored(case)
    _never_above_no_caching(case)


def _first_calls(case: Case, sender: Sender, writers: Sequence[Step]) -> None:
    """Price a rule that a client can follow: write nothing new on a conversation's first call."""
    are_few = sum(step not in case.continued for step in writers) < LONE_WRITERS
    if are_few and not case.ballot.is_shared:
        return
    reads = Counter(step.read for step in case.counted)
    # A read of a size of its own continues something that the log does not show.
    firsts = [step for step in writers if not step.read or reads[step.read] >= LONE_WRITERS]
    lone = {step for step in firsts if step not in case.continued and step.held not in reads}

    # Where the calls read a shared prefix, somebody has to write it.
    sharing = [step for step in firsts if step.read]
    only_endings = 2 * len(sharing) > len(firsts)
    steps = [step for step in (sharing if only_endings else firsts) if not step.fixed]
    gains = {step: _gain(step, step in lone) for step in steps}
    question = f"unmark first calls {sender.rules.model}"
    if not case.ballot.pays(question, sum(gains.values()), len(lone) >= LONE_WRITERS):
        return
    fault = _ending(case, sender) if only_endings else _one_offs(case, sender)
    for step, gain in gains.items():
        fault.shares.append(Share(step, max(0.0, gain), gain, missed=step in lone))
        case.claimed.add(step)
        refigure(step, read=0, write=-step.write)


def _gain(step: Step, is_lone: bool) -> float:
    """A conversation that does go on pays for its start once more, as plain input."""
    assert step.usage
    again = step.write * (step.prices.input - step.prices.read)
    return step.prices.over_a_hit(step.usage, step.write) - again if is_lone else -again


def _stored(case: Case) -> None:
    """An explicit cache is paid for by the hour, whether or not it is read."""
    losses = {
        step: step.prices.input_cost(step.usage) + _over_no_cache(step.readers)
        for step in case.app.steps
        if step.readers is not None and step.usage and step.rates
    }
    if fsum(losses.values()) <= 0:
        return
    reads = sum(len(step.readers or ()) for step in losses)
    advice = (
        f"Caches made: {len(losses):,}; calls that read one: {reads:,}. Send the text with each "
        "request instead, or set a `ttl` that ends with the last read."
    )
    title = "An explicit cache costs more to make and store than its reads save"
    fault = case.fault("unread_write", "storage", title, advice)
    fault.evidence = "counts"
    fault.shares = [Share(step, max(loss, 0), loss, loss > 0) for step, loss in losses.items()]
    case.claimed.update(losses)


def _over_no_cache(steps: Sequence[Step]) -> float:
    return fsum(step.prices.over_no_cache(step.usage) for step in steps if step.usage)


def _never_above_no_caching(case: Case) -> None:
    """Where an app would still cost more with every other fix than with no cache, say that."""
    usages = {
        step: usage
        for step in case.app.steps
        if (usage := step.usage) and (usage.read or usage.write)
    }
    extras = [step.prices.over_no_cache(usage) for step, usage in usages.items()]
    extra = fsum(extras)
    saved = fsum(share.saving for fault in case.faults.values() for share in fault.shares)
    gain = extra - max(saved, 0) * (1 + 1e-9)
    if not case.ballot.pays("stop caching", gain, gain > 0 and _can_stop(case, usages)):
        return
    if not usages or _has_stopped(case):
        return

    for fault in case.faults.values():
        if any(share.saving for share in fault.shares):
            fault.shares, fault.fixes, fault.working = [], (), {}
    for step in case.app.steps:
        step.fixed = Usage(usages[step].input) if step in usages else None
    sender = next(filter(_writes, usages), next(iter(usages))).sender
    is_totals = any(step.call.clues.bucket for step in usages if _writes(step))
    fault = _totals(case, sender) if is_totals else _all_calls(case, sender)
    fault.shares = [
        Share(step, own, own, missed=own > 0) for step, own in zip(usages, extras, strict=True)
    ]
    case.claimed.update(usages)


def _can_stop(case: Case, steps: Iterable[Step]) -> bool:
    writers = list(filter(_writes, steps))
    is_totals = any(step.call.clues.bucket for step in writers)
    if not (is_totals or are_many(writers)) or _feeds_others(case, writers) or _has_stopped(case):
        return False
    # An agent's user cannot turn the cache off.
    return writers[0].rules.uses_markers and not writers[0].sender.route.agent


def _has_stopped(case: Case) -> bool:
    return any(isinstance(fix, StopCaching) for each in case.faults.values() for fix in each.fixes)


def _one_offs(case: Case, sender: Sender) -> Fault:
    advice = (
        f"For one-off calls, {spelling(sender.route, sender.rules).off}. If these calls do share a "
        "long start, mark the end of that part instead, and make sure that nothing before it "
        "changes."
    )
    return case.counted_fault("unread_write", sender, _TITLE, advice)


def _ending(case: Case, sender: Sender) -> Fault:
    say = spelling(sender.route, sender.rules)
    unmark = say.unmark_last if sender.rules.implicit else say.unmark
    unmark = sentence(unmark.replace("{place}", "the last block"))
    advice = f"Keep the marker on the shared start. {unmark}"
    title = "Each call also writes its own ending, which is never read"
    return case.counted_fault("unread_write", sender, title, advice, "tail")


def _all_calls(case: Case, sender: Sender) -> Fault:
    fault = _one_offs(case, sender)
    fault.title = "Cache writes cost more than their reads save"
    fault.advice = f"Do not cache these calls: {spelling(sender.route, sender.rules).off}."
    return fault


def _totals(case: Case, sender: Sender) -> Fault:
    advice = (
        f"To stop the loss, {spelling(sender.route, sender.rules).off}. If the prompts should "
        "repeat, something early in them changes, and fixing that saves far more: a log of single "
        "calls would show it."
    )
    title = "Cache writes cost more than their reads save"
    fault = case.counted_fault("unread_write", sender, title, advice, "totals")
    fault.evidence = "totals"
    return fault


CAUSE = Cause(
    "unread_write",
    "none",
    fix_markers=_fix_markers,
    explain=_explain,
    is_premium=True,
    needs_every_call=True,
)
