"""prefix_churn and missing_cache, against figures worked by hand."""

import pytest
from pytest import approx

from tests.support.counted import (
    INPUT,
    READ,
    WRITE,
    WRITE_LONG,
    call,
    causes,
    explained,
    plain,
    report,
)

GROWING = [5_000, 6_000, 7_500, 9_000]
DAY = 86_400


@pytest.mark.parametrize("named", [{"task": "t"}, {"session": "s"}, {}])
def test_a_growing_context_is_priced_net_of_every_write(named):
    [finding] = report(plain(GROWING, **named)).findings

    assert (finding.cause, finding.evidence, finding.calls) == ("prefix_churn", "counts", 3)
    assert finding.detail == approx(
        {"resent_tokens": 19_100, "gross_usd": 0.03438, "write_premium_usd": 0.0045}
    )
    assert finding.saving_usd == approx(0.03438 - 0.0045)
    assert "cache_control" in finding.fix
    assert "same size" in finding.fix


@pytest.mark.parametrize(
    "calls",
    [
        plain(GROWING[::-1], task="t"),
        plain([2_000, 2_500, 3_000], task="t", model="claude-haiku-4-5"),
        plain([5_000, 5_100, 5_200], task="t"),
        plain(GROWING, task="t", pause=3_700),
        [call(0, 5_000, task="t"), call(9, 6_000, task="t", model="claude-opus-5-5")],
        [call(i, size, task=str(i)) for i, size in enumerate(GROWING)],
        [call(i, size, task="t", recording=str(i)) for i, size in enumerate(GROWING)],
        plain(GROWING, task="t", summed=True),
    ],
    ids=["shrinks", "short", "no reply", "pauses", "model", "tasks", "worlds", "sums"],
)
def test_no_churn_where_a_cache_would_not_have_hit(calls):
    assert causes(calls) == []


def test_churn_through_long_pauses_buys_the_long_lifetime():
    [finding] = report(plain(GROWING, task="t", pause=600)).findings

    assert finding.saving_usd == approx(0.03438 - 9_000 * (WRITE_LONG - INPUT))
    assert '"ttl": "1h"' in finding.fix


def test_one_teams_pauses_do_not_buy_another_the_long_lifetime():
    slow = plain(GROWING, task="a", pause=600, labels={"team": "slow"})
    busy = [each for team in "bc" for each in plain(GROWING, task=team, labels={"team": team})]

    *short, long = report(slow + busy).findings

    assert {f.app: (f.saving_usd, f.detail["resent_tokens"]) for f in short} == dict.fromkeys(
        "bc", (approx(0.05976 / 2), 38_200 / 2)
    )
    assert ["ttl" in finding.fix for finding in (*short, long)] == [False, False, True]


def test_churn_through_one_early_pause_writes_again():
    times, sizes = [0, 600, 620, 640], [2_000, 3_000, 20_000, 40_000]
    calls = [call(at, size, task="t") for at, size in zip(times, sizes, strict=True)]

    [finding] = report(calls).findings

    assert finding.saving_usd == approx(23_400 * (INPUT - READ) - 42_000 * (WRITE - INPUT))
    assert "ttl" not in finding.fix


def test_churn_without_cache_counts_says_that_it_assumed_zero():
    result = report(plain(GROWING, task="t", known=False))

    assert result.totals.hit_rate is None
    assert result.findings[0].estimated
    assert "taken as zero" in result.findings[0].fix


def test_the_user_of_an_agent_is_not_told_to_edit_its_requests():
    [finding] = report(plain(GROWING, task="t", agent="OpenCode")).findings

    assert "OpenCode" in finding.fix
    assert "cache_control" not in finding.fix


def test_the_first_call_of_a_run_is_no_break():
    calls = explained(plain(GROWING, task="t"))

    assert [[b.cause for b in c.breaks] for c in calls] == [[], *[["prefix_churn"]] * 3]


@pytest.mark.parametrize("named", [{"session": "s"}, {}])
def test_calls_with_one_hash_are_priced_by_the_published_formula(named):
    shared = plain([2_000] * 30, pause=130, prefix_hash="abc", **named)

    [finding] = report([*shared, call(DAY, 10), call(2 * DAY, 10)]).findings

    assert (finding.cause, finding.evidence, finding.calls) == ("missing_cache", "hash", 30)
    assert finding.detail == approx(
        {
            "cacheable_tokens": 1_024,
            "writes": 13,
            "reads": 17,
            "gross_usd": 0.0313344,
            "write_premium_usd": 0.0066560,
        }
    )
    assert (finding.saving_usd, finding.monthly_usd) == approx((0.0246784, 0.246784))


def test_without_a_hash_or_times_the_estimate_is_cut():
    [finding] = report([call(None, 2_000) for _ in range(25)]).findings

    assert finding.saving_usd == approx(0.7 * 1_600 * (24 * (INPUT - READ) - (WRITE - INPUT)))
    assert (finding.evidence, finding.estimated, finding.monthly_usd) == ("counts", True, None)


def test_each_prefix_is_a_finding_and_a_drift_in_size_is_no_growth():
    drifting = plain(range(2_000, 2_600, 20), prefix_hash="a")

    assert causes(drifting + plain([3_000] * 25, prefix_hash="b")) == ["missing_cache"] * 2


def test_the_window_is_the_models_own_lifetime():
    calls = plain([2_000] * 30, pause=130, prefix_hash="a", model="gpt-5.6")

    [finding] = report(calls).findings

    assert finding.detail["writes"] == 3
    assert "premium is estimated" in finding.fix
    assert "Turn caching on" not in finding.fix


@pytest.mark.parametrize(
    "calls",
    [plain([2_000] * 24), plain([1_000] * 30), plain([2_000] * 30, pause=300)],
    ids=["few", "short", "sparse"],
)
def test_no_missing_cache_below_the_thresholds(calls):
    assert causes(calls) == []


def test_churn_takes_its_calls_before_the_hash_does():
    calls = plain(range(2_000, 32_000, 1_000), prefix_hash="a", session="s")

    assert causes(calls) == ["prefix_churn"]
