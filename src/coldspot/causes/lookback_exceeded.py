"""One turn adds more blocks than a marker looks back."""

from collections.abc import Iterator

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault, Option
from coldspot.causes.shared.marked import writers_last_marker
from coldspot.fixes.placement import Placement
from coldspot.remedies.remedy import Rewrites


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    if not placement.is_unmarked and (bridge := placement.bridge()):
        reach = placement.requests[0].layout.rules.lookback
        title = f"A turn adds more than the {reach} blocks that a marker looks back"
        if not placement.requests[-1].looks_back:
            title = "In explicit mode, no breakpoint stands where the previous request ended"
        yield Fault(
            "lookback_exceeded",
            "turn",
            title,
            options=[Option(Rewrites((bridge,)))],
            locate=AtPath("lookback_exceeded", writers_last_marker),
        )


CAUSE = Cause(
    "lookback_exceeded",
    "none",
    in_markers=_in_markers,
    needs_every_call=True,
    action="Add a marker amid the long turns",
)
