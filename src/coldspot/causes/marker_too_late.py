"""What the calls share ends before any marker, so each writes an entry that only it could read."""

from collections.abc import Iterator
from functools import partial

from coldspot.causes.case import Case, Cause, Remedy, at_path
from coldspot.causes.marked import wanted_marker
from coldspot.fixes.placement import Placement, Side


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    unmark = placement.unmark_openings()
    for wanted in placement.wanted:
        if wanted.side is not Side.BEFORE:
            continue
        title = "What the calls share ends at {path}, before any marker"
        fault = case.fault("marker_too_late", wanted.place, title)
        fault.locate = at_path("marker_too_late", partial(wanted_marker, wanted.fix))
        yield Remedy(fault, (wanted.fix,))
        if unmark and wanted.place == "fork":
            yield Remedy(fault, (unmark,))
            unmark = None


CAUSE = Cause("marker_too_late", "none", fix_markers=_fix_markers)
