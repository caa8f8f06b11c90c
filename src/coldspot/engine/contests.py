"""Choose an app's lifetime and pings by what they save on all its batches.

Both cost on every call and gain on few, so a sample can mislead. Each batch therefore also prices
the rivals of the sample's choice. Where their sums show a better one, all are judged again.
"""

from collections.abc import Iterable, Mapping
from math import isclose

from msgspec import Struct

from coldspot.causes.fault import IDLE_TIME, LIFETIME
from coldspot.engine.choice import Worth, worth
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import Decision, Decisions, Offer, Offers

AS_GOOD = 0.005
"""The share by which a rival may save more, and still not be worth another pass."""


class Contest(Struct):
    """What each offer for one slot saves on some calls of an app.

    A batch that has no call for an offer may not price it. That can only flatter it, since those
    calls would lose. It is priced on them too before it is final.
    """

    offers: dict[str, Decision]
    worths: dict[str, Worth]
    """Both by the offer's name."""
    taken: set[str | None]

    def __add__(self, other: "Contest") -> "Contest":
        worths = other.worths | self.worths
        for name in self.worths.keys() & other.worths.keys():
            worths[name] += other.worths[name]
        return Contest(other.offers | self.offers, worths, self.taken | other.taken)

    def overruled(self) -> Decision | None:
        """The decision for all batches, unless they have all taken that, or one as good."""
        best = max(self.worths, key=lambda name: round(self._saved(name), 9), default=None)
        if best and not self.worths[best].is_enough:
            best = None
        [taken, *others] = self.taken
        is_as_good = best and isclose(self._saved(taken), self._saved(best), rel_tol=AS_GOOD)
        if not others and (taken == best or is_as_good):
            return None
        decision = self.offers[best] if best else Decision(None)
        return decision._replace(rivals=tuple(self.offers.values()))

    def _saved(self, name: str | None) -> float:
        return self.worths[name].saved if name in self.worths else 0.0


Contests = dict[tuple[str, str], Contest]
"""By an app's key and the slot."""


def contests_of(diagnosis: Diagnosis, decided: Decisions) -> dict[str, Contest]:
    """By the slot. There are none where the app is to stop caching."""
    if any(offer.option.is_instead for offer in diagnosis.others):
        return {}
    return {slot: _contest(diagnosis, slot, decided.get(slot)) for slot in (LIFETIME, IDLE_TIME)}


def _contest(diagnosis: Diagnosis, slot: str, decision: Decision | None) -> Contest:
    taken = _for(slot, diagnosis.rewrites + diagnosis.others)
    rivals = {each.name: each for each in decision.rivals} if decision else {}
    offers = {name: each.carried for name, each in rivals.items() if name and each.carried}
    offers |= {offer.name: offer for offer in (*taken, *_for(slot, diagnosis.offered))}
    name = decision.name if decision else next((offer.name for offer in taken), None)
    contest = Contest({}, {}, {name})
    for name, offer in offers.items():
        known = rivals.get(name) or diagnosis.to_take(offer)
        before = _taken_before(diagnosis, offer, known.is_rewrite)
        contest.offers[name] = known
        contest.worths[name] = worth(diagnosis.trial, before, offer)
    return contest


def _for(slot: str, offers: Iterable[Offer]) -> list[Offer]:
    """A coding agent's settings are chosen for all its apps at once, in `agents.py`."""
    return [offer for offer in offers if offer.slot == slot and not offer.option.is_setting]


def _taken_before(diagnosis: Diagnosis, offer: Offer, is_rewrite: bool) -> Offers:
    """What a log that is judged whole has taken when this offer's turn comes."""
    others = diagnosis.others
    if is_rewrite:
        others = ()
    elif offer.slot == LIFETIME and offer in diagnosis.offered:
        earlier = {each.slot for each in diagnosis.offered[: diagnosis.offered.index(offer)]}
        others = tuple(each for each in others if each.slot in earlier)
    taken = diagnosis.rewrites + others
    return tuple(each for each in taken if each.slot not in (offer.slot, IDLE_TIME))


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
