"""What the HTML page draws: the conversations that lost most, and the trend."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from heapq import nlargest
from itertools import accumulate, islice
from math import ceil, fsum

from coldspot.diagnose.ledger import Ledger
from coldspot.model.calls import Call
from coldspot.model.report import Charts, Conversation, Period
from coldspot.providers import Catalog
from coldspot.views.bill import call_cost, hit_rate
from coldspot.views.explain import conversations, explain
from coldspot.views.view import DAY

MOST_CONVERSATIONS = 8
MOST_CALLS = 300
MOST_PERIODS = 60
PERIODS = (60, 300, 900, 3_600, DAY)
LONE = 0
"""The number under which calls that are a conversation of their own are drawn together."""


def charts(ledger: Ledger, chosen: Sequence[int], catalog: Catalog) -> Charts:
    spent, lost = (array("d", [0.0]) * len(ledger.calls) for _ in range(2))
    for index in chosen:
        spent[index] = call_cost(ledger, index, catalog) or 0.0
    for fault in ledger.faults:
        for index, cost in zip(fault.claims.calls, fault.claims.costs, strict=True):
            if ledger.rates[index]:
                lost[index] += cost

    timed = [(time, i) for i in chosen if (time := ledger.calls[i].time) is not None]
    span = timed[-1][0] - timed[0][0] if timed else 0
    days = DAY * ceil(span / DAY / MOST_PERIODS)
    seconds = next((length for length in PERIODS if span <= length * MOST_PERIODS), days)
    members = defaultdict(list)
    for time, index in timed:
        members[time // seconds].append(index)
    periods = []
    for number, own in members.items():
        start = datetime.fromtimestamp(number * seconds, UTC)
        rate = hit_rate(filter(None, map(ledger.usage, own)))
        periods.append(Period(start, rate, _sum(spent, own), _sum(lost, own)))
    return Charts(_conversations(ledger, chosen, spent, lost, catalog), periods, seconds)


def _sum(column: Sequence[float], indices: Sequence[int]) -> float:
    return fsum(map(column.__getitem__, indices))


def _conversations(
    ledger: Ledger,
    chosen: Sequence[int],
    spent: Sequence[float],
    lost: Sequence[float],
    catalog: Catalog,
) -> list[Conversation]:
    numbers = conversations(ledger)
    lengths = Counter(numbers)
    numbers = array("i", [number if lengths[number] > 1 else LONE for number in numbers])
    members = defaultdict(list)
    for index in chosen:
        if not ledger.calls[index].clues.bucket:
            members[numbers[index]].append(index)
    size = {n: (_sum(lost, own), _sum(spent, own), len(own)) for n, own in members.items()}
    examples = _worst_of_each_cause(ledger, numbers) & members.keys()
    top = nlargest(MOST_CONVERSATIONS, members, key=lambda n: (n in examples, size[n]))
    worst = [members[number] for number in sorted(top, key=size.__getitem__, reverse=True)]
    starts = [_worst_stretch([lost[index] for index in own]) for own in worst]
    stretches = [own[start : start + MOST_CALLS] for own, start in zip(worst, starts, strict=True)]
    rows = iter(explain(ledger, [index for stretch in stretches for index in stretch], catalog))
    return [
        Conversation(
            name="Calls on their own" if numbers[own[0]] == LONE else _name(ledger.calls[own[0]]),
            cost_usd=_sum(spent, own),
            lost_usd=_sum(lost, own),
            length=len(own),
            calls=list(islice(rows, len(stretch))),
            first=start + 1,
        )
        for own, start, stretch in zip(worst, starts, stretches, strict=True)
    ]


def _name(first: Call) -> str:
    return first.session or first.source


def _worst_of_each_cause(ledger: Ledger, numbers: Sequence[int]) -> set[int]:
    """So that one large fault does not fill the page with the same picture."""
    losses: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for fault in ledger.faults:
        for index, cost in zip(fault.claims.calls, fault.claims.costs, strict=True):
            if cost:
                losses[fault.cause][numbers[index]] += cost
    return {max(own, key=own.__getitem__) for own in losses.values()}


def _worst_stretch(lost: list[float]) -> int:
    sums = [0.0, *accumulate(lost)]
    starts = range(len(lost) - MOST_CALLS + 1)
    return max(starts, key=lambda start: sums[start + MOST_CALLS] - sums[start], default=0)
