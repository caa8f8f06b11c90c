"""The proxy's engine sees each call once, with only the calls before it."""

import gc
import json

import pytest

from coldspot.capture import window
from coldspot.capture.window import Window
from coldspot.model.calls import Block
from coldspot.providers import Config
from tests.support.provider import Provider
from tests.support.traffic import agent_loop, exchanges, lone_calls


def judged(traffic, engine=None, provider=None):
    engine = engine or Window(Config())
    lines = (json.dumps(line).encode() for line in exchanges(traffic, provider))
    return [list(each.lost_usd) for line in lines for each in engine.judge([line])]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"timestamp": "system"}, "volatile_text"),
        ({"keys": "schemas"}, "keys_reordered"),
        ({"pause": 420}, "expired"),
        ({"pause": 4000}, "expired"),
        ({"markers": "none"}, "no_marker"),
    ],
)
def test_a_miss_is_told_from_the_first_call_that_has_it(fault, cause):
    assert judged(agent_loop(4, **fault)) == [[], [cause], [cause], [cause]]


@pytest.mark.parametrize("traffic", [agent_loop(6), agent_loop(6, ttl="1h"), lone_calls(12)])
def test_hits_and_cold_starts_are_no_misses(traffic):
    assert judged(traffic) == [[]] * len(traffic)


def test_old_calls_are_forgotten_and_that_makes_no_miss(monkeypatch):
    def blocks():
        gc.collect()
        return sum(type(each) is Block for each in gc.get_objects())

    monkeypatch.setattr(window, "MOST_CALLS", 4)
    engine, provider, held = Window(Config()), Provider(), []
    for seeds in range(2), range(2, 8):
        healthy = {"markers": "system+auto", "result_tokens": 50}
        loops = [agent_loop(6, seed=seed, start=200 * seed, **healthy) for seed in seeds]
        assert not any(judged([request for loop in loops for request in loop], engine, provider))
        held.append(blocks())

    assert held[1] <= held[0]
