"""Traffic that changes its ways from spell to spell misleads any sample, and is still cut right."""

from random import Random

import pytest
from pytest import approx

from coldspot.scale.chunks import RECORD_BYTES
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.counted import call, write_rows

PAUSES = [20], [20], [20, 400], [20, 20, 700], [1_500], [3_000], [20, 5_000]


def spell(draw, first_number):
    """Conversations of one kind, so far apart that they share no entry."""
    pauses, turns = draw.choice(PAUSES), draw.choice([[1], [4], [1, 6], [2, 8]])
    long, caches, slips = draw.random() < 0.3, draw.random() < 0.9, draw.choice([0, 0, 0.2])
    opening = draw.choice([3_000, 10_000, 60_000])
    for number in range(first_number, first_number + draw.randrange(12, 50)):
        at, size, held = 50_000 * number, opening + 7 * number, 0
        for _ in range(draw.choice(turns)):
            pause = draw.choice(pauses)
            is_read = pause < (3_600 if long else 300) and draw.random() >= slips
            counts = (0, held * is_read, size - held * is_read) if caches else (size, 0, 0)
            yield call(at := at + pause, *counts, long=long, session=str(number))
            held, size = size, size + draw.randrange(200, 1_500)


def spells(seed):
    draw = Random(seed)
    return [each for at in range(draw.randint(2, 5)) for each in spell(draw, 50 * at)]


def savings(document):
    return {each["id"]: each["saving_usd"] for each in document["findings"] if each["saving_usd"]}


@pytest.mark.parametrize("seed", [0, 1, 3, 23, 47, 82, 83, 89, 115, 117])
def test_each_remedy_is_the_one_that_the_whole_log_gets(seed, tmp_path, monkeypatch):
    log = write_rows(tmp_path / "usage.csv", spells(seed))
    whole = coldspot_json("report", log)
    monkeypatch.setattr("coldspot.scale.SAMPLE_BYTES", 60 * RECORD_BYTES)
    monkeypatch.setattr("coldspot.scale.places.STRETCHES", 2)

    cut = in_batches("report", log, batch_bytes=80 * RECORD_BYTES, fewest=0)

    assert savings(cut) == approx(savings(whole), rel=0.01)
