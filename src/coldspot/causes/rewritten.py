"""History that was still cached is paid for again, and there is no body to say why."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from coldspot.causes.agent_users import tip
from coldspot.causes.case import Case, Cause, Fault, Miss, Sign
from coldspot.causes.clues import Kind
from coldspot.causes.contrast import find_patterns
from coldspot.causes.edited import UPPER_BOUND
from coldspot.causes.miss_pattern import describe
from coldspot.link.steps import Sender

_EDITS = (
    "volatile_text",
    "tools_reordered",
    "keys_reordered",
    "tools_changed",
    "block_removed",
    "history_edited",
    "history_trimmed",
    "setting_changed",
)


def _explain(case: Case) -> None:
    hinted: dict[Fault, list[Miss]] = defaultdict(list)
    shown = case.fixed_by_replay(*_EDITS)
    clues = "" if shown else "".join(_clues(case))
    for miss in case.misses[Sign.UNREAD]:
        if miss.step not in case.claimed:
            fault = shown or _history(case, miss.step.sender)
            _claim(case, fault, miss)
            hinted[fault].append(miss)
    for fault, misses in hinted.items():
        if fault is not shown:
            fault.grounds = clues + "".join(_hints(fault, misses))
            fault.advice += fault.grounds
    for miss in case.misses[Sign.REPEATED]:
        _claim(case, shown or _start(case, miss.step.sender), miss)


def _claim(case: Case, fault: Fault, miss: Miss) -> None:
    case.claim(fault, miss, case.hit_rate(miss.step.sender))
    if fault.cause == "rewritten":
        fault.detail["saving_is"] = "upper bound"
        fault.breaks.append(miss.step)


def _history(case: Case, sender: Sender) -> Fault:
    advice = (
        "Something early in the prompt changes between calls: often a time, a reminder or the "
        "tools. Keep all earlier content the same, and only append. Counts cannot show what "
        "changed; request bodies would."
    )
    if agent := case.app.agent:
        advice = (
            f"{agent} changed an earlier part of the prompt while the cache was live. Update it, "
            f"and avoid changing its settings or tools in mid-session.{tip(case.app, 'history')} "
            "To see what changed, start it with `coldspot run`."
        )
    title = (
        f"History that was still cached is {'paid for' if sender.hides_writes else 'written'} again"
    )
    fault = case.counted_fault("rewritten", sender, title, f"{advice} {UPPER_BOUND}")
    fault.suits_agents = True
    return fault


def _start(case: Case, sender: Sender) -> Fault:
    advice = (
        "Calls have read a prefix of about this size, so something in it now changes from call to "
        "call: often a time or an id. Keep the prefix the same, and put what changes last."
    )
    title = "A prefix that calls used to read is written again by each of them"
    return case.counted_fault("rewritten", sender, title, f"{advice} {UPPER_BOUND}", "start")


def _clues(case: Case) -> Iterator[str]:
    """A log without bodies may still have headers, or name the upstream."""
    if any(miss.step.call.clues.facts for miss in case.misses[Sign.UNREAD]):
        for clue, split, misses, is_proven in find_patterns(case, Sign.UNREAD):
            if is_proven and clue.kind is Kind.CHANGED:
                yield (
                    f" Look first at where {describe(clue, misses[0].step)}: {split.missed:,} of "
                    f"{split.calls:,} such calls missed."
                )


def _hints(fault: Fault, misses: list[Miss]) -> Iterator[str]:
    clues = [miss.step.call.clues for miss in misses]
    typed = sum(clue.user_turn for clue in clues)
    if 2 * typed > len(clues) > 1:
        yield f" {typed:,} of these {len(clues):,} calls came right after a user's message."
    if reasons := Counter(clue.miss_reason for clue in clues if clue.miss_reason):
        listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        fault.detail["provider_reasons"] = listed
        yield f" The provider's own reasons: {listed}."


CAUSE = Cause("rewritten", "review", explain=_explain, needs_every_call=True)
