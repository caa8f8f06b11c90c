"""The same tools come in another order."""

from coldspot.causes.edited import edit_cause
from coldspot.fixes.spelling import SortTools

CAUSE = edit_cause(
    "tools_reordered",
    "low",
    title=lambda edited: "The same tools come in another order, from {path} on",
    options=lambda case, edited: [(SortTools(),)],
)
