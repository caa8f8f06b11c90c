"""What every remedy has."""

from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from typing import ClassVar

from msgspec import Struct

from coldspot.fixes.fix import Fixes
from coldspot.model.columns import Column
from coldspot.remedies.bill import Bill
from coldspot.remedies.traffic import Traffic


class Order(IntEnum):
    """The order in which remedies apply, by what they change."""

    CONTENT = auto()
    MARKERS = auto()
    LIFETIME = auto()
    IDLE_TIME = auto()


class Remedy(Struct, frozen=True, eq=False):
    """One thing that a client could do otherwise.

    Bodies are rewritten by its `fixes`, and replayed. What no body shows, it does in `apply`.
    """

    order: ClassVar[Order] = Order.CONTENT

    @property
    def fixes(self) -> Fixes:
        return ()

    @property
    def suits_any_calls(self) -> bool:
        """Whether it holds nothing of the calls that it was found on, and can go to others."""
        return False

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        """The bill that is left of one that the remedies before it gave."""
        return bill

    def figures(self, traffic: Traffic, bill: Bill) -> Mapping[str, Column]:
        """How its saving on that bill comes about, for a finding's `detail`."""
        return {}


class Rewrites(Remedy, frozen=True):
    """Fixes to requests, which are tried together."""

    made: Fixes

    @property
    def fixes(self) -> Fixes:
        return self.made

    @property
    def suits_any_calls(self) -> bool:
        return not any(fix.edits_content for fix in self.made)


def fixes_of(remedies: Iterable[Remedy]) -> Fixes:
    return tuple(fix for remedy in remedies for fix in remedy.fixes)
