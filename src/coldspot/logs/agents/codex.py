"""Codex CLI rollouts: one thread's events, with a token count after each response."""

from sys import intern
from typing import NamedTuple

from msgspec import Raw, Struct
from msgspec.json import Decoder, decode
from msgspec.structs import astuple

from coldspot.logs.agents.transcript import TranscriptEntry, chain, link, project, without_copies
from coldspot.logs.reader import (
    Fields,
    Format,
    Source,
    fields_of,
    shared_labels,
    shared_route,
    text_at,
)
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError, Usage

_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "token_usage_record")
_COPY_SECONDS = 1.0


class _CodexCounts(Struct, frozen=True):
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0


class _Info(Struct):
    total_token_usage: _CodexCounts
    last_token_usage: _CodexCounts | None = None


class _Settings(Struct):
    model: str | None = None
    effort: str | None = None
    service_tier: str | None = None


class _Payload(Struct):
    type: str = ""
    role: str | None = None
    turn_id: str | None = None
    info: Raw = Raw(b"null")
    usage: object = None
    thread_settings: _Settings | None = None


class _Response(Struct):
    """The payload of a `token_usage_record`."""

    usage: _CodexCounts
    response_id: str | None = None
    thread_id: str | None = None


class _CodexLine(Struct):
    type: str
    payload: _Payload
    timestamp: str | float | None = None


class _CodexThread(Struct):
    id: str = ""
    parent: str | None = None
    start: float = 0
    provider: str = ""
    labels: dict[str, str | None] = {}
    model: str = ""
    tier: str = ""
    turn: str = ""
    replied: float | None = None
    """When the response that is not yet counted began."""
    latest: float = 0
    total: _CodexCounts = _CodexCounts(0, 0)
    totals: set[_CodexCounts] = set()
    entries: list[TranscriptEntry] = []
    responses: set[str | None] = set()
    counted: tuple[_CodexCounts, Call] | None = None
    """The latest call, while only a `token_count` has told of it."""
    recorded: set[_CodexCounts] = set()
    """The calls that only a `token_usage_record` has told of. A compaction stays one of them."""


class _CodexEvent(NamedTuple):
    time: float | None
    number: int
    line: _CodexLine
    about: _CodexThread | _Settings | _Response | None


_line = Decoder(_CodexLine).decode
_info = Decoder(_Info | None, strict=False).decode


def recognise(record: Fields) -> bool:
    return "payload" in record and text_at(record, "type") in _TYPES


def read(raw: bytes, source: Source) -> None:
    line = _line(raw)
    line.payload.info = line.payload.info.copy()
    about: _CodexThread | _Settings | _Response | None = None
    if line.type == "session_meta":
        about = _thread(fields_of(raw))
    elif line.type == "turn_context":
        about = decode(fields_of(raw)["payload"], type=_Settings)
    elif line.type == "token_usage_record":
        about = decode(fields_of(raw)["payload"], type=_Response, strict=False)
    source.state.append(_CodexEvent(epoch(line.timestamp), source.line, line, about))


def close(source: Source) -> None:
    events: list[_CodexEvent] = source.state
    threads = {event.about.id for event in events if isinstance(event.about, _CodexThread)}
    # With several threads, or a fork's copy of its parent, only the order tells whose a line is.
    if len(threads) <= 1 and all(event.time for event in events):
        events.sort(key=lambda event: (not isinstance(event.about, _CodexThread), event.time))
    source.state = _CodexThread()
    for event in events:
        source.line = event.number
        source.attempt(_follow, event)
    link(chain(source.state.entries))


def _follow(event: _CodexEvent, source: Source) -> None:
    time, _, line, about = event
    thread, payload = source.state, line.payload
    if isinstance(about, _CodexThread):
        about.id, about.start = about.id or source.file, time or 0
        is_copied = thread.parent and 0 <= about.start - thread.start < _COPY_SECONDS
        if about.id != thread.id and not is_copied:
            link(chain(thread.entries))
            source.state = about
    elif isinstance(about, _Response):
        _record(about, time, source)
    elif about:
        thread.model, thread.turn = intern(about.model or thread.model), payload.turn_id or ""
        thread.entries.append(TranscriptEntry("other", time, effort=about.effort or ""))
    elif line.type == "compacted":
        thread.entries.append(TranscriptEntry("compaction", time))
        thread.replied = None
    elif payload.type == "token_count":
        if info := _info(payload.info):
            _count(info, time, source)
    elif payload.usage or b'"total_token_usage"' in bytes(payload.info):
        raise InputError("the line has usage, but is no token_count")
    elif payload.type == "task_started":
        thread.turn = payload.turn_id or ""
    elif payload.thread_settings:
        tier = payload.thread_settings.service_tier or ""
        thread.tier = "" if tier in ("default", "auto") else tier
    elif payload.type == "user_message":
        thread.entries.append(TranscriptEntry("person", time))
        thread.replied = None
    elif line.type == "response_item":
        if payload.type.endswith("_output") or payload.role in ("user", "developer"):
            thread.entries.append(TranscriptEntry("input", time))
        elif payload.type != "agent_message":
            thread.replied = thread.replied or time


def _thread(line: Fields) -> _CodexThread:
    spawner = text_at(line, "payload", "source", "subagent", "thread_spawn", "parent_thread_id")
    return _CodexThread(
        id=text_at(line, "payload", "id") or "",
        parent=spawner or text_at(line, "payload", "forked_from_id"),
        provider=text_at(line, "payload", "model_provider") or "",
        labels={
            "project": project(text_at(line, "payload", "cwd")),
            "branch": text_at(line, "payload", "git", "branch"),
            "version": text_at(line, "payload", "cli_version"),
            "agent": "subagent" if spawner else "main",
        },
    )


def _count(info: _Info, time: float | None, source: Source) -> None:
    thread, total = source.state, info.total_token_usage
    if total in thread.totals:
        return
    if total.input_tokens < thread.total.input_tokens and (time or 0) < thread.latest:
        source.warn("lines are out of order, so a call may have another turn's model or time")
    last = info.last_token_usage or _CodexCounts(
        *(now - was for now, was in zip(astuple(total), astuple(thread.total), strict=True))
    )
    thread.total, thread.latest = total, time or 0
    if last in thread.recorded:
        thread.recorded.remove(last)
    elif call := _add_call(last, total.input_tokens, time, source):
        thread.counted = last, call
    thread.totals.add(total)


def _record(response: _Response, time: float | None, source: Source) -> None:
    """Newer versions log a call twice, in either order, and a compaction only in this way."""
    thread, id = source.state, response.response_id
    if (id and id in thread.responses) or (thread.parent and response.thread_id == thread.parent):
        return
    call: Call | None
    if thread.counted and thread.counted[0] == response.usage:
        call = thread.counted[1]
    elif call := _add_call(response.usage, id or time, time, source):
        thread.recorded.add(response.usage)
    if call:
        call.response_id = id
    thread.counted = None
    thread.responses.add(id)


def _add_call(
    counts: _CodexCounts, name: object, time: float | None, source: Source
) -> Call | None:
    """`name` tells the call from the others of its thread."""
    thread = source.state
    replied, thread.replied = thread.replied, None
    if not counts.input_tokens and counts.output_tokens:
        raise InputError("the token count has output but no input")
    if not counts.input_tokens or _is_inherited(thread, time):
        return None
    read, write = counts.cached_input_tokens, counts.cache_write_input_tokens
    id = thread.id or source.file
    call = Call(
        source.file,
        source.line,
        thread.model,
        shared_route(thread.provider, "responses", agent="Codex", tier=thread.tier),
        Usage(counts.input_tokens - read - write, read, write, output=counts.output_tokens),
        id=f"{id}:{name}",
        session=thread.parent if thread.labels.get("agent") == "subagent" else id,
        task=id,
        labels=shared_labels(thread.labels),
    )
    source.add(call, (call.id, counts))
    thread.entries.append(TranscriptEntry("reply", replied or time, call))
    return call


def _is_inherited(thread: _CodexThread, time: float | None) -> bool:
    """A fork's file starts with its parent's events, counts included, under new timestamps."""
    if not thread.parent:
        return False
    if thread.turn[14:15] == thread.id[14:15] == "7":
        # A version 7 UUID starts with the time at which it was made.
        return thread.turn[:13] < thread.id[:13]
    return time is not None and time < thread.start + _COPY_SECONDS


FORMAT = Format(
    name="Codex",
    recognise=recognise,
    read=read,
    state=list,
    close=close,
    finish=without_copies,
)
