"""The API would refuse the request, for a reason that has to do with its markers."""

from collections import defaultdict
from collections.abc import Iterator

from coldspot.apis.rejections import rejections
from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import (
    AtPath,
    Fault,
)
from coldspot.link.steps import Step
from coldspot.model.calls import Usage


def _in_misses(case: Case) -> Iterator[Fault]:
    paths: dict[str, dict[Step, str]] = defaultdict(dict)
    messages: dict[str, str] = {}
    for request in case.requests:
        step = request.step
        for rule, path, message in rejections(step.call, step.rules):
            paths[rule].setdefault(step, path)
            messages.setdefault(rule, message)
    for rule, own in paths.items():
        yield Fault(
            "rejected",
            rule,
            "The API would reject {path}",
            messages[rule],
            misses=[Miss(Sign.COLD, step, 0, Usage()) for step in own],
            breaks=list(own),
            locate=AtPath("rejected", own.get),
        )


CAUSE = Cause("rejected", "none", in_misses=_in_misses)
