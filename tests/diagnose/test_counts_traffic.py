"""Savings from counts alone, against the bill for the fixed traffic and against real logs."""

from dataclasses import replace

import pytest
from pytest import approx

import coldspot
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
    report = analyze(tmp_path, overlapping(4, sessions, **options))

    assert (report.findings, report.totals.conversations) == ([], 4)


@pytest.mark.parametrize("model", [GPT_5_4, GPT_5_6])
def test_healthy_traffic_to_openai_is_not_blamed(tmp_path, model):
    assert analyze(tmp_path, convert(overlapping(4), "chat", model)).findings == []


def test_questions_over_one_marked_context_are_not_blamed(tmp_path):
    assert analyze(tmp_path, questions(12, markers="shared")).findings == []
