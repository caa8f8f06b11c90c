"""Each limit by which calls are linked, tried just inside and just outside."""

import random
from dataclasses import replace

import pytest

import coldspot
from tests.capture.commands import run
from tests.support.counted import call, causes, loop, plain, report
from tests.support.traffic import (
    agent_loop,
    exchanges,
    lone_calls,
    marked,
    message,
    prose,
    text,
    tool,
    with_fields,
    write_lines,
    write_log,
)


def is_sampled(gaps, whole):
    """Conversations of two calls. With a gap, the second reads more than the first wrote."""
    calls = []
    for i in range(gaps + whole):
        first = 10_000 + 3_000 * i
        read = first + 1_000 * (i < gaps)
        calls += [call(60 * i, 0, 0, first, session=str(i))]
        calls += [call(60 * i + 20, 0, read, 1_000, session=str(i))]
    return any("looks sampled" in warning for warning in report(calls).warnings)


def test_a_sample_has_at_least_five_gaps():
    assert (is_sampled(4, whole=0), is_sampled(5, whole=0)) == (False, True)


def test_a_sample_has_a_gap_before_a_third_of_its_calls():
    assert (is_sampled(6, whole=13), is_sampled(6, whole=12)) == (False, True)


@pytest.mark.parametrize(("seconds_early", "conversations"), [(3, 1), (3.5, 2)])
def test_a_clock_may_be_three_seconds_behind(seconds_early, conversations):
    first, second = loop(2)
    second.time = first.time - seconds_early

    assert report([first, second]).totals.conversations == conversations


@pytest.mark.parametrize(("entries", "found"), [(3, ["marker_too_early"]), (4, ["rewritten"])])
def test_without_a_write_a_cache_serves_only_a_few_sizes(entries, found):
    """More than that, and the log must be one that does not show its writes."""
    reads = [4_000 + 100 * min(turn, entries - 1) for turn in range(12)]
    calls = [call(20 * i, 9_000 + 1_000 * i, read, session="s") for i, read in enumerate(reads)]

    assert causes(calls) == found


@pytest.mark.parametrize(("count", "found"), [(3, []), (4, ["tools_changed"])])
def test_three_openings_must_differ_alike_before_that_is_a_habit(count, found, report_of):
    system = [marked(text(prose("rules", 3_000)))]
    calls = lone_calls(count, markers="none", tokens=30)
    traffic = with_fields(calls, lambda i: {"system": system, "tools": [tool(f"crm_{i}")]})

    assert [finding.cause for finding in report_of(traffic).findings] == found


@pytest.mark.parametrize(("every", "passes"), [(5, False), (7, True)])
def test_a_history_may_be_cut_once_in_six_calls(every, passes, log):
    def cut(turn, request):
        first, *steps = request.body["messages"]
        kept = steps[2 * max(0, turn - turn % every - 2) :]
        return replace(request, body=request.body | {"messages": [first, *kept]})

    traffic = [cut(*each) for each in enumerate(agent_loop(32, markers="system+auto"))]

    assert (run("check", write_log(log, traffic)).exit_code == 0) == passes


@pytest.mark.parametrize(("share", "compared"), [(0.85, 1), (0.95, 2)])
def test_a_call_far_larger_than_its_next_turn_adds_up_several_passes(share, compared, log):
    lines = list(exchanges(agent_loop(2)))
    first, second = (line["response"]["usage"] for line in lines)

    def size(usage):
        return sum(count for name, count in usage.items() if name.endswith("input_tokens"))

    first["input_tokens"] += round(size(second) / share) - size(first)

    assert coldspot.analyze(write_lines(log, lines)).replay.compared == compared


@pytest.mark.parametrize(("at_once", "are_all_found"), [(16, True), (17, False)])
def test_a_session_may_hold_sixteen_conversations_at_once(at_once, are_all_found):
    """Each misses once, after all have begun. None can pass for another's next turn."""
    shape = {"step": 300, "pauses": {3: 2_000}, "cold": [3], "session": "s"}
    calls = [
        each
        for i in range(at_once)
        for each in loop(6, first=50_000 - 2_000 * i, start=100 * i, **shape)
    ]

    assert (report(calls).totals.conversations == at_once) == are_all_found


def runs(count, turns):
    """Conversations with no session, one after the other, that all start at the same size."""
    return plain([5_000 + 1_000 * turn for _ in range(count) for turn in range(turns)])


@pytest.mark.parametrize(("turns", "found"), [(4, []), (5, ["prefix_churn"])])
def test_growth_without_sessions_must_be_far_beyond_chance(turns, found):
    """Two runs of four lie 2.9 standard deviations from chance, and two of five 3.7."""
    assert causes(runs(2, turns)) == found


@pytest.mark.parametrize(("turns", "is_joined"), [(3, False), (4, True)])
def test_with_no_hit_to_show_it_a_conversation_takes_four_turns(turns, is_joined):
    assert (report(runs(20, turns)).totals.conversations == 20) == is_joined


def with_preamble(preamble, repeated, count=8):
    """Lone calls whose first message has `repeated` characters behind a preamble that differs."""
    system = [marked(text(prose("rules", 3_000)))]
    return with_fields(
        lone_calls(count, markers="none", tokens=30),
        lambda i: {
            "system": system,
            "messages": [message("user", preamble(i), marked(text(repeated)), f"Question {i}?")],
        },
    )


@pytest.mark.parametrize(("characters", "is_blamed"), [(900, False), (1_100, True)])
def test_between_conversations_a_change_counts_if_much_repeats_behind_it(
    characters, is_blamed, report_of
):
    traffic = with_preamble(lambda i: f"Ticket {1000 + i}.", prose("manual", 400)[:characters])

    assert ("volatile_text" in [f.cause for f in report_of(traffic).findings]) == is_blamed


@pytest.mark.parametrize(("had_it", "is_in_key"), [(8, False), (9, True)])
def test_a_key_holds_what_three_heads_in_four_have(had_it, is_in_key, report_of):
    def key(having):
        systems = [prose("rules", 60) + "\nNever refund twice." * (i < having) for i in range(12)]
        calls = lone_calls(12, tokens=3_000)
        [finding] = report_of(with_fields(calls, lambda i: {"system": systems[i]})).findings
        return finding.app_key

    assert (key(had_it) != key(0)) == is_in_key


def unnamed_conversations(seed, count, apart, pausing):
    """Calls with no session, and how many of them came after a pause that lost their entry."""
    draw, calls, expiries = random.Random(seed), [], 0
    for number in range(count):
        at, size, held = number * apart, draw.randint(5_000, 15_000), 0
        for turn in range(draw.randint(3, 9)):
            is_late = turn > 0 and draw.random() < pausing
            at, read = (at + 900, 0) if is_late else (at + 20, held)
            calls.append(call(at, 0, read, size - read))
            held, size, expiries = size, size + draw.randint(400, 3_000), expiries + is_late
    return sorted(calls, key=lambda each: each.time), expiries


def test_a_few_conversations_that_mostly_hit_are_followed_across_their_pauses():
    calls, expiries = unnamed_conversations(40, count=3, apart=7, pausing=0.3)

    found = {finding.cause: finding.calls for finding in report(calls).findings}

    assert found["expired"] == expiries


def test_among_many_expiries_a_wrongly_guessed_link_is_no_rewrite():
    calls, _ = unnamed_conversations(0, count=6, apart=70, pausing=0.6)

    assert causes(calls) == ["expired"]


def test_a_batch_that_is_sorted_by_size_is_no_conversation_though_it_starts_again_once():
    sizes = [5_000 + 30 * (i % 20) for i in range(40)]

    assert causes(plain(sizes, session="s", model="gpt-5.4")) == []
