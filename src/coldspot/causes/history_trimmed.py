"""A sliding window drops the oldest turns, so that every call starts differently."""

from coldspot.causes.edited import edit_cause, keep

_ADVICE = (
    "Trim rarely and in big steps: let the prompt grow to three times its present size, then cut "
    "it back to the window."
)

CAUSE = edit_cause(
    "history_trimmed",
    "review",
    title=lambda edited: "A sliding window drops the oldest turns, from {path} on",
    options=lambda case, edited: keep(edited, _ADVICE, "review"),
)
