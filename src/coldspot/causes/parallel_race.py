"""Calls start together, before the first one's entry can be read."""

from collections.abc import Iterator

from coldspot.caches.misses import Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import Fault, Option, counted_place
from coldspot.fixes.markers import WaitForFirstByte
from coldspot.fixes.placement import Placement
from coldspot.link.steps import body_of
from coldspot.remedies.content import ReadAgain
from coldspot.remedies.remedy import Rewrites


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    ready = {request.step: request.ready for request in case.requests}
    pairs = ((request, body_of(request.step).closest) for request in case.requests)
    if any(closest in ready and request.seen < ready[closest] for request, closest in pairs):
        title = "Calls start before the first one's entry can be read"
        yield Fault(
            "parallel_race", "start", title, options=[Option(Rewrites((WaitForFirstByte(),)))]
        )


def _in_misses(case: Case) -> Iterator[Fault]:
    for sender, misses in by_sender(case.misses[Sign.RACED]).items():
        yield Fault(
            "parallel_race",
            counted_place(sender),
            "Calls start together, and each writes the same prefix",
            "An entry can be read only once its writer's response has begun. Send one call first, "
            "and the rest when its first byte arrives.",
            options=[Option(ReadAgain(misses, hit_rate=1))],
            misses=misses,
            evidence="counts",
        )


CAUSE = Cause(
    "parallel_race",
    "none",
    in_markers=_in_markers,
    in_misses=_in_misses,
    action="Send one call ahead of the others",
)
