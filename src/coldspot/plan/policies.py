"""The policies, as switches on the same trial that `report` uses for its marker repairs."""

from collections.abc import Collection, Sequence
from itertools import compress
from math import fsum
from typing import NamedTuple

from coldspot.cache.placement import NO_MARKERS, Change, Placement
from coldspot.cache.request import Mark, Request
from coldspot.cache.traffic import Traffic
from coldspot.compare.rendering import markable
from coldspot.diagnose.content.lifetimes import worth_trying
from coldspot.diagnose.content.trial import NOTHING, Switches, Trial
from coldspot.providers import Rules


class Policy(NamedTuple):
    label: str
    markers: tuple[str, ...] | None
    """The moves that replace the request's own markers. None keeps those."""
    lifetime: str
    description: str

    def name(self, rules: Collection[Rules]) -> str:
        if self.lifetime in ("", "mixed"):
            return f"{self.label}, {self.lifetime}".rstrip(", ")
        lifetimes = [getattr(each, self.lifetime) for each in rules if each.max_markers]
        return f"{self.label}, {'/'.join(sorted({each.name for each in lifetimes if each}))}"

    def applies(self, bodies: bool, two_lifetimes: bool) -> bool:
        if self.markers:
            return bodies and (two_lifetimes or self.lifetime in ("", "short"))
        return two_lifetimes or not self.lifetime

    @property
    def switches(self) -> Switches:
        moves = () if self.markers is None else ("off", *self.markers)
        lifetime = [("lifetime", self.lifetime)] * bool(self.lifetime)
        return frozenset([*(("markers", move) for move in moves), *lifetime])


AS_SENT = Policy("as sent", None, "", "The markers and lifetimes that the requests have.")
NO_CACHING = Policy("no caching", (), "", "No marker at all.")
BEST = Policy("best placement", ("best",), "", "The best markers found for each family of calls.")
_PLACES = {
    "as sent": (None, "The markers that the requests have"),
    "automatic marker": (("last",), "One marker on the last block"),
    "shared prefix": (("shared",), "One marker where the calls part"),
    "both markers": (("shared", "last"), "Markers on the shared prefix and on the last block"),
}
# Of two that cost the same, the earlier is the better advice.
POLICIES = [
    AS_SENT,
    NO_CACHING,
    *(
        Policy(label, moves, lifetime, f"{words}, with the {lifetime} lifetime.")
        for label, (moves, words) in _PLACES.items()
        for lifetime in ("short", "long")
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
    """One family under each policy."""

    def __init__(self, traffic: Traffic, numbers: Sequence[int]) -> None:
        self.traffic, self.trial = traffic, Trial(traffic, numbers)
        requests = [r for r in self.trial.requests(NOTHING) if r.rules.cache == "markers"]
        placement = Placement(requests, traffic.links, splitting=False)
        moves = placement.moves()
        found = frozenset(("markers", move) for move in moves)
        moves["off"] = {r.number: NO_MARKERS for r in requests}
        moves["last"] = {r.number: Change(_at(r, len(r.blocks))) for r in requests}
        moves["shared"] = {
            r.number: Change(placement.forks.get(r.number) or _at(r, r.messages)) for r in requests
        }
        self.trial.use(moves)

        self.tried = [policy.switches for policy in POLICIES[:-1]]
        for lifetime in ("", "short", *worth_trying(traffic, numbers)):
            given = Policy("", None, lifetime, "").switches
            self.tried += self.trial.prune(found | given, given), found | given
        self._best = min(self.tried, key=lambda on: round(self.trial.bill(on).total, 10))

    def switches(self, policy: Policy) -> Switches:
        return self._best if policy == BEST else policy.switches

    def requests(self, policy: Policy) -> list[Request]:
        return self.trial.requests(self.switches(policy))

    def extra(self, policy: Policy, counted: Sequence[bool]) -> float:
        return self.extra_of(self.switches(policy), counted)

    def extra_of(self, on: Switches, counted: Sequence[bool]) -> float:
        """What the counted calls would cost more than they did."""
        would, did = (fsum(compress(self.trial.bill(s).costs, counted)) for s in (on, NOTHING))
        return would - did


def _at(request: Request, end: int) -> tuple[Mark, ...]:
    end = markable(request.blocks, end, request.rules)
    return (Mark(end),) if end else ()
