"""Cline's and Roo Code's tasks, and Cursor's usage CSV."""

import pytest

from coldspot.logs import read
from coldspot.logs.agents.cline import ROO_INCLUSIVE_SINCE
from coldspot.model.calls import InputError, Usage
from tests.logs.samples import NOON, TURNS, cline, iso, lines, save, table

FIRST, SECOND, THIRD = TURNS


def unnamed(turn, **counts):
    return cline(turn, **counts) | {"modelInfo": None}


def said(kind, time, text=""):
    return {"ts": time * 1000, "type": "say", "say": kind, "text": text}


@pytest.fixture
def task(tmp_path):
    return tmp_path / "tasks/1794"


@pytest.mark.parametrize("given", ["", "ui_messages.json"])
def test_the_metadata_names_the_model_in_use_at_each_call(task, given):
    save(task / "ui_messages.json", [*map(unnamed, TURNS)])
    uses = [
        {"ts": time * 1000, "model_id": model, "model_provider_id": "openrouter"}
        for time, model in ((FIRST.time + 1, "small"), (THIRD.time - 1, "large"))
    ]
    save(task / "task_metadata.json", {"model_usage": uses})

    log = read([task / given])

    assert ([call.model for call in log.calls], log.warnings) == (["small", "small", "large"], [])
    assert {(c.session, c.route.provider, c.route.agent) for c in log.calls} == {
        ("1794", "openrouter", "Cline")
    }


def test_the_history_names_the_model_of_each_request(task):
    save(task / "ui_messages.json", [*map(unnamed, TURNS)])
    text = "<model>in a file</model><environment_details><model>{}</model></environment_details>"
    history = [
        {"role": "user", "ts": (turn.time + 2) * 1000, "content": [{"text": text.format(model)}]}
        for turn, model in zip(TURNS, "aba", strict=True)
    ]
    save(task / "api_conversation_history.json", history)

    log = read([task])

    assert ([call.model for call in log.calls], log.warnings) == (["a", "b", "a"], [])


@pytest.mark.parametrize("metadata", ["", "[1]", '{"model_usage": [7]}', '{"cut'])
def test_a_call_whose_model_is_named_nowhere_counts_unpriced(task, metadata):
    save(task / "ui_messages.json", [unnamed(FIRST)])
    (task / "task_metadata.json").write_text(metadata)

    log = read([task])

    assert [call.model for call in log.calls] == ["unknown"]
    assert "no model is named" in log.warnings[0]


@pytest.mark.parametrize(
    ("protocol", "days", "uncached"),
    [("anthropic", 1, 1000), ("anthropic", -1, 3000), ("openai", -1, 1000), (None, 1, 3000)],
)
def test_roos_input_holds_the_cache_by_its_date_and_protocol(log_of, protocol, days, uncached):
    turn = FIRST._replace(time=ROO_INCLUSIVE_SINCE + days * 86_400, uncached=3000, read=1500)

    [call] = log_of(lines([cline(turn, cacheWrites=500, apiProtocol=protocol)])).calls

    assert call.usage == Usage(uncached, 1500, 500, 0, turn.output)
    assert call.route.agent == ("Roo Code" if protocol else "Cline")


def test_an_input_smaller_than_its_cache_shows_a_roo_that_was_not_upgraded(log_of):
    calls = [cline(FIRST, cacheWrites=100, apiProtocol="anthropic")]
    calls.append(cline(SECOND, apiProtocol="anthropic"))

    uncached = [call.usage.uncached for call in log_of(lines(calls)).calls]

    assert uncached == [FIRST.uncached, SECOND.uncached]


def test_a_task_tells_its_turns_and_compactions_and_leaves_out_its_sums(log_of):
    cancelled = said("api_req_started", NOON + 1, '{"cancelReason": "user_cancelled"}')
    deleted = said("deleted_api_reqs", THIRD.time + 1, '{"tokensIn": 5}')
    truncated = cline(THIRD) | {"conversationHistoryDeletedRange": [2, 5]}
    messages = [said("task", NOON), cancelled, cline(FIRST), cline(SECOND), truncated, deleted]

    log = log_of(lines(messages))

    clues = [(call.clues.user_turn, call.clues.compacted) for call in log.calls]
    assert clues == [(True, False), (False, False), (False, True)]
    assert [call.parent for call in log.calls] == ["", *(call.id for call in log.calls[:2])]
    [warning] = log.warnings
    assert "deleted messages" in warning


def test_the_first_request_names_the_project_even_with_half_a_character_in_it(log_of):
    request = "cut \ud83d\n# Current Working Directory (/home/me/shop) Files\n"

    calls = log_of(lines([cline(FIRST, request=request), cline(SECOND)])).calls

    assert [call.labels for call in calls] == [{"project": "shop"}] * 2


def test_deepseeks_misses_are_no_writes(log_of):
    message = cline(FIRST, tokensIn=0, cacheWrites=700) | {
        "modelInfo": {"modelId": "deepseek-chat"}
    }

    [call] = log_of(lines([message])).calls

    assert (call.usage.uncached, call.usage.write) == (700, 0)


HEADER = ["Date", "Kind", "Model", "Input (w/ Cache Write)", "Input (w/o Cache Write)"]
HEADER += ["Cache Read", "Output", "Cost"]


def test_cursors_rows_are_sums_and_those_not_charged_are_left_out(log_of):
    rows = [
        [iso(NOON), "Included", "auto", 1, 20, 300, 4000, "Included"],
        [iso(NOON), "Errored, Not Charged", "auto", 5, 5, 5, 5, ""],
        [iso(NOON), "Aborted, Not Charged", "auto", 5, 5, 5, 5, ""],
        [iso(NOON), "Included", "auto", "", "", "", "", "Free"],
    ]

    log = log_of(table([HEADER, *rows]))

    [call] = log.calls
    assert (call.usage, log.warnings) == (Usage(20, 300, 1, 0, 4000), [])
    assert (call.clues.summed, call.route.agent) == (True, "Cursor")


@pytest.mark.parametrize(
    ("name", "model", "speed"),
    [
        ("claude-4.5-sonnet-thinking", "claude-4.5-sonnet", ""),
        ("claude-4.6-opus-max-thinking-fast", "claude-4.6-opus", "fast"),
        ("gpt-5.1-codex-max-xhigh", "gpt-5.1-codex-max", ""),
        ("mistral-medium", "mistral-medium", ""),
    ],
)
def test_cursors_model_names_lose_their_effort(log_of, name, model, speed):
    [call] = log_of(table([HEADER, [iso(NOON), "Included", name, 1, 1, 1, 1, 0]])).calls

    assert (call.model, call.route.speed) == (model, speed)


def test_cursors_export_with_a_column_removed_is_refused(log_of):
    with pytest.raises(InputError, match="no column cache_read"):
        log_of(table([HEADER[:5], [iso(NOON), "Included", "auto", 1, 1]]))
