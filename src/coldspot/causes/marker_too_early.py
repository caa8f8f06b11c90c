"""The markers stop before text that repeats."""

from collections import Counter
from collections.abc import Iterator, Sequence

from coldspot.apis.spelling import spelling
from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import AtPath, Fault, Option, counted_place
from coldspot.causes.shared.marked import last_marker
from coldspot.causes.shared.resent import mark_history
from coldspot.fixes.placement import Placement, Side
from coldspot.link.tallies import Tally
from coldspot.remedies.remedy import Rewrites

LONG_RUN = 6
"""Calls in a row that each outgrow the last, which unrelated questions hardly ever do."""


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    for wanted in placement.wanted:
        if wanted.side is Side.BEHIND:
            yield Fault(
                "marker_too_early",
                wanted.place,
                "The markers stop at {path}, before text that repeats",
                options=[Option(Rewrites((wanted.fix,)))],
                locate=AtPath("marker_too_early", last_marker),
            )


def _in_misses(case: Case) -> Iterator[Fault]:
    for sender, misses in by_sender(_growing(case)).items():
        long = 2 * sum(miss.step.long for miss in misses) > len(misses)
        mark = spelling(sender.route, sender.rules).mark_last
        yield Fault(
            "marker_too_early",
            counted_place(sender),
            "Only the start of the prompt is cached, not the history",
            f"The cached part stays one size as the prompt grows. Cache the history too: {mark}.",
            options=[mark_history(case, misses, f"mark later {sender.route}", long)],
            joins=["marker_too_early"],
            evidence="counts",
        )


def _growing(case: Case) -> Sequence[Miss]:
    """Separate questions behind one system prompt grow by chance, but not most of the time."""
    misses, calls = case.misses[Sign.UNMARKED], case.traffic.calls
    runs = Counter(miss.step.conversation for miss in misses)
    in_runs = [miss.step for miss in misses if runs[miss.step.conversation] > 1]
    has_plain_input = calls.is_counted & (calls.size - calls.held > calls.slack)
    tally = Tally(in_runs=calls.own(calls.flags_of(in_runs)), calls=calls.own(has_plain_input))
    mostly_grow = case.traffic.log.tallies.count(_mostly_grow, tally, case.app)
    in_long_runs = [miss for miss in misses if runs[miss.step.conversation] >= LONG_RUN]
    return misses if len(in_long_runs) < len(misses) and mostly_grow() else in_long_runs


def _mostly_grow(tally: Tally) -> bool:
    return 2 * tally["in_runs"] >= tally["calls"]


CAUSE = Cause(
    "marker_too_early",
    "none",
    in_markers=_in_markers,
    in_misses=_in_misses,
    action="Mark the end of what repeats",
)
