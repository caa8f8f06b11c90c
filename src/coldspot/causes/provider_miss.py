"""The provider missed a prefix that was intact, and nothing in the log says why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from coldspot.causes.case import Case, Cause, Fault, Miss, Sign
from coldspot.causes.clues import PICKS_A_MACHINE, may_be_own_server, sends_markers
from coldspot.causes.contrast import MOSTLY, Split, slip_chance
from coldspot.causes.miss_pattern import diagnoses, flat_read
from coldspot.causes.setting_changed import switch
from coldspot.link.steps import Step

HABIT_CHANCE = 0.001
"""Misses that a sound cache would give more rarely than this are no slips of the provider's."""
FEWEST_FOR_HABIT = 4


def _explain(case: Case) -> None:
    repeats = [miss for miss in case.misses[Sign.LOOKALIKE] if _is_repeat(miss)]
    claimed: dict[Fault, list[Miss]] = defaultdict(list)
    for miss in case.misses[Sign.INTACT] + repeats:
        if miss.step not in case.claimed and _is_a_loss(miss.step):
            fault = _fault(case, miss.step)
            case.claim(fault, miss)
            claimed[fault].append(miss)
    for fault, misses in claimed.items():
        _word(case, fault, misses)


def _is_a_loss(step: Step) -> bool:
    """A host that charges as much for a read as for any input has no cache worth the name."""
    return step.prices.read < step.prices.input


def _is_repeat(miss: Miss) -> bool:
    """The same request again, to all appearances, and still no hit."""
    step, before = miss.step, miss.step.previous
    assert before
    return (
        step.size == before.size
        and miss.usage.cache_known
        and (step.sender.automatic or before.read > 0)
        and step.pause <= step.rules.short.seconds
        and not switch(step)
    )


def _fault(case: Case, step: Step) -> Fault:
    if step.is_replayed:
        return case.fault("provider_miss", "intact", "The provider missed a cached prefix")
    title = "The provider missed a prefix that seems intact"
    return case.counted_fault("provider_miss", step.sender, title, "")


def _word(case: Case, fault: Fault, misses: Sequence[Miss]) -> None:
    """Only misses that look like chance are nothing to fix."""
    step = misses[0].step
    missed = sum(miss.step.rules is step.rules for miss in misses)
    split = Split(missed, missed + sum(hit.rules is step.rules for hit in case.hits), 0, 0)
    is_usual = missed >= FEWEST_FOR_HABIT and split.rate > MOSTLY
    said = list(case.hints)
    if is_usual and slip_chance(split, step.rules) <= HABIT_CHANCE:
        never_reads = not any(each.read for each in case.app.steps if each.rules is step.rules)
        if never_reads:
            fault.title = "The prefix repeats, yet nothing is ever read from the cache"
        said = said or [f"{missed:,} of {split.calls:,} calls missed an intact prefix."]
        fault.grounds = " ".join(said)
        if read := flat_read(misses):
            said.append(f"Reads stay at {read:,} tokens, so the prompt seems to change there.")
        said += _what_to_try(step, never_reads)
    elif not said and step.is_replayed:
        said.append("The prefix was intact, so there is nothing to fix in the request.")
        said += ["This cache is best effort."] * step.rules.best_effort
    elif not said:
        said.append(
            "Nothing to fix: a provider's cache does not promise every hit, and these misses show "
            "no habit of the client's."
        )
    if step.is_replayed and step.time is None:
        said.append("The log has no times, so the entry may also have expired.")
    fault.grounds = fault.grounds or " ".join(case.hints) or diagnoses(misses)
    fault.advice = " ".join(filter(None, [*said, diagnoses(misses)]))


def _what_to_try(step: Step, never_reads: bool) -> Iterator[str]:
    rules = step.rules
    if rules.ignores_markers and sends_markers(step):
        yield "This endpoint may ignore markers, wherever they stand."
    if never_reads and not step.write:
        other = "its Chat endpoint" if step.call.route.api == "messages" else "another endpoint"
        yield f"This host may not cache the model, or not report it: try {other}, or another host."
        if may_be_own_server(rules):
            yield "On a server of your own, turn on prefix caching and its counts."
    else:
        yield (
            "That is too many for chance. A gateway may change the requests, or spread them over "
            "accounts or machines: record them behind it, with `coldspot proxy`."
        )
    is_pinned = any(PICKS_A_MACHINE.fullmatch(name) for name, _ in step.call.clues.facts)
    if rules.best_effort and step.body and not (is_pinned or rules.ignores_markers):
        yield "If the host takes a cache key or a session header, send one for each conversation."


CAUSE = Cause("provider_miss", "none", explain=_explain)
