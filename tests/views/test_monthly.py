"""A live fault's monthly figure is at its present rate."""

import pytest
from pytest import approx

from tests.support.command import coldspot_json
from tests.support.counted import NOON, READ, WRITE, loop, plain, report
from tests.support.months import Team, bill, month, write_csv

DAY = 86_400
REWRITE = 11_000 * (WRITE - READ)


def daily(days, **fields):
    return [c for day in days for c in loop(4, start=day * DAY, session=f"{day}{fields}", **fields)]


def beside_a_healthy_month(calls, **view):
    return report(daily(range(30), labels={"team": "fine"}) + calls, **view)


def test_a_collapse_is_priced_from_its_start_though_its_cause_had_struck_before(tmp_path):
    broken, healthy = (month([Team("docs", 12, broken=(day, 99))]) for day in (21, 99))

    result = coldspot_json("report", write_csv(tmp_path / "log.csv", broken), "--by", "release")

    [drop], finding = result["changes"], result["findings"][0]
    assert finding["first_seen"] < "2026-10-15"
    assert finding["monthly_since"] == drop["time"]
    assert finding["monthly_usd"] == approx((bill(broken) - bill(healthy)) * 30 / 9, rel=0.1)
    months = {group["key"]: group["totals"]["monthly_usd"] for group in result["groups"]}
    assert months["bad"] == approx(sum(months.values())) == result["totals"]["monthly_usd"]


def test_a_fault_that_has_shrunk_is_priced_at_what_is_left():
    def talks(days, cold):
        starts = [day * DAY + hour * 3_600 for day in days for hour in range(4)]
        return [c for at in starts for c in loop(8, cold=cold, start=at, session=str(at))]

    result = report(talks(range(10), range(1, 8)) + talks(range(10, 20), [2]))

    assert result.totals.monthly_usd == approx(30 * 4 * REWRITE)


@pytest.mark.parametrize(
    ("days", "misses_a_month"),
    [(range(21, 30), 30), ([26, 29], 15), ([25, 29], 2), ([29], 1), ([1, 8, 15, 22, 29], 5)],
)
def test_a_fault_is_new_only_beyond_chance(days, misses_a_month):
    result = beside_a_healthy_month(daily(days, cold=[2], labels={"team": "new"}))

    assert result.totals.monthly_usd == approx(misses_a_month * REWRITE)


def test_an_app_that_rests_at_the_start_of_a_week_is_not_taken_for_new():
    calls = daily(range(7), labels={"team": "fine"}) + daily(range(2, 7), cold=[2])

    assert report(calls).totals.monthly_usd == approx(5 * REWRITE * 30 / 7)


def test_a_filter_leaves_a_new_faults_rate_as_it_is():
    calls = daily(range(21, 30), cold=[2], labels={"team": "new"})

    for view in {"where": {"team": "new"}}, {"since": NOON + 21 * DAY}:
        assert beside_a_healthy_month(calls, **view).totals.monthly_usd == approx(30 * REWRITE)


def test_the_published_formula_for_a_missing_cache_keeps_all_the_logs_dates():
    shared = {"pause": 130, "prefix_hash": "abc", "labels": {"team": "new"}}
    calls = [c for day in (27, 28, 29) for c in plain([2_000] * 30, start=day * DAY, **shared)]

    [finding] = beside_a_healthy_month(calls).findings

    assert (finding.cause, finding.monthly_since) == ("missing_cache", None)
    assert finding.monthly_usd == approx(finding.saving_usd)
