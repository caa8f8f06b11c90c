"""Copilot CLI: a session's events, the store beside them, and the spans that it can export.

Any of the three may have each call. The events of earlier versions have only a total for each run.
"""

from collections import Counter
from functools import partial
from sys import intern

from msgspec import Struct

from coldspot.logs.agents.call_fields import CallFields, Record
from coldspot.logs.agents.copilot_chat import PROVIDER
from coldspot.logs.agents.copilot_totals import CopilotRun, not_yet_counted, split_into_runs
from coldspot.logs.agents.stores import Row, Store, rows_of, store_format, tables_of
from coldspot.logs.agents.transcript import (
    Kind,
    TranscriptEntry,
    link_each_task,
    project,
    without_copies,
)
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, object_of, shared_labels, text_at
from coldspot.logs.times import epoch
from coldspot.logs.traces.attributes import origin
from coldspot.logs.traces.values import count, find
from coldspot.logs.usage_fields import UsageFields, text
from coldspot.model.calls import Call, Clues, InputError, Usage

NAME = "Copilot CLI"

_fields = partial(CallFields, inclusive=True, agent=NAME, provider=PROVIDER)
_IN_AN_EVENT = _fields(
    usage=UsageFields(
        input="inputTokens", read="cacheReadTokens", write="cacheWriteTokens", output="outputTokens"
    ),
    model="model",
    time="timestamp",
    duration_ms="duration",
    first_token_ms="timeToFirstTokenMs",
    response_id="apiCallId",
    effort="reasoningEffort",
)
_IN_THE_STORE = _fields(
    usage=UsageFields(
        input="input_tokens",
        read="cache_read_tokens",
        write="cache_write_tokens",
        output="output_tokens",
    ),
    model="model",
    time="created_at",
    duration_ms="duration_ms",
    first_token_ms="time_to_first_token_ms",
    effort="reasoning_effort",
)
_IN_A_SPAN = _fields(
    usage=UsageFields(
        input="gen_ai.usage.input_tokens",
        read="gen_ai.usage.cache_read.input_tokens",
        write="gen_ai.usage.cache_write.input_tokens gen_ai.usage.cache_creation.input_tokens",
        output="gen_ai.usage.output_tokens",
    ),
    model="gen_ai.response.model gen_ai.request.model",
    time="started",
    response_id="gen_ai.response.id",
)
_PLACES = ("session.usage_record", "assistant.usage", "store", "span")
"""Where a call may be told of, the fullest first."""
_SUBAGENT = "agentId agent_id parentToolCallId parent_tool_call_id"
_KINDS: dict[str, Kind] = {
    "user.message": "person",
    "session.compaction_complete": "compaction",
    "session.context_cleared": "compaction",
    "session.snapshot_rewind": "compaction",
    "session.truncation": "compaction",
}
_ASIDES = ("mcp-sampling", "conversation-sampling", "conversation-background")
"""What calls are for that are no part of a conversation."""


class _CopilotSession(Struct):
    id: str = ""
    labels: dict[str, str] = {}
    calls: list[tuple[Call, str]] = []
    """Each with its sub-agent, if any."""
    events: list[tuple[str, TranscriptEntry]] = []
    replies: list[float] = []
    shutdowns: list[tuple[float, list[Call]]] = []


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type") or ""
    is_event = kind in ("session.start", "session.shutdown", *_PLACES[:2]) and "data" in record
    scope = text_at(record, "instrumentationScope", "name")
    return is_event or (kind == "span" and scope == "github.copilot")


def read(raw: bytes, source: Source) -> None:
    event = object_of(raw)
    if (kind := text(event, "type")) == "span":
        _read_span(event, source)
    elif kind not in ("metric", "log"):
        _read_event(kind, event, source)


def _read_event(kind: str, event: Record, source: Source) -> None:
    data, time = event.get("data") or {}, epoch(event.get("timestamp"))
    if kind == "session.start" and source.state.id:
        close(source)
        source.state = _CopilotSession()
    session: _CopilotSession = source.state
    if kind == "session.start":
        session.id, session.labels = text(data, "sessionId"), _labels(data)
    elif kind in _PLACES:
        record = {**event, **(data.get("usage") or data)}
        if call := _IN_AN_EVENT.call(record, source):
            # A fork copies its history, which then still names the session that paid.
            call.session = text(record, "accounting.sourceSessionId") or None
            source.add(call, kind)
            session.calls.append((call, _subagent(record, call)))
    elif kind == "session.shutdown":
        session.shutdowns.append((time or 0, _totals(data, source)))
    elif not kind or find(data, "usage.inputTokens") is not None:
        raise InputError("the event has no type, or has usage under a type that has none")
    elif kind == "assistant.turn_start":
        session.replies.append(time or 0)
    elif kind in _KINDS and time and data.get("success") is not False:
        session.events.append((text(event, _SUBAGENT), TranscriptEntry(_KINDS[kind], time)))


def _labels(start: Record) -> dict[str, str]:
    return {
        "project": project(text(start, "context.cwd cwd")),
        "branch": text(start, "context.branch branch"),
        "version": text(start, "copilotVersion"),
    }


def _subagent(record: Record, call: Call) -> str:
    """Empty for the main loop. A call outside any conversation is a task of its own."""
    is_aside = text(record, "interactionType initiator") in _ASIDES
    return str(call.id) if is_aside else text(record, _SUBAGENT)


def _totals(shutdown: Record, source: Source) -> list[Call]:
    totals = []
    for model, metrics in shutdown["modelMetrics"].items():
        if call := _IN_AN_EVENT.call(metrics["usage"] | {"model": model}, source):
            call.clues = Clues(bucket=True, requests=count(find(metrics, "requests.count")) or None)
            source.check(call)
            totals.append(call)
    return totals


def _place(call: Call, session: str, subagent: str, labels: dict[str, str]) -> None:
    call.session = intern(call.session or session)
    call.task = f"{call.session}/{subagent}"
    call.labels = shared_labels(labels | {"agent": "subagent" if subagent else "main"})


def close(source: Source) -> None:
    session: _CopilotSession = source.state
    name = session.id or source.file
    for call, subagent in session.calls:
        _place(call, name, subagent, session.labels)
    source.facts += [(f"{name}/{subagent}", entry) for subagent, entry in session.events]
    payers = frozenset({name, *(str(call.session) for call, _ in session.calls)})
    for run, totals in split_into_runs(payers, session.shutdowns, session.replies):
        source.facts.append(run)
        for call in totals:
            _place(call, name, "", session.labels)
            source.add(call, run)


def _read_span(span: Record, source: Source) -> None:
    """An agent's span repeats the counts of its calls, and a failed call has none."""
    attributes = span["attributes"]
    has_counts = any(key.startswith("gen_ai.usage.") for key in attributes)
    if attributes.get("gen_ai.operation.name") != "chat" or not has_counts:
        return
    start = span.get("startTime")
    started = start[0] + start[1] / 1e9 if isinstance(start, list) else start
    if call := _IN_A_SPAN.call(attributes | {"started": started}, source):
        labels = dict(origin(find(span, "resource.attributes") or {}, {}).labels)
        session = text(attributes, "gen_ai.conversation.id") or source.file
        _place(call, session, "", labels | {"version": labels.get("release", "")})
        source.add(call, "span")


def _read_store(store: Store, source: Source) -> None:
    if not tables_of(store) >= {"sessions", "assistant_usage_events"}:
        return  # Earlier versions keep no usage here.
    labels = {row["id"]: _labels(row) for row in rows_of(store, "SELECT * FROM sessions")}

    def read_row(row: Row, source: Source) -> None:
        if call := _IN_THE_STORE.call(row, source):
            session = text(row, "session_id") or source.file
            _place(call, session, _subagent(row, call), labels.get(session, {}))
            source.add(call, "store")
            if row.get("initiator") == "user" and call.time:
                source.facts.append((call.task, TranscriptEntry("person", call.time)))

    for row in rows_of(store, "SELECT rowid AS line, * FROM assistant_usage_events"):
        source.line = row["line"]
        source.attempt(read_row, row)


def finish(found: Found) -> list[Call]:
    """Each call once, from its fullest place, and of the totals only what no call accounts for."""
    records = list(zip(found.calls, found.extras, strict=True))
    told = Found()
    told.notes = found.notes
    met: Counter[object] = Counter()
    for place in _PLACES:
        for call in (call for call, own in records if own == place):
            # The store has no id. Of two calls with equal counts, each place has both.
            usage = call.usage or Usage()
            counts = call.session, usage.input, usage.read, usage.output
            met[call.file, place, counts] += 1
            told.calls.append(call)
            told.extras.append((counts, met[call.file, place, counts]))
    calls = without_copies(told)

    # A span does not say whether it is a sub-agent's, so the growth of its counts must link it.
    spans = {id(call) for call, place in records if place == "span"}
    events = [fact for fact in found.facts if not isinstance(fact, CopilotRun)]
    link_each_task([call for call in calls if id(call) not in spans], events)

    runs = [fact for fact in found.facts if isinstance(fact, CopilotRun)]
    totals = [(call, run) for call, run in records if isinstance(run, CopilotRun)]
    return calls + not_yet_counted(runs, totals, calls, found.notes)


EVENTS = Format(
    name=NAME, recognise=recognise, read=read, state=_CopilotSession, close=close, finish=finish
)
STORE = store_format(
    NAME,
    named=r"session-store\.db",
    column=b"assistant_usage_events",
    read=_read_store,
    finish=finish,
)
