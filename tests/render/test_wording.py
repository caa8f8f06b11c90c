"""What every format that is read by people must say."""

import re
from datetime import timedelta
from html import unescape

import pytest
from msgspec.structs import replace

from coldspot.model.report import Filter, Group, Window
from coldspot.render.html import report_html
from coldspot.render.markdown import report_markdown
from coldspot.render.text import report_text
from tests.render.samples import FINDING, START, TOTALS, charts, finding, report, uncoloured


def page_text(html):
    return unescape(re.sub("<[^>]*>", "", html.partition("<body>")[2].partition("<script")[0]))


FORMATS = {
    "text": lambda result, by: uncoloured(report_text(result, by)),
    "markdown": lambda result, by: report_markdown(result, by).decode().replace("\\", ""),
    "html": lambda result, by: page_text(report_html(result, charts(result), by).decode()),
}


@pytest.fixture(params=FORMATS)
def words(request):
    return lambda result, by=None: " ".join(FORMATS[request.param](result, by).split())


def test_a_finding_names_its_app_only_among_several(words):
    findings = [finding(id=str(n), title=f"Fault {n}", app=f"team-{n}") for n in range(8)]

    among_several = words(replace(report(*findings), apps=9))

    assert all(f"App: team-{n}" in among_several for n in range(8))
    assert "App:" not in words(report(*findings))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "Move the time (1): saves $28.10"),
        ({"cost_usd": None, "saving_usd": 0.0, "saving_tokens": 9_000}, "(1): saves 9,000 tokens"),
        ({"fix_with": ["other"]}, "Move the time (1 with 2): saves $28.10"),
        ({"saving_usd": 0.0, "action": None}, "No fix for the findings below is shown to pay"),
    ],
)
def test_the_first_thing_to_do_stands_beside_the_bill(words, changes, expected):
    other = finding(id="other", title="Another", saving_usd=0.0, cost_usd=1.0, action=None)

    said = words(report(finding(**changes), other))

    assert said.index("Once fixed") < said.index(expected) < said.index(FINDING.title)


def test_a_fault_of_several_teams_is_worded_once_with_their_sum_and_each_ones_part(words):
    def of(app, saving):
        return finding(id=app, app=app, saving_usd=saving, fix=f"{saving} calls miss. Move it.")

    lone = finding(id="lone", app="ops", title="Another fault", saving_usd=5.0)
    result = replace(report(lone, of("ads", 4), of("web", 3)), apps=3)

    said = words(result)

    assert (said.count(FINDING.title), said.count("Move it.")) == (1, 1)
    assert "(1): saves $7.00" in said
    assert re.search(r"ads.{,9}\$4\.00.*web.{,9}\$3\.00.*Another fault", said)


@pytest.mark.parametrize(
    "other", [{"app": "ads"}, {"fix": "Drop it."}, {"quality_risk": "review"}, {"active": False}]
)
def test_faults_that_need_other_words_or_lie_in_one_app_stay_apart(words, other):
    both = finding(app="ads"), finding(**{"id": "other", "app": "web"} | other)

    assert words(replace(report(*both), apps=2)).count(FINDING.title) == 2


def test_a_fault_that_has_stopped_is_past_and_in_no_monthly_figure(words):
    past = finding(active=False, monthly_usd=0.0, last_seen=START + timedelta(days=1))

    said = words(report(past, monthly_usd=0.0))

    assert "Past $28.10" in said
    assert "It has stopped: last seen on 4 Nov." in said
    assert "saves $33.30, all in the past" in said
    assert "Nothing: each fault below has stopped" in said
    assert "month" not in said


@pytest.mark.parametrize(
    ("days", "expected"), [(10, "saves $33.30 in 10 days of use"), (11, "about $333 a month")]
)
def test_a_month_is_named_only_where_most_days_have_calls(words, days, expected):
    twenty_days = Window(START, START + timedelta(days=19), days)

    said = words(replace(report(FINDING), basis=twenty_days))

    assert expected in said
    assert ("month" in said) == (days == 11)


def test_a_table_says_that_its_main_finding_is_past(words):
    result = report(finding(active=False), groups=[Group("search", TOTALS, FINDING.id)])

    assert "1. volatile_text (past)" in words(result, "team")


MIDNIGHT = START.replace(hour=0, minute=0, second=0)


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (Filter(where={"team": "docs"}), "Only calls with team=docs."),
        (Filter(since=START), "Only calls since 3 Nov 2026 09:14 UTC."),
        (Filter(until=START), "Only calls before 3 Nov 2026 09:14 UTC."),
        (Filter(until=MIDNIGHT), "Only calls until 2 Nov 2026."),
        (
            Filter(since=MIDNIGHT, untimed_calls=2),
            "Only calls since 3 Nov 2026. That leaves out the log's 2 calls with no time.",
        ),
    ],
)
def test_a_filter_is_said_ahead_of_the_bill(words, chosen, expected):
    said = words(replace(report(FINDING), filter=chosen))

    assert said.index(expected) < said.index("Spent")
    assert "Only calls" not in words(report(FINDING))
