"""Word each fault's advice from the very fixes that were priced."""

from collections.abc import Iterator, Sequence
from itertools import islice

from coldspot.apis.spelling import sentence
from coldspot.causes.case import Fault, Remedy
from coldspot.engine.trial import Trial, fixes_of
from coldspot.fixes.advice import instructions
from coldspot.fixes.fix import Fix, Fixes
from coldspot.fixes.moving import MoveText, binds_thinking
from coldspot.link.steps import Step, layout_of
from coldspot.model.report import RISKS

EXAMPLES = 200
"""Requests from which the steps are gathered. Some, such as a bridge, only a few requests need."""
_BOUND = "Do so in new conversations only: this model rejects thinking whose prefix was edited."


def word_advice(trial: Trial, offered: Sequence[Remedy], taken: Sequence[Remedy]) -> None:
    content = tuple(fix for fix in fixes_of(taken) if fix.edits_content)
    for fault in dict.fromkeys(remedy.fault for remedy in (*taken, *offered)):
        if fault.fixes:
            _word(trial, fault, fault.fixes, content)
        elif fault.breaks:  # Its fix does not pay on this log, but `check` fails on it.
            first = next(remedy for remedy in offered if remedy.fault is fault)
            _word(trial, fault, first.fixes, ())


def _word(trial: Trial, fault: Fault, fixes: Fixes, content: Fixes) -> None:
    edits_content = any(fix.edits_content for fix in fixes)
    # The paths in the advice are those of the request that the finding shows.
    shown = next((share.step for share in fault.shares if share.missed), trial.steps[0])
    sentences = [fault.advice, *(_advice(fix, shown) for fix in fixes)]
    if not edits_content:
        sentences += marker_steps(trial, fixes, content, shown)
    elif any(isinstance(fix, MoveText) for fix in fixes):
        sentences += marker_steps(trial, fixes, (), shown)
    if edits_content and fault.cause != "setting_changed" and binds_thinking(trial.sent):
        sentences.append(_BOUND)
    fault.advice = " ".join(dict.fromkeys(filter(None, sentences)))
    fault.risk = max((fix.quality_risk for fix in fixes), key=RISKS.index)


def _advice(fix: Fix, shown: Step) -> str:
    if isinstance(fix, MoveText):
        return fix.advice.replace("{end}", fix.end(layout_of(shown)))
    return fix.advice


def marker_steps(
    trial: Trial, fixes: Fixes, given: Fixes = (), shown: Step | None = None
) -> Iterator[str]:
    """What these fixes do to the markers, beyond what the `given` ones do."""
    said = set(_topics(trial, given)) if given else set()
    for topic, words in _topics(trial, given + fixes, shown).items():
        if topic not in said:
            yield sentence(words)


def _topics(trial: Trial, fixes: Fixes, shown: Step | None = None) -> dict[str, str]:
    changed = (each for each in trial.markings(fixes) if each.draft.is_remarked)
    found: dict[str, str] = {}
    for marking in sorted(islice(changed, EXAMPLES), key=lambda each: each.draft.step is not shown):
        for topic, words in instructions(marking):
            found.setdefault(topic, words)
    return found
