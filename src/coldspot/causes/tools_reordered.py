"""The same tools come in another order."""

from coldspot.causes.case import Cause
from coldspot.causes.shared.agents import (
    about_servers,
)
from coldspot.causes.shared.edited import EditCause
from coldspot.fixes.spelling import SortTools
from coldspot.link.edits import What

_EDITS = EditCause(
    What.TOOL_ORDER,
    title=lambda edited: "The same tools come in another order, from {path} on",
    ways=lambda case, edited: [(SortTools(),)],
    to_agents_user=about_servers,
)
CAUSE = Cause(
    "tools_reordered",
    "low",
    _EDITS.in_content,
    in_misses=_EDITS.in_misses,
    action="Sort the tools by name",
)
