"""Each limit by which calls are linked, tried just inside and just outside."""

from dataclasses import replace

import pytest

import coldspot
from tests.capture.commands import run
from tests.counts.counted import call, causes, loop, report
from tests.support.traffic import (
    agent_loop,
    exchanges,
    lone_calls,
    marked,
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
