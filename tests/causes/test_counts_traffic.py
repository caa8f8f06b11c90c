"""Savings from counts alone, against the bill for the fixed traffic and against real logs."""

from dataclasses import replace

import msgspec
import pytest
from pytest import approx

import coldspot
from coldspot.logs import read
from tests.support.counted import report
from tests.support.provider import GPT_5_4, GPT_5_6, bill
from tests.support.traffic import agent_loop, questions, write_log
from tests.support.wire import convert

FAULTS = {
    "no marker": ("prefix_churn", {"markers": "none"}, {}),
    "timestamp": ("rewritten", {"timestamp": "system"}, {"timestamp": "last"}),
    "reminder": ("rewritten", {"reminder": "deleted"}, {"reminder": "kept"}),
    "system marker": ("marker_too_early", {"markers": "system"}, {"markers": "system+auto"}),
    "pauses": ("expired", {"pause": 600}, {"pause": 600, "ttl": "1h"}),
}


def overlapping(count, sessions=False, **options):
    return [
        replace(request, line={"session": str(i)} if sessions else {})
        for i in range(count)
        for request in agent_loop(
            8 + i, seed=i, start=47 * i, result_tokens=500 + 130 * i, **options
        )
    ]


def analyze(tmp_path, traffic):
    return coldspot.analyze(write_log(tmp_path / "log.jsonl", traffic, bodies=False))


@pytest.mark.parametrize(("count", "sessions"), [(1, False), (4, False), (4, True)])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_saving_is_within_a_tenth_of_the_true_one(tmp_path, fault, count, sessions):
    cause, faulty, fixed = FAULTS[fault]
    traffic = overlapping(count, sessions, **faulty)

    [finding] = analyze(tmp_path, traffic).findings

    assert finding.cause == cause
    assert finding.saving_usd == approx(bill(traffic) - bill(overlapping(count, **fixed)), rel=0.1)


@pytest.mark.parametrize("sessions", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"markers": "system+auto"}, {"timestamp": "last"}, {"pause": 600, "ttl": "1h"}]
)
def test_healthy_conversations_are_counted_and_not_blamed(tmp_path, options, sessions):
    result = analyze(tmp_path, overlapping(4, sessions, **options))

    assert (result.findings, result.totals.conversations) == ([], 4)


@pytest.mark.parametrize("model", [GPT_5_4, GPT_5_6])
def test_healthy_traffic_to_openai_is_not_blamed(tmp_path, model):
    assert analyze(tmp_path, convert(overlapping(4), "chat", model)).findings == []


def test_questions_over_one_marked_context_are_not_blamed(tmp_path):
    assert analyze(tmp_path, questions(12, markers="shared")).findings == []


def test_a_tracers_copy_names_the_place_but_the_counts_decide(tmp_path):
    def traced(text_of, counts_of):
        calls = read([write_log(tmp_path / "text.jsonl", text_of, session="s")]).calls
        billed = read([write_log(tmp_path / "counts.jsonl", counts_of, bodies=False)]).calls
        for call, other in zip(calls, billed, strict=True):
            call.prompt = msgspec.structs.replace(call.prompt, faithful=False)
            call.usage = other.usage
        return report(calls).findings

    faulty = agent_loop(4, timestamp="system")

    [finding] = traced(faulty, faulty)

    assert (finding.cause, finding.path, finding.calls) == ("volatile_text", "system[0]", 3)
    assert traced(faulty, agent_loop(4)) == []


# Calls and dollars from an independent count of the same logs.
@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("claude-code", {"expired": (30, 55.58), "rewritten": (11, 4.94)}),
        ("pi", {"rewritten": (39, 18.03), "setting_changed": (3, 1.00), "expired": (5, 1.84)}),
    ],
)
def test_the_misses_of_real_coding_agents(shared_data, log, expected):
    report = coldspot.analyze(shared_data / "logs" / log)
    findings = [finding for finding in report.findings if finding.cause != "ttl_too_long"]

    causes = [finding.cause.replace("tools_changed", "rewritten") for finding in findings]
    assert set(causes) == set(expected)
    for cause, figures in expected.items():
        own = [f for f, counted_as in zip(findings, causes, strict=True) if counted_as == cause]
        total = sum(f.calls for f in own), sum(f.cost_usd for f in own)
        assert total == approx(figures, abs=0.02)
    assert not any("cache_control" in finding.fix for finding in findings)


def test_a_planner_that_quotes_an_agents_tools_is_not_its_first_turn(shared_data):
    log = shared_data / "logs/otel/otlp-openinference-smolagents.json"

    assert coldspot.analyze(log).findings == []


def test_codex_is_not_blamed_for_the_providers_misses(shared_data):
    result = coldspot.analyze(shared_data / "logs" / "codex")

    assert {finding.cause for finding in result.findings} == {"provider_miss", "expired"}
    assert result.totals.saving_usd == 0
