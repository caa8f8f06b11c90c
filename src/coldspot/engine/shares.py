"""Share an app's saving out among its faults, call by call.

Remedies are taken in turn, and each saves the bill before it less the bill after it. The rewrites
are one such turn, since only a replay of them all gives a bill. They split what it saves by what is
lost when each alone is left out. A remedy is taken only where that is above zero.
"""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from coldspot.engine.offers import Offer, Offers, remedies
from coldspot.model.columns import Column, Rows
from coldspot.remedies.bill import Bill
from coldspot.remedies.trial import Trial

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


def share_out(trial: Trial, rewrites: Offers, others: Offers) -> Sequence[tuple[Offer, Gain]]:
    """The gains, which add up to just what all these offers save. A fault's rewrites have one."""
    known = _GAINS.setdefault(trial, {})
    if (rewrites, others) not in known:
        known[rewrites, others] = list(_gains(trial, rewrites, others))
    return known[rewrites, others]


_GAINS: WeakKeyDictionary[Trial, dict[object, list[tuple[Offer, Gain]]]] = WeakKeyDictionary()
"""The savings, the losses and what each fix needs beside it all ask for the same ones."""


def _gains(trial: Trial, rewrites: Offers, others: Offers) -> Iterator[tuple[Offer, Gain]]:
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
    unfixed, fixed = without_each(trial, rewrites), trial.bill(remedies(rewrites))

    def parts_of(measure: Callable[[Bill], Column]) -> Sequence[Column]:
        worths = [measure(bill) - measure(fixed) for bill in unfixed.values()]
        return _parts(measure(trial.traffic.billed) - measure(fixed), worths)

    dollars, tokens = parts_of(trial.traffic.prices.costs), parts_of(attrgetter("computed"))
    return {key: Gain.of(dollars[at], tokens[at], {}) for at, key in enumerate(unfixed)}


def without_each(trial: Trial, rewrites: Offers) -> dict[FaultKey, Bill]:
    """For each fault, the bill with all these rewrites but its own."""
    return {
        key: trial.bill(remedies(offer for offer in rewrites if offer.fault.key != key))
        for key in dict.fromkeys(offer.fault.key for offer in rewrites)
    }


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
        without = {key: costs(bill).sum() for key, bill in without_each(trial, rewrites).items()}
        least_missed = min(sorted(still_open), key=without.__getitem__)
        if cost < min(without[least_missed], trial.cost(())):
            break
        rewrites = tuple(offer for offer in rewrites if offer.fault.key != least_missed)
    return rewrites
