"""What the HTML page draws: the conversations that lost most, and the trend."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from heapq import nlargest
from itertools import accumulate, islice
from math import ceil, fsum

from coldspot.analysis.bill import Bill, call_cost
from coldspot.analysis.explain import conversations, explain
from coldspot.analysis.view import DAY
from coldspot.diagnose.ledger import Ledger
from coldspot.providers import Catalog
from coldspot.report import Charts, Conversation, Period

MOST_CONVERSATIONS = 8
MOST_CALLS = 300
MOST_PERIODS = 60
PERIODS = (60, 300, 900, 3_600, 6 * 3_600, DAY)


def charts(ledger: Ledger, chosen: Sequence[int], catalog: Catalog) -> Charts:
    lost = array("d", [0.0]) * len(ledger.calls)
    for fault in ledger.faults:
        for claim in fault.claims:
            if ledger.rates[claim.call]:
                lost[claim.call] += claim.cost

    timed = [(time, i) for i in chosen if (time := ledger.calls[i].time) is not None]
    span = timed[-1][0] - timed[0][0] if timed else 0
    days = DAY * ceil(span / DAY / MOST_PERIODS)
    seconds = next((length for length in PERIODS if span <= length * MOST_PERIODS), days)
    members = defaultdict(list)
    for time, index in timed:
        members[time // seconds].append(index)
    periods = []
    for number, own in members.items():
        start, bill = datetime.fromtimestamp(number * seconds, UTC), Bill(ledger, own, catalog)
        periods.append(Period(start, bill.hit_rate, bill.cost or 0.0, fsum(lost[i] for i in own)))
    return Charts(_conversations(ledger, chosen, lost, catalog), periods, seconds)


def _conversations(
    ledger: Ledger, chosen: Sequence[int], lost: Sequence[float], catalog: Catalog
) -> list[Conversation]:
    numbers = conversations(ledger)
    members = defaultdict(list)
    for index in chosen:
        if not ledger.calls[index].clues.bucket:
            members[numbers[index]].append(index)
    size = {number: (sum(lost[i] for i in own), len(own)) for number, own in members.items()}
    examples = _worst_of_each_cause(ledger, numbers) & members.keys()
    top = nlargest(MOST_CONVERSATIONS, members, key=lambda n: (n in examples, size[n]))
    worst = [members[number] for number in sorted(top, key=size.__getitem__, reverse=True)]
    starts = [_worst_stretch([lost[index] for index in own]) for own in worst]
    stretches = [own[start : start + MOST_CALLS] for own, start in zip(worst, starts, strict=True)]
    rows = iter(explain(ledger, [index for stretch in stretches for index in stretch], catalog))
    return [
        Conversation(
            name=ledger.calls[own[0]].session or ledger.calls[own[0]].source,
            cost_usd=fsum(call_cost(ledger, index, catalog) or 0.0 for index in own),
            lost_usd=fsum(lost[index] for index in own),
            length=len(own),
            calls=list(islice(rows, len(stretch))),
            first=start + 1,
        )
        for own, start, stretch in zip(worst, starts, stretches, strict=True)
    ]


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
