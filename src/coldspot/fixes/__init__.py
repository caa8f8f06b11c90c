"""A fix is a rule, as data, that gives a request's rewrites.

The same rewrites are priced on the prompt, put into words, and written into the request's body.
"""

from collections.abc import Sequence
from operator import attrgetter

from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix
from coldspot.fixes.history import KeepHistory, keep_moved_text, restore_history
from coldspot.fixes.marking import Marking
from coldspot.fixes.moving import MoveText


def edit(draft: Draft, fixes: Sequence[Fix]) -> list[Fix]:
    """Rewrite the draft's content. Gives the fixes that may have had a part in that."""
    keeping = [fix for fix in fixes if isinstance(fix, KeepHistory)]
    staying = [fix for fix in fixes if isinstance(fix, MoveText) and fix.stays]
    acted: list[Fix] = [*keeping, *staying]
    restore_history(draft, keeping)
    for fix in sorted(fixes, key=attrgetter("stage")):
        before = draft.changes
        fix.edit(draft)
        if draft.changes != before:
            acted.append(fix)
    if staying:
        keep_moved_text(draft)
    return acted


def mark(draft: Draft, fixes: Sequence[Fix]) -> Marking:
    """Rewrite the draft's markers, once its content is final."""
    marking = Marking(draft)
    if draft.rules.uses_markers:
        for fix in sorted(fixes, key=attrgetter("stage")):
            fix.mark(marking)
        marking.settle()
    return marking
