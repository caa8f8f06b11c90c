"""The provider missed a prefix that was intact, and nothing in the log says why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault, counted_place
from coldspot.causes.shared.clues import PICKS_A_MACHINE, may_be_own_server, sends_markers
from coldspot.causes.shared.contrast import (
    CONTRAST,
    FEWEST_FOR_HABIT,
    MOSTLY,
    ClueCounts,
    Pattern,
    intact_misses,
    intact_patterns,
    slip_chance,
)
from coldspot.causes.shared.patterns import advice_for, describe, diagnoses, evidence, flat_read
from coldspot.causes.shared.servers import remedy_on
from coldspot.link.first_edit import switch
from coldspot.link.steps import FRAMING, Step
from coldspot.model.columns import Flags

HABIT_CHANCE = 0.001
"""Misses that a sound cache would give more rarely than this are no slips of the provider's."""

_SOMETHING_CHANGED = (
    "That is no chance. Look at what changed then: a release, a gateway, the number of replicas, "
    "or the load on a server of your own."
)


def _in_misses(case: Case) -> Iterator[Fault]:
    repeats = filter(_is_repeat, case.unclaimed(Sign.LOOKALIKE))
    by_place = defaultdict(list)
    for miss in (*intact_misses(case), *repeats):
        step = miss.step
        if step.rules.has_cache:
            by_place["intact" if step.is_replayed else counted_place(step.sender)].append(miss)
    return (_fault(case, place, misses) for place, misses in by_place.items())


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


def _fault(case: Case, place: str, misses: Sequence[Miss]) -> Fault:
    """The fault with one verdict: too many for chance, perhaps a clue, or nothing to fix."""
    step, calls = misses[0].step, case.traffic.calls
    is_alike = calls.by_sender(lambda sender: sender.rules is step.rules)
    missed = sum(miss.step.rules is step.rules for miss in misses)
    hits = case.hits & is_alike & ~calls.flags_of([miss.step for miss in misses])
    split = ClueCounts(missed, missed + int(hits.sum()), 0, 0)
    is_usual = missed >= FEWEST_FOR_HABIT and split.rate > MOSTLY
    never_reads = not calls.read[is_alike].any()
    hints = [each for each in case.once(intact_patterns) if not each.is_proven]
    grounds, path = " ".join(map(evidence, hints)), None

    title = "The provider missed a prefix that seems intact"
    if step.is_replayed:
        title = f"The {'server' if step.rules.self_hosted else 'provider'} missed a cached prefix"
    if is_usual and slip_chance(split, step.rules) <= HABIT_CHANCE:
        if never_reads:
            title = "The prefix repeats, yet nothing is ever read from the cache"
        grounds = grounds or f"{missed:,} of {split.calls:,} calls missed an intact prefix."
        said = [grounds, "That is too many for chance."]
        if not step.rules.self_hosted and (read := flat_read(misses)):
            path = _where_reads_stop(case, misses, read)
            where = f"from {path} on" if path else "there"
            said.append(f"Reads stay at {read:,} tokens, so the prompt seems to change {where}.")
        said += _markers_to_try(step, never_reads)
        said += _what_to_try(step, never_reads)
        said += map(_if_the_reason, hints)
    elif spell := _bad_spell(hits, misses):
        title = "Calls began to miss far more often, for no reason that the log shows"
        grounds = (
            f"In one stretch of the log, {spell.missed:,} of {spell.calls:,} calls missed, against "
            f"{spell.others_missed:,} of {spell.others:,} others."
        )
        said = [grounds, _SOMETHING_CHANGED, *map(_if_the_reason, hints)]
    elif hints:
        said = [grounds, "That may be chance, which a longer log would tell."]
        said += [advice_for(each).words for each in hints]
    else:
        said = _markers_to_try(step, never_reads) or [_nothing_to_fix(step)]
    if step.is_replayed and step.time is None:
        said.append("The log has no times, so the entry may also have expired.")
    return Fault(
        "provider_miss",
        place,
        title,
        " ".join(filter(None, [*said, diagnoses(misses)])),
        misses=misses,
        evidence="content" if step.is_replayed else "counts",
        locate=AtPath("provider_miss", path) if path else None,
        grounds=grounds or diagnoses(misses),
        suits_agents=True,
    )


def _bad_spell(hits: Flags, misses: Sequence[Miss]) -> ClueCounts | None:
    """The run of calls that missed most, against the others, unless chance would give such a run.

    A month of 3% misses that ends in a week of 50% averages what a sound cache may miss.
    """
    rules, is_missed = misses[0].step.rules, np.zeros_like(hits)
    is_missed[[miss.step.row for miss in misses if miss.step.rules is rules]] = True
    is_missed = is_missed[is_missed | hits]
    excess = np.append(0, np.cumsum(is_missed - is_missed.mean()))
    end = int(np.argmax(excess - np.minimum.accumulate(excess)))
    spell = is_missed[np.argmin(excess[: end + 1]) : end]
    missed, total = int(spell.sum()), int(is_missed.sum())
    split = ClueCounts(missed, len(spell), total - missed, len(is_missed) - len(spell))
    if missed < FEWEST_FOR_HABIT or split.rate < CONTRAST * split.others_rate:
        return None
    runs_tried = total * total / 2  # Each starts at one miss and ends at another.
    return split if slip_chance(split, rules) * runs_tried <= HABIT_CHANCE else None


def _if_the_reason(hint: Pattern) -> str:
    clue = describe(hint.clue, hint.misses[0].step)
    return f"It may matter that {clue}. {advice_for(hint).words}"


def _where_reads_stop(case: Case, misses: Sequence[Miss], read: int) -> str | None:
    """The path of the first block that calls which read so many tokens did not read whole."""
    step = next(miss.step for miss in misses if miss.step.read == read)
    request = next((each for each in case.requests if each.step is step), None)
    if request is None:
        return None
    # A read is rounded down to the cache's block, so the prompt may agree for that much more.
    end = request.nearest(read)
    is_inside = request.tokens(end) > read + max(step.rules.step, FRAMING)
    return request.layout.path(end - is_inside)


def _nothing_to_fix(step: Step) -> str:
    if step.rules.self_hosted:
        return (
            "A restart of the server explains a few such misses. If there are more, check that "
            "each conversation stays on one replica, and that its cache has room."
        )
    if not step.is_replayed:
        return (
            "Nothing to fix: a provider's cache does not promise every hit, and these misses show "
            "no habit of the client's."
        )
    best_effort = " This cache is best effort." * step.rules.best_effort
    return f"The prefix was intact, so there is nothing to fix in the request.{best_effort}"


def _markers_to_try(step: Step, never_reads: bool) -> list[str]:
    if not (never_reads and step.rules.offers_markers) or sends_markers(step):
        return []
    return [
        f"This model also takes markers, {step.rules.offers_markers}. Try them: add "
        '"cache_control": {"type": "ephemeral"} to the system prompt and to the last block.'
    ]


def _what_to_try(step: Step, never_reads: bool) -> Iterator[str]:
    rules = step.rules
    if rules.self_hosted and not never_reads:
        yield "Traffic outside this log may push entries out, or replicas may take turns."
        yield remedy_on(step.sender, "scattered")
        return
    if rules.ignores_markers and sends_markers(step):
        yield "This endpoint may ignore markers, wherever they stand."
    if never_reads and not step.write:
        other = "its Chat endpoint" if step.call.route.api == "messages" else "another endpoint"
        yield f"This host may not cache the model, or not report it: try {other}, or another host."
        if may_be_own_server(rules):
            yield "On a server of your own, turn on prefix caching and its counts."
    else:
        yield (
            "A gateway may change the requests, or spread them over accounts or machines: record "
            "them behind it, with `coldspot proxy`."
        )
    is_pinned = any(PICKS_A_MACHINE.fullmatch(name) for name, _ in step.call.clues.facts)
    if rules.best_effort and step.body and not (is_pinned or rules.ignores_markers):
        yield "If the host takes a cache key or a session header, send one for each conversation."


CAUSE = Cause("provider_miss", "none", in_misses=_in_misses)
