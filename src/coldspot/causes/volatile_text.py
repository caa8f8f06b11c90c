"""Text that changes from call to call stands before text that does not."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import Fault
from coldspot.causes.shared.agents import tip
from coldspot.causes.shared.edited import EditCause, Edited, Ways, keep, versions
from coldspot.causes.shared.moves import Moves
from coldspot.fixes.fix import Section
from coldspot.fixes.spelling import DropBillingLine
from coldspot.link.edits import What
from coldspot.link.steps import App, body_of, layout_of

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


def _ways(case: Case, edited: Sequence[Edited]) -> Ways:
    if _is_rebuilt_once(edited):
        yield from keep(edited, _APPEND_THE_CHANGE, "review")
    first = (DropBillingLine(),) if any(map(_is_billing_line, edited)) else ()
    movable = [each for each in edited if _is_movable(each)]
    ways = []
    if movable:
        steps = list(dict.fromkeys(step for step, _ in movable))
        moves = Moves(_section(movable), steps, case.requests)
        ways = [*moves.best(), *(moves.safer() if case.limit != "review" else ())]
    yield from ((*first, *fixes) for fixes in ways or [()] if first or fixes)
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
    """Text of the system prompt or the opening. What stands in later turns is history."""
    step, edit = edited
    before = layout_of(body_of(step).closest)
    is_text = all(each.kind == "text" for each in versions(edited) if each)
    return is_text and before.last_reply(min(edit.old + 1, len(before.blocks))) == len(
        before.blocks
    )


def _section(edited: Sequence[Edited]) -> Section:
    return "system" if edited[0].edit.subject == "system" else "opening"


def _to_agents_user(app: App, edited: Edited) -> str:
    known = tip(app, "billing line") if _is_billing_line(edited) else ""
    return known and f"Only the Claude API takes this line out of the prompt.{known}"


_EDITS = EditCause(What.TEXT, _title, _ways, to_agents_user=_to_agents_user)


def _in_content(case: Case) -> Iterator[Fault]:
    """The billing line is all that an agent's user can change here, and the model never sees it."""
    for fault in _EDITS.in_content(case):
        yield replace(fault, risk="none") if fault.suits_agents else fault


CAUSE = Cause(
    "volatile_text",
    "low",
    _in_content,
    in_misses=_EDITS.in_misses,
    action="Keep the cached text from changing",
)
