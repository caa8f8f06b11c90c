"""History that was still cached is paid for again, and there is no body to say why."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import IS_UPPER_BOUND, UPPER_BOUND, Fault, Option, counted_place
from coldspot.causes.shared.agents import tip
from coldspot.causes.shared.breaks import CAUSE_OF
from coldspot.causes.shared.clues import Kind, clues_of
from coldspot.causes.shared.contrast import find_patterns
from coldspot.causes.shared.patterns import describe, diagnoses
from coldspot.link.steps import App
from coldspot.remedies.content import ReadAgain


def _in_misses(case: Case) -> Iterator[Fault]:
    unread = case.unclaimed(Sign.UNREAD)
    clues = "".join(_clues(case, unread))
    for sender, misses in by_sender(unread).items():
        paid = "paid for" if sender.hides_writes else "written"
        grounds, reasons = clues + _after_typing(misses), diagnoses(misses)
        grounds += f" {reasons}" if reasons else ""
        grounds += " Replicas that take turns would look the same." * sender.rules.self_hosted
        title = f"History that was still cached is {paid} again"
        fault = _fault(counted_place(sender), title, _about_history(case.app), misses)
        detail = {"provider_reasons": reasons.partition(": ")[2][:-1]} if reasons else {}
        yield replace(
            fault,
            advice=fault.advice + grounds,
            detail={**fault.detail, **detail},
            grounds=grounds,
            suits_agents=True,
        )
    for sender, misses in by_sender(case.misses[Sign.REPEATED]).items():
        yield _fault(
            counted_place(sender, "start"),
            "A prefix that calls used to read is written again by each of them",
            "Calls have read a prefix of about this size, so something in it now changes from call "
            "to call: often a time or an id. Keep the prefix the same, and put what changes last.",
            misses,
        )


def _fault(place: str, title: str, advice: str, misses: Sequence[Miss]) -> Fault:
    return Fault(
        "rewritten",
        place,
        title,
        f"{advice} {UPPER_BOUND}",
        options=[Option(ReadAgain(misses))],
        misses=misses,
        breaks=[miss.step for miss in misses],
        joins=list(CAUSE_OF.values()),
        evidence="counts",
        detail=IS_UPPER_BOUND,
    )


def _about_history(app: App) -> str:
    if app.agent:
        return (
            f"{app.agent} changed an earlier part of the prompt while the cache was live. Update "
            f"it, and avoid changing its settings or tools in mid-session.{tip(app, 'history')} "
            "To see what changed, start it with `coldspot run`, adding `--proxy` if it is native."
        )
    return (
        "Something early in the prompt changes between calls: often a time, a reminder or the "
        "tools. Keep all earlier content the same, and only append. Counts cannot show what "
        "changed; request bodies would."
    )


def _clues(case: Case, unread: Sequence[Miss]) -> Iterator[str]:
    """A log without bodies may still have headers, or name the upstream."""
    has_facts = any(miss.step.call.clues.facts for miss in unread)
    clues = (clue for miss in unread for clue in clues_of(miss.step))
    if has_facts and any(clue.kind is Kind.CHANGED for clue in clues):
        for clue, split, misses, is_proven in find_patterns(case, unread):
            if is_proven and clue.kind is Kind.CHANGED:
                yield (
                    f" Look first at where {describe(clue, misses[0].step)}: {split.missed:,} of "
                    f"{split.calls:,} such calls missed."
                )


def _after_typing(misses: Sequence[Miss]) -> str:
    typed = sum(miss.step.call.clues.user_turn for miss in misses)
    if 2 * typed > len(misses) > 1:
        return f" {typed:,} of these {len(misses):,} calls came right after a user's message."
    return ""


CAUSE = Cause(
    "rewritten",
    "review",
    in_misses=_in_misses,
    needs_every_call=True,
    action="Keep the cached prompt from changing",
)
