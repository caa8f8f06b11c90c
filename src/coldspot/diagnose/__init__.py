"""Give each call to the strongest evidence that it has: its content, else its counts."""

from array import array
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import filterfalse

from coldspot.diagnose import content, counts
from coldspot.diagnose.ledger import Ledger
from coldspot.diagnose.partition import has_body, partition
from coldspot.model.calls import Call
from coldspot.providers import Catalog, Rates

WORTH_SENDING = 1_000
"""Calls with bodies. Counts are never sent to a worker: that takes longer than judging them."""


def diagnose(calls: Sequence[Call], catalog: Catalog, executor: Executor | None = None) -> Ledger:
    ledger = Ledger(calls)
    ledger.order = array("i", _order(calls))
    ledger.rates = _rates(calls, catalog)

    bodies = {index for index, call in enumerate(calls) if call.prompt and has_body(call)}
    with_body = array("i", filter(bodies.__contains__, ledger.order))
    without = array("i", filterfalse(bodies.__contains__, ledger.order))

    parts = partition(calls, with_body, catalog)
    large = [part for part in parts if len(part) >= WORTH_SENDING]
    sent = {
        part[0]: executor.submit(_judge_apart, [calls[index] for index in part], catalog)
        for part in large
        if executor and len(large) > 1
    }
    for part in parts:
        if part[0] in sent:
            ledger.absorb(sent[part[0]].result(), part)
        else:
            content.judge(ledger, part, catalog)
    for index, usage in ledger.estimated.items():
        ledger.rates[index] = catalog.rates(calls[index], usage.input)

    counts.judge(ledger, without, catalog)
    return ledger


def _rates(calls: Sequence[Call], catalog: Catalog) -> list[Rates | None]:
    """A sum of several passes is no prompt's size, so it earns no long-context rate."""
    rates = catalog.rates
    return [
        rates(call, 0 if call.clues.summed else call.usage.input) if call.usage else None
        for call in calls
    ]


def _order(calls: Sequence[Call]) -> list[int]:
    """By time. A call without one stays behind the line before it."""
    times, clock = [], float("-inf")
    for call in calls:
        if call.time is not None:
            clock = call.time
        times.append(clock)
    order = list(range(len(calls)))

    # Timed bodies may come in any order, so what they hold breaks their ties.
    bodies = [i for i, call in enumerate(calls) if call.prompt and call.time is not None]
    ranked = sorted(bodies, key=lambda index: (times[index], _extent(calls[index])))
    for slot, index in zip(sorted(bodies, key=times.__getitem__), ranked, strict=True):
        order[slot] = index
    order.sort(key=times.__getitem__)
    return order


def _extent(call: Call) -> tuple[int, int, int, str]:
    size, read = (call.usage.input, call.usage.read) if call.usage else (0, 0)
    return len(call.prompt.parts) if call.prompt else 0, size, read, call.id or ""


def _judge_apart(calls: list[Call], catalog: Catalog) -> Ledger:
    """Runs on a worker, and sends no call back."""
    ledger = Ledger(calls)
    ledger.rates = _rates(calls, catalog)
    content.judge(ledger, ledger.order, catalog)
    ledger.calls = ()
    return ledger
