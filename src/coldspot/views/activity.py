"""Whether a fault has stopped."""

from collections import Counter

from coldspot.causes.case import Fault
from coldspot.link.steps import Step

CHANCE = 0.02
"""A fault is past once so long a run without it would come about by chance this rarely."""
FEWEST_SINCE = 3
"""Conversations. One or two without the fault may have taken another path through the code."""


def stopped_at(fault: Fault) -> float | None:
    """The time of its last miss, if it has stopped."""
    times = [share.step.call.time for share in fault.shares if share.missed]
    return None if not times or is_active(fault) else max(filter(None, times), default=None)


def is_active(fault: Fault) -> bool:
    """Conversations are counted, not calls: one conversation has a fault throughout, or not."""
    missed = {share.step for share in fault.shares if share.missed}
    steps = fault.app.steps
    positions = [at for at, step in enumerate(steps) if step in missed]
    first, last = positions[0], positions[-1]
    if last == len(steps) - 1 or steps[last].time is None:
        return True

    # A fault that strikes at a later turn cannot show in a conversation that ends before it.
    turns: Counter[int] = Counter()
    turn_of = {}
    for step in steps:
        turn_of[step] = turns[step.conversation] = turns[step.conversation] + 1
    earliest_turn = min(turn_of[step] for step in missed)
    could_show = [
        step
        for step in steps[first:]
        if step in missed or (turn_of[step] >= earliest_turn and _could_be_cached(step))
    ]
    until = could_show.index(steps[last]) + 1
    during = {step.conversation for step in could_show[:until]}
    since = {step.conversation for step in could_show[until:]} - during
    rate = len({step.conversation for step in missed}) / (len(during) + 1)
    return len(since) < FEWEST_SINCE or (1 - rate) ** len(since) > CHANCE


def _could_be_cached(step: Step) -> bool:
    return step.usage is not None and step.usage.input >= step.rules.minimum
