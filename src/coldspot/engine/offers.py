"""An offer is one option of one fault. A decision says which offer fills a slot."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from coldspot.causes.fault import IDLE_TIME, AtPath, Fault, Option
from coldspot.fixes.fix import Fixes
from coldspot.remedies.remedy import Remedy, fixes_of

REWRITES = -1
"""The first turn."""


class Offer(Struct, frozen=True, eq=False):
    fault: Fault
    option: Option
    slot: str
    name: str
    """With the slot, it names the same offer among any calls of the app."""
    turn: int = REWRITES
    """The rewrites come first. Any other offer has its cause's position in `CAUSES`."""


Offers = tuple[Offer, ...]


def offers_of(faults: Iterable[Fault], turn: int = REWRITES) -> Offers:
    """Their options. One that several faults hold is offered once, by the first."""
    offers, names = dict[Option, Offer](), Counter[tuple[str, str]]()
    for fault in faults:
        for option in (each for each in fault.options if each not in offers):
            parts = option.remedy.fixes or [option.remedy]
            kind = option.name or " ".join(type(each).__name__ for each in parts)
            slot = option.slot or f"{fault.cause} {fault.place} {kind}"
            names[slot, kind] += 1
            name = f"{fault.cause} {kind} {names[slot, kind]}"
            slot = slot if option.slot else f"{slot} {name}"
            offers[option] = Offer(fault, option, slot, name, turn)
    return tuple(offers.values())


def by_slot(offers: Iterable[Offer]) -> dict[str, list[Offer]]:
    slots = defaultdict(list)
    for offer in offers:
        slots[offer.slot].append(offer)
    return slots


def remedies(offers: Iterable[Offer]) -> list[Remedy]:
    return [offer.option.remedy for offer in offers]


def fixes(offers: Iterable[Offer]) -> Fixes:
    return fixes_of(remedies(offers))


def without_calls(offer: Offer, remedy: Remedy) -> Offer:
    """The offer with this remedy, and with nothing of the calls that it was found on."""
    locate = offer.fault.locate if isinstance(offer.fault.locate, AtPath) else None
    fault = replace(offer.fault, options=(), misses=(), breaks=(), edits=frozenset(), locate=locate)
    return replace(offer, fault=fault, option=replace(offer.option, remedy=remedy, misses=()))


class Decision(NamedTuple):
    """How one slot of an app was filled. It holds none of the calls that this was chosen on."""

    name: str | None
    """None: no offer paid."""
    carried: Offer | None = None
    """The offer itself, where its remedy suits any calls. It costs also where it mends nothing."""
    turn: int = REWRITES
    rivals: tuple["Decision", ...] = ()
    """The others that every batch is to price, so that their sums can overrule this one."""
    needs: Sequence[tuple[str, str]] | None = None
    """For a rewrite: the faults that must be fixed with it, by cause and place."""

    @classmethod
    def to_take(cls, offer: Offer) -> "Decision":
        remedy = offer.option.remedy
        bare = without_calls(offer, remedy) if remedy.suits_any_calls else None
        return cls(offer.name, bare, offer.turn)

    def among(self, offers: Sequence[Offer]) -> Offers:
        """The one of a slot's offers that was decided on, if it is there."""
        own = next((offer for offer in offers if offer.name == self.name), None)
        if own and self.carried and own.slot == IDLE_TIME:  # It is one fault's in every batch.
            option = replace(self.carried.option, misses=own.option.misses)
            own = replace(self.carried, option=option)
        elif own and self.carried:
            own = replace(own, option=replace(own.option, remedy=self.carried.option.remedy))
        return (own,) if own else ()


Decisions = Mapping[str, Decision]
"""Of one app, by slot. A slot that is not here was not offered, and is still open."""


def carried(decided: Decisions, taken: Offers, turn: int) -> Offers:
    """The offers of this turn that were decided on, and that no cause has made here."""
    filled = {offer.slot for offer in taken}
    due = (each for slot, each in decided.items() if slot not in filled)
    return tuple(each.carried for each in due if each.carried and each.turn == turn)
