"""Choose an app's lifetime, and what needs no replay, by what it saves on all its batches.

A lifetime or pings cost on every call and gain on few, so a sample can mislead. Each batch
therefore prices the rivals of the sample's choice too. Where their sums show a better one, all are
judged again.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import isclose
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from coldspot.causes.fault import IDLE_TIME, LIFETIME
from coldspot.engine.choice import Worth, worth
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import REWRITES, Decision, Decisions, Offer, Offers, remedies
from coldspot.link.tallies import CLOSE


class Entrant(NamedTuple):
    """An offer, as every batch knows it."""

    name: str
    place: str
    """For pings: that of the fault which they are credited to."""

    @classmethod
    def of(cls, offer: Offer) -> "Entrant":
        return cls(offer.name, offer.fault.place if offer.slot == IDLE_TIME else "")


class Contest(Struct):
    """What each offer for one slot saves on some calls of an app.

    A batch that has no call for an offer may not price it. That can only flatter it, since those
    calls would lose. It is priced on them too before it is final.
    """

    offers: dict[Entrant, Decision]
    """Those that some batch has ground to take."""
    worths: dict[str, Worth]
    """By the offer's name."""
    misses: Counter[str]
    """Those that pings are for, by the place of their fault."""
    taken: set[Entrant | None]
    """What the batches took."""
    saved: float = 0.0
    """By that."""

    def __add__(self, other: "Contest") -> "Contest":
        worths = other.worths | self.worths
        for name in self.worths.keys() & other.worths.keys():
            worths[name] += other.worths[name]
        return Contest(
            other.offers | self.offers,
            worths,
            self.misses + other.misses,
            self.taken | other.taken,
            self.saved + other.saved,
        )

    def overruled(self) -> Decision | None:
        """The decision for all batches, unless what they took is just as good."""
        best = self._best()
        if self.taken == {best} or (best and self._is_as_good_as(best)):
            return None
        decision = self.offers[best] if best else Decision(None)
        return decision._replace(rivals=tuple(self.offers.values()))

    def _best(self) -> Entrant | None:
        """As in a log that is judged whole: the best of the first turn in which that pays."""
        for turn in sorted({offer.turn for offer in self.offers.values()}):
            own = (each for each, offer in self.offers.items() if offer.turn == turn)
            best = max(own, key=self._standing)
            if self.worths[best.name].is_enough:
                return best
        return None

    def _standing(self, entrant: Entrant) -> tuple[float, int]:
        return round(self.worths[entrant.name].saved, 9), self.misses[entrant.place]

    def _is_as_good_as(self, best: Entrant) -> bool:
        places = {each and each.place for each in self.taken}
        if self.offers[best].carried and (len(self.taken) > 1 or places != {best.place}):
            return False  # What costs on every call is taken on every call, for one fault.
        return isclose(self.saved, self.worths[best.name].saved, rel_tol=CLOSE)


Contests = dict[tuple[str, str], Contest]
"""By an app's key and the slot."""


def contests_of(diagnosis: Diagnosis) -> dict[str, Contest]:
    """By the slot."""
    decided = diagnosis.decided
    instead = [offer for offer in diagnosis.others if offer.option.is_instead]
    diagnosis = diagnosis.outdone or diagnosis
    made = [*diagnosis.rewrites, *diagnosis.others, *instead]
    later = [offer.slot for offer in (*diagnosis.offered, *made) if offer.turn != REWRITES]
    later += [slot for slot, decision in decided.items() if decision.rivals]
    return {
        slot: _contest(diagnosis, slot, _for(slot, made), decided.get(slot))
        for slot in dict.fromkeys([LIFETIME, IDLE_TIME, *later])
    }


def _contest(diagnosis: Diagnosis, slot: str, taken: Offers, decision: Decision | None) -> Contest:
    rivals = [each.carried for each in decision.rivals if each.carried] if decision else []
    offered = _for(slot, diagnosis.offered)
    offers = (*rivals, *taken, *offered)
    by_name = {offer.name: offer for offer in offers}
    worths = {name: _worth(diagnosis, offer) for name, offer in by_name.items()}
    chosen = Entrant.of(taken[0]) if taken else None
    if decision and decision.name and not taken:  # It was not offered here.
        chosen = Entrant(decision.name, "")
    misses = Counter[str]()
    for fault in diagnosis.faults if offered and slot == IDLE_TIME else ():
        misses[fault.place] += len(fault.misses) * (fault.cause == offered[0].fault.cause)
    return Contest(
        {Entrant.of(o): Decision.to_take(o) for o in offers if not o.option.is_too_rare},
        worths,
        misses,
        {chosen},
        sum(worths[offer.name].saved for offer in taken),
    )


def _for(slot: str, offers: Iterable[Offer]) -> Offers:
    """A coding agent's settings are chosen for all its apps at once, in `agents.py`."""
    return tuple(offer for offer in offers if offer.slot == slot and not offer.option.is_setting)


def _worth(diagnosis: Diagnosis, offer: Offer) -> Worth:
    trial = diagnosis.trial
    if not offer.option.is_instead:
        return worth(trial, _taken_before(diagnosis, offer), offer)
    # It must pay on its own, and be cheaper than all that it stands in for.
    alone, taken = worth(trial, (), offer), diagnosis.rewrites + diagnosis.others
    cheaper_by = trial.cost(remedies(taken)) - trial.cost(remedies([offer]))
    return replace(alone, surely_saved=alone.least + cheaper_by)


def _taken_before(diagnosis: Diagnosis, offer: Offer) -> Offers:
    """What is taken by the time that this offer's turn comes. Idle time comes last of all."""
    slots = [each.slot for each in diagnosis.offered]
    earlier = slots[: slots.index(offer.slot)] if offer.slot in slots else ()

    def is_before(other: Offer) -> bool:
        if other.turn == offer.turn != REWRITES and offer.slot != IDLE_TIME:
            return other.slot in earlier
        return other.turn <= offer.turn or offer.slot == IDLE_TIME

    taken = diagnosis.rewrites + diagnosis.others
    return tuple(o for o in taken if o.slot not in (offer.slot, IDLE_TIME) and is_before(o))


def add_up(sums: Contests, more: Contests) -> None:
    for key, contest in more.items():
        sums[key] = sums[key] + contest if key in sums else contest


def revised(decided: Mapping[str, Decisions], contests: Contests) -> dict[str, Decisions]:
    """The decisions of those apps, by their keys, for which the sums overrule one."""
    apps: dict[str, Decisions] = {}
    for (key, slot), contest in contests.items():
        if decision := contest.overruled():
            apps[key] = {**apps.get(key, decided.get(key, {})), slot: decision}
    return apps
