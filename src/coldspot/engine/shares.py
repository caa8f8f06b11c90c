"""Share an app's saving out among its faults, call by call.

Remedies are taken in turn, and each saves the bill before it less the bill after it. The rewrites
are one such turn, since only a replay of them all gives a bill. They split what it saves by what is
lost when each alone is left out. A remedy is taken only where that is above zero.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coldspot.engine.offers import Offer, Offers, remedies
from coldspot.link.columns import Column, Flags, Rows
from coldspot.link.steps import FRAMING
from coldspot.remedies.bill import Bill
from coldspot.remedies.trial import Trial

PAYS_ALONE = 0.95
"""A fix that saves less than this much of its share on its own needs the others."""

FaultKey = tuple[str, str]
"""A cause and a place."""


class Gain(NamedTuple):
    """What one remedy, or one fault's rewrites, takes off some calls' bills. It may be negative."""

    rows: Rows
    dollars: Column
    tokens: Column
    """Those that are no longer computed."""
    figures: Mapping[str, Column] = {}

    @classmethod
    def of(cls, dollars: Column, tokens: Column, figures: Mapping[str, Column]) -> "Gain":
        """From columns with a row for every call."""
        rows = np.flatnonzero(np.logical_or.reduce([dollars, tokens, *figures.values()]))
        return cls(np.arange(len(dollars)), dollars, tokens, figures).at(rows)

    def at(self, places: Rows) -> "Gain":
        figures = {name: column[places] for name, column in self.figures.items()}
        return Gain(self.rows[places], self.dollars[places], self.tokens[places], figures)


def share_out(trial: Trial, rewrites: Offers, others: Offers) -> Iterator[tuple[Offer, Gain]]:
    """The gains, which add up to just what all these offers save. A fault's rewrites have one."""
    firsts = {offer.fault.key: offer for offer in reversed(rewrites)}
    for key, gain in _split(trial, rewrites).items():
        yield firsts[key], gain
    taken, traffic = rewrites, trial.traffic
    for offer in others:
        before, taken = trial.bill(remedies(taken)), (*taken, offer)
        after = trial.bill(remedies(taken))
        dollars = traffic.prices.costs(before) - traffic.prices.costs(after)
        figures = offer.option.remedy.figures(traffic, before)
        yield offer, Gain.of(dollars, before.computed - after.computed, figures)


def _split(trial: Trial, rewrites: Offers) -> dict[FaultKey, Gain]:
    if not rewrites:
        return {}
    billed, fixed, costs = (
        trial.traffic.billed,
        trial.bill(remedies(rewrites)),
        trial.traffic.prices.costs,
    )
    unfixed = _without_each(trial, rewrites)
    dollars = _parts(
        costs(billed) - costs(fixed), [costs(b) - costs(fixed) for b in unfixed.values()]
    )
    tokens = _parts(
        billed.computed - fixed.computed, [b.computed - fixed.computed for b in unfixed.values()]
    )
    return {
        key: Gain.of(saved, spared, {})
        for key, saved, spared in zip(unfixed, dollars, tokens, strict=True)
    }


def _without_each(trial: Trial, rewrites: Offers) -> dict[FaultKey, Bill]:
    keys = dict.fromkeys(offer.fault.key for offer in rewrites)
    return {key: trial.bill(remedies(o for o in rewrites if o.fault.key != key)) for key in keys}


def _parts(saved: Column, worths: Sequence[Column]) -> Sequence[Column]:
    """Each fault's part of what each call saves, given what the call would lose without its fix.

    Each gets that worth, and what is left over or lacking is split in proportion to it: two faults
    that hide each other, and are each worth all of $4, get $2. A fix that pays only beside another
    could so be left with nothing. Then the worths are those of all calls, which are above zero.
    """
    worth = np.array(worths)
    overall = worth.sum(axis=1, keepdims=True)
    sizes = np.where(worth.any(axis=0), abs(worth), abs(overall) if overall.any() else 1.0)
    parts = worth + (saved - worth.sum(axis=0)) * sizes / sizes.sum(axis=0)
    if (overall > 0).all() and (parts.sum(axis=1) <= 0).any():
        parts = saved * overall / overall.sum()
    return list(parts)


def paying_rewrites(trial: Trial, rewrites: Offers, decided: Container[str] = ()) -> Offers:
    """Without the faults whose fix is worth nothing beside the others, if those are still open."""
    while still_open := {offer.fault.key for offer in rewrites if offer.slot not in decided}:
        cost, costs = trial.cost(remedies(rewrites)), trial.traffic.prices.costs
        without = {key: costs(bill).sum() for key, bill in _without_each(trial, rewrites).items()}
        least_missed = min(sorted(still_open), key=without.__getitem__)
        if cost < min(without[least_missed], trial.cost(())):
            break
        rewrites = tuple(offer for offer in rewrites if offer.fault.key != least_missed)
    return rewrites


def mended_tokens(trial: Trial, rewrites: Offers) -> dict[FaultKey, tuple[Column, Column]]:
    """For each fault, the tokens that it made each replayed call compute, and what those cost."""
    if not rewrites:
        return {}
    traffic, fixed = trial.traffic, trial.bill(remedies(rewrites)).computed
    least = np.maximum(FRAMING, traffic.calls.by_sender(lambda sender: sender.rules.step))
    unfixed = _without_each(trial, rewrites)
    alone = np.array([bill.computed - fixed for bill in unfixed.values()])
    lost = (traffic.billed.computed - fixed) * traffic.calls.is_replayed
    alone *= (alone > least) & (lost > least)
    lost = np.clip(lost, 0, alone.sum(axis=0))
    parts, cost = (
        alone / np.maximum(alone.sum(axis=0), 1),
        traffic.prices.over_a_hit(traffic.billed, lost),
    )
    return {key: (part * lost, part * cost) for key, part in zip(unfixed, parts, strict=True)}


def needed_with(trial: Trial, rewrites: Offers, others: Offers) -> dict[FaultKey, set[FaultKey]]:
    """For each fault, those that must be fixed with it for them all to save what they promise."""
    promised: dict[FaultKey, float] = defaultdict(float)
    touched: dict[FaultKey, Flags] = defaultdict(
        lambda: np.zeros(len(trial.traffic.calls), np.bool_)
    )
    for offer, gain in share_out(trial, rewrites, others):
        promised[offer.fault.key] += gain.dollars.sum()
        touched[offer.fault.key][gain.rows] = True
    as_sent, rewritten = trial.cost(()), {offer.fault.key for offer in rewrites}

    def pays_with(key: FaultKey, beside: set[FaultKey]) -> bool:
        made = (offer for offer in rewrites + others if offer.fault.key in {key, *beside})
        short = sum(promised[each] for each in {key, *beside}) - (
            as_sent - trial.cost(remedies(made))
        )
        return short <= (1 - PAYS_ALONE) * promised[key]

    found = {}
    for at, key in enumerate(promised):
        earlier = (
            list(promised)[:at] if key not in rewritten else [k for k in promised if k in rewritten]
        )
        rivals = [each for each in earlier if each != key and (touched[each] & touched[key]).any()]
        needed = set(rivals) if rivals and not pays_with(key, set()) else set()
        for other in rivals if len(needed) > 1 else ():
            if pays_with(key, needed - {other}):
                needed.remove(other)
        found[key] = needed
    return found
