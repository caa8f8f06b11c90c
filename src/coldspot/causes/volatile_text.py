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
_APPEND_THE_CHANGE = (
    "Keep {path} as it was when the conversation began, and append the change as a new message."
)


def _title(edited: Edited) -> str:
    if _is_billing_line(edited):
        return "Claude Code's billing line changes on every call, in {path}"
    if edited.edit.subject == "system" and _held_until(edited):
        return "The system prompt changes in mid-conversation, in {path}"
    return {
        "system": "Text changes from call to call in {path}",
        "system text": "Much of the system prompt changes, in {path}",
    }.get(edited.edit.place, "Text changes amid the history, in {path}")


def _options(case: Case, edited: Sequence[Edited]) -> Options:
    if _is_rebuilt_once(edited):
        yield from keep(edited, _APPEND_THE_CHANGE, "review")
    first = (DropBillingLine(),) if any(map(_is_billing_line, edited)) else ()
    movable = [each for each in edited if _is_movable(each)]
    pairs = list(dict.fromkeys(map(_versions, movable)))
    moves = list(ways_to_move(_section(movable), pairs, case.requests)) if pairs else []
    yield from ((*first, *fixes) for fixes in moves)
    if first and not moves:
        yield first
    yield from keep(edited, "Send {path} as it was first sent, and append what is new.", "review")


def _is_rebuilt_once(edited: Sequence[Edited]) -> bool:
    """Such as when a file of rules is saved. That is no text which must change on every call."""
    steps = {step for step, _ in edited}
    is_once = len(steps) == len({step.conversation for step in steps})
    return is_once and all(each.edit.subject == "system" and _held_until(each) for each in edited)


def _held_until(edited: Edited) -> bool:
    """Whether the two calls before it in its conversation had one system prompt."""
    before = edited.step.previous
    if not (before and before.previous and before.body):
        return False
    return all(edit.subject != "system" for edit in before.body.edits)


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
