"""How the calls of all apps share a server. One model's servers are taken for one deployment."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from coldspot.causes.shared.clues import earlier
from coldspot.link.steps import Step
from coldspot.providers import Rules
from coldspot.remedies.traffic import Traffic


class Sharing(NamedTuple):
    interrupted: set[Step]
    """Another call came between each of these and the one whose entry it should have read."""
    after_others: set[Step]
    """Those, and where a large log is cut, the ones that followed calls of another batch."""
    alone: set[Step]
    """These are in no conversation with another call. They can only share a start."""
    openers: list[Step]
    """The first call in each slot, if every entry keeps its slot for as long as it is wanted."""


def sharing(traffic: Traffic, rules: Rules) -> Sharing:
    """How the log's calls to this model share its server."""
    known = traffic.log.once(_nothing_yet)
    if rules not in known:
        known[rules] = _sharing(traffic.log.steps, rules)
    return known[rules]


def _nothing_yet(_: Sequence[Step]) -> dict[Rules, Sharing]:
    return {}


def _sharing(batch: Sequence[Step], rules: Rules) -> Sharing:
    steps = [step for step in batch if step.rules is rules]
    # For each call, how many of those before it in the log are not in this batch.
    absent = {number: number - at for at, number in enumerate(sorted(s.number for s in batch))}
    after_absent = {b for a, b in pairwise(steps) if absent[a.number] != absent[b.number]}
    interrupted = {step for last, step in pairwise(steps) if earlier(step) not in (None, last)}
    alone = {step for step in steps if not step.previous} - {step.previous for step in steps}
    last_to_want = {
        earlier(step): step
        for step in steps
        if (step.previous or step in alone) and step.pause <= step.rules.short.seconds
    }
    wanted: set[Step | None] = set()
    openers: list[Step] = []
    for step in steps:
        if last_to_want.get(earlier(step)) is step:
            wanted.discard(earlier(step))
        if len(wanted) == len(openers):
            openers.append(step)
        if step in last_to_want:
            wanted.add(step)
    return Sharing(interrupted, interrupted | after_absent, alone, openers)
