"""Totals, findings and groups, whole and under filters."""

import msgspec
import pytest
from pytest import approx

from coldspot.model.calls import Call, InputError, Route, Usage
from coldspot.views.view import View
from tests.support.counted import (
    INPUT,
    NOON,
    OUTPUT,
    READ,
    SONNET,
    WRITE,
    WRITE_LONG,
    analysis,
    call,
    explained,
    loop,
    plain,
    report,
)

DAY = 86_400
REWRITE = 11_000 * (WRITE - READ)
CHURN = 0.03438 - 0.0045


def teams():
    """Three teams on three days: one healthy, one with a rewrite, one with no caching."""
    return [
        *loop(4, session="a", labels={"team": "fine"}),
        *loop(4, cold=[2], start=DAY, session="b", labels={"team": "ads"}),
        *plain([5_000, 6_000, 7_500, 9_000], start=2 * DAY, session="c", labels={"team": "web"}),
    ]


def test_the_totals_are_the_bill():
    totals = report(loop(3, session="s")).totals

    assert (totals.calls, totals.conversations, totals.hit_rate) == (3, 1, approx(21 / 33))
    assert totals.cost_usd == approx(12_000 * WRITE + 21_000 * READ + 600 * OUTPUT)
    assert totals.no_cache_usd == approx(33_000 * INPUT + 600 * OUTPUT)
    assert (totals.expected_calls, totals.expected_usd) == (1, approx(10_000 * (WRITE - READ)))
    assert totals.monthly_usd is None


def test_findings_come_largest_first_and_add_up():
    result = report(teams())

    assert [f.saving_usd for f in result.findings] == approx([CHURN, REWRITE])
    assert result.totals.saving_usd == approx(CHURN + REWRITE)
    assert result.totals.monthly_usd == approx(10 * (CHURN + REWRITE))
    assert result.findings[1].first_seen.timestamp() == NOON + DAY + 40


def test_what_can_be_fixed_comes_before_a_larger_loss_that_cannot():
    slow = loop(3, first=90_000, pauses={2: 90_000}, cold=[2], session="a", labels={"team": "a"})

    fixable, lost = report(slow + loop(4, cold=[2], session="b", labels={"team": "b"})).findings

    assert (fixable.cause, lost.cause, lost.action) == ("rewritten", "expired", None)
    assert lost.cost_usd > fixable.saving_usd == approx(REWRITE)


def test_a_finding_keeps_its_id_from_log_to_log():
    [other] = report(loop(9, first=50_000, cold=[5, 7], session="z")).findings

    assert other.id == report(teams()).findings[1].id


def test_groups_are_ranked_by_waste_but_days_stay_in_order():
    result = report(teams(), by="Team")

    assert [(g.key, g.totals.saving_usd) for g in result.groups] == [
        ("web", approx(CHURN)),
        ("ads", approx(REWRITE)),
        ("fine", 0),
    ]
    assert [g.top_finding for g in result.groups] == [*(f.id for f in result.findings), None]
    days = [group.key for group in report(teams(), by="day").groups]
    assert days == ["2026-12-14", "2026-12-15", "2026-12-16"]


def test_a_group_that_would_pay_for_a_repair_saves_nothing_and_the_groups_add_up():
    slow = loop(4, pauses=dict.fromkeys([1, 2, 3], 900), cold=[1, 2, 3], session="slow")
    calls = slow + loop(2, start=5, session="quick")
    saving = 33_000 * (WRITE - READ) - 24_000 * (WRITE_LONG - WRITE)

    groups = report(calls, by="session").groups

    assert [(g.key, g.totals.saving_usd) for g in groups] == [
        ("slow", approx(saving)),
        ("quick", 0),
    ]
    assert report(calls, where={"session": "quick"}).findings == []


def test_a_filter_chooses_calls_but_each_is_judged_with_its_whole_past():
    late = report(teams(), since=NOON + DAY + 40, until=NOON + 2 * DAY + 40)

    assert late.totals.calls == 4
    assert [(f.cause, f.calls) for f in late.findings] == [("rewritten", 1), ("prefix_churn", 1)]
    assert late.findings[1].detail["resent_tokens"] == 5_200


def test_a_team_is_projected_over_all_the_logs_days():
    assert report(teams(), where={"team": "ads"}).totals.monthly_usd == approx(10 * REWRITE)


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"by": "squad"}, "label 'squad'. Use one of: model, day, session, team"),
        ({"where": {"squad": "x"}}, "label 'squad'"),
        ({"where": {"team": "x"}}, "team=x. Use one of: ads, fine, web"),
        ({"since": NOON + 9 * DAY}, "runs from 2026-12-14 12:00 to 2026-12-16 12:01"),
    ],
)
def test_a_filter_that_leaves_nothing_says_what_there_is(view, message):
    with pytest.raises(InputError, match=message):
        report(teams(), **view)


def test_an_unpriced_model_is_diagnosed_but_never_free():
    unknown = loop(4, cold=[2], session="s", model="claude-saga-9")

    alone, mixed = report(unknown), report([*unknown, call(0, 1_000)])

    assert (alone.totals.cost_usd, alone.totals.unpriced_calls) == (None, 4)
    assert [(f.cause, f.cost_usd, f.saving_usd) for f in alone.findings] == [("rewritten", None, 0)]
    assert '[models."claude-saga-9"]' in alone.warnings[0]
    assert mixed.totals.cost_usd == approx(1_000 * INPUT + 200 * OUTPUT)
    assert mixed.totals.expected_usd == 0


def test_a_pass_on_another_model_is_billed_at_that_models_rates():
    advisor = ("claude-opus-5-5", Usage(uncached=300, output=50))
    examined = analysis([call(0, 1_000, other_models=(advisor,))])
    cost = 700 * INPUT + 150 * OUTPUT + 300 * 4e-6 + 50 * 20e-6

    assert examined.report().totals.cost_usd == approx(cost)
    assert explained([examined.verdicts.steps[0].call])[0].cost_usd == approx(cost)


def test_buckets_count_their_requests_or_leave_the_count_unknown():
    counted = call(0, 100, 300, bucket=True, requests=40)

    totals = report([counted]).totals

    assert (totals.calls, totals.conversations, totals.hit_rate) == (40, None, 0.75)
    assert report([counted, call(DAY, 100, bucket=True)]).totals.calls is None


def test_the_hit_rate_leaves_out_calls_without_cache_counts():
    assert report([call(0, 100, 300), call(9, 900, known=False)]).totals.hit_rate == 0.75


def test_a_call_with_neither_counts_nor_a_body_is_named_as_left_out():
    result = report([Call("log", 1, SONNET, Route())])

    assert (result.totals.calls, result.totals.cost_usd) == (1, None)
    assert "1 call with neither" in result.warnings[0]


def test_a_replay_that_seldom_matched_is_a_warning():
    examined = analysis(loop(4))
    examined.verdicts.agrees = dict(
        zip(examined.verdicts.steps[1:], [False, True, True], strict=True)
    )

    result = examined.report()

    assert (result.replay.compared, result.replay.matched) == (3, 2)
    assert "only 2 of 3" in result.warnings[0]


def test_quotes_can_be_left_out():
    calls = loop(2, session="s", effort="low")
    examined = analysis(calls + loop(2, first=12_000, start=40, session="s", effort="max"))

    assert examined.report().findings[0].example.now == "max"
    assert examined.report(View(quote=False)).findings[0].example.now is None


def test_the_order_of_timed_lines_changes_no_figure():
    forward, backward = analysis(teams()), analysis(teams()[::-1])

    assert msgspec.json.encode(forward.report().totals) == msgspec.json.encode(
        backward.report().totals
    )
