"""The requests of a large app on which its rewrites are chosen. They are then priced on all."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice

from coldspot.caches.request import Request
from coldspot.causes.fault import Fault
from coldspot.link.steps import body_of

STRETCHES, STRETCH = 8, 40
"""Bounds the work: so many runs of so many calls. Calls that come together share their cache."""
FAIR = STRETCHES * STRETCH
"""Calls that speak for an app. What none of so many shows, under one call in 100 does."""
EXAMPLES = 4
"""Of each fault's edits and each way to set markers, so that the sample has a rare fault too."""


def sample_of(requests: Sequence[Request], faults: Sequence[Fault]) -> Sequence[Request]:
    """Whole conversations, or all the requests where that would leave out less than half."""
    if len(requests) <= 2 * FAIR:
        return requests
    starts = range(0, len(requests) - STRETCH + 1, (len(requests) - STRETCH) // (STRETCHES - 1))
    steps = [each.step for start in starts for each in requests[start : start + STRETCH]]
    for fault in faults:
        edited = (
            each.step for each in requests if fault.edits.intersection(body_of(each.step).edits)
        )
        for step in islice(edited, EXAMPLES):
            steps += [step, body_of(step).closest or step]
    by_markers = defaultdict(list)
    for each in requests:
        by_markers[_markers_of(each)].append(each.step)
    steps += [step for own in by_markers.values() for step in own[:EXAMPLES]]
    conversations = {step.conversation for step in steps}
    sample = [each for each in requests if each.step.conversation in conversations]
    return sample if 2 * len(sample) < len(requests) else requests


def _markers_of(request: Request) -> Hashable:
    """For each marker, whether it is in the messages, on the last block, and long-lived."""
    layout = request.layout
    return tuple(
        (end > layout.messages, end == len(layout.blocks), long) for end, long in request.markers
    )
