"""Split an app's saving among its faults, by what is lost when each alone is left unfixed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import fsum

from coldspot.causes import CAUSES
from coldspot.causes.case import Fault, Remedy, Share
from coldspot.engine.trial import Bill, Trial, fixes_of
from coldspot.link.steps import FRAMING, Step
from coldspot.model.calls import Usage

PAYS_ALONE = 0.95
"""A fix that saves less than this much of its share on its own needs the others."""


def attribute(trial: Trial, taken: Sequence[Remedy]) -> None:
    """Give each fault its shares, and the faults that it must be fixed with."""
    faults = list(dict.fromkeys(remedy.fault for remedy in taken))
    shares = share_out(trial, taken)
    for fault in faults:
        fault.shares += shares[fault]
        usages = (share.step.call.usage for share in shares[fault])
        fault.estimated = not all(usage and usage.cache_known for usage in usages)
        fault.fix_with = needed_with(trial, taken, fault, shares)


def share_out(trial: Trial, taken: Sequence[Remedy]) -> dict[Fault, list[Share]]:
    """Together the shares save just what all the fixes save."""
    faults = list(dict.fromkeys(remedy.fault for remedy in taken))
    sent, fixed = trial.as_sent, trial.bill(fixes_of(taken))
    unfixed = [trial.bill(fixes_of(r for r in taken if r.fault is not f)) for f in faults]
    worths = [max(bill.total - fixed.total, 1e-12) for bill in unfixed]
    shares: dict[Fault, list[Share]] = defaultdict(list)
    for at, step in enumerate(trial.steps):
        saving = sent.costs[at] - fixed.costs[at]
        losses = [bill.costs[at] - fixed.costs[at] for bill in unfixed]
        if not (saving or any(losses)):
            continue
        # Faults that hide each other each lose the whole saving, so they split it.
        excess = sum(losses) - saving
        weights = list(map(abs, losses)) if any(losses) else worths
        lost, missed = _missed_tokens(trial, fixed, unfixed, at)
        cost = step.prices.over_a_hit(sent.usages[at], lost)
        for fault, loss, weight, tokens in zip(faults, losses, weights, missed, strict=True):
            own_saving = loss - excess * weight / sum(weights)
            part = tokens / sum(missed) if tokens else 0.0
            own_cost = max(own_saving, 0) if CAUSES[fault.cause].is_premium else part * cost
            if own_saving or own_cost:
                share = Share(step, own_cost, own_saving, own_cost > 0, round(part * lost))
                shares[fault].append(share)
    is_below_zero = any(fsum(share.saving for share in own) < 0 for own in shares.values())
    if is_below_zero and all(bill.total > fixed.total for bill in unfixed):
        _split_by_worth(shares, dict(zip(faults, worths, strict=True)))
    for own in shares.values():
        if not any(share.missed for share in own) and any(share.saving > 0 for share in own):
            max(own, key=lambda share: share.saving).missed = True
    return shares


def _split_by_worth(shares: dict[Fault, list[Share]], worths: dict[Fault, float]) -> None:
    """A fix that pays only beside another, such as a longer lifetime, can come out below zero."""
    by_step: dict[Step, dict[Fault, Share]] = defaultdict(dict)
    for fault, own in shares.items():
        for share in own:
            by_step[share.step][fault] = share
    for step, own_shares in by_step.items():
        saving = fsum(share.saving for share in own_shares.values())
        for fault, worth in worths.items():
            if fault not in own_shares:
                own_shares[fault] = Share(step, 0.0, 0.0, False, 0)
                shares[fault].append(own_shares[fault])
            own_shares[fault].saving = saving * worth / sum(worths.values())
    for own in shares.values():
        own.sort(key=lambda share: (share.step.time or 0, share.step.number))


def _missed_tokens(
    trial: Trial, fixed: Bill, unfixed: Sequence[Bill], at: int
) -> tuple[int, list[int]]:
    """The tokens that one call need not have paid for, and those that each fault alone loses."""
    least = max(FRAMING, trial.steps[at].rules.step)
    paid = _paid(fixed.usages[at])
    lost = _paid(trial.as_sent.usages[at]) - paid
    if lost <= least:
        return 0, [0] * len(unfixed)
    losses = [_paid(bill.usages[at]) - paid for bill in unfixed]
    missed = [tokens if tokens > least else 0 for tokens in losses]
    return min(lost, sum(missed)), missed


def _paid(usage: Usage) -> int:
    return usage.uncached + usage.write


def needed_with(
    trial: Trial, taken: Sequence[Remedy], fault: Fault, shares: Mapping[Fault, Sequence[Share]]
) -> set[Fault]:
    """The other faults that must be fixed with this one, for them all to save what they promise."""
    promised = {each.fault: fsum(share.saving for share in shares[each.fault]) for each in taken}

    def pays_with(others: set[Fault]) -> bool:
        fixed = trial.bill(fixes_of(r for r in taken if r.fault in others or r.fault is fault))
        due = fsum(promised[each] for each in (fault, *others))
        return due - (trial.as_sent.total - fixed.total) <= (1 - PAYS_ALONE) * promised[fault]

    if promised[fault] <= 0 or pays_with(set()):
        return set()
    others = [each for each in promised if each is not fault]
    needed = set(others)
    for other in others if len(others) > 1 else ():
        if pays_with(needed - {other}):
            needed.remove(other)
    return needed
