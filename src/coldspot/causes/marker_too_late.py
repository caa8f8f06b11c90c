"""What the calls share ends before any marker, so each writes an entry that only it could read."""

from collections.abc import Iterator
from functools import partial

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault, Option
from coldspot.causes.shared.marked import wanted_marker
from coldspot.fixes.placement import Placement, Side
from coldspot.remedies.remedy import Rewrites


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    unmark = placement.unmark_openings()
    for wanted in placement.wanted:
        if wanted.side is not Side.BEFORE:
            continue
        options = [Option(Rewrites((wanted.fix,)))]
        if unmark and wanted.place == "fork":
            options.append(Option(Rewrites((unmark,))))
            unmark = None
        yield Fault(
            "marker_too_late",
            wanted.place,
            "What the calls share ends at {path}, before any marker",
            options=options,
            locate=AtPath("marker_too_late", partial(wanted_marker, wanted.fix)),
        )


CAUSE = Cause(
    "marker_too_late", "none", in_markers=_in_markers, action="Mark the end of what calls share"
)
