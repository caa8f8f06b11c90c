"""A stale read is just what an older call of the conversation sent, as another cache holds it."""

from coldspot.link.steps import FRAMING, Step


def stale_by(step: Step, rounding: int) -> int | None:
    """How many calls back lies the one whose prompt this call read. The one before is 1.

    It is 0 where the read ends in the middle of a turn, and None where it ends before the history.
    """
    older, lag = step.previous, 1
    while older and older.held - rounding > step.read:
        older, lag = older.previous, lag + 1
    if not (older and older.held):
        return None
    kept = older.held, older.held + older.reply * step.rules.self_hosted
    return lag if any(-rounding <= step.read - size <= FRAMING for size in kept) else 0
