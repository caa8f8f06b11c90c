"""The markers stop before text that repeats."""

from collections import Counter
from collections.abc import Iterator

from coldspot.apis.spelling import spelling
from coldspot.causes import resent
from coldspot.causes.case import Case, Cause, Remedy, Sign, at_path
from coldspot.causes.marked import last_marker
from coldspot.fixes.placement import Placement, Side
from coldspot.link.steps import Step

LONG_RUN = 6
"""Calls in a row that each outgrow the last, which unrelated questions hardly ever do."""


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    for wanted in placement.wanted:
        if wanted.side is Side.BEHIND:
            title = "The markers stop at {path}, before text that repeats"
            fault = case.fault("marker_too_early", wanted.place, title)
            fault.locate = at_path("marker_too_early", last_marker)
            yield Remedy(fault, (wanted.fix,))


def _explain(case: Case) -> None:
    for sender, steps in resent.by_sender(_growing(case)).items():
        long = 2 * sum(step.long for step in steps) > len(steps)
        if not case.ballot.pays(f"mark later {sender.rules.model}", resent.net_saving(steps, long)):
            continue
        mark = spelling(sender.route, sender.rules).mark_last
        advice = (
            f"The cached part stays one size as the prompt grows. Cache the history too: {mark}."
        )
        title = "Only the start of the prompt is cached, not the history"
        fault = case.fixed_by_replay("marker_too_early") or case.counted_fault(
            "marker_too_early", sender, title, advice
        )
        rewritten = case.faults.get(("rewritten", fault.place))
        if rewritten and not case.claimed.isdisjoint(steps):
            fault.fix_with.add(rewritten)
        resent.claim(case, fault, steps, long)


def _growing(case: Case) -> list[Step]:
    """Separate questions behind one system prompt grow by chance, but not most of the time."""
    steps = [miss.step for miss in case.misses[Sign.UNMARKED]]
    if not steps:
        return []
    runs = Counter(step.conversation for step in steps)
    in_runs = sum(runs[step.conversation] > 1 for step in steps)
    with_plain_input = sum(step.size - step.held > step.sender.slack for step in case.counted)
    if 2 * in_runs >= with_plain_input:
        return steps
    return [step for step in steps if runs[step.conversation] >= LONG_RUN]


CAUSE = Cause("marker_too_early", "none", fix_markers=_fix_markers, explain=_explain)
