"""A stale read is just what an older call of the conversation sent, as another cache holds it."""

from coldspot.link.steps import FRAMING, Step

REPLY_OPENING = 8
"""Tokens. A server's counts are exact, but for the words with which its template opens a reply."""


def stale_by(step: Step, read: float, page: int) -> int:
    """How many calls back lies the one whose prompt is this read, or 0. The one before is 1."""
    is_own = step.rules.self_hosted
    slack = REPLY_OPENING if is_own else FRAMING
    older, lag = step.previous, 1
    while older and older.held - page - slack > read:
        older, lag = older.previous, lag + 1
    if not (older and older.held):
        return 0
    kept = older.held, older.held + older.reply * is_own
    return lag if any(-page - slack <= read - size <= slack for size in kept) else 0
