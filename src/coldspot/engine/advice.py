"""Word each fault's advice from the very fixes that were priced."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter

from coldspot.apis.spelling import sentence
from coldspot.causes.case import Fault, Remedy
from coldspot.engine.trial import Trial, fixes_of
from coldspot.fixes.advice import instructions
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fixes
from coldspot.fixes.moving import MoveText
from coldspot.link.layout import holds_bound_thinking
from coldspot.link.steps import Step, layout_of

EXAMPLES = 200
"""Requests from which the steps are gathered. Some, such as a bridge, only a few requests need."""
_BOUND = "Do so in new conversations only: this model rejects thinking whose prefix was edited."


def word_advice(trial: Trial, offered: Sequence[Remedy], taken: Sequence[Remedy]) -> None:
    for fault in dict.fromkeys(remedy.fault for remedy in (*taken, *offered)):
        fixes, beside = fault.fixes, fixes_of(taken)
        fault.lead = fault.advice
        if not fixes and fault.breaks:  # Its fix does not pay on this log, but `check` fails on it.
            fixes = beside = next(remedy for remedy in offered if remedy.fault is fault).fixes
        if fixes:
            fault.advice, fault.risk = (
                advice(trial, fault, fixes, beside),
                trial.risk(fixes, beside),
            )


def advice(trial: Trial, fault: Fault, fixes: Fixes, beside: Fixes) -> str:
    """What to do for these fixes of a fault. `beside` are all that are made in its app."""
    edits_content = any(fix.edits_content for fix in fixes)
    # The paths in the advice are those of the request that the finding shows.
    shown = next((share.step for share in fault.shares if share.missed), trial.steps[0])
    shown = shown if shown.body else trial.steps[0]
    sentences = [fault.lead, *(fix.advice_for(Draft(layout_of(shown))) for fix in fixes)]
    sentences += _own_marker_steps(trial, fixes, beside, shown)
    layouts = (request.layout for request in trial.sent)
    if (
        edits_content
        and fault.cause != "setting_changed"
        and any(map(holds_bound_thinking, layouts))
    ):
        sentences.append(_BOUND)
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _own_marker_steps(trial: Trial, fixes: Fixes, beside: Fixes, shown: Step) -> Iterator[str]:
    """Of all that is done to the markers, the steps that first appear with one of these fixes."""
    if all(fix.edits_content and not isinstance(fix, MoveText) for fix in fixes):
        return
    ordered = tuple(sorted(beside, key=attrgetter("stage")))
    own = set[str]()
    for at, fix in enumerate(ordered):
        if fix in fixes:
            own |= _topics(trial, ordered[: at + 1]).keys() - _topics(trial, ordered[:at]).keys()
    for topic, words in _topics(trial, beside, shown).items():
        if topic in own:
            yield sentence(words)


def marker_steps(
    trial: Trial, fixes: Fixes, given: Fixes = (), shown: Step | None = None
) -> Iterator[str]:
    """What these fixes do to the markers, beyond what the `given` ones do."""
    said = set(_topics(trial, given)) if given else set()
    for topic, words in _topics(trial, given + fixes, shown).items():
        if topic not in said:
            yield sentence(words)


def _topics(trial: Trial, fixes: Fixes, shown: Step | None = None) -> dict[str, str]:
    if not fixes:
        return {}
    changed = (each for each in trial.markings(fixes) if each.draft.is_remarked)
    found: dict[str, str] = {}
    for marking in sorted(islice(changed, EXAMPLES), key=lambda each: each.draft.step is not shown):
        for topic, words in instructions(marking):
            found.setdefault(topic, words)
    return found
