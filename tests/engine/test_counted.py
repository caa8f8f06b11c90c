"""Where counts alone must decide, each rule is tried just inside its limit and just outside."""

import pytest
from pytest import approx

from tests.support.counted import call, causes, loop, plain, report

TYPICAL_LIFETIME = 1_800
"""Seconds, of an entry on GPT-5.4."""


def automatic(turns, missed=(), pauses=(), session="s", start=0):
    """A conversation on a cache that logs no writes. The turns in `missed` read only its start."""
    calls, at = [], start
    for turn in range(turns):
        at += dict(pauses).get(turn, 20)
        size = 10_240 + 1_024 * turn
        read = 0 if turn == 0 else 1_024 if turn in missed else size - 1_024
        calls.append(call(at, size - read, read, model="gpt-5.4", session=session))
    return calls


@pytest.mark.parametrize(("lost", "found"), [(3_600, []), (4_000, ["rewritten"])])
def test_one_call_is_blamed_if_it_loses_a_fifth_of_its_prompt(lost, found):
    calls = loop(10, cold=[9], keeps=18_000 - lost, session="s")  # The last has 19,000 tokens.

    assert causes(calls) == found


@pytest.mark.parametrize(("misses", "cause"), [(14, "provider_miss"), (15, "rewritten")])
def test_missing_three_calls_in_four_is_the_clients_habit(misses, cause):
    assert causes(automatic(21, missed=range(1, misses + 1))) == [cause]


@pytest.mark.parametrize(("misses", "cause"), [(4, "provider_miss"), (5, "rewritten")])
def test_among_healthy_conversations_a_habit_takes_five_misses(misses, cause):
    healthy = automatic(15, session="other", start=1_000)

    assert causes(automatic(misses + 1, missed=range(9)) + healthy) == [cause]


@pytest.mark.parametrize(("share", "cause"), [(0.3, "miss_pattern"), (0.36, "expired")])
def test_misses_after_a_third_of_the_typical_lifetime_are_expiries(share, cause):
    turns = range(3, 19, 3)
    pauses = dict.fromkeys(turns, share * TYPICAL_LIFETIME)

    assert causes(automatic(20, missed=turns, pauses=pauses)) == [cause]


@pytest.mark.parametrize(("hits", "is_certain"), [(19, False), (20, True)])
def test_twenty_intact_prefixes_give_the_log_a_hit_rate_of_its_own(hits, is_certain):
    healthy = automatic(hits + 1, session="other", start=1_000)

    [finding] = report(automatic(8, missed=range(9)) + healthy).findings

    assert (finding.saving_usd == approx(finding.cost_usd)) == is_certain


@pytest.mark.parametrize(("short_by", "found"), [(32, []), (33, ["rewritten"])])
def test_a_read_may_fall_short_by_the_framing(short_by, found):
    sizes = range(10_000, 18_000, 1_000)
    reads = [0, *(size - short_by for size in sizes)]
    calls = [call(20 * i, 0, reads[i], n - reads[i], session="s") for i, n in enumerate(sizes)]

    assert causes(calls) == found


@pytest.mark.parametrize(("short_by", "found"), [(2_200, []), (2_300, ["rewritten"])])
def test_a_platform_that_logs_no_writes_may_round_its_reads(short_by, found):
    sizes = range(10_000, 18_000, 1_000)
    reads = [0, *(size - short_by for size in sizes)]
    calls = [call(20 * i, n - reads[i], reads[i], session="s") for i, n in enumerate(sizes)]

    assert causes(calls) == found


@pytest.mark.parametrize(("calls", "found"), [(19, ["prefix_churn"]), (20, [])])
def test_a_session_of_twenty_calls_with_no_trend_is_a_batch(calls, found):
    sizes = [5_000 + 1_000 * (i * i % 7) for i in range(calls)]

    assert causes(plain(sizes, session="s")) == found


@pytest.mark.parametrize(("writers", "found"), [(4, []), (5, ["unread_write"])])
def test_five_writes_that_nothing_reads_are_a_habit(writers, found):
    lone = [call(900 + i * 20, 0, 0, 9_000 - 700 * i, session=str(i)) for i in range(writers)]

    assert causes(loop(10, session="s") + lone) == found


@pytest.mark.parametrize(("calls", "found"), [(3, []), (4, ["unread_write"])])
def test_four_writes_that_cost_more_than_no_cache_are_no_chance(calls, found):
    lone = [call(i * 20, 0, 0, 9_000 - 700 * i, session=str(i)) for i in range(calls)]

    assert causes(lone) == found


def questions(writes, size=8_000, question=50):
    """Lone calls that read one prefix. Then `writes` of them write a prefix of `size` instead."""
    readers = [call(20 * i, question, 8_000, session=f"r{i}") for i in range(12)]
    return readers + [call(400 + 20 * i, question, 0, size, session=f"w{i}") for i in range(writes)]


@pytest.mark.parametrize(("writes", "is_found"), [(5, False), (6, True)])
def test_five_writes_of_an_entry_that_is_live_show_a_changing_prefix(writes, is_found):
    assert ("rewritten" in causes(questions(writes, size=8_010))) == is_found


@pytest.mark.parametrize(("longer", "is_found"), [(64, True), (65, False)])
def test_a_stamp_makes_a_prefix_only_a_few_tokens_longer(longer, is_found):
    assert ("rewritten" in causes(questions(8, size=8_000 + longer))) == is_found


@pytest.mark.parametrize(("question", "is_found"), [(10, False), (11, True)])
def test_only_a_question_behind_the_marker_shows_a_shared_prefix_that_expires(question, is_found):
    calls = [call(600 * i, question, 0, 8_000, session=str(i)) for i in range(8)]

    assert ("expired" in causes(calls)) == is_found


@pytest.mark.parametrize(("conversations", "is_found"), [(38, True), (39, False)])
def test_two_writes_of_one_size_race_only_if_that_size_is_common(conversations, is_found):
    others = [
        each
        for i in range(conversations)
        for each in loop(2, first=10_000 + 7 * i, start=100 + 50 * i, session=f"c{i}")
    ]
    pair = [call(0.1 * i, 50, 0, 8_000, session=str(i)) for i in range(2)]

    assert ("parallel_race" in causes(pair + others)) == is_found


@pytest.mark.parametrize(("turns", "found"), [(6, []), (7, ["marker_too_early"])])
def test_among_lone_questions_six_calls_in_a_row_must_outgrow_the_last(turns, found):
    lone = [call(20 * i, 900 - 10 * i, 8_000, session=str(i)) for i in range(30)]
    growing = [call(700 + 20 * i, 2_000 + 1_000 * i, 8_000, session="s") for i in range(turns)]

    assert causes(lone + growing) == found


@pytest.mark.parametrize(("others", "pings"), [(12, True), (15, False)])
def test_pings_must_win_back_a_tenth_of_what_the_pauses_cost(others, pings):
    """A ping costs $0.02 after each conversation's last call, and bridges a pause worth $0.38."""

    def session(number, turns, **shape):
        return loop(turns, first=100_000 + 77 * number, long=True, session=str(number), **shape)

    paused = session(0, 4, pauses={2: 4_000}, cold=[2])
    needs_an_hour = session(1, 20, pauses=dict.fromkeys(range(1, 20), 900), start=3_000)
    ended = [each for i in range(others) for each in session(2 + i, 2, start=i)]

    [expiry] = [f for f in report(paused + needs_an_hour + ended).findings if f.cause == "expired"]

    assert ("pings" in expiry.detail) == pings


def test_a_later_entry_of_the_same_size_in_another_conversation_keeps_none_warm():
    def saving(starts):
        calls = [
            each
            for start in starts
            for each in loop(30, long=True, pauses={3: 900}, start=start, session=str(start))
        ]
        return report(calls).totals.saving_usd

    assert saving([0, 1, 2]) == approx(3 * saving([0]))


def test_a_write_is_unread_though_a_call_on_another_day_reads_as_much():
    sizes = range(24_000, 20_000, -500)
    lone = [call(30 * at, write=size, session=f"a{at}") for at, size in enumerate(sizes)]
    later = [call(86_400 * (at + 2), 50, size, session=f"b{at}") for at, size in enumerate(sizes)]

    assert causes(lone + later) == causes(lone) == ["unread_write"]
