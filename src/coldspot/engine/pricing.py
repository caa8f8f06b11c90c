"""Turn a diagnosis into faults with their costs, their savings and their advice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import asdict, replace

from coldspot.caches.misses import Miss, Sign
from coldspot.causes import CAUSES
from coldspot.causes.fault import Fault
from coldspot.engine.advice import advised, suits
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import Offer, Offers, remedies
from coldspot.engine.shares import (
    FaultKey,
    Gain,
    mended_tokens,
    needed_with,
    paying_rewrites,
    share_out,
)
from coldspot.engine.verdicts import AppVerdict, PricedFault, Shares
from coldspot.link.columns import Column, Rows, rows_of
from coldspot.model.report import highest
from coldspot.remedies.traffic import Traffic


def within_reach(diagnosis: Diagnosis) -> tuple[Offers, Offers]:
    """The rewrites and the other offers that were taken, and that the app's user can make."""
    trial, app = diagnosis.trial, diagnosis.case.app
    rewrites, others = (
        tuple(
            offer
            for offer in offers
            if offer.option.can_be_made and suits(app, offer.fault, [offer])
        )
        for offers in (diagnosis.rewrites, diagnosis.others)
    )
    return rewrites if rewrites == diagnosis.rewrites else paying_rewrites(trial, rewrites), others


def price(diagnosis: Diagnosis) -> AppVerdict:
    return price_together([diagnosis])[0]


def price_together(diagnoses: Sequence[Diagnosis]) -> list[AppVerdict]:
    """What a setting costs an app that it does not help comes off a finding that advises it."""
    gains = [list(share_out(each.trial, *within_reach(each))) for each in diagnoses]
    parts = [losses(each) for each in diagnoses]
    for at, diagnosis in enumerate(diagnoses):
        for offer, key, saving in _savings(diagnosis, gains[at]):
            if offer.option.is_setting and saving.saving.sum() <= 0:
                payer, key = _payer(offer, gains) or (at, key)
                parts[payer][key].append(saving)
            else:
                parts[at][key].append(saving)
    return list(map(_verdict, diagnoses, parts))


def _payer(
    offer: Offer, gains: Sequence[Sequence[tuple[Offer, Gain]]]
) -> tuple[int, FaultKey] | None:
    """The app and the fault that gain most by the same setting."""
    gaining = [
        (gain.dollars.sum(), at, other.fault.key)
        for at, own in enumerate(gains)
        for other, gain in own
        if other.option.is_setting and other.name == offer.name and gain.dollars.sum() > 0
    ]
    return max(gaining)[1:] if gaining else None


def _verdict(
    diagnosis: Diagnosis,
    parts: Mapping[FaultKey, Sequence[Shares]],
) -> AppVerdict:
    trial, traffic = diagnosis.trial, diagnosis.trial.traffic
    rewrites, others = within_reach(diagnosis)
    needs = needed_with(diagnosis.on_sample, rewrites, others)
    faults = []
    for key, fault in _merged(diagnosis).items():
        shares = _own(traffic, parts[key])
        missed = list(map(traffic.log.steps.__getitem__, shares.positions[shares.missed].tolist()))
        if fault.breaks_only_at_a_cost and not missed:
            fault = replace(fault, breaks=())
        if len(shares.positions) or fault.breaks:
            fix_with = sorted(needs.get(key, ()))
            priced = PricedFault(
                **asdict(fault), app=traffic.app, shares=shares, missed=missed, fix_with=fix_with
            )
            faults.append(advised(priced, diagnosis, rewrites + others))
    cold = diagnosis.case.unclaimed(Sign.COLD, Sign.CLEARED)
    expected = np.bincount(
        rows_of([m.step for m in cold]), _costs(traffic, cold), len(traffic.calls)
    )
    fixed = trial.bill(remedies(rewrites + others))
    return AppVerdict(
        traffic, faults, rewrites, others, fixed, expected.astype(np.float64), diagnosis.decisions
    )


def _savings(
    diagnosis: Diagnosis, gains: Iterable[tuple[Offer, Gain]]
) -> Iterator[tuple[Offer, FaultKey, Shares]]:
    """Each gain with its fault. Faults that hold one option each get what their own misses gain."""
    traffic = diagnosis.trial.traffic
    for offer, gain in gains:
        holders = [fault for fault in diagnosis.faults if offer.option in fault.options]
        if len(holders) < 2:
            yield offer, offer.fault.key, _saving(traffic, gain)
            continue
        for fault in holders:
            places = np.searchsorted(gain.rows, rows_of([miss.step for miss in fault.misses]))
            yield offer, fault.key, _saving(traffic, gain.at(places))


def losses(diagnosis: Diagnosis) -> dict[FaultKey, list[Shares]]:
    """What each fault costs, whether or not its user can do anything about it."""
    trial, traffic = diagnosis.trial, diagnosis.trial.traffic
    found: dict[FaultKey, list[Shares]] = defaultdict(list)
    held = _misses_by_fault(diagnosis)
    for key, misses in held.items():
        tokens = np.array([miss.tokens for miss in misses], np.float64)
        found[key].append(
            _loss(traffic, rows_of([m.step for m in misses]), _costs(traffic, misses), tokens)
        )
    for key, (tokens, cost) in mended_tokens(trial, diagnosis.rewrites).items():
        if not CAUSES[key[0]].is_premium:
            rows = np.flatnonzero(tokens)
            found[key].append(_loss(traffic, rows, cost[rows], tokens[rows]))

    for offer, gain in share_out(trial, diagnosis.rewrites, diagnosis.others):
        fault, rows = offer.fault, gain.rows
        if CAUSES[fault.cause].is_premium or fault.costs_its_saving:
            gain = gain.at(np.flatnonzero(gain.dollars > 0))
            found[fault.key].append(
                _loss(traffic, gain.rows, gain.dollars, np.maximum(gain.tokens, 0))
            )
        elif offer.option.remedy.fixes and offer not in diagnosis.rewrites:
            # Its replay may show more misses, such as of a start that conversations share.
            is_new = ~np.isin(rows, rows_of([miss.step for miss in held.get(fault.key, ())]))
            gain = gain.at(np.flatnonzero(is_new & (gain.tokens > traffic.calls.slack[rows])))
            tokens = np.bincount(gain.rows, gain.tokens, len(traffic.calls)).astype(np.float64)
            cost = traffic.prices.over_a_hit(traffic.billed, tokens)
            found[fault.key].append(_loss(traffic, gain.rows, cost[gain.rows], gain.tokens))
    return found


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


def _own(traffic: Traffic, parts: Sequence[Shares]) -> Shares:
    """A fault's shares, but for the neighbours'. One that saves has a call to show for it."""
    nothing = np.zeros(0)
    shares = Shares.merged([*parts, _loss(traffic, np.zeros(0, np.intp), nothing, nothing)])
    shares = shares.where(
        ~np.isin(shares.positions, traffic.calls.position[traffic.calls.is_neighbour])
    )
    if not shares.missed.any() and shares.saving.sum() > 0:
        return shares._replace(missed=np.arange(len(shares.saving)) == shares.saving.argmax())
    return shares


def _costs(traffic: Traffic, misses: Sequence[Miss]) -> Column:
    rates = traffic.rates
    return np.array([rates[m.step.row].over_a_hit(m.usage, m.tokens) for m in misses], np.float64)


def _loss(traffic: Traffic, rows: Rows, cost: Column, tokens: Column) -> Shares:
    nothing, priced = np.zeros(len(rows)), traffic.is_priced[rows]
    return Shares(
        traffic.calls.position[rows], cost, tokens, nothing, nothing, nothing == 0, priced, {}
    )


def _saving(traffic: Traffic, gain: Gain) -> Shares:
    nothing, priced = np.zeros(len(gain.rows)), traffic.is_priced[gain.rows]
    positions = traffic.calls.position[gain.rows]
    return Shares(
        positions, nothing, nothing, gain.dollars, gain.tokens, nothing > 0, priced, gain.figures
    )
