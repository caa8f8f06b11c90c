"""Turn diagnoses into faults with their costs, their savings and their advice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from coldspot.causes.fault import Fault
from coldspot.engine.advice import advised, suits
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.losses import cold_starts, explained, losses
from coldspot.engine.needs import needed_with
from coldspot.engine.offers import Offer, Offers, remedies
from coldspot.engine.shares import FaultKey, paying_rewrites, share_out
from coldspot.engine.verdicts import AppVerdict, PricedFault, Shares
from coldspot.link.columns import rows_of
from coldspot.link.steps import App
from coldspot.model.report import highest
from coldspot.remedies.traffic import Traffic


class Saving(NamedTuple):
    """What one offer saves, and the fault that it is credited to."""

    app: App
    fault: FaultKey
    offer: Offer
    shares: Shares

    @property
    def total(self) -> float:
        return float(self.shares.saving.sum())


def price(diagnoses: Sequence[Diagnosis]) -> list[AppVerdict]:
    """The verdicts on one app, or on all those that one coding agent's settings reach."""
    savings = [saving for diagnosis in diagnoses for saving in _savings(diagnosis)]
    credited = defaultdict(list)
    for saving in savings:
        payer = _payer(saving, savings)
        credited[payer.app].append((payer.fault, saving.shares))
    return [_verdict(each, [*losses(each), *credited[each.case.app]]) for each in diagnoses]


def within_reach(diagnosis: Diagnosis) -> tuple[Offers, Offers]:
    """The rewrites and the other offers that were taken, and that the app's user can make."""

    def can_be_made(offer: Offer) -> bool:
        return offer.option.can_be_made and suits(diagnosis.case.app, offer.fault, [offer])

    rewrites = tuple(filter(can_be_made, diagnosis.rewrites))
    if rewrites != diagnosis.rewrites:
        rewrites = paying_rewrites(diagnosis.trial, rewrites)
    return rewrites, tuple(filter(can_be_made, diagnosis.others))


def _savings(diagnosis: Diagnosis) -> Iterator[Saving]:
    """Faults that hold the same option each get what their own misses gain by it."""
    traffic = diagnosis.trial.traffic
    for offer, gain in share_out(diagnosis.trial, *within_reach(diagnosis)):
        holders = [fault for fault in diagnosis.faults if offer.option in fault.options]
        if len(holders) < 2:
            yield Saving(traffic.app, offer.fault.key, offer, Shares.saved(traffic, gain))
            continue
        for fault in holders:
            own = gain.at(np.searchsorted(gain.rows, rows_of([miss.step for miss in fault.misses])))
            yield Saving(traffic.app, fault.key, offer, Shares.saved(traffic, own))


def _payer(saving: Saving, savings: Sequence[Saving]) -> Saving:
    """What a setting costs an app that it does not help comes off the fault that gains most."""
    if not saving.offer.option.is_setting or saving.total > 0:
        return saving
    gaining = (each for each in savings if each.offer.name == saving.offer.name and each.total > 0)
    return max(gaining, key=lambda each: each.total, default=saving)


def _verdict(diagnosis: Diagnosis, shares: Iterable[tuple[FaultKey, Shares]]) -> AppVerdict:
    traffic, (rewrites, others) = diagnosis.trial.traffic, within_reach(diagnosis)
    parts = defaultdict(list)
    for key, part in shares:
        parts[key].append(part)
    needs = needed_with(diagnosis.on_sample, rewrites, others, diagnosis.decided)
    faults = [
        _priced(traffic, fault, parts[key], sorted(needs.get(key, ())))
        for key, fault in _merged(diagnosis).items()
    ]
    return AppVerdict(
        traffic=traffic,
        faults=[
            advised(fault, diagnosis, rewrites + others)
            for fault in faults
            if fault.breaks or len(fault.shares.positions)
        ],
        rewrites=rewrites,
        others=others,
        fixed=diagnosis.trial.bill(remedies(rewrites + others)),
        expected=cold_starts(diagnosis.case),
        explained=explained(diagnosis),
        diagnosis=diagnosis,
    )


def _merged(diagnosis: Diagnosis) -> dict[FaultKey, Fault]:
    """One fault for each cause and place. The first whose option was taken words it."""
    made, parts = defaultdict(list), defaultdict(list)
    for offer in diagnosis.rewrites + diagnosis.others:
        made[offer.fault.key].append(offer.fault)
    for fault in diagnosis.faults:
        parts[fault.key].append(fault)
    merged = {}
    for key in dict.fromkeys([*parts, *made]):
        wordings = made[key] or parts[key][:1]
        risks = [fault.risk for fault in wordings if fault.risk]
        merged[key] = replace(
            wordings[0],
            options=(),
            misses=(),
            breaks=list(dict.fromkeys(step for part in parts[key] for step in part.breaks)),
            risk=highest(risks) if risks else None,
            estimated=any(fault.estimated for fault in wordings),
        )
    return merged


def _priced(
    traffic: Traffic, fault: Fault, parts: Sequence[Shares], fix_with: Sequence[FaultKey]
) -> PricedFault:
    """The fault with its shares, but for the neighbours'. One that saves has a call to show."""
    calls, shares = traffic.calls, Shares.merged(parts)
    shares = shares.where(~np.isin(shares.positions, calls.position[calls.is_neighbour]))
    if not shares.missed.any() and shares.saving.sum() > 0:
        shares = shares._replace(missed=np.arange(len(shares.saving)) == shares.saving.argmax())
    missed = traffic.log.steps.at(shares.positions[shares.missed])
    if fault.breaks_only_at_a_cost and not missed:
        fault = replace(fault, breaks=())
    return PricedFault(
        **asdict(fault), app=traffic.app, shares=shares, missed=missed, fix_with=fix_with
    )
