"""A sliding window drops the oldest turns, so that every call starts differently."""

from coldspot.causes.case import Cause
from coldspot.causes.shared.edited import EditCause, keep
from coldspot.link.edits import What

_ADVICE = (
    "Trim rarely and in big steps: let the prompt grow to three times its present size, then cut "
    "it back to the window."
)

_EDITS = EditCause(
    What.TRIMMED,
    title=lambda edited: "A sliding window drops the oldest turns, from {path} on",
    ways=lambda case, edited: keep(edited, _ADVICE, "review"),
)
CAUSE = Cause(
    "history_trimmed",
    "review",
    _EDITS.in_content,
    in_misses=_EDITS.in_misses,
    action="Trim the history rarely, in big steps",
)
