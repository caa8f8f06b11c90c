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
    findings = [finding(id=str(n), app=f"team-{n}") for n in range(8)]

    among_several = words(replace(report(*findings), apps=9))

    assert all(f"App: team-{n}" in among_several for n in range(8))
    assert "App:" not in words(report(*findings))


def test_a_fault_that_has_stopped_is_past_and_in_no_monthly_figure(words):
    past = finding(active=False, monthly_usd=0.0, last_seen=START + timedelta(days=1))

    said = words(report(past, monthly_usd=0.0))

    assert "Past $28.10" in said
    assert "It has stopped: last seen on 4 Nov." in said
    assert "saves $33.30, all in the past" in said
    assert "month" not in said


@pytest.mark.parametrize(
    ("days", "expected"), [(10, "saves $33.30 in 10 days of use"), (11, "about $333 a month")]
)
def test_a_month_is_named_only_where_most_days_have_calls(words, days, expected):
    twenty_days = Window(START, START + timedelta(days=19), days)

    said = words(replace(report(FINDING), basis=twenty_days))

    assert expected in said
    assert ("month" in said) == (days == 11)


def test_by_app_does_not_name_the_app_twice(words):
    result = report(finding(app="search"), groups=[Group("search", TOTALS, FINDING.id)])

    assert "main finding for" not in words(replace(result, apps=2), "app")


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
