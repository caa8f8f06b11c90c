"""Of all the options that the causes offer, take those that pay."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import LIFETIME, Fault
from coldspot.engine.offers import (
    Decisions,
    Offer,
    Offers,
    by_slot,
    carried,
    fixes,
    offers_of,
    remedies,
)
from coldspot.fixes.placement import Placement
from coldspot.remedies.content import ReadAgain
from coldspot.remedies.trial import Trial

WORTH_TOKENS, WORTH_SHARE = 256, 0.02
"""A rewrite must save the price of this much input, and this share of what the calls that it
touches cost, unless it mends a broken conversation."""
MUCH_BETTER = 1.25
"""A larger change for the same fault is taken only if it saves this many times as much."""
NOTHING = 1e-12
"""Dollars. Two sums of the same terms differ by less."""


class Chosen(NamedTuple):
    faults: Sequence[Fault]
    offered: Offers
    taken: Offers


def choose_rewrites(
    case: Case,
    causes: Sequence[Cause],
    trial: Trial,
    in_content: Sequence[Fault],
    decided: Decisions,
    allows: Callable[[Offer], bool] = lambda _: True,
    may_split: bool = True,
) -> Chosen:
    """The rewrites that pay together: of the content, and of the markers that it then needs."""
    on_content = tuple(filter(allows, offers_of(in_content)))
    content, rivals = _first_of_each_slot(on_content, decided), on_content
    while True:
        placement = Placement(trial.replayer.requests(fixes(content)), splitting=may_split)
        in_markers = [fault for cause in causes for fault in cause.in_markers(case, placement)]
        on_markers = tuple(filter(allows, offers_of(in_markers)))
        taken = content + _first_of_each_slot(on_markers, decided)
        taken += carried(decided, taken, rewrites=True)
        for rival in (each for each in rivals + on_markers if each.slot not in decided):
            taken = _with_the_better(trial, taken, rival)
        taken = _pruned(trial, taken, decided)
        kept = tuple(offer for offer in taken if offer in on_content)
        if kept == content:
            return Chosen([*in_content, *in_markers], on_content + on_markers, taken)
        content, rivals = kept, ()  # The markers were placed for other content.


def choose_next(trial: Trial, taken: Offers, offers: Offers, decided: Decisions) -> Offers:
    """`taken` and, for each slot that is still empty, the offer that saves most on top of it."""
    for slot, rivals in by_slot(offers).items():
        if any(offer.slot == slot for offer in taken):
            continue
        if slot in decided:
            taken += decided[slot].among(rivals)
            continue
        best = min(rivals, key=lambda rival: round(trial.cost(remedies((*taken, rival))), 12))
        bases = {taken, without_hopes(taken)} if slot == LIFETIME else {taken}
        if all(pays(trial, base, (*base, best), best) for base in bases):
            taken += (best,)
    return taken


def without_hopes(taken: Offers) -> Offers:
    """Without the remedies for a changing prefix that no replay has borne out.

    A lifetime changes the price of every write, so it must pay also if those come to nothing.
    """
    return tuple(offer for offer in taken if not isinstance(offer.option.remedy, ReadAgain))


def pays(trial: Trial, before: Offers, after: Offers, offer: Offer) -> bool:
    """Whether the change that this offer makes is worth making."""
    traffic, option = trial.traffic, offer.option
    now, was = trial.costs(remedies(after)), trial.costs(remedies(before))
    least = 0.0
    if option.least_share:
        left = unsaved(trial, before, offer)
        least = option.least_share * left if unsaved(trial, after, offer) < left else inf
    if option.remedy.fixes and traffic.requests and not option.mends_conversations:
        touched = was != now
        spent = was[touched].sum() + (traffic.output * traffic.prices.output)[touched].sum()
        least = max(WORTH_TOKENS * traffic.prices.input.max(), WORTH_SHARE * spent)
    return bool((was - now).sum() > least + NOTHING)


def unsaved(trial: Trial, taken: Offers, offer: Offer) -> float:
    """What the offer's misses still cost once those others are taken."""
    bill, traffic = trial.bill(remedies(taken)), trial.traffic
    left = [miss for miss in offer.option.misses if bill.read[miss.step.row] <= miss.usage.read]
    return float(traffic.prices.over_a_hit(bill, traffic.tokens_of(left)).sum())


def _first_of_each_slot(offers: Offers, decided: Decisions) -> Offers:
    taken: Offers = ()
    for slot, rivals in by_slot(offers).items():
        taken += decided[slot].among(rivals) if slot in decided else (rivals[0],)
    return taken


def _with_the_better(trial: Trial, taken: Offers, rival: Offer) -> Offers:
    """`taken`, with this rival in its slot if that saves more."""
    current = next(offer for offer in taken if offer.slot == rival.slot)
    if current is rival:
        return taken
    swapped = tuple(rival if offer is current else offer for offer in taken)
    now, then = trial.cost(remedies(taken)), trial.cost(remedies(swapped))
    if then < now and any(fix.edits_content or not fix.is_in_request for fix in fixes([rival])):
        neither = trial.cost(remedies(offer for offer in taken if offer is not current))
        if neither - then < MUCH_BETTER * (neither - now):
            return taken
    return swapped if then < now - NOTHING else taken


def _pruned(trial: Trial, taken: Offers, decided: Decisions) -> Offers:
    """Without each that is not worth its change. Of two with one effect, the smaller stays."""
    for offer in sorted(taken, key=_dispensability):
        without = tuple(each for each in taken if each is not offer)
        if offer.slot not in decided and not pays(trial, without, taken, offer):
            taken = without
    return taken


def _dispensability(offer: Offer) -> int:
    if not any(fix.edits_content for fix in fixes([offer])):
        return 1
    return 0 if offer.option.is_last_resort else 2
