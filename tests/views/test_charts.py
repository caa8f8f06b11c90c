"""The sums behind the HTML page."""

from datetime import UTC, datetime, timedelta

import pytest
from pytest import approx

from tests.support.counted import NOON, OUTPUT, READ, WRITE, call, charts_of, loop

DAY = 86_400
FIRST_DAY = datetime.fromtimestamp(NOON, UTC).replace(hour=0)


def test_lone_calls_share_a_chart_and_the_costliest_conversation_leads():
    lone = [call(9_000 * i, 100, session=str(i)) for i in range(5)]
    talks = loop(3, session="cheap") + loop(2, first=90_000, start=5, session="dear")

    drawn = charts_of(lone + talks).conversations

    assert [(c.name, c.length) for c in drawn] == [
        ("dear", 2),
        ("cheap", 3),
        ("Calls on their own", 5),
    ]


@pytest.mark.parametrize(("turns", "bars"), [(200, 200), (201, 101), (1_000, 200)])
def test_a_long_conversation_keeps_its_start_and_every_miss(turns, bars):
    cold = [3, 4, turns - 1]

    [drawn] = charts_of(loop(turns, step=300, cold=cold, session="s")).conversations

    assert (drawn.start.timestamp(), drawn.length, len(drawn.bars)) == (NOON, turns, bars)
    assert [miss.position for miss in drawn.misses] == [4, 5, turns]
    assert drawn.misses[0].lost.usd == approx(10_600 * (WRITE - READ))
    assert drawn.bars[-1].position == turns


def test_the_charts_stay_small_and_count_what_they_leave_out():
    long = loop(2_003, step=300, cold=range(2, 2_003), session="long")
    short = [each for i in range(40) for each in loop(2, start=90_000 * i, session=str(i))]

    charts = charts_of(long + short)

    [hit] = charts.hit.values()
    worst = charts.conversations[0]
    assert (len(charts.conversations), len(worst.misses), worst.unlisted_misses) == (12, 2_000, 1)
    assert [miss.position for miss in hit] == list(range(2_003, 1_953, -1))


def test_a_small_finding_has_its_conversation_drawn_too():
    large = [c for i in range(15) for c in loop(6, cold=[4, 5], start=900 * i, session=str(i))]
    small = loop(3, pauses={2: 7_200}, cold=[2], session="small")

    drawn = charts_of(large + small).conversations

    assert (len(drawn), drawn[-1].name) == (13, "small")


@pytest.mark.parametrize(("days", "merged"), [(61, 1), (62, 2), (200, 4), (203, 4)])
def test_a_long_log_is_drawn_whole_and_merged_days_have_their_own_sums(days, merged):
    calls = [call(day * DAY, read=1_000 * (day + 1), output=0) for day in range(days)]

    periods = charts_of(calls).whole.periods

    starts = range(0, days, merged)
    assert [p.start for p in periods] == [FIRST_DAY + timedelta(days=day) for day in starts]
    assert periods[-1].end == FIRST_DAY + timedelta(days=days)
    reads = [1_000 * sum(range(day + 1, min(day + merged, days) + 1)) for day in starts]
    assert [p.cost.usd for p in periods] == approx([READ * read for read in reads])


def test_each_group_has_its_own_hit_rate_losses_and_untimed_calls():
    docs = loop(3, cold=[1, 2], session="a", labels={"team": "docs"})
    sales = [*loop(2, session="b", labels={"team": "sales"}), call(None, labels={"team": "sales"})]

    charts = charts_of(docs + sales, by="team")

    docs, sales = charts.groups["docs"], charts.groups["sales"]
    assert [period.hit_rate for period in docs.periods + sales.periods] == [0, 10 / 21]
    assert [lost.usd for lost in docs.losses.values()] == approx([21_000 * (WRITE - READ)])
    assert docs.cost.usd == approx(33_000 * WRITE + 600 * OUTPUT)
    assert (docs.cost.tokens, docs.lost.tokens) == (33_000, 21_000)
    assert (sales.losses, sales.calls, sales.untimed_calls) == ({}, 3, 1)
    assert (charts.whole.calls, charts.whole.untimed_calls) == (6, 1)
