"""The yardstick itself, held against the providers' documented rules and worked figures."""

from dataclasses import replace
from itertools import pairwise

import pytest
from pytest import approx

from tests.support.provider import GEMINI, GPT_5_4, HAIKU, Provider, bill
from tests.support.traffic import agent_loop, questions
from tests.support.wire import convert


def counts(traffic):
    provider = Provider()
    return [provider.count(request) for request in traffic]


def reads_all_before(traffic):
    tokens = counts(traffic)
    return [now.read == sum(was[1:]) for was, now in pairwise(tokens)]


def test_the_loop_has_the_stated_size():
    first, *_, last = counts(agent_loop())
    assert (sum(first), sum(last)) == approx((5400, 23000), rel=0.03)


@pytest.mark.parametrize("fault", [{"timestamp": "system"}, {"reminder": "deleted"}])
def test_a_broken_prefix_costs_a_quarter_more_than_no_marker(fault):
    broken = bill(agent_loop(**fault), output=False)
    assert broken / bill(agent_loop(markers="none", **fault), output=False) == approx(
        1.25, abs=0.001
    )
    assert 5 < broken / bill(agent_loop(), output=False) < 6


@pytest.mark.parametrize(("markers", "dollars"), [("auto", 0.45), ("none", 0.36), ("shared", 0.09)])
def test_six_questions_over_one_context(markers, dollars):
    assert bill(questions(markers=markers), output=False) == approx(dollars, abs=0.005)


@pytest.mark.parametrize(
    ("traffic", "hits"),
    [
        (agent_loop(3, pause=299), True),
        (agent_loop(3, pause=301), False),
        (agent_loop(3, pause=3599, ttl="1h"), True),
        (agent_loop(3, pause=0.1), False),
        (agent_loop(3, notes=16), True),
        (agent_loop(3, notes=17), False),
        (agent_loop(3, billing_line=True), True),
        (convert(agent_loop(3, billing_line=True), "converse"), False),
        (agent_loop(3, user_every=2, thinking="kept"), True),
        (agent_loop(3, user_every=2, thinking="kept", model=HAIKU), False),
        ([replace(r, scope=str(r.time)) for r in agent_loop(3)], False),
        (convert(agent_loop(3), "converse"), True),
        (convert(agent_loop(3, pause=1700), "responses"), True),
        (convert(agent_loop(3, pause=1900), "chat"), False),
    ],
)
def test_when_a_turn_reads_all_that_the_one_before_cached(traffic, hits):
    assert all(reads_all_before(traffic)) is hits


@pytest.mark.parametrize(("api", "model"), [("chat", GPT_5_4), ("gemini", GEMINI)])
def test_an_automatic_cache_reads_whole_steps_and_bills_no_write(api, model):
    first, second = counts(convert(agent_loop(2, markers="none"), api, model))
    assert second[1:] == ((first.uncached - 3) // 128 * 128, 0, 0)
