"""Each app's calls, summed up hour by hour. Changes are found from these sums alone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from functools import reduce
from math import inf
from operator import attrgetter

import numpy as np
from msgspec import Struct, field

from coldspot.link.steps import App, Step
from coldspot.model.calls import Call
from coldspot.views.faults import FaultKey, parts
from coldspot.views.shard import Shard
from coldspot.views.sums import merge

HOUR = 3_600
ROW_WEIGHT = 10
"""The conversations that a row of totals counts as. It sums many, and does not say how many."""
MOST_VALUES = 4
"""Kept of each label in an hour. A release has one or two, a user id may have thousands."""


class Kind(IntEnum):
    """Calls are held only against their own kind, so another mix of traffic is no change."""

    CONTINUES = 0
    """It follows a call of its conversation, and is scored by how much of that one it read."""
    WARM = 1
    """It is not known to, but its app made a call within the cache's lifetime."""
    COLD = 2


class Sample(Struct, gc=False):
    """Scores from 0 to 1, one for each conversation: its calls hit or miss together."""

    count: int = 0
    score: float = 0.0
    read: int = 0
    readable: int = 0

    def add(self, read: int, readable: int, weight: int = 1) -> None:
        self.count += weight
        self.score += weight * min(1.0, read / readable)
        self.read += read
        self.readable += readable


class Hour(Struct):
    """Also the sum of several."""

    input: int = 0
    read: int = 0
    paid: float = 0.0
    """For the input. An unpriced call has nominal dollars."""
    paid_uncached: float = 0.0
    """What the input would have cost with no cache."""
    paid_read: float = 0.0
    """And had all of it been read."""
    has_unpriced: bool = False
    conversations: int = 0
    samples: dict[Kind, Sample] = field(default_factory=dict)
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The conversations with each name and value."""
    losses: dict[FaultKey, float] = field(default_factory=dict)

    @property
    def hit_rate(self) -> float:
        return self.read / self.input


Hours = dict[int, Hour]
"""By their start."""
Level = list[int]
"""The starts of some hours over which an app's hit rate holds steady."""


def summed(hours: Iterable[Hour]) -> Hour:
    return reduce(merge, hours, Hour())


def hours_by_app(shard: Shard, chosen: Sequence[Step]) -> dict[App, Hours]:
    """Of the calls that have a time and cache counts."""
    members: dict[App, dict[float, list[Step]]] = defaultdict(lambda: defaultdict(list))
    cold, last_call = set(), dict[App, float]()
    for step in chosen:
        usage, time, app = shard.verdicts.usage(step), step.call.time, step.app
        if app and time is not None and usage and usage.cache_known:
            members[app][time // HOUR].append(step)
            if time - last_call.get(app, -inf) > step.sender.rules.short.seconds:
                cold.add(step)
            last_call[app] = time
    found = {}
    for app, own in members.items():
        hours = {int(number) * HOUR: _hour(shard, steps, cold) for number, steps in own.items()}
        found[app] = {start: hour for start, hour in hours.items() if hour.input}

    for part in parts(shard, chosen):
        key, hours = FaultKey.of(part.fault), found.get(part.fault.app, {})
        stakes = np.maximum(part.shares.cost, part.shares.saving)[part.shares.missed]
        for step, stake in zip(part.missed, stakes.tolist(), strict=True):
            time = step.call.time
            if time is not None and (hour := hours.get(int(time // HOUR) * HOUR)):
                hour.losses[key] = hour.losses.get(key, 0.0) + stake
    return found


def _hour(shard: Shard, steps: Sequence[Step], cold: set[Step]) -> Hour:
    hour, samples = Hour(), defaultdict[Kind, Sample](Sample)
    reads, readables = defaultdict[int, int](int), defaultdict[int, int](int)
    for step in steps:
        call, previous, rates = (
            step.call,
            step.previous,
            shard.verdicts.rates(step) or step.sender.nominal,
        )
        usage = shard.verdicts.usage(step)
        assert usage
        size = usage.input
        hour.input += size
        hour.read += usage.read
        hour.paid += rates.input_cost(usage)
        hour.paid_uncached += rates.input * size
        hour.paid_read += rates.read * size
        # A link that is guessed from counts alone may be lost with the hits, and hide their loss.
        is_linked = call.session or step.body or call.task or call.parent
        if is_linked and previous and previous.size and step.size:
            reads[step.conversation] += step.read
            readables[step.conversation] += min(size, previous.size)
        elif size:
            sample = samples[Kind.COLD if step in cold else Kind.WARM]
            sample.add(usage.read, size, ROW_WEIGHT if call.clues.bucket else 1)
    for conversation, readable in readables.items():
        samples[Kind.CONTINUES].add(reads[conversation], readable)

    calls = {step.conversation: step.call for step in steps}.values()
    hour.conversations, hour.labels, hour.samples = len(calls), _labels(calls), dict(samples)
    hour.has_unpriced = not all(map(attrgetter("rates"), steps))
    return hour


def _labels(calls: Collection[Call]) -> Counter[tuple[str, str]]:
    pairs = [pair for call in calls for pair in call.labels.items()]
    counts = Counter(pairs + [("model", call.model) for call in calls if call.model])
    if len(calls) > MOST_VALUES:
        values = defaultdict[str, int](int)
        for (name, value), _ in counts.most_common():
            values[name] += 1
            if values[name] > MOST_VALUES:
                del counts[name, value]
    return counts
