"""The policies, as sets of the same fixes that `report` prices."""

from collections.abc import Collection
from itertools import compress
from math import fsum
from typing import Literal, NamedTuple

from coldspot.causes import CAUSES
from coldspot.causes.case import Case
from coldspot.engine import Verdicts
from coldspot.engine.choice import choose
from coldspot.engine.trial import Trial, fixes_of
from coldspot.fixes.fix import Fixes
from coldspot.fixes.markers import MarkLast, MarkShared, SetLifetime, StopCaching
from coldspot.fixes.placement import Placement
from coldspot.link.steps import Step
from coldspot.providers import Rules


class Policy(NamedTuple):
    label: str
    places: tuple[str, ...] | None
    """Where its markers stand, in place of the request's own. None keeps those."""
    lifetime: Literal["", "short", "long", "mixed"]
    description: str

    def name(self, rules: Collection[Rules]) -> str:
        if self.lifetime in ("", "mixed"):
            return f"{self.label}, {self.lifetime}".rstrip(", ")
        lifetimes = [getattr(each, self.lifetime) for each in rules if each.uses_markers]
        return f"{self.label}, {'/'.join(sorted({each.name for each in lifetimes if each}))}"

    def applies(self, bodies: bool, two_lifetimes: bool) -> bool:
        if self.places:
            return bodies and (two_lifetimes or self.lifetime in ("", "short"))
        return two_lifetimes or not self.lifetime


AS_SENT = Policy("as sent", None, "", "The markers and lifetimes that the requests have.")
NO_CACHING = Policy("no caching", (), "", "No marker at all.")
BEST = Policy("best placement", ("best",), "", "The best markers found for each app.")
SETTINGS = Policy("agent's settings", None, "", "The agent's own settings that pay.")
"""What `BEST` is called where a coding agent made every call."""
_PLACES = {
    "as sent": (None, "The markers that the requests have"),
    "automatic marker": (("last",), "One marker on the last block"),
    "shared prefix": (("shared",), "One marker where the calls part"),
    "both markers": (("shared", "last"), "Markers on the shared prefix and on the last block"),
}
_LIFETIMES: tuple[Literal["short", "long"], ...] = "short", "long"
# Of two that cost the same, the earlier is the better advice.
POLICIES = [
    AS_SENT,
    NO_CACHING,
    *(
        Policy(label, places, lifetime, f"{words}, with the {lifetime} lifetime.")
        for label, (places, words) in _PLACES.items()
        for lifetime in _LIFETIMES
    ),
    Policy(
        "both markers",
        ("shared", "last"),
        "mixed",
        "The long lifetime for the shared prefix, and the short one for the last block.",
    ),
    BEST,
]


class Options:
    """One app's bodies under each policy."""

    def __init__(self, verdicts: Verdicts, case: Case, counted: Collection[Step]) -> None:
        """Only the `counted` calls are added up."""
        self.app, self.trial = case.app, Trial(case, verdicts.replay)
        self.counted = [step in counted for step in self.trial.steps]
        shared = Placement(case.requests, splitting=False).shared or [MarkShared("messages", 0)]
        self.fixes: dict[Policy, Fixes] = {}
        for policy in POLICIES[:-1]:
            fixes: Fixes = () if policy.places is None else (StopCaching(),)
            fixes += tuple(shared) if "shared" in (policy.places or ()) else ()
            fixes += (MarkLast(),) if "last" in (policy.places or ()) else ()
            self.fixes[policy] = (
                (*fixes, SetLifetime(policy.lifetime)) if policy.lifetime else fixes
            )

        causes = [cause for cause in CAUSES.values() if cause.name != "parallel_race"]
        fresh = Case(case.app, case.catalog, case.requests)
        _, taken = choose(fresh, causes, self.trial, only_markers=True)
        self.tried = [*self.fixes.values(), fixes_of(taken)]
        self.fixes[BEST] = min(self.tried, key=lambda each: round(self.trial.bill(each).total, 10))

    def extra(self, fixes: Fixes) -> float:
        """What the counted calls would cost more than they did."""
        would, did = (fsum(compress(self.trial.bill(f).costs, self.counted)) for f in (fixes, ()))
        return would - did
