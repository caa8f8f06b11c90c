"""What the causes about the place of a marker have in common: the paths that they name."""

from coldspot.fixes import mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix
from coldspot.fixes.markers import MarkLast
from coldspot.link.steps import Step, layout_of


def last_marker(step: Step) -> str | None:
    layout = step.body and step.body.layout
    return layout.path(layout.markers[-1].end - 1) if layout and layout.markers else None


def writer_of(step: Step) -> Step:
    """The call whose entry this one should have read."""
    body = step.body
    return body.closest if body and body.continues and body.closest else step


def writers_last_marker(step: Step) -> str | None:
    return last_marker(writer_of(step))


def wanted_marker(fix: Fix, step: Step) -> str | None:
    """The block that this fix marks, in the call whose entry `step` should have read."""
    if step.body is None:
        return None
    draft = Draft(layout_of(writer_of(step) if isinstance(fix, MarkLast) else step))
    marking = mark(draft, [fix])
    added = marking.purposes or marking.markers
    return draft.path(max(added)) if added else None
