"""Split a family's saving among its repairs, by what is lost when each alone is left off."""

from collections import defaultdict
from itertools import combinations

from coldspot.diagnose.content.faults import Faults
from coldspot.diagnose.content.kinds import Kind
from coldspot.diagnose.content.trial import NOTHING, Switches, Trial
from coldspot.diagnose.ledger import Fault
from coldspot.model.calls import Usage

_LEAST_MISS = 32
"""Tokens. Less is the rounding of estimated sizes."""


def attribute(trial: Trial, on: Switches, faults: Faults) -> None:
    traffic, switches = trial.traffic, sorted(on)
    sent, fixed = trial.bill(NOTHING), trial.bill(on)
    bills = [trial.bill(on - {switch}) for switch in switches]
    worths = [max(bill.total - fixed.total, 1e-12) for bill in bills]
    overlaps: dict[tuple[int, int], float] = defaultdict(float)
    named: dict[Kind, set[Fault]] = defaultdict(set)

    for at, number in enumerate(trial.numbers):
        saving = sent.costs[at] - fixed.costs[at]
        losses = [bill.costs[at] - fixed.costs[at] for bill in bills]
        if not (saving or any(losses)):
            continue
        excess = sum(losses) - saving
        weights = list(map(abs, losses)) if any(losses) else worths
        for i, j in combinations(range(len(switches)), 2):
            overlaps[i, j] += max(0, min(losses[i], losses[j], excess))

        billed, paid = traffic.billed[number], _paid(fixed.usages[at])
        lost = _paid(billed) - paid
        least = max(_LEAST_MISS, traffic.requests[number].rules.step)
        misses = [_paid(bill.usages[at]) - paid if lost > least else 0 for bill in bills]
        misses = [tokens if tokens > least else 0 for tokens in misses]
        cost = traffic.rates[number].over_a_hit(billed, min(max(lost, 0), sum(misses)))
        for switch, loss, weight, miss in zip(switches, losses, weights, misses, strict=True):
            share = loss - excess * weight / sum(weights)
            if share or miss:
                own = cost * miss / sum(misses) if miss else 0.0
                named[switch].add(faults.blame(trial, on, switch, number, own, share))

    for (i, j), overlap in overlaps.items():
        if 2 * overlap > min(worths[i], worths[j]):
            for one, other in (switches[i], switches[j]), (switches[j], switches[i]):
                for fault in named[one]:
                    fault.hidden_by.update(each.key for each in named[other])


def _paid(usage: Usage) -> int:
    return usage.uncached + usage.write
