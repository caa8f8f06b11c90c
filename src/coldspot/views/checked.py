"""What the log could have shown. Without it, the lack of a finding says nothing."""

import numpy as np

from coldspot.link.table import StepTable
from coldspot.model.columns import Column, Flags, Rows


def is_compared(steps: StepTable) -> Flags:
    """Whether each call had an earlier one to be held against."""
    by_counts = steps.follows & steps.usage.cache_known
    return np.where(steps.body.is_set, _closest(steps) >= 0, by_counts)


def idle_seconds(steps: StepTable) -> Column:
    """The pause since the call before each, or since another conversation's whose entry it read."""
    closest = _closest(steps)
    reads_another = ~steps.follows & (steps.read > 0) & (closest >= 0)
    return np.where(reads_another, np.nan_to_num(steps.time - steps.time[closest]), steps.pause)


def _closest(steps: StepTable) -> Rows:
    return steps.body.column(lambda b: b.closest.position if b and b.closest else -1, np.intp)
