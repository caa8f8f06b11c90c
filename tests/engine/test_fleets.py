"""Logs with several apps, or with mixed, sampled or skewed evidence."""

import random
from dataclasses import replace
from functools import partial

import pytest
from pytest import approx

import coldspot
from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.provider import Provider, bill
from tests.support.traffic import (
    START,
    agent_loop,
    exchanges,
    lone_calls,
    marked,
    prose,
    questions,
    text,
    tool,
    with_fields,
    write_lines,
    write_log,
)

DAY = 86_400
loop = partial(agent_loop, markers="system+auto", result_tokens=400)
FAULTS = {
    "volatile_text": ({"timestamp": "system"}, {"timestamp": "last"}),
    "block_removed": ({"reminder": "deleted"}, {"reminder": "kept"}),
    "keys_reordered": ({"keys": "arguments"}, {}),
    "tools_reordered": ({"tools": "shuffled"}, {}),
    "marker_too_early": ({"markers": "system"}, {}),
    "no_marker": ({"markers": "none"}, {}),
    "expired": ({"pause": 420}, {"pause": 420, "ttl": "1h"}),
    "ttl_too_long": ({"ttl": "1h"}, {}),
}


def causes(report):
    return sorted(finding.cause for finding in report.findings)


def one_offs(system, count, start=0, pause=20, seed=0):
    """Calls of one turn behind a marked system prompt, which is `system(index)`."""
    calls = lone_calls(count, markers="none", tokens=30, start=start, pause=pause, seed=seed)
    return with_fields(calls, lambda i: {"system": [marked(text(system(i)))]})


@pytest.mark.parametrize("seed", range(8))
def test_each_app_of_a_fleet_has_its_own_finding_and_saving(seed, report_of):
    draw = random.Random(seed)
    planted = [draw.choice(list(FAULTS)) for _ in range(3)]

    def app(number, switches):
        starts = (7 * number + 50 * i for i in range(2))
        return [r for at in starts for r in loop(6, app=number, seed=at, start=at, **switches)]

    broken, fixed = ([app(n, FAULTS[c][side]) for n, c in enumerate(planted)] for side in (0, 1))

    report = report_of([request for each in broken for request in each])

    found = sorted((finding.cause, finding.saving_usd) for finding in report.findings)
    savings = (bill(was) - bill(now) for was, now in zip(broken, fixed, strict=True))
    expected = sorted(zip(planted, savings, strict=True))
    assert found == [(cause, approx(saving, rel=0.05)) for cause, saving in expected]
    assert len({f.id for f in report.findings}) == len({f.app for f in report.findings}) == 3


def test_one_apps_pauses_buy_no_other_the_long_lifetime_and_the_plan_agrees(log):
    quick = loop(12, app=1, seed=1, result_tokens=1500)
    slow, fixed = loop(6, pause=600), loop(6, pause=600, ttl="1h")
    write_log(log, slow + quick)

    [finding] = coldspot.analyze(log).findings
    plan = coldspot_json("plan", log)

    assert finding.saving_usd == approx(bill(slow) - bill(fixed), rel=0.02)
    assert plan["current_usd"] - plan["policies"][0]["cost_usd"] == approx(finding.saving_usd)
    assert [finding.app in step for step in plan["steps"]] == [True]


def test_search_results_before_a_shorter_brief_are_moved_behind_it(report_of):
    brief = prose("brief", 1_500)
    broken = one_offs(lambda i: f"{prose(i, 3_000)}\n{brief}", 12)
    fixed = with_fields(broken, lambda i: {"system": [marked(text(brief)), text(prose(i, 3_000))]})

    [finding] = report_of(broken).findings

    assert finding.cause == "volatile_text"
    assert finding.saving_usd == approx(bill(broken) - bill(fixed), rel=0.05)


def test_a_fault_is_found_amid_other_traffic(report_of):
    rules = prose("rules", 1500)
    faulty = one_offs(lambda i: f"Request {i * 7919}\n{rules}", 6, pause=30)
    healthy = one_offs(lambda _: prose("search", 1500), 40, start=1, pause=4, seed=1)

    [finding] = report_of(faulty + healthy).findings

    assert (finding.cause, finding.path, finding.calls) == ("volatile_text", "system[0]", 5)


@pytest.mark.parametrize("tenants", [10, 400])
def test_a_tool_for_each_tenant_is_a_fault_however_many_there_are(tenants, report_of):
    def tenant(number):
        calls = one_offs(lambda _: prose("brief", 2000), 1, start=5 * number, seed=number)
        return with_fields(calls, lambda _: {"tools": [tool(f"crm_{number}")]})

    found = report_of([r for number in range(tenants) for r in tenant(number)]).findings

    finding = max(found, key=lambda each: each.cost_usd)
    assert (finding.cause, finding.calls) == ("tools_changed", tenants - 1)
    assert "crm_0" in finding.example.was and "crm_1" in finding.example.now
    assert (finding.saving_usd > 0) == (tenants == 10)


@pytest.mark.parametrize("bare", [range(6, 10), range(4), range(1, 10, 3)], ids=str)
def test_a_conversation_may_mix_calls_with_and_without_bodies(bare, log):
    broken, fixed = loop(10, timestamp="system"), loop(10, timestamp="last")
    lines = [line | {"session": "s"} for line in exchanges(broken)]
    for at in bare:
        del lines[at]["request"]

    report = coldspot.analyze(write_lines(log, lines))

    assert (report.totals.conversations, causes(report)) == (1, ["volatile_text"])
    assert report.totals.saving_usd == approx(bill(broken) - bill(fixed), rel=0.1)


@pytest.mark.parametrize("bodies", [True, False])
def test_once_fixed_is_never_above_no_caching(bodies, report_of):
    report = report_of(loop(5, pause=4000), bodies=bodies, session="s")

    assert "unread_write" in causes(report)
    assert report.totals.fixed_usd == approx(bill(loop(5, pause=4000, markers="none")))


def test_writes_that_another_app_reads_are_not_called_unread(report_of):
    def brief(i):
        return prose(("brief", i), 2000)

    def of(team, traffic):
        return [replace(request, line={"labels": {"team": team}}) for request in traffic]

    writer = of("warm-up", one_offs(brief, 6, pause=60))
    readers = of("chat", one_offs(brief, 6, start=10, pause=60, seed=1))

    assert causes(report_of(writer + readers)) == []


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize(("every", "sampled"), [(1, False), (4, True)])
def test_a_sample_says_so_and_gets_no_advice_on_lifetimes(every, sampled, bodies, log):
    traffic = [r for seed in range(3) for r in loop(16, seed=seed, start=seed, pause=100)]
    lines = list(exchanges(traffic, bodies=bodies))
    kept = [line for at, line in enumerate(lines) if at // 3 % every == every - 1]

    report = coldspot.analyze(write_lines(log, kept))

    assert any("looks sampled" in warning for warning in report.warnings) == sampled
    assert report.totals.saving_usd == 0
    assert run("check", log).exit_code == 0


@pytest.mark.parametrize("bodies", [True, False])
@pytest.mark.parametrize(
    "traffic",
    [loop(8, pause=1.5), questions(9, markers="shared", pause=0.4)],
    ids=["a quick agent", "a burst"],
)
def test_clocks_two_seconds_apart_change_no_verdict(traffic, bodies, log):
    lines = list(exchanges(traffic, bodies=bodies))
    true = coldspot.analyze(write_lines(log, lines))
    for at, (line, request) in enumerate(zip(lines, traffic, strict=True)):
        seconds = request.time + (2, 0, 1)[at % 3]
        line["timestamp"] = START.timestamp() + seconds

    skewed = coldspot.analyze(write_lines(log, lines))

    assert causes(skewed) == causes(true)
    assert skewed.totals.saving_usd == approx(true.totals.saving_usd, rel=0.05)


@pytest.mark.parametrize(("healthy_days", "active"), [(0, True), (1, True), (3, False)])
def test_a_fault_that_has_stopped_is_past_and_in_no_monthly_figure(healthy_days, active, report_of):
    def day(number, timestamp):
        return loop(3, seed=number, start=number * DAY, timestamp=timestamp, result_tokens=50)

    traffic = [r for number in range(4) for r in day(number, "system")]
    traffic += [r for number in range(healthy_days) for r in day(4 + number, None)]

    report = report_of(traffic)

    [finding] = report.findings
    assert (finding.active, finding.saving_usd > 0) == (active, True)
    assert (finding.monthly_usd > 0, report.totals.monthly_usd > 0) == (active, active)


def test_a_rare_fault_is_not_past_after_a_few_calls_without_it(report_of):
    def conversation(number):
        timestamp = "system" if number in (0, 9) else None
        return loop(2, seed=number, start=60 * number, timestamp=timestamp, result_tokens=50)

    [finding] = report_of([r for number in range(16) for r in conversation(number)]).findings

    assert finding.active


@pytest.mark.parametrize(
    ("variant", "pause", "passes"),
    [
        (lambda i: f"Be {('brief', 'kind')[i % 2]}.", 20, True),
        (lambda i: f"Variant {i % 5}.", 20, True),
        (lambda i: f"Variant {i % 6}.", 20, False),
        (lambda i: f"Today is day {i // 4}.", DAY / 4, True),
        (lambda i: f"It is hour {i // 2}.", 1800, False),
        (lambda i: f"Request {i}.", 20, False),
    ],
    ids=["A/B", "five variants", "six variants", "a date", "an hour", "an id"],
)
def test_check_forgives_only_what_costs_next_to_nothing(variant, pause, passes, log):
    rules = prose("rules", 1500)
    write_log(log, one_offs(lambda i: f"{variant(i)}\n{rules}", 12, pause=pause))

    assert (run("check", log).exit_code == 0) == passes


def test_without_times_check_forgives_no_variant(log):
    rules = prose("rules", 1500)
    traffic = one_offs(lambda i: f"Be {('brief', 'kind')[i % 2]}.\n{rules}", 6)
    lines = ({"request": line["request"]} for line in exchanges(traffic, Provider()))

    assert run("check", write_lines(log, lines)).exit_code == 1


# The right answers of the cases' own README, which come from fixing each client by hand.
SHARED = {
    "1-top-level-marker.jsonl.gz": [("volatile_text", 0.231)],
    "2-first-line.jsonl.gz": [("volatile_text", 0.061), ("volatile_text", 0.051)],
    "3-two-lifetimes.jsonl.gz": [("expired", 0.198)],
    "4-merge-and-split.jsonl.gz": [("volatile_text", 0.130), ("volatile_text", 0.117)],
    "5-counts.csv": [("rewritten", 2.22), ("unread_write", 0.068)],
    "6-fixed-midway.jsonl.gz": [("volatile_text", 0.108)],
    "7-clock-skew.jsonl.gz": [("parallel_race", 0.269)],
    "8-healthy-check.jsonl.gz": [],
    "9-trace.json": [("volatile_text", 0.067)],
}


@pytest.mark.parametrize("name", SHARED)
def test_the_shared_fleets(name, shared_data):
    path = shared_data.parent / "cases" / "fleets" / name

    findings = [f for f in coldspot.analyze(path).findings if f.saving_usd]

    expected = [(cause, approx(saving, rel=0.02)) for cause, saving in SHARED[name]]
    assert [(finding.cause, finding.saving_usd) for finding in findings] == expected
    breaks = any(cause in ("volatile_text", "rewritten") for cause, _ in SHARED[name])
    assert run("check", path).exit_code == breaks
