"""Figures worked out from Opus 5.5's prices: $4 input, $5 write, $0.20 read, $20 output."""

import pytest
from pytest import approx

from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, questions, write_log


def on_input(report, dollars=None):
    return (dollars or report.totals.cost_usd) - report.totals.output * 20e-6


@pytest.mark.parametrize("fault", [{"timestamp": "system"}, {"reminder": "deleted"}])
def test_a_broken_loop_costs_a_quarter_more_than_no_caching(fault, report_of):
    report = report_of(agent_loop(**fault))
    spent = on_input(report)

    assert spent / on_input(report, report.totals.no_cache_usd) == approx(1.25, abs=0.005)
    assert 5 < spent / (spent - report.totals.saving_usd) < 6


def test_a_second_marker_only_softens_a_deleted_reminder(report_of):
    healthy = on_input(report_of(agent_loop(reminder="kept")))

    report = report_of(agent_loop(reminder="deleted", markers="system+auto"))

    assert on_input(report) / healthy == approx(4, abs=0.3)
    assert on_input(report) - report.totals.saving_usd == approx(healthy, rel=0.05)


def test_six_questions_over_one_context(report_of):
    report = report_of(questions())

    assert on_input(report) == approx(0.45, abs=0.005)
    assert on_input(report, report.totals.no_cache_usd) == approx(0.36, abs=0.005)
    assert on_input(report) - report.totals.saving_usd == approx(0.09, abs=0.005)


def test_questions_sent_at_once_read_nothing_of_each_other(log):
    write_log(log, questions(markers="shared", pause=0), usage=False)

    calls = coldspot_json("explain", log)["calls"]

    assert [call["predicted"]["cache_read"] for call in calls] == [0] * 6
