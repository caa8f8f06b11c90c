"""One turn adds more blocks than a marker looks back."""

from collections.abc import Iterator

from coldspot.causes.case import Case, Cause, Remedy, at_path
from coldspot.causes.marked import last_marker, writer_of
from coldspot.fixes.placement import Placement


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    if not placement.is_unmarked and (bridge := placement.bridge()):
        reach = placement.requests[0].layout.rules.lookback
        title = f"A turn adds more than the {reach} blocks that a marker looks back"
        if not placement.requests[-1].looks_back:
            title = "In explicit mode, no breakpoint stands where the previous request ended"
        fault = case.fault("lookback_exceeded", "turn", title)
        fault.locate = at_path("lookback_exceeded", lambda step: last_marker(writer_of(step)))
        yield Remedy(fault, (bridge,))


CAUSE = Cause("lookback_exceeded", "none", fix_markers=_fix_markers, needs_every_call=True)
