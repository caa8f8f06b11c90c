"""What the HTML page draws: the conversations that lost most, and the trend."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from heapq import nlargest
from itertools import accumulate, islice
from math import ceil, fsum

from coldspot.engine import Verdicts
from coldspot.link.steps import Step
from coldspot.model.report import Charts, Conversation, Period
from coldspot.providers import Catalog
from coldspot.views.bill import call_cost, hit_rate
from coldspot.views.explain import explain
from coldspot.views.view import DAY

MOST_CONVERSATIONS = 8
MOST_CALLS = 300
MOST_PERIODS = 60
PERIODS = (60, 300, 900, 3_600, DAY)
LONE = -1
"""The number under which calls that are a conversation of their own are drawn together."""

Dollars = Mapping[Step, float]


def charts(verdicts: Verdicts, chosen: Sequence[Step], catalog: Catalog) -> Charts:
    spent = {step: call_cost(step, catalog) or 0.0 for step in chosen}
    lost: dict[Step, float] = defaultdict(float)
    for fault in verdicts.faults:
        for share in fault.shares:
            if share.step.rates:
                lost[share.step] += share.cost

    timed = [(step.call.time, step) for step in chosen if step.call.time is not None]
    span = timed[-1][0] - timed[0][0] if timed else 0
    days = DAY * ceil(span / DAY / MOST_PERIODS)
    seconds = next((length for length in PERIODS if span <= length * MOST_PERIODS), days)
    members = defaultdict(list)
    for time, step in timed:
        members[time // seconds].append(step)
    periods = []
    for number, own in members.items():
        start = datetime.fromtimestamp(number * seconds, UTC)
        rate = hit_rate(step.usage for step in own if step.usage)
        periods.append(Period(start, rate, _sum(spent, own), _sum(lost, own)))
    return Charts(_conversations(verdicts, chosen, spent, lost, catalog), periods, seconds)


def _sum(dollars: Dollars, steps: Sequence[Step]) -> float:
    return fsum(map(dollars.__getitem__, steps))


def _conversations(
    verdicts: Verdicts, chosen: Sequence[Step], spent: Dollars, lost: Dollars, catalog: Catalog
) -> list[Conversation]:
    lengths = Counter(step.conversation for step in verdicts.steps)
    numbers = {s: s.conversation if lengths[s.conversation] > 1 else LONE for s in verdicts.steps}
    members = defaultdict(list)
    for step in chosen:
        if not step.call.clues.bucket:
            members[numbers[step]].append(step)
    size = {n: (_sum(lost, own), _sum(spent, own), len(own)) for n, own in members.items()}
    examples = _worst_of_each_cause(verdicts, numbers) & members.keys()
    top = nlargest(MOST_CONVERSATIONS, members, key=lambda n: (n in examples, size[n]))
    worst = [members[number] for number in sorted(top, key=size.__getitem__, reverse=True)]
    starts = [_worst_stretch([lost[step] for step in own]) for own in worst]
    stretches = [own[start : start + MOST_CALLS] for own, start in zip(worst, starts, strict=True)]
    rows = iter(explain(verdicts, [step for stretch in stretches for step in stretch], catalog))
    return [
        Conversation(
            name="Calls on their own" if numbers[own[0]] == LONE else _name(own[0]),
            cost_usd=_sum(spent, own),
            lost_usd=_sum(lost, own),
            length=len(own),
            calls=list(islice(rows, len(stretch))),
            first=start + 1,
        )
        for own, start, stretch in zip(worst, starts, stretches, strict=True)
    ]


def _name(first: Step) -> str:
    return first.call.session or first.call.source


def _worst_of_each_cause(verdicts: Verdicts, numbers: Mapping[Step, int]) -> set[int]:
    """So that one large fault does not fill the page with the same picture."""
    losses: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for fault in verdicts.faults:
        for share in fault.shares:
            if share.cost:
                losses[fault.cause][numbers[share.step]] += share.cost
    return {max(own, key=own.__getitem__) for own in losses.values()}


def _worst_stretch(lost: list[float]) -> int:
    sums = [0.0, *accumulate(lost)]
    starts = range(len(lost) - MOST_CALLS + 1)
    return max(starts, key=lambda start: sums[start + MOST_CALLS] - sums[start], default=0)
