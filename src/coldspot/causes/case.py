"""What a cause is, and what it is given: one app's traffic and misses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from coldspot.caches.misses import Miss, Sign
from coldspot.caches.request import Request
from coldspot.causes.fault import Fault
from coldspot.fixes.placement import Placement
from coldspot.link.steps import App, Sender
from coldspot.model.columns import Column, Flags
from coldspot.model.report import Risk
from coldspot.remedies.traffic import Traffic

Found = TypeVar("Found")


class Case(Struct, frozen=True):
    traffic: Traffic
    limit: Risk
    """The highest risk that a rewrite may have."""
    misses: Mapping[Sign, Sequence[Miss]]
    hits: Flags
    """The calls that read an intact prefix."""
    short_by: Column
    """The few tokens by which each of those fell short."""
    claimed: Flags
    """The calls whose loss an earlier cause has taken."""
    found: dict[object, Any] = {}

    @property
    def app(self) -> App:
        return self.traffic.app

    @property
    def requests(self) -> Sequence[Request]:
        """Its calls that have bodies, as they were sent."""
        return self.traffic.requests

    def unclaimed(self, *signs: Sign) -> list[Miss]:
        misses = (miss for sign in signs for miss in self.misses[sign])
        return [miss for miss in misses if not self.claimed[miss.step.row]]

    def once(self, search: Callable[["Case"], Found]) -> Found:
        """What a search finds, kept for the next cause that asks."""
        if search not in self.found:
            self.found[search] = search(self)
        found: Found = self.found[search]
        return found


def by_sender(misses: Iterable[Miss]) -> dict[Sender, list[Miss]]:
    found = defaultdict(list)
    for miss in misses:
        found[miss.step.sender].append(miss)
    return found


def _nothing(*_: object) -> tuple[()]:
    return ()


class Cause(Struct, frozen=True):
    """Its three searches each return faults, and come in this order."""

    name: str
    risk: Risk
    """How much its advice changes what the model sees, where no rewrite says so."""
    in_content: Callable[[Case], Iterable[Fault]] = _nothing
    """In the bodies as they were sent."""
    in_markers: Callable[[Case, Placement], Iterable[Fault]] = _nothing
    """In where their markers stand, once their content is rewritten."""
    in_misses: Callable[[Case], Iterable[Fault]] = _nothing
    """In the misses that those rewrites leave, and in those that counts show."""
    is_premium: bool = False
    """It overpays for a write. That is no miss: the cache may have served the call."""
    needs_every_call: bool = False
    """A sample of an app's calls cannot show it."""
    action: str = "Make this fix"
    """What to do, in a few words that hold for all its faults. They stand beside the bill."""
    action_with: Mapping[str, str] = {}
    """Other words for a remedy of another kind, by the name of a figure that it reports."""
