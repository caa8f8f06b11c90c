"""A sample settles only what it has seen. A fault that it lacks still gets its fix."""

from pytest import approx

from coldspot.engine import judge, sample
from coldspot.logs import read
from coldspot.providers import Catalog
from tests.support.provider import bill
from tests.support.traffic import agent_loop, write_log

TURNS = 5


def fleet(markers):
    """Twenty conversations, one after another, of which the eighth has these markers."""
    return [
        request
        for n in range(20)
        for request in agent_loop(
            TURNS, seed=n, start=200 * n, markers=markers if n == 7 else "system+auto"
        )
    ]


def savings(verdicts):
    return {fault.cause: fault.shares.saving.sum() for fault in verdicts.faults}


def test_a_rare_way_to_set_markers_is_in_the_sample(log, monkeypatch):
    for name, value in ("STRETCHES", 2), ("STRETCH", 10), ("FAIR", 20):
        monkeypatch.setattr(sample, name, value)

    verdicts = judge(read([write_log(log, fleet("system"))]).calls, Catalog())

    gain = bill(fleet("system")) - bill(fleet("system+auto"))
    assert savings(verdicts) == {"marker_too_early": approx(gain, rel=0.05)}


def test_a_marker_that_only_the_samples_neighbours_need_is_left_open(log):
    calls = read([write_log(log, fleet("system"))]).calls
    choices = judge(calls, Catalog(), neighbours=range(7 * TURNS, 8 * TURNS)).choices

    verdicts = judge(calls, Catalog(), choices)

    gain = bill(fleet("system")) - bill(fleet("system+auto"))
    assert savings(verdicts) == {"marker_too_early": approx(gain, rel=0.05)}
