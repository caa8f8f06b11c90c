"""Put a shard's choice of remedies on its app's ballot, and take those that were decided."""

from collections.abc import Iterator

from coldspot.causes.ballot import Offer, Option
from coldspot.causes.case import Case, Remedy, at_path
from coldspot.causes.marked import last_marker
from coldspot.engine.trial import Trial, fixes_of
from coldspot.fixes.fix import Stage
from coldspot.fixes.markers import MarkShared

INSTEAD = "instead of all others"

Remedies = tuple[Remedy, ...]


def vote(
    case: Case, trial: Trial, offered: Remedies, together: Remedies, best: Remedies
) -> Remedies:
    """This shard would take the `best`: those that pay `together`, or one instead of them."""
    ballot = case.ballot
    alone = tuple(remedy for remedy in best if remedy.is_instead)
    own = (*together, *alone) if alone else best
    taken = [remedy for remedy in own if _question(remedy) not in ballot.decided]
    ballot.taken |= dict.fromkeys(map(_question, offered))
    ballot.taken |= {_question(remedy): _option(remedy) for remedy in taken}
    ballot.taken |= ballot.decided
    taken += _decided(case, offered)
    # Fixes of one stage apply in the order in which they were offered.
    taken.sort(key=lambda remedy: offered.index(remedy) if remedy in offered else len(offered))

    def cost(remedies: Remedies) -> float:
        return trial.bill(fixes_of(remedies)).total

    alone = tuple(remedy for remedy in taken if remedy.is_instead)
    together = tuple(remedy for remedy in taken if not remedy.is_instead)
    for remedy in taken:
        others = tuple(each for each in together if each is not remedy)
        gain = cost(others) - cost(alone if remedy.is_instead else together)
        ballot.gains[_question(remedy), _option(remedy).name] = gain
    return alone or together


def _question(remedy: Remedy) -> str:
    """Equal for remedies that are rivals. Each shard may blame another cause for one marker."""
    fix = remedy.fixes[0]
    if remedy.is_instead:
        return INSTEAD
    if isinstance(fix, MarkShared):
        return f"mark {fix.section} {fix.count}"
    return remedy.choice or type(fix).__name__


def _option(remedy: Remedy) -> Option:
    fault, fixes = remedy.fault, remedy.fixes
    if any(fix.stage is Stage.RESTORE for fix in fixes):  # It lists one shard's conversations.
        return Option(" ".join(type(fix).__name__ for fix in fixes))
    words = fault.cause, fault.place, fault.title, fault.advice
    return Option(repr(fixes), Offer(*words, fixes, remedy.choice, remedy.is_instead))


def _decided(case: Case, offered: Remedies) -> Iterator[Remedy]:
    for question, option in case.ballot.decided.items():
        if option is None:
            continue
        rivals = [remedy for remedy in offered if _question(remedy) == question]
        if same := [remedy for remedy in rivals if _option(remedy).name == option.name]:
            yield same[0]
        elif offer := option.offer:
            fault = case.fault(offer.cause, offer.place, offer.title, offer.advice)
            fault.locate = fault.locate or at_path(offer.cause, last_marker)
            yield Remedy(fault, offer.fixes, offer.choice, is_instead=offer.is_instead)
