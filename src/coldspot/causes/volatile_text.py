"""Text that changes from call to call stands before text that does not."""

from collections.abc import Sequence

from coldspot.causes.case import Case, Edited
from coldspot.causes.edited import Options, edit_cause, keep, versions
from coldspot.fixes.fix import Section
from coldspot.fixes.moving import ways_to_move
from coldspot.fixes.spans import Pair, Version
from coldspot.fixes.spelling import DropBillingLine
from coldspot.link.layout import Layout
from coldspot.link.steps import body_of, layout_of

_ABSENT = Version("", 0, 0)


def _title(edited: Edited) -> str:
    if _is_billing_line(edited):
        return "Claude Code's billing line changes on every call, in {path}"
    return {
        "system": "Text changes from call to call in {path}",
        "system text": "Much of the system prompt changes, in {path}",
    }.get(edited.edit.place, "Text changes amid the history, in {path}")


def _options(case: Case, edited: Sequence[Edited]) -> Options:
    first = (DropBillingLine(),) if any(map(_is_billing_line, edited)) else ()
    movable = [each for each in edited if _is_movable(each)]
    pairs = list(dict.fromkeys(map(_versions, movable)))
    moves = list(ways_to_move(_section(movable), pairs, case.requests)) if pairs else []
    yield from ((*first, move) for move in moves)
    if first and not moves:
        yield first
    yield from keep(edited, "Send {path} as it was first sent, and append what is new.", "review")


def _is_billing_line(edited: Edited) -> bool:
    return any(each and each.kind == "billing" for each in versions(edited))


def _is_movable(edited: Edited) -> bool:
    """A tool's result and the model's own words stay where they are."""
    blocks = filter(None, versions(edited))
    return all(each.kind == "text" and each.role != "assistant" for each in blocks)


def _section(edited: Sequence[Edited]) -> Section:
    if edited[0].edit.subject == "system":
        return "system"
    for step, edit in edited:
        before = layout_of(body_of(step).closest)
        if before.last_reply(edit.old) < len(before.blocks):
            return "messages"
    return "opening"


def _versions(edited: Edited) -> Pair:
    step, edit = edited
    was = _version(layout_of(body_of(step).closest), edit.old) if edit.removed else _ABSENT
    now = _version(layout_of(step), edit.new) if edit.added else _ABSENT
    return Pair(was, now, bool(step.previous))


def _version(layout: Layout, place: int) -> Version:
    in_system = place < layout.messages
    start = layout.index(layout.system if in_system else layout.messages)
    blocks = layout.messages - layout.system - 1 if in_system else 0
    return Version(layout.blocks[place].text, layout.index(place) - start, blocks)


CAUSE = edit_cause("volatile_text", "low", _title, _options)
