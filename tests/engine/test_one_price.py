"""A saving is one bill less another, whichever command gives it, and with a price or without."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate

import pytest
from pytest import approx

import coldspot
from coldspot.caches.markers import MarkerCache
from coldspot.engine import judge
from coldspot.logs import read
from coldspot.providers import Catalog
from coldspot.remedies import editions
from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.provider import Provider, bill
from tests.support.traffic import (
    agent_loop,
    exchanges,
    lone_calls,
    questions,
    write_lines,
    write_log,
)

FAULTY_AND_FIXED = {
    "no marker": (agent_loop(markers="none"), agent_loop()),
    "an early marker": (agent_loop(markers="system"), agent_loop(markers="system+auto")),
    "a late marker": (questions(), questions(markers="shared")),
    "pauses": (agent_loop(pause=900), agent_loop(pause=900, ttl="1h")),
    "a long lifetime": (agent_loop(ttl="1h"), agent_loop()),
}


def computed(traffic):
    provider = Provider()
    return sum(sum(tokens) - tokens.read for tokens in map(provider.count, traffic))


@pytest.mark.parametrize("name", FAULTY_AND_FIXED)
def test_report_fix_and_plan_give_one_figure_for_one_fix(log, name):
    faulty, fixed = FAULTY_AND_FIXED[name]
    write_log(log, faulty)

    reported = coldspot.analyze(log).totals
    offered, plan = coldspot_json("fix", log), coldspot_json("plan", log)

    cheapest = min(policy["cost_usd"] for policy in plan["policies"])
    assert reported.saving_usd == approx(bill(faulty) - bill(fixed), rel=0.05)
    assert offered["saving_usd"] == approx(reported.saving_usd)
    assert plan["current_usd"] - cheapest == approx(reported.saving_usd, rel=0.02)
    assert reported.saving_tokens == approx(computed(faulty) - computed(fixed), rel=0.05, abs=32)


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize(
    ("traffic", "stops"),
    [(lone_calls(6), True), (lone_calls(3), False), (agent_loop(6, timestamp="system"), False)],
)
def test_plan_says_to_stop_caching_only_where_the_report_does(log, traffic, stops, bodies):
    report = coldspot.analyze(write_log(log, traffic, bodies=bodies))

    plan = coldspot_json("plan", log)

    [step] = plan["steps"]
    assert plan["best"] == "no caching"
    assert step.startswith("Remove every cache_control" if stops else "Keep caching on")
    assert any(each.cause == "unread_write" for each in report.findings) == stops
    if stops:
        assert plan["policies"][0]["cost_usd"] == approx(report.totals.fixed_usd)


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize(
    "traffic",
    [
        agent_loop(timestamp="system"),
        agent_loop(reminder="deleted", pause=900),
        *(faulty for faulty, _ in FAULTY_AND_FIXED.values()),
    ],
    ids=["a clock", "a reminder and pauses", *FAULTY_AND_FIXED],
)
def test_an_unknown_price_gives_the_same_faults_in_tokens(tmp_path, traffic, bodies):
    lines = list(exchanges(traffic, bodies=bodies))
    priced = coldspot.analyze(write_lines(tmp_path / "priced.jsonl", lines))
    log = tmp_path / "unpriced.jsonl"
    text = (tmp_path / "priced.jsonl").read_text()
    log.write_text(text.replace(traffic[0].body["model"], "claude-opus-9-9"))

    unpriced = coldspot.analyze(log)

    def faults(report):
        return sorted((each.cause, each.calls, each.saving_tokens) for each in report.findings)

    assert unpriced.totals.cost_usd is None
    assert faults(unpriced) == faults(priced)


def report_on(log, conversations, has_body=lambda turn: False):
    """Each conversation is a session, and has the bodies of some of its turns."""
    traffic = [
        replace(request, line={"session": f"s{number}", "turn": turn})
        for number, requests in enumerate(conversations)
        for turn, request in enumerate(requests)
    ]
    lines = list(exchanges(traffic))
    for line in lines:
        if not has_body(line.pop("turn")):
            del line["request"]
    return coldspot.analyze(write_lines(log, lines))


def test_a_new_markers_lifetime_is_advised_and_priced_for_that_marker_alone(log):
    unmarked, idle = agent_loop(8, markers="none", pause=900), agent_loop(8, seed=1, pause=4000)

    found = {each.cause: each for each in report_on(log, [unmarked, idle]).findings}

    churn, saved = found["prefix_churn"], bill(unmarked) - bill(agent_loop(8, pause=900, ttl="1h"))
    assert 'give their new marker "ttl": "1h"' in churn.fix
    assert "every cache_control" not in churn.fix
    assert churn.saving_usd == approx(saved, rel=0.05)
    assert found["expired"].fix.startswith("For these calls, a lifetime of 1 hour would cost more")


@pytest.mark.parametrize("bodies", [True, False])
def test_an_expiry_is_told_as_it_happened_though_a_shorter_lifetime_pays(log, bodies):
    pauses = [20] * 9 + [420] + [20] * 9 + [9000, 20, 9000, 20]
    loop = agent_loop(len(pauses) + 1, ttl="1h", result_tokens=6000)
    loop = [replace(r, time=at) for r, at in zip(loop, accumulate([0, *pauses]), strict=True)]

    found = {each.cause: each for each in report_on(log, [loop], lambda _: bodies).findings}

    assert found["ttl_too_long"].saving_usd > 0
    assert found["expired"].title.endswith("lifetime of 1 hour")
    assert "would" not in found["expired"].title


def test_an_expiry_that_pings_mend_costs_the_same_with_either_lifetime_once_shortened(log):
    def cost(ttl):
        loop = agent_loop(10, ttl=ttl)
        loop = [replace(each, time=each.time + 4200 * (at // 2)) for at, each in enumerate(loop)]
        [expiry] = [
            f for f in report_on(log, [loop], lambda _: True).findings if f.cause == "expired"
        ]
        assert "pings" in expiry.detail
        return expiry.cost_usd

    assert cost("1h") == approx(cost("5m"))


@pytest.mark.parametrize("pause", [900, 9000])
def test_an_expiry_is_one_finding_where_only_some_calls_have_bodies(log, pause):
    loop = agent_loop(12)
    loop = [replace(each, time=each.time + pause * (at // 3)) for at, each in enumerate(loop)]

    found = report_on(log, [loop], lambda turn: turn < 5).findings

    assert [each.calls for each in found if each.cause == "expired"] == [3]


def test_not_caching_saves_dollars_and_computes_more(log):
    def traffic(**marked):
        return agent_loop(8, pause=9000, **marked) + agent_loop(2, seed=1, start=7, **marked)

    totals = coldspot.analyze(write_log(log, traffic())).totals

    assert totals.saving_usd == approx(bill(traffic()) - bill(traffic(markers="none")))
    assert totals.saving_tokens == -totals.cache_read < 0
    assert "tokens went unread" not in run("report", log).stdout


FOUR_FAULTS = {"timestamp": "system", "tools": "shuffled", "reminder": "deleted"}
"""Each conversation's start also goes unmarked."""


@pytest.mark.parametrize(
    ("faults", "conversations", "most_edits", "most_replays"),
    [
        ({"markers": "system+auto"}, 4, 0, 1),
        ({"markers": "system+auto", "tools": "shuffled"}, 4, 1, 2),
        (FOUR_FAULTS, 4, 14, 16),
        # Each fault costs one pass over all calls. The rest is done on a sample.
        pytest.param(FOUR_FAULTS, 200, 7, 10, marks=pytest.mark.heavy),
    ],
)
def test_the_work_for_each_call_is_bounded(
    log, monkeypatch, faults, conversations, most_edits, most_replays
):
    work = Counter()

    def counting(name, function):
        return lambda *arguments: work.update([name]) or function(*arguments)

    traffic = [
        request
        for seed in range(conversations)
        for request in agent_loop(8, seed=seed, start=200 * seed, result_tokens=100, **faults)
    ]
    calls = read([str(write_log(log, traffic))]).calls
    monkeypatch.setattr(editions, "edit", counting("edits", editions.edit))
    monkeypatch.setattr(MarkerCache, "serve", counting("replays", MarkerCache.serve))

    judge(calls, Catalog())

    assert work["edits"] <= most_edits * len(traffic)
    assert 0 < work["replays"] <= most_replays * len(traffic)
