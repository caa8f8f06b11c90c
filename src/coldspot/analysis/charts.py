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

MOST_CONVERSATIONS = 12
MOST_CALLS = 300
MOST_PERIODS = 60
PERIODS = (60, 300, 900, 3_600, 6 * 3_600, DAY)


def charts(ledger: Ledger, chosen: Sequence[int], catalog: Catalog) -> Charts:
    lost, saved = (array("d", [0.0]) * len(ledger.calls) for _ in range(2))
    for fault in ledger.faults:
        for claim in fault.claims:
            if ledger.rates[claim.call]:
                lost[claim.call] += claim.cost
                saved[claim.call] += claim.saving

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
    return Charts(_conversations(ledger, chosen, lost, saved, catalog), periods, seconds)


def _conversations(
    ledger: Ledger,
    chosen: Sequence[int],
    lost: Sequence[float],
    saved: Sequence[float],
    catalog: Catalog,
) -> list[Conversation]:
    numbers = conversations(ledger)
    members = defaultdict(list)
    for index in chosen:
        if not ledger.calls[index].clues.bucket:
            members[numbers[index]].append(index)
    worst = nlargest(
        MOST_CONVERSATIONS, members.values(), key=lambda own: (sum(lost[i] for i in own), len(own))
    )
    starts = [_worst_stretch([lost[index] for index in own]) for own in worst]
    stretches = [own[start : start + MOST_CALLS] for own, start in zip(worst, starts, strict=True)]
    rows = iter(explain(ledger, [index for stretch in stretches for index in stretch], catalog))
    return [
        Conversation(
            name=ledger.calls[own[0]].session or ledger.calls[own[0]].source,
            cost_usd=fsum(call_cost(ledger, index, catalog) or 0.0 for index in own),
            saving_usd=max(0.0, fsum(saved[index] for index in own)),
            length=len(own),
            calls=list(islice(rows, len(stretch))),
            first=start + 1,
        )
        for own, start, stretch in zip(worst, starts, stretches, strict=True)
    ]


def _worst_stretch(lost: list[float]) -> int:
    sums = [0.0, *accumulate(lost)]
    starts = range(len(lost) - MOST_CALLS + 1)
    return max(starts, key=lambda start: sums[start + MOST_CALLS] - sums[start], default=0)
