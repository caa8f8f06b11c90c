"""Each limit on what is worth a fix, tried just inside and just outside."""

from dataclasses import replace

import pytest

import coldspot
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
