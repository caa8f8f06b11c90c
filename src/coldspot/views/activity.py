"""Whether a fault has stopped.

Conversations are counted, not calls: one conversation has a fault throughout, or not.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from coldspot.engine.verdicts import PricedFault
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


class Conversations:
    """Those of one app in one shard."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._position = dict(zip(steps, range(len(steps)), strict=True))
        self._turns: dict[int, list[Step]] = defaultdict(list)
        for step in steps:
            self._turns[step.conversation].append(step)

    def streak(self, missed: Collection[Step]) -> Streak:
        positions = list(map(self._position.__getitem__, missed))
        first, last = min(positions), max(positions)
        faulty = {step.conversation for step in missed}
        earliest_turn = min(self._first_turn(number, missed) for number in faulty)
        chances = [
            self._next_chance(turns[earliest_turn - 1 :], first)
            for number, turns in self._turns.items()
            if number not in faulty
        ]
        during = sum(at <= last for at in chances if at is not None)
        since = sum(at > last for at in chances if at is not None)
        return Streak(earliest_turn, len(faulty), len(faulty) + during, since)

    def lengths(self) -> Lengths:
        found: Lengths = Counter()
        for turns in self._turns.values():
            length = len(turns)
            while length and not _could_be_cached(turns[length - 1]):
                length -= 1
            if length:
                found[length] += 1
        return found

    def _first_turn(self, conversation: int, among: Collection[Step]) -> int:
        return next(turn for turn, step in enumerate(self._turns[conversation], 1) if step in among)

    def _next_chance(self, turns: Sequence[Step], start: int) -> int | None:
        """The position of the first of these turns, from `start` on, that could show a fault."""
        for step in turns:
            if self._position[step] >= start and _could_be_cached(step):
                return self._position[step]
        return None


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


def stopped_at(fault: PricedFault) -> float | None:
    """The time of its last miss, if it has stopped."""
    missed = set(fault.missed)
    if not missed or is_active({0: Conversations(fault.app.steps).streak(missed)}, {}):
        return None
    return max(filter(None, (step.call.time for step in missed)), default=None)


def _could_be_cached(step: Step) -> bool:
    return step.usage.input >= step.rules.minimum if step.usage else step.body is not None
