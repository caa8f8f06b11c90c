"""Of all the remedies that the causes offer, keep those that pay together."""

from collections.abc import Callable, Iterable, Sequence

from coldspot.causes.case import Case, Cause, Remedy
from coldspot.engine.trial import Trial, fixes_of
from coldspot.engine.voting import Remedies, vote
from coldspot.fixes.placement import Placement

FEWEST_TOKENS = 64
"""A broken conversation is reported if its fix saves the price of this much input."""
WORTH_TOKENS, WORTH_SHARE = 256, 0.02
"""Any other change must save this much, and this share of what the calls that it touches cost."""
MUCH_BETTER = 1.25
"""A larger remedy for the same fault is taken only if it saves this many times as much."""


def choose(
    case: Case,
    causes: Sequence[Cause],
    trial: Trial,
    only_markers: bool = False,
    allows: Callable[[Remedy], bool] = lambda _: True,
) -> tuple[Remedies, Remedies]:
    """The remedies that were offered, and those that are taken."""
    on_content = () if only_markers else tuple(r for c in causes for r in c.fix_content(case))
    on_content = tuple(filter(allows, on_content))
    content, rivals = _first_choices(on_content), on_content
    while True:
        placement = Placement(trial.requests(fixes_of(content)), splitting=not only_markers)
        on_markers = tuple(r for cause in causes for r in cause.fix_markers(case, placement))
        on_markers = tuple(filter(allows, on_markers))
        if only_markers:
            on_markers = tuple(r for r in on_markers if all(f.is_in_request for f in r.fixes))
        taken = content + _first_choices(each for each in on_markers if not each.is_instead)
        taken = prune(trial, _best_choices(trial, taken, rivals + on_markers))
        kept = tuple(remedy for remedy in taken if remedy in on_content)
        if kept == content:
            break
        content, rivals = kept, ()  # The markers were placed for other content.
    alone = [(remedy,) for remedy in on_markers if remedy.is_instead]
    best = min([(), taken, *alone], key=lambda each: _cost(trial, each))
    offered, best = on_content + on_markers, best if best == taken else prune(trial, best)
    return offered, vote(case, trial, offered, taken, best) if case.ballot.is_shared else best


def prune(trial: Trial, remedies: Remedies) -> Remedies:
    """Leave out each that is not worth its change. Of two with one effect, the smaller stays."""
    for remedy in sorted(remedies, key=_dispensability):
        without = tuple(each for each in remedies if each is not remedy)
        gain = _cost(trial, without) - _cost(trial, remedies)
        if gain < _worth(trial, remedy, remedies, without):
            remedies = without
    return remedies


def _dispensability(remedy: Remedy) -> int:
    """Conversations are meant to differ, so a marker is a better fix for them than an edit."""
    if not any(fix.edits_content for fix in remedy.fixes):
        return 1
    fault = remedy.fault
    is_doubtful = fault.cause in ("tools_changed", "setting_changed")
    return 0 if is_doubtful and not remedy.mends_conversations else 2


def _first_choices(remedies: Iterable[Remedy]) -> Remedies:
    firsts: dict[object, Remedy] = {}
    for remedy in remedies:
        firsts.setdefault(remedy.choice or remedy, remedy)
    return tuple(firsts.values())


def _best_choices(trial: Trial, taken: Remedies, offered: Remedies) -> Remedies:
    for other in offered:
        current = next(
            (each for each in taken if other.choice and each.choice == other.choice), None
        )
        if current is None or current is other:
            continue
        swapped = tuple(other if each is current else each for each in taken)
        now, then = _cost(trial, taken), _cost(trial, swapped)
        if then < now and any(f.edits_content or not f.is_in_request for f in other.fixes):
            neither = _cost(trial, tuple(each for each in taken if each is not current))
            if neither - then < MUCH_BETTER * (neither - now):
                continue
        if then < now - 1e-12:
            taken = swapped
    return taken


def _cost(trial: Trial, remedies: Remedies) -> float:
    return trial.bill(fixes_of(remedies)).total


def _worth(trial: Trial, remedy: Remedy, remedies: Remedies, without: Remedies) -> float:
    price = trial.steps[0].prices.input
    if remedy.mends_conversations:
        return FEWEST_TOKENS * price
    costs = zip(
        trial.bill(fixes_of(remedies)).costs, trial.bill(fixes_of(without)).costs, strict=True
    )
    touched = sum(before for after, before in costs if after != before)
    return max(WORTH_TOKENS * price, WORTH_SHARE * touched)
