"""Calls start together, before the first one's entry can be read."""

from collections.abc import Iterator

from coldspot.causes.case import Case, Cause, Remedy, Sign
from coldspot.fixes.markers import WaitForFirstByte
from coldspot.fixes.placement import Placement
from coldspot.link.steps import body_of


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    ready = {request.step: request.ready for request in case.requests}
    for request in case.requests:
        closest = body_of(request.step).closest
        if closest in ready and request.seen < ready[closest]:
            title = "Calls start before the first one's entry can be read"
            yield Remedy(case.fault("parallel_race", "start", title), (WaitForFirstByte(),))
            return


def _explain(case: Case) -> None:
    for miss in case.misses[Sign.RACED]:
        sender = miss.step.sender
        advice = (
            "An entry can be read only once its writer's response has begun. Send one call first, "
            "and the rest when its first byte arrives."
        )
        title = "Calls start together, and each writes the same prefix"
        case.claim(case.counted_fault("parallel_race", sender, title, advice), miss, recovered=1.0)


CAUSE = Cause("parallel_race", "none", fix_markers=_fix_markers, explain=_explain)
