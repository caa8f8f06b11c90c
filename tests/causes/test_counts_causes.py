"""The causes that counts can tell within a conversation, and what they must not blame."""

import random

import pytest
from pytest import approx

from tests.support.counted import (
    INPUT,
    READ,
    WRITE,
    WRITE_LONG,
    analysis,
    call,
    causes,
    loop,
    plain,
    report,
)

GPT = {"model": "gpt-5.4", "session": "s"}
GPT_DISCOUNT = (2.5 - 0.25) / 1e6


def test_a_rewrite_is_priced_beyond_what_was_still_read():
    [finding] = report(loop(6, cold=[3], keeps=4_000, session="s")).findings

    assert (finding.cause, finding.calls, finding.example.source) == ("rewritten", 1, "log:4")
    assert finding.saving_usd == approx(8_000 * (WRITE - READ))
    assert "upper bound" in finding.fix


def test_the_providers_reason_names_the_tools_and_hints_at_the_rest():
    def found(reason):
        return report(loop(6, cold=[3], session="s", miss_reason=reason)).findings[0]

    assert found("tools_changed").cause == "tools_changed"
    assert found("system_changed").cause == "rewritten"
    assert "system_changed" in found("system_changed").fix


def test_a_small_loss_is_blamed_only_as_a_habit():
    once = loop(8, cold=[3], keeps=11_500, session="s")
    always = [call(20 * i, 0, 9_500 + 1_000 * (i - 1), 1_500, session="s") for i in range(8)]

    assert causes(once) == []
    assert report(always).totals.saving_usd == approx(7 * 500 * (WRITE - READ))


@pytest.mark.parametrize(
    ("before", "after", "path"),
    [
        ({}, {"model": "claude-opus-5-5"}, "model"),
        ({"effort": "low"}, {"effort": "high"}, "effort"),
        ({"scope": "east"}, {"scope": "west"}, "scope"),
    ],
)
def test_a_switch_is_named(before, after, path):
    calls = loop(3, session="s", **before) + loop(3, first=13_000, start=60, session="s", **after)

    [finding] = report(calls).findings

    assert (finding.cause, finding.path, finding.calls) == ("setting_changed", path, 1)


def test_the_long_lifetime_is_net_of_its_premium_on_every_write():
    calls = loop(6, pauses={2: 900, 4: 900}, cold=[2, 4], session="a") + loop(3, session="b")

    [finding] = report(calls).findings

    assert (finding.cause, finding.calls) == ("expired", 2)
    assert finding.cost_usd == approx(24_000 * (WRITE - READ))
    assert finding.saving_usd == approx(finding.cost_usd - 27_000 * (WRITE_LONG - WRITE))


def test_a_short_entry_that_is_replaced_by_a_long_one_saves_that_whole_write():
    calls = [*loop(2, session="a"), call(900, 0, 0, 12_000, long=True, session="a")]

    [finding] = report(calls).findings

    kept, premium = 11_000 * (WRITE_LONG - READ), 11_000 * (WRITE_LONG - WRITE)
    assert finding.saving_usd == approx(kept - premium)


def test_a_pause_that_no_lifetime_pays_for_has_a_cost_and_a_habit():
    busy = [each for name in "bcd" for each in loop(6, session=name)]
    rare = loop(4, pauses={2: 900}, cold=[2], session="a") + busy
    overnight = loop(4, pauses={2: 900, 3: 40_000}, cold=[3], long=True, session="a")

    for calls, lost in (rare, 11_000 * (WRITE - READ)), (overnight, 12_000 * (WRITE_LONG - READ)):
        [finding] = [f for f in report(calls).findings if f.cause == "expired"]
        assert (finding.cost_usd, finding.saving_usd) == (approx(lost), 0)
        assert "break" in finding.fix


def test_each_team_chooses_its_own_lifetime():
    slow = loop(3, pauses={1: 900, 2: 900}, cold=[1, 2], session="a", labels={"team": "slow"})
    busy = [each for name in "bcd" for each in loop(6, session=name, labels={"team": "busy"})]

    [finding] = report(slow + busy).findings

    assert finding.saving_usd == approx(21_000 * (WRITE - READ) - 12_000 * (WRITE_LONG - WRITE))
    assert finding.app == "slow"


def test_a_team_is_not_told_to_buy_a_lifetime_that_pays_only_for_another():
    slow = loop(3, pauses={1: 900, 2: 900}, cold=[1, 2], session="a", labels={"team": "slow"})
    busy = loop(40, pauses={1: 900}, cold=[1], session="b", labels={"team": "busy"})

    [finding] = report(slow + busy, where={"team": "busy"}).findings

    assert (finding.cause, finding.saving_usd) == ("expired", 0)
    assert "would cost more" in finding.fix


def routed(deployments, reads, **fields):
    """A conversation that grows by 1,000 tokens a turn, behind a gateway."""
    fields["labels"] = {"model_group": "claude"}
    return [
        call(20 * turn, 0, read, 10_000 + 1_000 * turn - read, scope=scope, **fields)
        for turn, (scope, read) in enumerate(zip(deployments, reads, strict=True))
    ]


def test_a_conversation_spread_over_deployments_loses_the_turns_sent_elsewhere():
    calls = routed("ababab", [0, 0, 10_000, 11_000, 12_000, 13_000], session="s")

    [finding] = report(calls).findings

    assert (finding.cause, finding.path, finding.calls) == ("setting_changed", "scope", 5)
    assert finding.saving_usd == approx((10_000 + 4 * 1_000) * (WRITE - READ))


@pytest.mark.parametrize("session", [None, "s"])
def test_deployments_that_prove_to_share_a_cache_are_not_blamed(session):
    result = report(routed("ab" * 6, [0, *range(10_000, 21_000, 1_000)], session=session))

    assert (result.findings, result.totals.conversations) == ([], 1)


def test_a_long_lifetime_is_too_long_unless_pauses_use_it():
    [finding] = report(loop(6, long=True, session="s", agent="Claude Code")).findings

    assert finding.cause == "ttl_too_long"
    assert finding.saving_usd == approx(15_000 * (WRITE_LONG - WRITE))
    assert "FORCE_PROMPT_CACHING_5M=1" in finding.fix
    assert causes(loop(6, long=True, pauses={3: 900}, session="s")) == []


def test_no_write_is_saved_twice():
    result = report(loop(6, cold=[3], long=True, session="s"))

    assert {finding.cause for finding in result.findings} == {"rewritten", "ttl_too_long"}
    fixed = 15_000 * WRITE + 60_000 * READ + 1_200 * 10e-6
    assert result.totals.cost_usd - result.totals.saving_usd == approx(fixed)


def test_both_lifetimes_are_priced_call_by_call():
    plan = analysis(loop(2, pauses={1: 900}, cold=[1], session="s", output=0)).plan()

    costs = {policy.name: policy.cost_usd for policy in plan.policies}
    assert costs["as sent, 5m"] == approx(21_000 * WRITE)
    assert costs["as sent, 1h"] == approx(11_000 * WRITE_LONG + 10_000 * READ)


def test_workers_that_start_together_race():
    calls = [call(0.01 * i, 50 + i, 0, 8_000) for i in range(6)]

    [finding] = report(calls).findings

    assert (finding.cause, finding.calls) == ("parallel_race", 5)
    assert finding.saving_usd == approx(5 * 8_000 * (WRITE - READ))


def test_the_write_that_racers_would_read_is_no_waste():
    calls = [call(900 * n + 0.01 * i, 50 + i, 0, 8_000 + n) for n in range(6) for i in range(4)]

    assert causes(calls) == ["parallel_race"]


def test_a_shared_prompt_expires_between_sparse_questions():
    [finding] = report([call(900 * i, 90 - i, 0, 8_000) for i in range(6)]).findings

    assert finding.cause == "expired"
    assert finding.saving_usd == approx(8_000 * (6 * WRITE - WRITE_LONG - 5 * READ))


def test_many_lone_writes_are_waste_but_a_few_among_conversations_are_not():
    lone = [call(20 * i, 0, 0, 3_000 + 7 * i, session=f"lone{i}") for i in range(6)]
    conversations = [each for name in "abc" for each in loop(4, session=name)]

    [finding] = report(lone).findings

    assert finding.cause == "unread_write"
    assert finding.saving_usd == approx(18_105 * (WRITE - INPUT))
    assert causes(lone + conversations) == causes(lone[:2]) == []


def test_one_off_endings_behind_a_shared_start_are_not_worth_writing():
    [finding] = report([call(20 * i, 0, 5_000, 900 - i) for i in range(6)]).findings

    assert finding.saving_usd == approx(5_385 * (WRITE - INPUT))
    assert "Keep the marker on the shared start" in finding.fix


def test_totals_show_writes_that_outweigh_their_reads():
    def days(read):
        return [call(86_400 * day, 0, read, 3 * 10**9, bucket=True) for day in range(2)]

    [finding] = report(days(read=10**8)).findings

    assert (finding.cause, finding.evidence) == ("unread_write", "totals")
    assert finding.saving_usd == approx(2 * (3e9 * (WRITE - INPUT) - 1e8 * (INPUT - READ)))
    assert causes(days(read=10**10)) == []


def automatic(turns, missed, **fields):
    sizes = [10_240 + 1_280 * turn for turn in range(turns)]
    reads = [0 if turn in (0, *missed) else sizes[turn - 1] for turn in range(turns)]
    return [call(20 * i, sizes[i] - read, read, **GPT | fields) for i, read in enumerate(reads)]


def test_a_lone_miss_on_an_automatic_cache_is_the_providers():
    [finding] = report(automatic(8, missed=[3])).findings

    assert (finding.cause, finding.saving_usd) == ("provider_miss", 0)
    assert finding.cost_usd == approx(12_800 * GPT_DISCOUNT)


def test_a_prompt_too_short_to_cache_is_no_cold_start():
    totals = report(plain([300, 600, 900, 2_000], **GPT)).totals

    assert (totals.expected_calls, totals.expected_usd) == (1, approx(2_000 * GPT_DISCOUNT))


def test_a_habit_on_an_automatic_cache_saves_at_the_hit_rate_that_the_log_shows():
    broken = automatic(7, missed=range(7), session="broken")
    intact = automatic(21, missed=[3, 9], session="intact")

    churn, provider = report(broken + intact).findings

    assert (churn.cause, provider.cause) == ("prefix_churn", "provider_miss")
    assert churn.saving_usd == approx(0.9 * (80_640 + 6 * 200) * GPT_DISCOUNT)
    assert "Turn caching on" not in churn.fix


def test_an_automatic_cache_that_always_misses_after_a_pause_has_expired():
    calls = automatic(21, missed=range(4, 21, 4))
    for turn, each in enumerate(calls):
        each.time += 700 * (turn // 4)

    [finding] = report(calls).findings

    assert (finding.cause, finding.calls, finding.saving_usd) == ("expired", 5, 0)


def main_and(*others):
    """A conversation with other calls of its session between its second turn and its third."""
    return [*loop(5, pauses={2: 100}, session="s"), *others]


@pytest.mark.parametrize(
    "calls",
    [
        main_and(call(30, 400, model="claude-haiku-4-5", session="s")),
        main_and(*loop(3, first=7_000, start=30, session="s")),
        main_and(*loop(3, first=14_500, step=700, start=30, session="s")),
        main_and(call(21, 0, 11_000, session="s")),
        [*loop(5, session="s"), call(120, 0, 11_000, 1_500, session="s")],
        [*loop(5, session="s"), *loop(3, first=4_000, start=120, session="s")],
        [*loop(5, session="s"), call(120, 0, 0, 14_500, session="s", compacted=True)],
    ],
    ids=["title", "sub-agent", "large sub-agent", "retry", "rewind", "compaction", "marked"],
)
def test_what_healthy_sessions_do_is_not_blamed(calls):
    assert causes(calls) == []


def test_a_title_call_does_not_hide_the_churn_around_it():
    calls = [*plain([5_000, 6_000, 7_500, 9_000], session="s"), call(30, 300, session="s")]

    assert report(calls).findings[0].detail["resent_tokens"] == 19_100


def test_the_logs_own_links_outrank_order_and_size():
    calls = [
        call(0, 0, 0, 10_000, id="a", parent=""),
        call(9, 0, 0, 11_000, id="other", parent=""),
        call(20, 0, 0, 9_000, id="b", parent="a"),
    ]

    [finding] = report(calls).findings

    assert (finding.cause, finding.example.source) == ("rewritten", "log:3")


@pytest.mark.parametrize("session", [None, "batch"])
@pytest.mark.parametrize("read", [0, 5_000])
def test_unrelated_calls_are_not_taken_for_conversations(session, read):
    for seed in range(30):
        draw = random.Random(seed)
        sizes = [draw.randint(1_500, 20_000) for _ in range(draw.randint(40, 300))]

        assert causes(plain(sizes, read=read, session=session)) == [], seed
