"""Which of an app's fixes pay only together."""

from collections import defaultdict

import numpy as np

from coldspot.engine.offers import Decisions, Offers, remedies
from coldspot.engine.shares import FaultKey, share_out
from coldspot.model.columns import Rows
from coldspot.remedies.trial import Trial

PAYS_ALONE = 0.95
"""A fix that saves less than this much of its share on its own needs the others."""


def needed_with(
    trial: Trial, rewrites: Offers, others: Offers, decided: Decisions
) -> dict[FaultKey, set[FaultKey]]:
    """For each fault, those that must be fixed with it for them all to save what they promise.

    A fix can need only one that changes the same calls, and that was priced with it or before it.
    """
    promised: dict[FaultKey, float] = defaultdict(float)
    rows: dict[FaultKey, Rows] = {}
    for offer, gain in share_out(trial, rewrites, others):
        key = offer.fault.key
        promised[key] += gain.dollars.sum()
        rows[key] = np.concatenate([rows.get(key, gain.rows[:0]), gain.rows])

    def pays_with(key: FaultKey, beside: set[FaultKey]) -> bool:
        made = remedies(each for each in rewrites + others if each.fault.key in {key, *beside})
        due = sum(promised[each] for each in {key, *beside})
        return due - (trial.cost(()) - trial.cost(made)) <= (1 - PAYS_ALONE) * promised[key]

    known = {o.fault.key: decided[o.slot].needs for o in rewrites if o.slot in decided}
    found = {key: set(needs) for key, needs in known.items() if needs is not None}
    keys = list(promised)
    priced_together = len({offer.fault.key for offer in rewrites})
    for at, key in enumerate(keys):
        if key in found:
            continue
        earlier = (each for each in keys[: max(at, priced_together)] if each != key)
        rivals = [each for each in earlier if np.isin(rows[key], rows[each]).any()]
        needed = set(rivals) if rivals and not pays_with(key, set()) else set()
        for other in rivals if len(needed) > 1 else ():
            if pays_with(key, needed - {other}):
                needed.remove(other)
        found[key] = needed
    return found
