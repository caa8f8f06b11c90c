"""The proxy's engine sees each call once, with only the calls before it."""

import gc
import json
from dataclasses import replace

import pytest

from coldspot.capture import window
from coldspot.capture.window import RecentCalls
from coldspot.model.calls import Block
from coldspot.providers import Config
from tests.support.provider import Provider
from tests.support.traffic import agent_loop, exchanges, lone_calls


def judged(traffic, engine=None, provider=None):
    engine = engine or RecentCalls(Config())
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

    monkeypatch.setattr(window, "MOST_BYTES", 40_000)
    engine, provider, held = RecentCalls(Config()), Provider(), []
    for seeds in range(4), range(4, 12):
        healthy = {"markers": "system+auto", "result_tokens": 50}
        loops = [agent_loop(6, seed=seed, start=200 * seed, **healthy) for seed in seeds]
        assert not any(judged([request for loop in loops for request in loop], engine, provider))
        held.append(blocks())

    assert held[1] <= 1.2 * held[0]


@pytest.mark.parametrize(
    ("fault", "cause"), [({"timestamp": "system"}, "volatile_text"), ({"pause": 420}, "expired")]
)
def test_a_quiet_app_is_judged_however_many_calls_come_in_between(fault, cause):
    first, second = agent_loop(2, **{"pause": 200} | fault)
    busy = [
        replace(request, time=1 + at / 4, body=request.body | {"system": "Be brief."})
        for at, request in enumerate(lone_calls(400, markers="none"))
    ]
    lines = [json.dumps(line).encode() for line in exchanges([first, *busy, second])]
    engine = RecentCalls(Config())

    assert not any(each.lost_usd for each in engine.judge(lines[:-1]))
    assert [list(each.lost_usd) for each in engine.judge(lines[-1:])] == [[cause]]


def test_many_conversations_at_once_are_no_sample():
    slow = {"pause": 420, "markers": "system+auto", "result_tokens": 600}
    loops = [agent_loop(4, seed=seed, start=seed, **slow) for seed in range(12)]
    traffic = sorted((request for loop in loops for request in loop), key=lambda each: each.time)

    assert judged(traffic)[12:] == [["expired"]] * 36
