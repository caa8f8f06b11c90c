"""Copilot CLI's events, store and spans, and Copilot Chat's store of traces."""

import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest

from coldspot.logs import read
from coldspot.model.calls import Usage
from tests.logs.samples import (
    CLAUDE,
    GPT,
    NOON,
    TURNS,
    copilot_cli,
    copilot_event,
    copilot_span,
    copilot_total,
    iso,
    lines,
    plain_span,
    save,
    turns,
)
from tests.logs.test_mutations import JUNK

FIRST, SECOND, THIRD = TURNS
WHOLE = (3, 5000 + 1136 + 1612, 4864 + 5888, 200 + 1210 + 220)


def start(session="s"):
    return copilot_event("session.start", NOON, sessionId=session, context={"cwd": "/me/shop"})


def replies(*turns):
    return [copilot_event("assistant.turn_start", turn.time) for turn in turns]


def totals(log):
    counts = [
        (c.clues.requests or 1, c.usage.uncached, c.usage.read, c.usage.output) for c in log.calls
    ]
    return tuple(map(sum, zip(*counts, strict=True)))


def database(path, **tables):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as store:
        store.execute("PRAGMA synchronous = OFF")
        for name, rows in tables.items():
            store.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            marks = ", ".join(f":{column}" for column in rows[0])
            store.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
    return path


def usage_row(turn, **fields):
    row = {"session_id": "s", "agent_id": None, "model": GPT, "initiator": "agent"}
    row |= {
        "input_tokens": turn.input,
        "cache_read_tokens": turn.read,
        "output_tokens": turn.output,
    }
    return row | {"duration_ms": 2000, "created_at": iso(turn.time + 2)} | fields


def session_store(path, rows):
    return database(path, sessions=[{"id": "s", "cwd": "/me/shop"}], assistant_usage_events=rows)


def chat_span(turn, **fields):
    span = {"span_id": turn.id, "operation_name": "chat", "agent_name": "panel/editAgent"}
    span |= {"chat_session_id": "s", "response_model": CLAUDE, "start_time_ms": turn.time * 1000}
    span |= {"input_tokens": turn.input, "cached_tokens": turn.read or None}
    return span | {"output_tokens": turn.output} | fields


def trace_store(path, spans, written=0):
    attribute = {"span_id": FIRST.id, "key": "gen_ai.usage.cache_creation.input_tokens"}
    return database(path, spans=spans, span_attributes=[attribute | {"value": str(written)}])


@pytest.mark.parametrize("second", [(SECOND, THIRD), TURNS], ids=["from zero", "carried on"])
def test_a_resumed_session_counts_each_token_once(log_of, second):
    events = [
        *replies(FIRST),
        copilot_total(FIRST),
        *replies(SECOND, THIRD),
        copilot_total(*second),
    ]

    log = log_of(lines([start(), *events]))

    assert (totals(log), log.warnings) == (WHOLE, [])
    assert [(call.time, call.clues.bucket) for call in log.calls] == [
        (FIRST.time, False),
        (SECOND.time, True),
    ]


@pytest.mark.parametrize("single", range(4))
def test_a_total_adds_only_what_no_single_call_tells(log_of, single):
    calls = map(copilot_cli, TURNS[:single])

    log = log_of(lines([start(), *calls, copilot_total(*TURNS, time=NOON + 200)]))

    assert totals(log) == WHOLE


def test_a_total_under_another_name_of_the_model_adds_nothing(log_of):
    total = copilot_total(*TURNS, time=NOON + 200, model="auto")

    assert turns(log_of(lines([start(), *map(copilot_cli, TURNS), total]))) == TURNS


@pytest.mark.parametrize("has_records", [True, False])
def test_events_store_spans_and_a_fork_tell_of_each_call_once(tmp_path, has_records):
    records = [copilot_cli(turn, accounting={"sourceSessionId": "s"}) for turn in TURNS]
    events = [*records * has_records, copilot_total(*TURNS, time=NOON + 200)]
    save(tmp_path / "a fork/events.jsonl", start("fork"), *events)
    save(tmp_path / "s/events.jsonl", start(), *events)
    save(tmp_path / "spans.jsonl", *map(copilot_span, TURNS), {"type": "metric", "dataPoints": []})
    session_store(tmp_path / "session-store.db", [*map(usage_row, TURNS)])

    log = read([tmp_path])

    assert (turns(log), log.skipped_records) == (TURNS, 0)
    assert [call.parent for call in log.calls] == ["", log.calls[0].id, log.calls[1].id]
    assert {(call.session, call.labels["project"]) for call in log.calls} == {("s", "shop")}


def test_a_run_that_has_not_ended_is_told_of(log_of):
    log = log_of(lines([start(), copilot_total(FIRST), *replies(SECOND, THIRD)]))

    assert turns(log) == [FIRST]
    assert log.warnings[0].startswith("2 of Copilot CLI's calls have no counts")


def test_a_subagent_and_a_compaction_are_seen(log_of):
    aside = copilot_cli(SECOND) | {"agentId": "explore"}
    summary = copilot_event("session.compaction_complete", NOON + 100, success=True)

    first, second, third = log_of(
        lines([start(), copilot_cli(FIRST), aside, summary, copilot_cli(THIRD)])
    ).calls

    assert (second.parent, second.labels["agent"]) == ("", "subagent")
    assert (third.parent, third.clues.compacted) == (first.id, True)


def test_a_store_of_a_version_without_usage_is_passed_over(tmp_path):
    database(tmp_path / "session-store.db", sessions=[{"id": "s"}])
    save(tmp_path / "events.jsonl", copilot_total(FIRST))

    assert read([tmp_path]).warnings == []


def test_metrics_and_logs_among_any_programs_spans_are_no_bad_records(log_of):
    others = [{"scopeMetrics": []}, {"hrTime": [NOON, 0], "attributes": {}}] * 5

    log = log_of(lines([*map(plain_span, TURNS), *others]))

    assert (turns(log), log.warnings) == (TURNS, [])


def test_only_chats_that_were_answered_are_calls_and_their_writes_are_read(tmp_path):
    turn = chat_span(THIRD, span_id="turn", operation_name="invoke_agent")
    failed = chat_span(THIRD, input_tokens=None, output_tokens=None, cached_tokens=None)

    log = read([trace_store(tmp_path / "db", [chat_span(FIRST), turn, failed], written=4990)])

    assert ([call.usage for call in log.calls], log.warnings) == ([Usage(10, 0, 4990, 0, 200)], [])


STORES = {"CLI": (session_store, usage_row), "Chat": (trace_store, chat_span)}
each_store = pytest.mark.parametrize(("write", "row"), STORES.values(), ids=STORES)


@each_store
def test_a_store_is_read_by_any_name_compressed_or_packed_and_copies_count_once(
    tmp_path, write, row
):
    (folder := tmp_path / "logs").mkdir()
    plain = write(folder / "mine", [*map(row, TURNS)])
    (tmp_path / "gz").write_bytes(gzip.compress(plain.read_bytes()))
    packed = shutil.make_archive(tmp_path / "packed", "zip", folder)

    for path in (plain, tmp_path / "gz", packed, tmp_path):
        assert turns(read([path])) == TURNS


@each_store
def test_any_cell_of_a_store_may_be_junk(tmp_path, write, row):
    junk = [each for each in JUNK if isinstance(each, float | None) or each in (-1, "", "x")]
    for column in row(SECOND).keys() - {"operation_name"}:
        for value in [*junk, b"\xff"]:
            rows = [row(FIRST), row(SECOND, **{column: value}), row(THIRD)]

            log = read([write(tmp_path / "db", rows)])

            assert {call.usage.output for call in log.calls} >= {FIRST.output, THIRD.output}
            assert len(log.calls) + log.skipped_records == 3, (column, value)
