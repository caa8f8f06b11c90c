"""One set of fixes for an app whose batches have each learnt their own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.engine.offers import Offer, without_calls
from coldspot.engine.shares import FaultKey
from coldspot.fixes.file import is_rule
from coldspot.fixes.fix import Fixes
from coldspot.remedies.remedy import Rewrites


class FilledSlot(NamedTuple):
    """An offer that was made in some calls. It holds none of them."""

    offer: Offer
    """It has no fixes where those are tables of the calls. Other calls then need their own."""
    is_late: bool
    """It is priced on top of the rewrites."""
    worth: float
    """What its fault's fixes save on those calls."""

    @classmethod
    def of(cls, offer: Offer, is_late: bool, worth: float) -> "FilledSlot":
        remedy = offer.option.remedy
        if not remedy.suits_any_calls:
            remedy = Rewrites(remedy.fixes if all(map(is_rule, remedy.fixes)) else ())
        return cls(without_calls(offer, remedy), is_late, worth)

    @property
    def fixes(self) -> Fixes:
        return self.offer.option.remedy.fixes

    @property
    def terms(self) -> tuple[str, FaultKey, str]:
        """Equal for two that do the same for the same fault."""
        return self.offer.slot, self.offer.fault.key, repr(self.fixes)


def agree(batches: Iterable[Sequence[FilledSlot]]) -> list[FilledSlot]:
    """For each slot, the offer that saves most in all. A fault whose fixes lose gets none."""
    rivals: dict[str, list[FilledSlot]] = defaultdict(list)
    worths: dict[FaultKey, float] = defaultdict(float)
    for batch in batches:
        for filled in batch:
            rivals[filled.offer.slot].append(filled)
        for key, worth in {each.offer.fault.key: each.worth for each in batch}.items():
            worths[key] += worth
    return [best for best in map(_best, rivals.values()) if worths[best.offer.fault.key] > 0]


def _best(rivals: Sequence[FilledSlot]) -> FilledSlot:
    """The one that saves most, widened to the places that only the others have learnt."""
    by_terms = {each.terms: each for each in reversed(rivals)}
    worths = Counter[tuple[str, FaultKey, str]]()
    for each in rivals:
        worths.update({each.terms: each.worth})
    best, *others = (by_terms[terms] for terms, _ in worths.most_common())
    fixes = best.fixes
    for other in (fix for each in others for fix in each.fixes):
        fixes = tuple(fix.widened(other) for fix in fixes)
    if fixes == best.fixes:
        return best
    option = replace(best.offer.option, remedy=Rewrites(fixes))
    return best._replace(offer=replace(best.offer, option=option))


def follows(made: Sequence[FilledSlot], agreed: Sequence[FilledSlot]) -> bool:
    """Whether a batch has made every rule that is agreed, and nothing that is not."""
    terms = {each.terms for each in made}
    return {each.terms for each in agreed if each.fixes} <= terms <= {e.terms for e in agreed}
