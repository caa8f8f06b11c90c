"""`plan`'s claims, held against what the provider bills once its markers are applied."""

from dataclasses import replace
from functools import partial
from itertools import product

import pytest
from pytest import approx

from tests.support.command import coldspot_json
from tests.support.provider import OPUS, Request, bill
from tests.support.traffic import (
    agent_loop,
    lone_calls,
    message,
    prose,
    questions,
    with_markers,
    write_log,
)

# name: generator, the switches as sent, the switches of the obvious fix
CASES = {
    "no markers": (agent_loop, {"markers": "none"}, {}),
    "seven-minute pauses": (partial(agent_loop, pause=420), {}, {"ttl": "1h"}),
    "a needless hour": (agent_loop, {"ttl": "1h"}, {}),
    "questions over one context": (questions, {}, {"markers": "shared"}),
    "wide turns": (partial(agent_loop, notes=25), {}, {"markers": "previous+auto"}),
    "shuffled tools": (partial(agent_loop, 6, tools="shuffled"), {}, {"markers": "none"}),
    "one-off prompts": (lone_calls, {}, {"markers": "none"}),
}


def mix(fixed):
    """Every case at once, each as an application with tools and a system prompt of its own."""

    def own(request, app):
        if "tools" not in request.body:
            return request
        tools = [{**tool, "name": f"{tool['name']}_{app}"} for tool in request.body["tools"]]
        return replace(request, body={**request.body, "tools": tools, "system": prose(app, 3600)})

    return [
        own(request, i)
        for i, (generate, sent, fix) in enumerate(CASES.values())
        for request in generate(seed=i, start=2 * i, **fix if fixed else sent)
    ]


CASES_AND_MIX = CASES | {"a mix": (mix, {"fixed": False}, {"fixed": True})}


@pytest.fixture
def plan_of(tmp_path):
    def planned(traffic):
        named = [replace(request, line={"id": str(i)}) for i, request in enumerate(traffic)]
        plan = coldspot_json("plan", write_log(tmp_path / "log.jsonl", named))
        [cost] = [
            policy["cost_usd"] for policy in plan["policies"] if policy["name"] == plan["best"]
        ]
        return plan | {"best_usd": cost}

    return planned


@pytest.mark.parametrize("name", CASES_AND_MIX)
def test_the_best_policy_costs_what_it_claims_and_beats_the_obvious_fix(name, plan_of):
    generate, sent, fix = CASES_AND_MIX[name]
    traffic = generate(**sent)

    plan = plan_of(traffic)

    markers = {c["id"]: [(m["path"], m["ttl"]) for m in c["markers"]] for c in plan["calls"]}
    billed = bill([with_markers(request, markers[str(i)]) for i, request in enumerate(traffic)])
    assert plan["current_usd"] == approx(bill(traffic))
    assert plan["best_usd"] == approx(billed, rel=0.03)
    assert billed <= bill(generate(**fix)) * 1.001
    assert plan["floor_usd"] <= plan["best_usd"] == min(p["cost_usd"] for p in plan["policies"])


@pytest.mark.parametrize("switches", [{}, {"turns": 30}, {"pause": 420, "ttl": "1h"}], ids=str)
def test_on_a_healthy_loop_the_best_policy_is_near_the_floor(switches, plan_of):
    plan = plan_of(agent_loop(**switches))

    assert plan["floor_usd"] <= plan["best_usd"] <= 1.05 * plan["floor_usd"]


def placements(request):
    """The request under every set of markers that the provider accepts."""
    blocks = range(len(request.body["messages"][0]["content"]))
    for ttls in product([None, "1h", "5m"], repeat=len(blocks)):
        markers = [(f"messages[0].content[{i}]", ttls[i]) for i in blocks if ttls[i]]
        if [ttl for _, ttl in markers] == sorted(ttl for _, ttl in markers):
            yield with_markers(request, markers)


@pytest.mark.parametrize(
    "calls",
    [
        {0: "a", 20: "ab", 40: "abc"},
        {0: "ab", 20: "ac", 40: "ab"},
        {0: "ab", 420: "ac", 840: "ad"},
        {0: "ab", 20: "ac", 900: "a", 1500: "a"},
        {0: "a", 0.1: "ab", 4000: "ab", 4020: "a"},
    ],
    ids=str,
)
def test_the_floor_is_no_higher_than_the_cheapest_of_all_placements(calls, plan_of):
    traffic = [
        Request(
            {"model": OPUS, "messages": [message("user", *(prose(b, 2000) for b in blocks))]}, time
        )
        for time, blocks in calls.items()
    ]
    cheapest = min(map(bill, product(*map(placements, traffic))))

    # With no marker sent, the log gives no block's exact size: allow 1% for that.
    assert 0.9 * cheapest < plan_of(traffic)["floor_usd"] <= 1.01 * cheapest
