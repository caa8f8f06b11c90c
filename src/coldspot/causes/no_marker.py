"""A prefix repeats, and no marker reaches the provider."""

from collections.abc import Iterator
from functools import partial

from coldspot.causes.case import Case, Cause, Remedy, at_path
from coldspot.causes.marked import last_marker, wanted_marker
from coldspot.fixes.markers import MarkLast, MendTheWay
from coldspot.fixes.placement import Placement, Side


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    wanted = [each.fix for each in placement.wanted if each.side is Side.ALONE]
    if wanted:
        fault = case.fault("no_marker", "request", "A prefix repeats and nothing is marked")
        fault.locate = at_path("no_marker", partial(wanted_marker, wanted[0]))
        yield from (Remedy(fault, (fix,)) for fix in wanted)
        if placement.is_unmarked and (bridge := placement.bridge()):
            yield Remedy(fault, (bridge,))
    yield from _lost(case)


def _lost(case: Case) -> Iterator[Remedy]:
    detours = [request.detour for request in case.requests]
    all_lost = sum(detour.loses_all for detour in detours)
    roles = [detour.loses_role for detour in detours if detour.loses_role]
    # One call whose markers had no effect is the provider's slip, not a gateway's habit.
    if all_lost > max(1, len(roles)):
        title = "The markers are lost on the way to the provider"
        advice = (
            "The requests have markers, yet nothing is ever written or read. Find the gateway or "
            "adapter that drops them, and have it pass them on."
        )
    elif len(roles) > 1:
        title = "The last marker is lost on the way to the provider"
        advice = (
            "The usage shows that the marker on {path} never arrives. Mend the gateway or adapter "
            "that drops it."
        )
    else:
        return
    fault = case.fault("no_marker", "lost", title, advice)
    fault.locate = at_path("no_marker", last_marker)
    if all(request.layout.prompt.automatic for request in case.requests):
        fault.advice += " If it knows no top-level marker, mark the last block itself."
    if set(roles) == {"system"}:
        fault.advice = advice.replace("drops it.", "drops it, or mark the message before.")
        yield Remedy(fault, (MarkLast(skip=1),), "lost markers")
    yield Remedy(fault, (MendTheWay(),), "lost markers")


CAUSE = Cause("no_marker", "none", fix_markers=_fix_markers)
