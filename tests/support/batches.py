"""Run a command on a small log as if it were a large one."""

import pytest

from coldspot import scale
from coldspot.scale.workers import Workers
from tests.support.command import coldspot_json


def in_batches(*arguments, batch_bytes=100_000, fewest=3, run=coldspot_json):
    """The command's result. It fails unless the log was cut into at least the `fewest` batches."""
    counts = [0]

    def tell(_, stage, done, total):
        counts.append(total if stage == "Judging" else 0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scale, "BATCH_BYTES", batch_bytes)
        patch.setattr(scale.chunks, "WHOLE_BATCHES", 1)
        patch.setattr(Workers, "tell", tell)
        result = run(*arguments)
    assert max(counts) >= fewest
    return result


def rounded(value):
    """Sums in another order differ in their last digits."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return round(value, 7) if isinstance(value, float) else value
