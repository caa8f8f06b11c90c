"""A fix is a rule, as data, that gives a request's rewrites.

The same rewrites are priced on the prompt, put into words, and written into the request's body.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Stage
from coldspot.fixes.history import KeepHistory, keep_moved_text, restore_history
from coldspot.fixes.marking import Marking
from coldspot.fixes.moving import MoveText
from coldspot.model.report import Risk, exceeds


class Editing(NamedTuple):
    """What fixes did to one request's content."""

    made: dict[Fix, Risk]
    """Those that had a part in it, each with its risk there."""
    held_back: dict[Fix, Risk | None]
    """Those whose risk there is past the limit. None: the request cannot take it at any risk."""


def edit(draft: Draft, fixes: Sequence[Fix], limit: Risk = "review") -> Editing:
    """Rewrite the draft's content, as far as that is within the limit."""
    editing = Editing({}, {})
    keeping = [f for f in fixes if isinstance(f, KeepHistory) and not exceeds(f.least_risk, limit)]
    restore_history(draft, keeping)
    editing.made.update({fix: fix.least_risk for fix in keeping})
    for fix in sorted(fixes, key=_turn):
        risk = fix.risk_in(draft)
        if risk is None or exceeds(risk, limit):
            editing.held_back[fix] = risk
            continue
        before = draft.changes
        fix.edit(draft)
        if draft.changes != before:
            editing.made[fix] = risk
    staying = [fix for fix in fixes if isinstance(fix, MoveText) and fix.stays]
    if staying := [fix for fix in staying if fix not in editing.held_back]:
        keep_moved_text(draft)
        for fix in staying:
            editing.made.setdefault(fix, "none")
    return editing


def _turn(fix: Fix) -> tuple[Stage, bool]:
    """The system's text moves last, since no other may follow a closing system message."""
    return fix.stage, isinstance(fix, MoveText) and fix.section == "system"


def mark(draft: Draft, fixes: Sequence[Fix]) -> Marking:
    """Rewrite the draft's markers, once its content is final."""
    marking = Marking(draft)
    if draft.rules.uses_markers:
        for fix in sorted(fixes, key=attrgetter("stage")):
            fix.mark(marking)
        marking.settle()
    return marking
