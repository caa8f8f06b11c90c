"""The policies, as sets of the same remedies that `report` prices."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from coldspot.engine.choice import choose_rewrites
from coldspot.engine.diagnosis import causes_for, trial_on_a_sample
from coldspot.engine.misses import case_as_sent
from coldspot.engine.offers import Offer, remedies
from coldspot.engine.verdicts import AppVerdict
from coldspot.fixes.fix import Fixes
from coldspot.fixes.markers import MarkLast, MarkShared, SetLifetime, StopCaching
from coldspot.fixes.placement import Placement
from coldspot.providers import Rules
from coldspot.remedies.lifetime import ChangeLifetime
from coldspot.remedies.markers import NoCaching
from coldspot.remedies.remedy import Remedy, Rewrites
from coldspot.remedies.trial import Trial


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
_BEFORE_MESSAGES = [MarkShared("messages", 0)]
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


class Placements(NamedTuple):
    """Where an app's markers would stand. It holds none of the calls that this was learnt on."""

    shared: Sequence[MarkShared]
    best: Sequence[Remedy]


class AppPolicies:
    """One app's remedies under each policy."""

    def __init__(self, verdict: AppVerdict, learnt: Placements | None = None) -> None:
        """With nothing `learnt` on a sample, it learns on its own calls."""
        traffic = verdict.traffic
        self.app, self.trial = verdict.app, Trial(traffic)
        uses_markers = any(each.step.rules.uses_markers for each in traffic.requests)
        self.has_markers_to_place = uses_markers and not self.app.agent
        self.placements = learnt or self._learn()
        self.remedies = {policy: self._remedies(policy) for policy in POLICIES[:-1]}
        self.remedies[BEST] = [] if self.app.sampled else list(self.placements.best)
        if self.app.agent:  # Its one policy is its own settings, as the report advises them.
            settings = remedies(offer for offer in verdict.others if offer.option.is_setting)
            self.remedies |= {policy: settings for policy in POLICIES if policy.places}

    def _learn(self) -> Placements:
        if not self.has_markers_to_place:
            return Placements(_BEFORE_MESSAGES, [])
        shared = Placement(self.trial.traffic.requests, splitting=False).shared
        return Placements(shared or _BEFORE_MESSAGES, self._best_markers())

    def _remedies(self, policy: Policy) -> list[Remedy]:
        """Without a body, only the lifetime can be varied."""
        if policy is NO_CACHING:
            return [NoCaching(even_automatic=True)]
        if self.app.sampled:  # The calls that the log lacks would pay for any change.
            return []
        fixes: Fixes = ()
        if policy.places and self.has_markers_to_place:
            fixes = (StopCaching(),)
            fixes += tuple(self.placements.shared) if "shared" in policy.places else ()
            fixes += (MarkLast(),) if "last" in policy.places else ()
            fixes += (SetLifetime("mixed"),) if policy.lifetime == "mixed" else ()
        if policy.lifetime in _LIFETIMES:
            return [Rewrites(fixes), ChangeLifetime(long=policy.lifetime == "long")]
        return [Rewrites(fixes)]

    def _best_markers(self) -> list[Remedy]:
        def allows(offer: Offer) -> bool:
            return all(f.is_in_request and not f.needs_history for f in offer.option.remedy.fixes)

        case, causes = case_as_sent(self.trial.traffic), causes_for(self.app)
        trial = trial_on_a_sample(self.trial, ())
        return remedies(choose_rewrites(case, causes, trial, (), {}, allows, may_split=False).taken)
