"""Choose an app's lifetime, and what needs no replay, by what it saves on all its batches.

A lifetime or pings cost on every call and gain on few, so a sample can mislead. Each batch
therefore prices the rivals of the sample's choice too. Where their sums show a better one, all are
judged again.
"""

from collections.abc import Iterable, Mapping
from math import isclose

from msgspec import Struct

from coldspot.causes.fault import IDLE_TIME, LIFETIME
from coldspot.engine.choice import Worth, worth
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import REWRITES, Decision, Decisions, Offer, Offers

AS_GOOD = 0.005
"""The share by which a rival may save more, and still not be worth another pass."""


class Contest(Struct):
    """What each offer for one slot saves on some calls of an app.

    A batch that has no call for an offer may not price it. That can only flatter it, since those
    calls would lose. It is priced on them too before it is final.
    """

    offers: dict[str, Decision]
    worths: dict[str, Worth]
    """Both by the offer's name. One that no batch has ground to take is only priced."""
    taken: set[str | None]
    """What the batches took."""
    saved: float
    """By that."""

    def __add__(self, other: "Contest") -> "Contest":
        worths = other.worths | self.worths
        for name in self.worths.keys() & other.worths.keys():
            worths[name] += other.worths[name]
        taken, saved = self.taken | other.taken, self.saved + other.saved
        return Contest(other.offers | self.offers, worths, taken, saved)

    def overruled(self) -> Decision | None:
        """The decision for all batches, unless what they took is just as good."""
        best = self._best()
        if self.taken == {best.name} or self._is_as_good_as(best):
            return None
        return best._replace(rivals=tuple(self.offers.values()))

    def _best(self) -> Decision:
        """As in a log that is judged whole: the best of the first turn in which that pays."""
        for turn in sorted({offer.turn for offer in self.offers.values()}):
            names = (name for name, offer in self.offers.items() if offer.turn == turn)
            best = max(names, key=lambda name: round(self.worths[name].saved, 9))
            if self.worths[best].is_enough:
                return self.offers[best]
        return Decision(None)

    def _is_as_good_as(self, best: Decision) -> bool:
        if best.name is None or (best.carried and len(self.taken) > 1):
            return False  # What costs on every call must be taken on every call, or on none.
        return isclose(self.saved, self.worths[best.name].saved, rel_tol=AS_GOOD)


Contests = dict[tuple[str, str], Contest]
"""By an app's key and the slot."""


def contests_of(diagnosis: Diagnosis, decided: Decisions) -> dict[str, Contest]:
    """By the slot. There are none where the app is to stop caching."""
    if any(offer.option.is_instead for offer in diagnosis.others):
        return {}
    later = [offer for offer in diagnosis.offered if offer.turn != REWRITES]
    slots = dict.fromkeys(
        [LIFETIME, IDLE_TIME, *(o.slot for o in later if not o.option.is_instead)]
    )
    return {slot: _contest(diagnosis, slot, decided.get(slot)) for slot in slots}


def _contest(diagnosis: Diagnosis, slot: str, decision: Decision | None) -> Contest:
    taken = _for(slot, diagnosis.rewrites + diagnosis.others)
    rivals = (each.carried for each in decision.rivals) if decision else ()
    offers = {offer.name: offer for offer in rivals if offer}
    offers |= {offer.name: offer for offer in (*taken, *_for(slot, diagnosis.offered))}
    chosen = decision.name if decision else next((offer.name for offer in taken), None)
    contest = Contest({}, {}, {chosen}, 0.0)
    for name, offer in offers.items():
        if not offer.option.is_too_rare:
            contest.offers[name] = Decision.to_take(offer)
        contest.worths[name] = worth(diagnosis.trial, _taken_before(diagnosis, offer), offer)
    contest.saved = sum(contest.worths[offer.name].saved for offer in taken)
    return contest


def _for(slot: str, offers: Iterable[Offer]) -> list[Offer]:
    """A coding agent's settings are chosen for all its apps at once, in `agents.py`."""
    return [offer for offer in offers if offer.slot == slot and not offer.option.is_setting]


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
