"""Earlier turns are shortened or rewritten in place."""

from coldspot.causes.edited import edit_cause, keep

_ADVICE = (
    "Only append. Shorten a result before it is first sent, or compact rarely and all at once."
)

CAUSE = edit_cause(
    "history_edited",
    "review",
    title=lambda edited: "Earlier turns are rewritten, from {path} on",
    options=lambda case, edited: keep(edited, _ADVICE, "review"),
)
