"""The same JSON comes with its keys in another order."""

from coldspot.causes.case import Cause
from coldspot.causes.shared.edited import EditCause, Edited
from coldspot.link.edits import What


def _title(edited: Edited) -> str:
    if edited.edit.subject == "tools":
        return "A tool's schema has its keys in another order, in {path}"
    return "JSON has its keys in another order, in {path}"


# Each such edit is a respelling, which has its own fixes.
_EDITS = EditCause(What.KEY_ORDER, _title, ways=lambda case, edited: ())
CAUSE = Cause(
    "keys_reordered",
    "low",
    _EDITS.in_content,
    in_misses=_EDITS.in_misses,
    action="Send JSON keys in one order",
)
