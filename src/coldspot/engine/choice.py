"""Of all the options that the causes offer, take those that pay."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import LIFETIME, Fault
from coldspot.engine.offers import (
    REWRITES,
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


class Worth(Struct, frozen=True):
    """Dollars that an offer saves on some calls, and must save there. Those of batches add up."""

    saved: float
    surely_saved: float
    """Should the hopes come to nothing that were taken before it."""
    least: float = 0.0
    least_in_all: float = 0.0
    mends: bool = True
    """False where it must win back some of its misses, and wins back none."""

    def __add__(self, other: "Worth") -> "Worth":
        return Worth(
            self.saved + other.saved,
            self.surely_saved + other.surely_saved,
            self.least + other.least,
            max(self.least_in_all, other.least_in_all),
            self.mends or other.mends,
        )

    @property
    def is_enough(self) -> bool:
        least = max(self.least, self.least_in_all) + NOTHING
        return self.mends and min(self.saved, self.surely_saved) > least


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
        taken += carried(decided, taken, REWRITES)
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
        if not (rivals := [each for each in rivals if not each.option.is_too_rare]):
            continue
        best = min(rivals, key=lambda rival: round(trial.cost(remedies((*taken, rival))), 12))
        if worth(trial, taken, best).is_enough:
            taken += (best,)
    return taken


def without_hopes(taken: Offers) -> Offers:
    """Without the remedies for a changing prefix that no replay has borne out.

    A lifetime changes the price of every write, so it must pay also if those come to nothing.
    """
    return tuple(offer for offer in taken if not isinstance(offer.option.remedy, ReadAgain))


def worth(trial: Trial, before: Offers, offer: Offer, after: Offers = ()) -> Worth:
    """Of adding the offer. `after` has it in its place among the others, if that is not last."""
    traffic, option = trial.traffic, offer.option
    after = after or (*before, offer)
    # A replay in which no call waits also serves for the one without, so it comes first.
    now, was = trial.costs(remedies(after)), trial.costs(remedies(before))
    saved = surely = float((was - now).sum())
    if offer.slot == LIFETIME and (sure := without_hopes(before)) != before:
        surely = trial.cost(remedies(sure)) - trial.cost(remedies((*sure, offer)))
    if option.remedy.fixes and traffic.requests and not option.mends_conversations:
        touched = was != now
        spent = was[touched].sum() + (traffic.output * traffic.prices.output)[touched].sum()
        return Worth(saved, surely, WORTH_SHARE * spent, WORTH_TOKENS * traffic.prices.input.max())
    if option.least_share:
        left = trial.unsaved(remedies(before), option.misses)
        mends = bool((trial.bill(remedies(after)).read[left.rows] > left.read).any())
        return Worth(saved, surely, option.least_share * left.dollars, mends=mends)
    return Worth(saved, surely)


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
        if offer.slot not in decided and not worth(trial, without, offer, taken).is_enough:
            taken = without
    return taken


def _dispensability(offer: Offer) -> int:
    if not any(fix.edits_content for fix in fixes([offer])):
        return 1
    return 0 if offer.option.is_last_resort else 2
