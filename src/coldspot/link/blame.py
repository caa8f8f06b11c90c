"""Tell a client's faults from the differences that any healthy traffic has."""

from collections.abc import Sequence

from coldspot.link.align import common_head
from coldspot.link.difference import Difference
from coldspot.link.edits import Edit, How, What
from coldspot.link.first_edit import by_provider
from coldspot.link.layout import Layout, size_of
from coldspot.link.loose import LooseBody
from coldspot.link.stamps import STAMP

MATERIAL = 1000
"""Characters that must repeat behind a difference, where that is the only sign of a fault."""
COMPACTED = 2 / 3
"""A history that shrinks to this share of its size was compacted, and not just edited."""
_CUTS = (What.REWRITTEN, What.TRIMMED)


def is_other_job(found: Difference) -> bool:
    """Another model with another brief, such as one that writes a title for the conversation."""
    subjects = {edit.subject for edit in found.edits if not edit.alike}
    return "model" in subjects and bool(subjects & {"tools", "system"})


def blame(body: LooseBody, found: Difference, before: Layout) -> None:
    """Give a body the edits that count."""
    after, parting = body.layout, found.parting
    body.excused = after.call.clues.compacted
    # Siblings part at a block, unless most of that block repeats behind what differs.
    if parting and parting.what is What.TEXT and _counts(parting, parting.behind, True):
        found.edits, parting = [*found.edits, parting], None
    if not found.edits:
        return
    edits = [edit for edit in found.edits if not by_provider(edit, before)]
    body.excused |= len(edits) < len(found.edits)
    if before.rules.uses_markers != after.rules.uses_markers:
        body.excused, edits = True, []
    elif not found.continues:
        edits = _between_siblings(edits, parting, before, after)
    elif any(edit.what is What.TOOLS and edit.how is How.OTHER for edit in edits):
        # Another agent takes the conversation over. Its brief comes with its tools.
        for edit in edits:
            if edit.subject == "system" and not edit.alike:
                edit.what = What.TOOLS
    body.edits = _without_passing_changes(edits, before, found.continues)
    body.compacted = found.continues and _compacts(body.edits, before, after)


def _without_passing_changes(edits: list[Edit], before: Layout, continues: bool) -> list[Edit]:
    """Behind the last marker and the last reply, a change matters only if much repeats there."""
    settled, reply = before.marked, before.last_reply()
    if (note := _closing_note(edits, before)) < len(before.blocks):
        return [edit for edit in edits if edit.old < note]
    if continues and reply < len(before.blocks):
        settled = max(settled, reply)
    changed = sum(edit.changed for edit in edits if edit.old >= settled)
    unmarked = sum(map(size_of, before.blocks[settled:]))
    if continues and unmarked - changed >= max(changed, MATERIAL):
        return edits
    return [edit for edit in edits if edit.old < settled]


def _closing_note(edits: list[Edit], before: Layout) -> int:
    """Where text begins that ended the prompt and is gone, if all before it is cached anyway."""
    gone = {edit.old for edit in edits if edit.subject == "text" and not edit.added}
    start = len(before.blocks)
    while start - 1 in gone:
        start -= 1
    ends = {marker.end for marker in before.markers}
    if any(edit.old == start - 1 and _is_cut_short(edit) for edit in edits):
        # The note was a part of the last block, so no marker can stand between the two.
        before_it = {before.markable(start - 1), _last_text(before, start - 1)}
        if before.rules.best_effort or (ends & before_it and start not in ends):
            return start - 1
    is_marked = before.rules.implicit and start in ends
    return start if before.rules.best_effort or is_marked else len(before.blocks)


def _is_cut_short(edit: Edit) -> bool:
    return edit.what is What.REMOVED and bool(edit.added) and not edit.behind


def _last_text(layout: Layout, end: int) -> int:
    """Where the blocks before `end` stop, without the calls to tools, which may take no marker."""
    while layout.blocks[end - 1].kind == "tool_use":
        end -= 1
    return end


def _between_siblings(
    edits: Sequence[Edit], parting: Edit | None, before: Layout, after: Layout
) -> list[Edit]:
    """Siblings are meant to differ. An edit counts only if more repeats behind it than changed."""
    old = before.blocks

    def shared_start(edit: Edit | None) -> int:
        if edit is None or not (edit.added and edit.removed):
            return 0
        return common_head(old[edit.old].text, after.blocks[edit.new].text)

    kept: list[Edit] = []
    parted = parting.old if parting else len(old)
    following, behind = parted, shared_start(parting)
    for edit in reversed(edits):
        behind += sum(map(size_of, old[edit.old + edit.removed : following]))
        following = edit.old
        repeated = behind + edit.behind
        if _counts(edit, repeated, parted > before.messages) or _hides_brief(edit, repeated, after):
            kept.append(edit)
            if edit.removed:
                behind += max(0, old[edit.old].size - edit.changed)
        else:
            kept, behind, parted = [], shared_start(edit), edit.old
    same_question = (
        parted == len(old) or sum(map(size_of, old[before.messages : parted])) >= MATERIAL
    )
    for edit in kept:
        if edit.what in (What.TOOLS, What.SETTING) and edit.how is How.OTHER:
            edit.alike = same_question
    return kept[::-1]


def _counts(edit: Edit, behind: int, same_brief: bool) -> bool:
    """Whether an edit between siblings is a fault, with so many characters repeated behind it."""
    if edit.what in (What.TOOL_ORDER, What.KEY_ORDER):
        return True
    if edit.subject in ("tools", "system") and edit.how is not How.OTHER:
        return True
    if edit.what in (What.TOOLS, What.SETTING):
        return same_brief and behind > 2 * edit.changed and edit.subject not in ("model", "scope")
    if edit.subject == "system" and edit.alike and edit.changed <= STAMP:
        return True
    return edit.what is What.TEXT and behind > max(edit.changed, MATERIAL)


def _hides_brief(edit: Edit, behind: int, layout: Layout) -> bool:
    """However much of a system prompt changes, what repeats behind may be an entry of its own."""
    return (
        edit.subject == "system" and behind >= layout.rules.minimum * layout.rules.chars_per_token
    )


def _compacts(edits: Sequence[Edit], before: Layout, after: Layout) -> bool:
    """Whether the history shrank much, or gave way to a summary."""
    if not cuts_history(edits):
        return False
    was = sum(map(size_of, before.blocks[before.messages :]))
    now = sum(map(size_of, after.blocks[after.messages : after.last_reply()]))
    return now <= COMPACTED * was or summarises(edits)


def summarises(edits: Sequence[Edit]) -> bool:
    return any(edit.subject == "turns" and edit.added for edit in edits)


def cuts_history(edits: Sequence[Edit]) -> bool:
    return any(edit.what in _CUTS and edit.how is How.OTHER for edit in edits)
