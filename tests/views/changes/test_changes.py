"""Changes in generated months, held against the bill of the same month without the fault."""

from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import pytest
from pytest import approx

import coldspot
from tests.support.command import coldspot_json
from tests.support.months import FIRST, TEAMS, Team, bill, month, with_fault, write_csv
from tests.support.provider import OPUS
from tests.support.provider import bill as bill_of_bodies
from tests.support.traffic import agent_loop, write_lines, write_log

MONTH = Path(__file__).parents[4] / "shared/cases/inputs/month.csv.xz"
DOCS = Team("docs", 12, turns=8)


@pytest.fixture
def report(tmp_path):
    return lambda rows, *without: coldspot.analyze(write_csv(tmp_path / "log.csv", rows, without))


def day_of(time):
    return (time - FIRST).days


def hit_rate(rows):
    return sum(row["cached_tokens"] for row in rows) / sum(row["prompt_tokens"] for row in rows)


@pytest.mark.parametrize("without", [(), ("session",)])
def test_a_drop_in_a_small_team_has_its_hour_rates_dollars_and_release(report, without):
    rows = month(with_fault("legal", 14.5))
    own = [row for row in rows if row["team"] == "legal"]
    broken = [row for row in own if row["release"] == "bad"]

    result = report(rows, *without)

    [change] = result.changes
    assert len(own) < 0.06 * len(rows)
    assert change.time.isoformat()[:13] == broken[0]["ts"][:13]
    assert (change.app, change.labels) == ("legal", {"team": "legal", "release": "bad"})
    assert change.hit_rate_before == approx(hit_rate(own[: -len(broken)]), abs=0.01)
    assert change.hit_rate_after == approx(0, abs=0.01)
    assert change.usd_per_day == approx((bill(rows) - bill(month())) / 15.5, rel=0.1)
    assert change.is_open
    if not without:
        [finding] = [each for each in result.findings if each.id == change.finding]
        assert (finding.app, finding.cause) == ("legal", "rewritten")


@pytest.mark.parametrize("days", [30, 25], ids=["on a Friday", "on a Sunday"])
def test_a_drop_that_is_two_days_old(report, days):
    [change] = report(month([replace(DOCS, broken=(days - 2, 99))], days=days)).changes

    assert (day_of(change.time), change.is_open) == (days - 2, True)


@pytest.mark.parametrize(("days", "without"), [(30, ()), (25, ("session",)), (11, ())])
def test_a_healthy_month_has_no_change(report, days, without):
    assert report(month(TEAMS, seed=days, days=days), *without).changes == []


def test_a_rollback_is_a_rise_and_closes_the_drop(report):
    rise, drop = report(month([replace(DOCS, broken=(11, 15))])).changes

    assert (day_of(drop.time), day_of(rise.time)) == (11, 15)
    assert (drop.recovered, rise.recovered) == (rise.time, None)
    assert rise.usd_per_day < 0 < drop.usd_per_day
    assert rise.finding == drop.finding is not None


def test_half_a_recovery_leaves_the_drop_open(report):
    whole, half = (month([replace(DOCS, broken=(11, 99), misses=share)]) for share in (1, 0.5))
    rows = [r for r in whole if r["ts"] < "2026-10-20"] + [
        r for r in half if r["ts"] > "2026-10-20"
    ]

    drop, rise = report(rows).changes

    assert (drop.is_open, rise.is_drop) == (True, False)


@pytest.mark.parametrize(("stop", "changes"), [(13, 0), (14, 2)])
def test_one_bad_day_is_no_change_and_two_are(report, stop, changes):
    assert len(report(month([replace(DOCS, broken=(12, stop))])).changes) == changes


@pytest.mark.parametrize(("columns", "changes"), [({"release": "bad"}, 1), ({}, 0)])
def test_todays_drop_is_told_only_if_a_new_label_came_with_it(report, columns, changes):
    team = replace(DOCS, per_day=30, broken=(29, 99), broken_with=columns)

    assert len(report(month([team])).changes) == changes


def test_neither_an_earlier_release_nor_a_later_nor_a_user_is_blamed(report):
    rows = month([replace(DOCS, broken=(13, 99), broken_with={})])
    for row in rows:
        row["release"] = (
            "a" if row["ts"] < "2026-10-13" else "b" if row["ts"] < "2026-10-15" else "c"
        )

    [change] = report(rows).changes

    assert change.labels == {"team": "docs"}


def test_of_two_releases_in_quick_succession_the_first_is_named(report):
    rows = month([replace(DOCS, broken=(16, 99))])  # a Saturday
    rows = [row | {"release": "next"} if row["ts"] > "2026-10-19" else row for row in rows]

    assert [change.labels["release"] for change in report(rows).changes] == ["bad"]


@pytest.mark.parametrize(("misses", "labels"), [(1, [{"team": "docs", "model": OPUS}]), (0, [])])
def test_a_new_model_is_named_though_it_makes_a_new_app(report, misses, labels):
    rows = month([replace(DOCS, broken=(13, 99), misses=misses, broken_with={"model": OPUS})])

    result = report(rows, "release")

    assert result.apps == 2
    assert [change.labels for change in result.changes] == labels


def test_a_move_to_a_healthy_model_is_a_recovery(report):
    rows = month([replace(DOCS, broken=(8, 19))])
    rows = [row | {"model": OPUS} if row["ts"] > "2026-10-20" else row for row in rows]

    assert [change.is_open for change in report(rows).changes] == [False, False]


def test_a_second_model_beside_the_first_is_no_change(report):
    other = month([replace(DOCS, broken=(0, 99), model=OPUS)], seed=1)
    other = [row | {"session": f"b{row['session']}"} for row in other if row["ts"] > "2026-10-15"]

    assert report(month([DOCS]) + other).changes == []


def test_an_unpriced_change_has_no_dollars(report):
    [change] = report(month([replace(DOCS, broken=(13, 99), model="house-blend")])).changes

    assert change.usd_per_day is None


def test_daily_totals_show_a_drop(tmp_path):
    buckets = []
    for date, own in groupby(month([replace(DOCS, broken=(13, 99))]), lambda row: row["ts"][:10]):
        rows = list(own)
        result = {
            "model": OPUS,
            "uncached_input_tokens": 3 * len(rows),
            "cache_read_input_tokens": sum(row["cached_tokens"] for row in rows),
            "cache_creation": {
                "ephemeral_5m_input_tokens": sum(row["cache_write_tokens"] for row in rows)
            },
            "output_tokens": 1,
        }
        buckets.append({"starting_at": f"{date}T00:00:00Z", "results": [result]})

    [change] = coldspot.analyze(write_lines(tmp_path / "usage.json", [{"data": buckets}])).changes

    assert change.time == FIRST + timedelta(days=13)


def test_with_bodies_the_finding_is_the_block_that_broke(tmp_path):
    def traffic(stamp):
        return [
            replace(request, line={"labels": {"version": "2" if day > 3 else "1"}})
            for day in range(6)
            for hour in range(3)
            for request in agent_loop(
                4,
                start=86_400 * day + 3_600 * hour,
                seed=(day, hour),
                timestamp=stamp if day > 3 else None,
            )
        ]

    result = coldspot_json("report", write_log(tmp_path / "log.jsonl", traffic("system")))

    [change], finding = result["changes"], result["findings"][0]
    assert (change["time"], change["labels"]) == ("2026-12-18T09:00:00Z", {"version": "2"})
    assert (change["finding"], finding["cause"]) == (finding["id"], "volatile_text")
    extra = bill_of_bodies(traffic("system")) - bill_of_bodies(traffic(None))
    assert change["usd_per_day"] == approx(extra / 2, rel=0.05)


@pytest.mark.skipif(not MONTH.exists(), reason="../shared/cases is absent")
def test_the_shared_month():
    [change] = coldspot.analyze(MONTH).changes

    assert (change.time.day, change.labels) == (17, {"team": "docs", "release": "d3.0"})
