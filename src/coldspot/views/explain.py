"""Call by call: what was observed, what was predicted, and what broke."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

from coldspot.diagnose.causes import PREMIUMS
from coldspot.diagnose.ledger import NONE, Ledger
from coldspot.model.calls import Usage
from coldspot.model.report import CallBreak, ExplainedCall, Tokens
from coldspot.providers import Catalog
from coldspot.views.bill import call_cost
from coldspot.views.view import moment


def conversations(ledger: Ledger) -> Sequence[int]:
    """Each call's conversation, numbered from 1 in the order in which they start."""
    numbers, previous, count = array("i", [0]) * len(ledger.calls), ledger.previous, 0
    for index in ledger.order:
        number = previous[index] != NONE and numbers[previous[index]]
        if not number:
            number = count = count + 1
        numbers[index] = number
    return numbers


def explain(ledger: Ledger, chosen: Sequence[int], catalog: Catalog) -> list[ExplainedCall]:
    wanted, numbers = set(chosen), conversations(ledger)
    breaks: dict[int, dict[CallBreak, float]] = defaultdict(lambda: defaultdict(float))
    for fault in ledger.faults:
        premium = fault.cause in PREMIUMS
        for claim in fault.claims:
            if not (claim.missed and claim.call in wanted):
                continue
            if not (premium and (usage := ledger.usage(claim.call)) and usage.read):
                breaks[claim.call][CallBreak(fault.cause, claim.path)] += claim.cost

    def explained(index: int) -> ExplainedCall:
        call, previous = ledger.calls[index], ledger.previous[index]
        before = None if previous == NONE else ledger.calls[previous].time
        cost, own = call_cost(ledger, index, catalog), breaks.get(index, {})
        output = call.usage.output if call.usage else None
        return ExplainedCall(
            id=ledger.name(index),
            source=call.source,
            time=moment(call.time),
            model=call.model,
            conversation=numbers[index],
            pause_seconds=None if before is None or call.time is None else call.time - before,
            observed=_tokens(call.usage, output),
            predicted=_tokens(ledger.predicted[index], output),
            repaired=_tokens(ledger.repaired[index], output),
            cost_usd=cost,
            lost_usd=None if cost is None else sum(own.values(), 0.0),
            breaks=list(own),
            provider_reason=call.clues.miss_reason or None,
        )

    return [explained(index) for index in chosen]


def _tokens(usage: Usage | None, output: int | None) -> Tokens | None:
    return None if usage is None else Tokens(usage.uncached, usage.read, usage.write, output)
