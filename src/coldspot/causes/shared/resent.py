"""By counts alone: history that is sent again as plain input, where a marker would cache it."""

from collections.abc import Sequence

import numpy as np

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case
from coldspot.causes.fault import Option
from coldspot.model.calls import Usage
from coldspot.remedies.markers import MarkHistory

TAKEN_AS_ZERO = "The log has no cache counts, and they are taken as zero: check that first."


def mark_history(case: Case, misses: Sequence[Miss], slot: str, long: bool) -> Option:
    """The option of marking the last block of these calls, which are one sender's."""
    traffic, sender = case.traffic, misses[0].step.sender
    remedy = MarkHistory(traffic.calls.flags_of([miss.step for miss in misses]), long)
    resent = remedy.history(traffic).resent
    losses = zip(
        traffic.calls.steps_where(resent > 0),
        resent[resent > 0].astype(np.int64).tolist(),
        strict=True,
    )
    return Option(
        remedy,
        f"{slot} {sender.rules.model} {sender.rules.provider}",
        "long" if long else "short",
        misses=[Miss(Sign.UNCACHED, step, tokens, Usage(tokens)) for step, tokens in losses],
        detail={"expected_hit_rate": traffic.hit_rate(sender)} if sender.automatic else {},
    )
