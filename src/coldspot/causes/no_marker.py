"""A prefix repeats, and no marker reaches the provider."""

from collections.abc import Iterator
from functools import partial

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault, Option
from coldspot.causes.shared.agents import if_caching_is_off
from coldspot.causes.shared.marked import last_marker, wanted_marker
from coldspot.fixes.fix import Fix
from coldspot.fixes.markers import ForwardMarkers, MarkLast
from coldspot.fixes.placement import Placement, Side
from coldspot.remedies.remedy import Rewrites


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    wanted: list[Fix] = [each.fix for each in placement.wanted if each.side is Side.ALONE]
    if wanted:
        if placement.is_unmarked and (bridge := placement.bridge()):
            wanted.append(bridge)
        fault = Fault(
            "no_marker",
            "request",
            "A prefix repeats and nothing is marked",
            options=[Option(Rewrites((fix,))) for fix in wanted],
            locate=AtPath("no_marker", partial(wanted_marker, wanted[0])),
        )
        yield if_caching_is_off(fault, case.app)
    yield from _lost(case)


def _lost(case: Case) -> Iterator[Fault]:
    effects = [request.gateway for request in case.requests]
    roles = [effect.loses_role for effect in effects if effect.loses_role]
    fixes: list[Fix] = [ForwardMarkers()]
    # One call whose markers had no effect is the provider's slip, not a gateway's habit.
    if sum(effect.loses_all for effect in effects) > max(1, len(roles)):
        title = "The markers are lost on the way to the provider"
        advice = (
            "The requests have markers, yet nothing is ever written or read. Find the gateway or "
            "adapter that drops them, and have it pass them on."
        )
        if all(request.layout.prompt.automatic for request in case.requests):
            advice += " If it knows no top-level marker, mark the last block itself."
    elif len(roles) > 1:
        title = "The last marker is lost on the way to the provider"
        advice = (
            "The usage shows that the marker on {path} never arrives. Mend the gateway or adapter "
            "that drops it, or mark the message before."
        )
        fixes[:0] = [] if case.app.agent else [MarkLast(skip=1)]
    else:
        return
    yield Fault(
        "no_marker",
        "lost",
        title,
        advice,
        options=[Option(Rewrites((fix,)), "lost markers") for fix in fixes],
        locate=AtPath("no_marker", last_marker),
    )


CAUSE = Cause(
    "no_marker", "none", in_markers=_in_markers, action="Get a cache marker to the provider"
)
