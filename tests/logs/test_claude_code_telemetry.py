"""Claude Code's stream-json and its OpenTelemetry events."""

import json

import pytest

from coldspot.logs import read
from tests.logs.samples import (
    CLAUDE,
    NOON,
    TURNS,
    claude_code,
    claude_event,
    iso,
    lines,
    otlp,
    response,
    save,
    turns,
)
from tests.support import spans

FIRST, SECOND, THIRD = TURNS


def block(turn, text="Hi", parent=None):
    """A line as the SDK writes it: before the reply is over, and with no time."""
    message = response(turn._replace(output=1)) | {"content": [{"type": "text", "text": text}]}
    return {
        "type": "assistant",
        "session_id": "s",
        "parent_tool_use_id": parent,
        "message": message,
    }


def result(output, billed=0):
    line = {"type": "result", "session_id": "s", "num_turns": 1, "usage": {"output_tokens": output}}
    return line | {"modelUsage": {CLAUDE: {"cacheReadInputTokens": billed}}}


def test_each_turns_true_output_goes_to_the_main_loops_calls_by_their_size(log_of):
    first_turn = [block(FIRST, "a" * 3000), block(FIRST), block(SECOND), result(1000)]

    log = log_of(lines([*first_turn, block(THIRD), result(77)]))

    long, short, next_turn = (call.usage.output for call in log.calls)
    assert (long + short, next_turn, log.warnings) == (1000, 77, [])
    assert long > 950


def test_a_sub_agent_has_its_own_thread_and_keeps_its_logged_output(log_of):
    init = {"type": "system", "subtype": "init", "session_id": "s", "cwd": "/home/me/shop"}
    answer = {"type": "user", "session_id": "s", "timestamp": iso(NOON)}
    answer["message"] = {"content": [{"type": "tool_result"}]}
    stream = [init, block(FIRST), block(SECOND, parent="toolu_1"), answer, block(THIRD), result(50)]

    first, inner, last = log_of(lines(stream)).calls

    assert (inner.task, inner.parent, inner.usage.output) == ("s/toolu_1", "", 1)
    assert inner.labels == {"project": "shop", "agent": "subagent"}
    assert (last.parent, last.time, last.route.agent) == (first.id, NOON, "Claude Code")
    assert first.time is None


def test_calls_that_have_no_line_are_told_of_and_not_added(log_of):
    so_far = FIRST.input + 700
    stream = [block(FIRST), result(9, so_far), block(SECOND), result(9, so_far + SECOND.input)]

    log = log_of(lines(stream))

    assert len(log.calls) == 2
    [warning] = log.warnings
    assert ": 700 more input tokens" in warning


def test_a_run_that_was_killed_says_that_its_output_is_too_low(log_of):
    [warning] = log_of(lines([block(FIRST)])).warnings

    assert "output tokens are too low" in warning


def test_a_stream_beside_its_transcript_adds_nothing(tmp_path):
    total = sum(turn.output for turn in TURNS)
    save(tmp_path / "a-stream.jsonl", *map(block, TURNS), result(total))
    save(tmp_path / "projects/s.jsonl", *map(claude_code, TURNS))

    assert turns(read([tmp_path])) == TURNS


def test_another_run_with_the_same_counts_is_no_copy(tmp_path):
    save(tmp_path / "stream.jsonl", block(FIRST._replace(time=0)), result(1))
    save(tmp_path / "transcript.jsonl", claude_code(FIRST))

    assert len(read([tmp_path]).calls) == 2


def test_an_event_gives_the_calls_start_lifetime_and_terms(log_of):
    attributes = {"duration_ms": "4000", "ttft_ms": 500, "speed": "fast", "effort": "high"}
    attributes |= {"cache_creation_tokens": "900", "cache_creation_1h_tokens": 600}
    attributes |= {"user.email": "me@example.com", "user.account_uuid": "u1", "team.id": "search"}

    [call] = log_of(lines([claude_event(FIRST, **attributes)])).calls

    assert (call.time, call.first_byte) == (FIRST.time - 4, 0.5)
    assert (call.usage.write, call.usage.write_long) == (900, 600)
    assert (call.route.agent, call.route.speed, call.clues.effort) == (
        "Claude Code",
        "fast",
        "high",
    )
    assert call.labels == {"user": "u1", "team": "search"}


def test_events_are_threaded_by_their_source(log_of):
    sources = ["repl_main_thread", "agent:builtin:Explore", "repl_main_thread", "compact"]
    sources += ["repl_main_thread:outputStyle:custom"]
    events = [
        claude_event(FIRST._replace(time=NOON + at), query_source=name, **{"prompt.id": "p"})
        for at, name in enumerate(sources)
    ]

    first, inner, second, _, third = log_of(lines(events)).calls

    assert [call.parent for call in (first, second, third)] == ["", first.id, second.id]
    assert [call.clues.compacted for call in (second, third)] == [False, True]
    assert [call.clues.user_turn for call in (first, second)] == [True, False]
    assert (inner.task, inner.labels) == ("s/agent:builtin:Explore", {"agent": "subagent"})


@pytest.mark.parametrize("name", ["api_request_body", "api_error", "user_prompt"])
def test_other_events_and_batches_sent_again_add_nothing(log_of, name):
    log = log_of(lines([claude_event(SECOND, name), claude_event(FIRST), claude_event(FIRST)]))

    assert (turns(log), log.warnings) == ([FIRST], [])


@pytest.mark.parametrize("order", [1, -1])
def test_a_collectors_file_may_hold_events_spans_and_metrics(log_of, order):
    log = log_of(lines([claude_event(FIRST), {"resourceMetrics": []}, otlp(SECOND)][::order]))

    assert (turns(log), log.warnings) == ([FIRST, SECOND], [])


def test_a_call_that_is_both_an_event_and_a_span_counts_once(log_of):
    span = spans.chat(FIRST.input, FIRST.output, FIRST.read)
    batch = json.loads(json.dumps(spans.batch(span)))
    attributes = batch["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"]
    attributes.append({"key": "session.id", "value": {"stringValue": "s"}})

    assert turns(log_of(lines([batch, claude_event(FIRST)]))) == [FIRST]


def test_events_beside_the_transcript_add_nothing(tmp_path):
    save(tmp_path / "events.json", claude_event(FIRST, request_id="req_1"))
    save(tmp_path / "s.jsonl", claude_code(FIRST, requestId="req_1"))

    assert turns(read([tmp_path])) == [FIRST]
