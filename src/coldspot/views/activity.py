"""Whether a fault has stopped.

Conversations are counted, not calls: one conversation has a fault throughout, or not.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from coldspot.causes.case import Fault
from coldspot.link.steps import Step

CHANCE = 0.02
"""A fault is past once so long a run without it would come about by chance this rarely."""
FEWEST_SINCE = 3
"""Conversations. One or two without the fault may have taken another path through the code."""

Lengths = Counter[int]
"""The conversations of one app in one shard, by their last turn that could be cached."""


class Streak(Struct):
    """A fault's conversations in one shard."""

    earliest_turn: int
    """A fault that strikes at a later turn cannot show in a conversation that ends before it."""
    missed: int
    during: int
    """Those that could have shown it, from its first miss to its last."""
    since: int

    @classmethod
    def of(cls, missed: Collection[Step], steps: Sequence[Step]) -> "Streak":
        """The steps are those of the fault's app."""
        turn_of = _turns(steps)
        positions = [at for at, step in enumerate(steps) if step in missed]
        first, last = steps[positions[0]], steps[positions[-1]]
        earliest_turn = min(turn_of[step] for step in missed)
        could_show = [
            step
            for step in steps[steps.index(first) :]
            if step in missed or (turn_of[step] >= earliest_turn and _could_be_cached(step))
        ]
        until = could_show.index(last) + 1
        during = {step.conversation for step in could_show[:until]}
        since = {step.conversation for step in could_show[until:]} - during
        conversations = {step.conversation for step in missed}
        return cls(earliest_turn, len(conversations), len(during), len(since))


def lengths(steps: Sequence[Step]) -> Lengths:
    turns = _turns(steps).items()
    return Counter({s.conversation: turn for s, turn in turns if _could_be_cached(s)}.values())


def is_active(streaks: Mapping[int, Streak], lengths: Mapping[int, Lengths]) -> bool:
    """Both are by the number of a shard. An app's shards are numbered in the order of time."""
    first, last = min(streaks), max(streaks)
    earliest_turn = min(streak.earliest_turn for streak in streaks.values())
    could_show = {
        shard: sum(count for turn, count in own.items() if turn >= earliest_turn)
        for shard, own in lengths.items()
    }
    could_show[first] = streaks[first].during + streaks[first].since
    during = streaks[last].during + sum(n for at, n in could_show.items() if first <= at < last)
    since = streaks[last].since + sum(n for at, n in could_show.items() if at > last)
    rate = min(1.0, sum(streak.missed for streak in streaks.values()) / (during + 1))
    return since < FEWEST_SINCE or (1 - rate) ** since > CHANCE


def stopped_at(fault: Fault) -> float | None:
    """The time of its last miss, if it has stopped."""
    missed = {share.step for share in fault.shares if share.missed}
    if not missed or is_active({0: Streak.of(missed, fault.app.steps)}, {}):
        return None
    return max(filter(None, (step.call.time for step in missed)), default=None)


def _turns(steps: Sequence[Step]) -> dict[Step, int]:
    turns: Counter[int] = Counter()
    turn_of = {}
    for step in steps:
        turn_of[step] = turns[step.conversation] = turns[step.conversation] + 1
    return turn_of


def _could_be_cached(step: Step) -> bool:
    return step.usage is not None and step.usage.input >= step.rules.minimum
