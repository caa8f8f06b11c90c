"""Find one app's faults, and choose the remedies for them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coldspot.causes import CAUSES
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import IDLE_TIME, LIFETIME, Fault, Option
from coldspot.engine.choice import NOTHING, Chosen, choose_next, choose_rewrites, worth
from coldspot.engine.misses import case_as_sent, case_once_rewritten
from coldspot.engine.offers import (
    Decision,
    Decisions,
    Offer,
    Offers,
    by_slot,
    carried,
    offers_of,
    remedies,
)
from coldspot.engine.sample import sample_of
from coldspot.engine.shares import paying_rewrites
from coldspot.link.steps import App
from coldspot.model.columns import Flags
from coldspot.remedies.remedy import Order
from coldspot.remedies.traffic import Traffic
from coldspot.remedies.trial import Trial

_OUTDONE = "On this log, mending this would save less than not caching at all."


class Diagnosis(NamedTuple):
    trial: Trial
    on_sample: Trial
    """The same, for a small app."""
    decided: Decisions
    """What it was told."""
    case: Case
    """With the misses that the rewrites leave."""
    faults: Sequence[Fault]
    offered: Offers
    rewrites: Offers
    """Taken together, and replayed."""
    others: Offers
    """Taken after those, one on top of another."""
    outdone: "Diagnosis | None" = None
    """Where one offer is taken instead of all others: the diagnosis with those."""

    def decisions(self) -> Decisions:
        """What to tell other calls of this app, so that they get the same remedies."""
        if self.outdone:
            instead = {offer.slot: Decision.to_take(offer) for offer in self.others}
            return {**self.outdone.decisions(), **instead}
        found, taken, offered = {}, self.rewrites + self.others, by_slot(self.offered)
        for slot, rivals in offered.items():
            if all(each.slot != slot for each in taken) and any(map(self._was_tried, rivals)):
                found[slot] = Decision(None)
        for offer in taken:
            rivals = offered.get(offer.slot, []) if offer.slot in (LIFETIME, IDLE_TIME) else []
            others = tuple(map(Decision.to_take, rivals))
            found[offer.slot] = Decision.to_take(offer)._replace(rivals=others)
        settings = {offer.slot for offer in self.offered if offer.option.is_setting}
        return {slot: decision for slot, decision in found.items() if slot not in settings}

    def _was_tried(self, offer: Offer) -> bool:
        """Whether it changes what any call here costs. If only neighbours need it, it does not."""
        taken, costs = self.rewrites + self.others, self.on_sample.costs
        return bool((costs(remedies(taken)) != costs(remedies((*taken, offer)))).any())


def causes_for(app: App) -> list[Cause]:
    return [cause for cause in CAUSES.values() if not (cause.needs_every_call and app.sampled)]


def diagnose(traffic: Traffic, decided: Decisions) -> Diagnosis:
    trial, as_sent = Trial(traffic), case_as_sent(traffic)
    on_sample, chosen = find_rewrites(as_sent, trial, decided)
    rewrites = paying_rewrites(trial, chosen.taken, decided)
    in_bodies = Diagnosis(
        trial, on_sample, decided, as_sent, chosen.faults, chosen.offered, rewrites, ()
    )
    diagnosis = with_all = _with_the_rest(in_bodies, decided)
    if not (instead := _instead(diagnosis)):
        return diagnosis
    # The user should still see why the cache missed, so the misses are found again as they were.
    if diagnosis.rewrites or diagnosis.others:
        slots = (offer.slot for offer in diagnosis.offered if not offer.option.is_setting)
        nothing = dict.fromkeys([*slots, *diagnosis.decisions()], Decision(None))
        diagnosis = _with_the_rest(in_bodies._replace(rewrites=()), nothing)
    outdone = {offer.fault.cause for offer in diagnosis.offered} - {instead[0].fault.cause}
    faults = [
        replace(fault, unfixed=_OUTDONE) if fault.cause in outdone else fault
        for fault in diagnosis.faults
    ]
    case = replace(diagnosis.case, claimed=np.ones(len(traffic.calls), np.bool_))
    return diagnosis._replace(case=case, faults=faults, others=instead, outdone=with_all)


def find_rewrites(
    case: Case, trial: Trial, decided: Decisions, allows: Callable[[Offer], bool] = lambda _: True
) -> tuple[Trial, Chosen]:
    """The trial on a sample, and the faults in the bodies with the rewrites that pay on it."""
    causes = causes_for(case.app) if case.requests else []
    in_content = [fault for cause in causes for fault in cause.in_content(case)]
    # What a sample of the whole log has left open is little, and is priced on all calls anyway.
    on_sample = trial if decided else trial_on_a_sample(trial, in_content)
    return on_sample, choose_rewrites(case, causes, on_sample, in_content, decided, allows)


def trial_on_a_sample(trial: Trial, faults: Sequence[Fault]) -> Trial:
    sample = sample_of(trial.traffic.requests, faults)
    return trial if sample is trial.traffic.requests else trial.on(sample)


def _with_the_rest(in_bodies: Diagnosis, decided: Decisions) -> Diagnosis:
    """Each cause in turn takes what it can of the misses that are left."""
    trial, rewrites, taken = in_bodies.trial, in_bodies.rewrites, in_bodies.rewrites
    case = case_once_rewritten(in_bodies.case, trial, rewrites)
    faults, offered = list(in_bodies.faults), in_bodies.offered
    names = {cause.name for cause in causes_for(case.app)}
    for turn, cause in enumerate(CAUSES.values()):
        own = cause.in_misses(case) if cause.name in names else ()
        if found := [_joined(fault, rewrites) for fault in own]:
            offers, before = offers_of(found, turn), taken
            taken = choose_next(trial, taken, tuple(filter(_is_due_now, offers)), decided)
            case = replace(case, claimed=case.claimed | _claimed(trial, found, before, taken))
            faults, offered = faults + found, offered + offers
        taken += tuple(filter(_is_due_now, carried(decided, taken, turn)))

    idle = tuple(each for each in offered if each.slot == IDLE_TIME and not each.option.is_setting)
    taken = choose_next(trial, taken, idle, decided)
    if (pings := decided.get(IDLE_TIME)) is not None:
        taken += carried({IDLE_TIME: pings}, taken, pings.turn)
    others = taken[len(rewrites) :]
    return in_bodies._replace(case=case, faults=faults, offered=offered, others=others)


def _is_due_now(offer: Offer) -> bool:
    """Pauses are bridged last, once it is known what is cached and for how long."""
    return not (offer.slot == IDLE_TIME or offer.option.is_setting or offer.option.is_instead)


def _joined(fault: Fault, rewrites: Offers) -> Fault:
    """The fault, or the one in the bodies that it is a part of."""
    shown = [offer.fault for offer in rewrites if offer.fault.cause in fault.joins]
    if not shown:
        return fault
    # The rewrites of an expiry already say how to ask for the lifetime.
    options = [
        replace(each, advice="") if each.slot == LIFETIME else each for each in fault.options
    ]
    whole = max(shown, key=lambda each: len(each.breaks))
    return replace(whole, options=options, misses=fault.misses, breaks=fault.breaks)


def _claimed(trial: Trial, faults: Sequence[Fault], before: Offers, taken: Offers) -> Flags:
    """The calls that these faults have a miss of, or whose content or markers they change."""
    new = taken[len(before) :]
    holders: list[Fault | Option] = [*faults, *(offer.option for offer in new)]
    claimed = trial.traffic.calls.flags_of([miss.step for each in holders for miss in each.misses])
    if any(remedy.order <= Order.MARKERS for remedy in remedies(new)):
        claimed |= trial.bill(remedies(taken)).differs_from(trial.bill(remedies(before)))
    return claimed


def _instead(diagnosis: Diagnosis) -> Offers:
    """The offer, if any, that saves more on its own than all that were taken do together."""
    trial, taken = diagnosis.trial, diagnosis.rewrites + diagnosis.others
    decided = diagnosis.decided
    offers = [offer for offer in diagnosis.offered if offer.option.is_instead]
    for slot, decision in decided.items():
        if decision.carried and decision.carried.option.is_instead:
            own = decision.among([each for each in offers if each.slot == slot])
            return own or (decision.carried,)
    for offer in (each for each in offers if each.slot not in decided):
        is_cheaper = trial.cost(remedies([offer])) < trial.cost(remedies(taken)) - NOTHING
        if is_cheaper and worth(trial, (), offer).is_enough:
            return (offer,)
    return ()
