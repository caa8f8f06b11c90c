"""What the HTML page draws: the conversations that lost most, and the trend."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from heapq import nlargest
from itertools import accumulate, chain, islice
from math import ceil, fsum

from msgspec import Struct
from msgspec.structs import replace

from coldspot.link.steps import Step
from coldspot.model.calls import Usage
from coldspot.model.report import Charts, Conversation, Period
from coldspot.views.bill import call_cost, hit_rate, total
from coldspot.views.explain import explain
from coldspot.views.shard import Shard
from coldspot.views.sums import Least, Span, merge
from coldspot.views.view import DAY

MOST_CONVERSATIONS = 8
MOST_CALLS = 300
MOST_PERIODS = 60
PERIODS = (60, 300, 900, 3_600, DAY)
LONE = -1
"""The number under which calls that are a conversation of their own are drawn together."""
ON_THEIR_OWN = "Calls on their own"

Dollars = Mapping[Step, float]


class Interval(Struct):
    usage: Usage
    """Of the calls whose cache counts are known."""
    spent: float
    lost: float


class Size(Struct, order=True):
    lost: float
    spent: float
    length: int


class Drawings(Struct):
    """A shard's part of the charts."""

    span: Span
    intervals: dict[float, Interval]
    """By their start. Each lies within one period, however long the whole log is."""
    largest: Least[Conversation]
    worst_of_cause: dict[str, Least[Conversation]]
    """So that one large fault does not fill the page with the same picture."""
    lone: Size

    @classmethod
    def of(cls, shard: Shard, chosen: Sequence[Step]) -> "Drawings":
        spent = {step: call_cost(step, shard.catalog) or 0.0 for step in chosen}
        lost: dict[Step, float] = defaultdict(float)
        for fault in shard.verdicts.faults:
            for share in fault.shares:
                if share.step.rates:
                    lost[share.step] += share.cost
        span = Span.of(step.call.time for step in chosen)
        intervals = _intervals(chosen, min(_period_seconds(span), DAY), spent, lost)
        return cls(span, intervals, *_conversations(shard, chosen, spent, lost))

    def charts(self) -> Charts:
        seconds = _period_seconds(self.span)
        merged: dict[float, Interval] = {}
        for start, interval in sorted(self.intervals.items()):
            merged = merge(merged, {start - start % seconds: interval})
        periods = [
            Period(datetime.fromtimestamp(start, UTC), hit_rate([own.usage]), own.spent, own.lost)
            for start, own in merged.items()
        ]
        examples = [each.first for each in self.worst_of_cause.values()]
        drawn: dict[str, Conversation] = {}
        for each in sorted(examples, key=_size, reverse=True) + self.largest.values:
            if each.name == ON_THEIR_OWN:
                lone = self.lone
                each = replace(each, lost_usd=lone.lost, cost_usd=lone.spent, length=lone.length)
            drawn.setdefault(ON_THEIR_OWN if each.name == ON_THEIR_OWN else repr(each), each)
        conversations = sorted(islice(drawn.values(), MOST_CONVERSATIONS), key=_size, reverse=True)
        return Charts(conversations, periods, seconds)


def _period_seconds(span: Span) -> int:
    length = max(0, span.end - span.start)
    days = DAY * ceil(length / DAY / MOST_PERIODS)
    return next((seconds for seconds in PERIODS if length <= seconds * MOST_PERIODS), days)


def _intervals(
    chosen: Sequence[Step], seconds: int, spent: Dollars, lost: Dollars
) -> dict[float, Interval]:
    members = defaultdict(list)
    for step in chosen:
        if step.call.time is not None:
            members[step.call.time // seconds * seconds].append(step)
    intervals = {}
    for start, own in members.items():
        usage = total([step.usage for step in own if step.usage and step.usage.cache_known])
        intervals[start] = Interval(usage, _sum(spent, own), _sum(lost, own))
    return intervals


def _sum(dollars: Dollars, steps: Sequence[Step]) -> float:
    return fsum(map(dollars.__getitem__, steps))


def _size(conversation: Conversation) -> Size:
    return Size(conversation.lost_usd, conversation.cost_usd, conversation.length)


def _conversations(
    shard: Shard, chosen: Sequence[Step], spent: Dollars, lost: Dollars
) -> tuple[Least[Conversation], dict[str, Least[Conversation]], Size]:
    steps = shard.verdicts.steps
    lengths = Counter(step.conversation for step in steps)
    numbers = {s: s.conversation if lengths[s.conversation] > 1 else LONE for s in steps}
    members = defaultdict(list)
    for step in chosen:
        if not step.call.clues.bucket:
            members[numbers[step]].append(step)
    size = {n: Size(_sum(lost, own), _sum(spent, own), len(own)) for n, own in members.items()}
    top = nlargest(MOST_CONVERSATIONS, members, key=size.__getitem__)
    worst = _worst_of_each_cause(shard, {step: numbers[step] for step in chosen})
    worst = {cause: (loss, n) for cause, (loss, n) in worst.items() if n in members}

    wanted = {*top, *(number for _, number in worst.values())}
    starts = {n: _worst_stretch([lost[step] for step in members[n]]) for n in wanted}
    stretches = {n: members[n][start : start + MOST_CALLS] for n, start in starts.items()}
    rows = iter(explain(shard.verdicts, [*chain(*stretches.values())], shard.catalog))
    drawn = {
        number: Conversation(
            name=ON_THEIR_OWN if number == LONE else _name(members[number][0]),
            cost_usd=size[number].spent,
            lost_usd=size[number].lost,
            length=size[number].length,
            calls=list(islice(rows, len(stretch))),
            first=starts[number] + 1,
        )
        for number, stretch in stretches.items()
    }
    largest = {(-size[n].lost, -size[n].spent, -size[n].length, n): drawn[n] for n in top}
    return (
        Least(largest, MOST_CONVERSATIONS),
        {cause: Least({(-loss, n): drawn[n]}) for cause, (loss, n) in worst.items()},
        size.get(LONE, Size(0.0, 0.0, 0)),
    )


def _name(first: Step) -> str:
    return first.call.session or first.call.source


def _worst_of_each_cause(shard: Shard, numbers: Mapping[Step, int]) -> dict[str, tuple[float, int]]:
    """What the conversation lost, and its number."""
    losses: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for fault in shard.verdicts.faults:
        for share in fault.shares:
            if share.cost and share.step in numbers:
                losses[fault.cause][numbers[share.step]] += share.cost
    worst = {cause: max(own, key=own.__getitem__) for cause, own in losses.items()}
    return {cause: (losses[cause][number], number) for cause, number in worst.items()}


def _worst_stretch(lost: list[float]) -> int:
    sums = [0.0, *accumulate(lost)]
    starts = range(len(lost) - MOST_CALLS + 1)
    return max(starts, key=lambda start: sums[start + MOST_CALLS] - sums[start], default=0)
