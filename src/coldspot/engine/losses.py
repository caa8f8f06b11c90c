"""What each of an app's faults costs, whether or not its user can do anything about it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from coldspot.caches.misses import Miss, Sign
from coldspot.causes import CAUSES
from coldspot.causes.case import Case
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import Offers, remedies
from coldspot.engine.shares import FaultKey, Gain, share_out, without_each
from coldspot.engine.verdicts import Shares
from coldspot.link.columns import rows_of
from coldspot.link.steps import FRAMING, Step
from coldspot.model.columns import Column
from coldspot.remedies.traffic import Traffic
from coldspot.remedies.trial import Trial


def losses(diagnosis: Diagnosis) -> Iterator[tuple[FaultKey, Shares]]:
    """The costs of its misses, of those that its rewrites mend, and of what it overpays."""
    trial, traffic = diagnosis.trial, diagnosis.trial.traffic
    held = _misses_by_fault(diagnosis)
    for key, misses in held.items():
        rows, tokens = rows_of([miss.step for miss in misses]), [miss.tokens for miss in misses]
        yield key, Shares.lost(traffic, rows, _costs(traffic, misses), np.array(tokens, np.float64))

    for (cause, place), shares in _mended(trial, diagnosis.rewrites):
        if not CAUSES[cause].is_premium:
            yield (cause, place), shares

    for offer, gain in share_out(trial, diagnosis.rewrites, diagnosis.others):
        fault = offer.fault
        if CAUSES[fault.cause].is_premium or fault.costs_its_saving:
            rows, dollars, spared, _ = gain.at(np.flatnonzero(gain.dollars > 0))
            yield fault.key, Shares.lost(traffic, rows, dollars, np.maximum(spared, 0))
        elif offer.option.remedy.fixes and offer not in diagnosis.rewrites:
            yield fault.key, _shown_by_replay(traffic, gain, held.get(fault.key, ()))


def cold_starts(case: Case) -> Column:
    """What each call paid for having nothing to read, where no fault explains that."""
    misses, expected = case.unclaimed(Sign.COLD, Sign.CLEARED), np.zeros(len(case.app.steps))
    np.add.at(expected, rows_of([miss.step for miss in misses]), _costs(case.traffic, misses))
    return expected


def explained(diagnosis: Diagnosis) -> set[Step]:
    """The calls that read less than the replay, for a reason that casts no doubt on it.

    That is a fault with a known remedy, or the empty cache of a new slot or replica.
    """
    if not diagnosis.case.requests:
        return set()
    mendable = (miss for fault in diagnosis.faults if fault.options for miss in fault.misses)
    empty = (miss for miss in diagnosis.case.misses[Sign.COLD] if miss.step.rules.self_hosted)
    steps = {miss.step for miss in mendable if miss.sign is Sign.INTACT}
    return steps | {miss.step for miss in empty if miss.tokens}


def _costs(traffic: Traffic, misses: Sequence[Miss]) -> Column:
    rates = traffic.rates.tolist(rows_of([miss.step for miss in misses]))
    costs = [own.over_a_hit(m.usage, m.tokens) for own, m in zip(rates, misses, strict=True)]
    return np.array(costs, np.float64)


def _misses_by_fault(diagnosis: Diagnosis) -> Mapping[FaultKey, Sequence[Miss]]:
    """An option that is taken gets its misses first."""
    holders = [(offer.fault.key, offer.option.misses) for offer in diagnosis.others]
    holders += [(fault.key, fault.misses) for fault in diagnosis.faults]
    owners: dict[Miss, FaultKey] = {}
    for key, misses in reversed(holders):
        owners.update(dict.fromkeys(misses, key))
    found = defaultdict(list)
    for miss, key in owners.items():
        found[key].append(miss)
    return found


def _mended(trial: Trial, rewrites: Offers) -> Iterator[tuple[FaultKey, Shares]]:
    """The tokens that the rewrites spare each call, split by what each fault alone would lose."""
    if not rewrites:
        return
    traffic, unfixed = trial.traffic, without_each(trial, rewrites)
    fixed = trial.bill(remedies(rewrites)).computed
    least = np.maximum(FRAMING, traffic.calls.by_sender(lambda sender: sender.rules.step))
    lost = (traffic.billed.computed - fixed) * traffic.calls.is_replayed
    alone = np.array([bill.computed - fixed for bill in unfixed.values()])
    alone *= (alone > least) & (lost > least)
    lost = np.clip(lost, 0, alone.sum(axis=0))
    cost = traffic.prices.over_a_hit(traffic.billed, lost)
    for key, part in zip(unfixed, alone / np.maximum(alone.sum(axis=0), 1), strict=True):
        rows = np.flatnonzero(part)
        yield key, Shares.lost(traffic, rows, (part * cost)[rows], (part * lost)[rows])


def _shown_by_replay(traffic: Traffic, gain: Gain, known: Sequence[Miss]) -> Shares:
    """The other misses that a late rewrite mends, such as of a start that conversations share."""
    tokens = np.zeros(len(traffic.calls))
    tokens[gain.rows] = gain.tokens
    tokens[rows_of([miss.step for miss in known])] = 0
    rows = np.flatnonzero(tokens > traffic.calls.slack)
    cost = traffic.prices.over_a_hit(traffic.billed, np.maximum(tokens, 0))
    return Shares.lost(traffic, rows, cost[rows], tokens[rows])
