"""Each limit on what is worth a fix, tried just inside and just outside."""

from dataclasses import replace

import pytest
from pytest import approx

import coldspot
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import (
    agent_loop,
    exchanges,
    lone_calls,
    marked,
    message,
    prose,
    questions,
    text,
    with_fields,
    write_lines,
    write_log,
)


def causes(report):
    return [finding.cause for finding in report.findings]


@pytest.mark.parametrize(("tokens", "found"), [(30, []), (300, ["marker_too_early"])])
def test_a_marker_must_save_a_fiftieth_of_what_its_calls_cost(tokens, found, report_of):
    """Calls share 30,000 marked tokens, which cost as much as 3,000 plain ones, and a few more."""
    start, more = marked(text(prose("start", 30_000))), prose("more", tokens)
    traffic = with_fields(
        lone_calls(40, markers="none", tokens=30),
        lambda i: {"messages": [message("user", start, more, prose(i, 20))]},
    )

    assert causes(report_of(traffic)) == found


@pytest.mark.parametrize(("openings", "found"), [(4, []), (7, ["unread_write"])])
def test_first_calls_are_left_unmarked_only_if_few_go_on(openings, found, report_of):
    def conversation(seed):
        turns = 3 if seed % openings == 0 else 1
        traffic = agent_loop(turns, seed=seed, markers="system+auto", start=100 * seed)
        task = message("user", prose(("task", seed), 6_000))
        return with_fields(
            traffic, lambda i: {"messages": [task, *traffic[i].body["messages"][1:]]}
        )

    traffic = [request for seed in range(4 * openings) for request in conversation(seed)]

    assert causes(report_of(traffic)) == found


@pytest.mark.parametrize(("characters", "is_split"), [(350, False), (450, True)])
def test_a_block_is_split_for_400_characters_in_common(characters, is_split, report_of):
    system, start = [marked(text(prose("rules", 1_500)))], prose("start", 200)[:characters]
    traffic = with_fields(
        lone_calls(30, markers="none", tokens=30),
        lambda i: {"system": system, "messages": [message("user", f"{start}\n{i} {prose(i, 10)}")]},
    )

    assert ("marker_too_early" in causes(report_of(traffic))) == is_split


@pytest.mark.parametrize(("readers", "found"), [(2, ["unread_write"]), (3, [])])
def test_writes_stay_if_over_a_tenth_of_them_serve_another_app(readers, found, report_of):
    def of_team(team, traffic):
        return [replace(request, line={"labels": {"team": team}}) for request in traffic]

    writers = of_team("intake", lone_calls(20))
    others = of_team("review", lone_calls(readers, start=10))

    assert causes(report_of(writers + others)) == found


@pytest.mark.parametrize(("surprises", "is_rough"), [(2, False), (3, True)])
def test_savings_are_rough_unless_nine_predictions_in_ten_were_right(surprises, is_rough, log):
    lines = list(exchanges(questions(20, markers="shared", tokens=3_000)))
    for line in lines[5 : 5 + 4 * surprises : 4]:
        usage = line["response"]["usage"]
        read = usage["cache_read_input_tokens"]
        usage |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": read}
        usage.pop("cache_creation", None)

    warnings = coldspot.analyze(write_lines(log, lines)).warnings

    assert any("take savings as rough" in warning for warning in warnings) == is_rough


@pytest.mark.parametrize(("conversations", "found"), [(3, []), (4, ["marker_too_late"])])
def test_long_conversations_are_told_to_mark_their_start_from_the_fourth(
    conversations, found, report_of
):
    traffic = [r for n in range(conversations) for r in agent_loop(8, seed=n, start=30 * n)]

    assert causes(report_of(traffic)) == found


def test_a_start_that_all_share_and_one_for_each_tenant_both_get_a_marker(report_of):
    def traffic(mark):
        def system(i):
            return [mark(text(prose("rules", 4_000))), mark(text(prose(("tenant", i % 4), 3_000)))]

        return with_fields(
            lone_calls(12, markers="none", tokens=30), lambda i: {"system": system(i)}
        )

    saving = report_of(traffic(dict)).totals.saving_usd

    assert saving == approx(bill(traffic(dict)) - bill(traffic(marked)), rel=0.02)


def test_a_long_block_is_not_split_for_a_few_lines_in_common(report_of):
    system, start = prose("rules", 3_000), prose("start", 120)
    traffic = with_fields(
        lone_calls(12, markers="none", tokens=30),
        lambda i: {"system": system, "messages": [message("user", f"{start}\n{prose(i, 3_000)}")]},
    )

    [finding] = report_of(traffic).findings

    assert "split" not in finding.fix.lower()


def test_a_break_that_loses_a_few_words_gets_its_fix(report_of):
    system = [marked(text(prose("rules", 3_000)))]
    reply = [message("assistant", "It left."), message("user", marked(text("And order 8?")))]
    turns = [
        message("user", marked(text(f"Where is order 7? {prose('more', 30)} Now: {at}")))
        for at in ("09:00", "09:01")
    ]
    bodies = [{"messages": turns[:1]}, {"messages": [turns[1], *reply]}]

    report = report_of(
        with_fields(lone_calls(2, markers="none"), lambda i: {"system": system, **bodies[i]})
    )

    [finding] = report.findings
    assert 0 < finding.saving_usd < 0.001


def test_a_history_that_is_kept_whole_still_fits_a_context_window(log):
    """The window drops 140,000 tokens in all. Half of a usual context window may be put back."""
    write_log(log, agent_loop(14, history="window", result_tokens=20_000))

    calls = coldspot_json("explain", log)["calls"]

    def size(tokens):
        return tokens["uncached_input"] + tokens["cache_read"] + tokens["cache_write"]

    added = [size(each["repaired"]) - size(each["observed"]) for each in calls]
    assert 20_000 < max(added) <= 100_000


@pytest.mark.parametrize(("short_by", "found"), [(150, []), (600, ["provider_miss"])])
def test_a_long_read_may_fall_short_by_a_few_tokens_in_a_thousand(short_by, found, log):
    lines = list(exchanges(questions(3, markers="shared", tokens=60_000)))
    usage = lines[2]["response"]["usage"]
    usage["cache_read_input_tokens"] -= short_by
    usage["input_tokens"] += short_by

    assert causes(coldspot.analyze(write_lines(log, lines))) == found
