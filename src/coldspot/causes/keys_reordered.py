"""The same JSON comes with its keys in another order."""

from coldspot.causes.case import Edited
from coldspot.causes.edited import edit_cause


def _title(edited: Edited) -> str:
    if edited.edit.subject == "tools":
        return "A tool's schema has its keys in another order, in {path}"
    return "JSON has its keys in another order, in {path}"


# Each such edit is a respelling, which has its own fixes.
CAUSE = edit_cause("keys_reordered", "low", _title, options=lambda case, edited: ())
