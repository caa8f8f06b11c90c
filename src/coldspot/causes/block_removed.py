"""A block that was cached, such as a reminder or the model's reasoning, is left out later."""

from collections.abc import Sequence

from coldspot.causes.case import Case, Cause
from coldspot.causes.shared.edited import EditCause, Edited, Ways, keep
from coldspot.link.edits import What


def _title(edited: Edited) -> str:
    if edited.edit.subject == "thinking":
        return "Reasoning is dropped from the history, at {path}"
    return "A passing block is gone on the next turn, at {path}"


def _ways(case: Case, edited: Sequence[Edited]) -> Ways:
    if edited[0].edit.subject == "thinking":
        advice = "Once thinking or reasoning has been sent back, send it on every later turn too."
        return keep(edited, advice, "low")
    # A reminder is text. To bring back a picture or a tool call is to change the history.
    is_text = all(edit.subject in ("text", "tool_result") for _, edit in edited)
    advice = "Leave it in the history once it has been sent."
    return keep(edited, advice, "low" if is_text else "review")


_EDITS = EditCause(What.REMOVED, _title, _ways)
CAUSE = Cause(
    "block_removed",
    "low",
    _EDITS.in_content,
    in_misses=_EDITS.in_misses,
    action="Leave what was sent in the history",
)
