"""Claude Code transcripts: a tree of lines, with one line for each block of a response."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, ValidationError, field
from msgspec.json import Decoder, decode
from msgspec.structs import replace

from coldspot.apis import billing, exchange_call
from coldspot.logs.agents.transcript import Kind, TranscriptEntry, link, project, without_copies
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, shared_labels, text_at
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError, Route, Usage

BOUNDARIES = ("compact_boundary", "microcompact_boundary")
_PLATFORMS = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
_TOOL_SEARCH = re.compile(rb'"name": ?"ToolSearch"')


class _ClaudeCodeMessage(Struct, gc=False):
    id: str | None = None
    model: str = ""
    usage: Raw = Raw()
    diagnostics: object = None
    stop_reason: object = None
    stop_details: object = None


class _Writes(Struct, frozen=True, gc=False):
    short: int = field(default=0, name="ephemeral_5m_input_tokens")
    long: int = field(default=0, name="ephemeral_1h_input_tokens")


class _Pass(Struct, gc=False):
    type: Literal["message"]


class _PlainUsage(Struct, gc=False):
    """The usage of nearly every call. Reading it so is much faster than the general way."""

    input_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    output_tokens: int
    cache_creation: _Writes = _Writes()
    iterations: Annotated[list[_Pass], Meta(max_length=1)] = []
    server_tool_use: dict[str, int] = {}
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _ClaudeCodeLine(Struct, rename="camel", gc=False):
    type: str
    message: _ClaudeCodeMessage | str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: str | float | None = None
    subtype: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    effort: object = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None


class _Transcript(Struct):
    entries: list[TranscriptEntry] = []
    calls: dict[tuple[str, str | None], tuple[Call, Raw]] = {}
    """Each call, with the usage on its latest line."""
    projects: dict[str, str] = {}
    """Where each session started: `cwd` follows the agent's shell around."""


_line = Decoder(_ClaudeCodeLine).decode
_plain = Decoder(_PlainUsage).decode


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type")
    if kind in ("summary", "file-history-snapshot"):
        return "leafUuid" in record or "snapshot" in record
    is_reply = kind == "assistant" and "message" in record
    return bool(kind) and "sessionId" in record and (is_reply or "parentUuid" in record)


def read(raw: bytes, source: Source) -> None:
    line = _line(raw)
    kind: Kind = "other"
    call = None
    if line.type == "assistant":
        kind = "reply"
    elif line.is_compact_summary or line.subtype in BOUNDARIES:
        kind = "compaction"
    elif line.type == "user":
        # Quotes within text are escaped, so only a block's type can match.
        kind = "input" if line.is_meta or b'"tool_result"' in raw else "person"
    elif line.subtype == "api_error":
        kind = "input"
    elif isinstance(line.message, _ClaudeCodeMessage) and line.message.usage:
        raise InputError("the line has usage, but is no assistant's")
    elif not line.uuid:
        return
    time, effort = None if kind == "other" else epoch(line.timestamp), ""
    if kind == "reply":
        call = _call(line, source)
        effort = intern(line.effort) if isinstance(line.effort, str) else ""
    parent = line.parent_uuid or line.logical_parent_uuid
    searches = kind == "reply" and searches_tools(raw)
    source.state.entries.append(
        TranscriptEntry(kind, time, call, effort, line.uuid, parent, searches)
    )


def searches_tools(reply: bytes) -> bool:
    return b'"ToolSearch"' in reply and bool(_TOOL_SEARCH.search(reply))


def _call(line: _ClaudeCodeLine, source: Source) -> Call | None:
    message = line.message
    state: _Transcript = source.state
    if not isinstance(message, _ClaudeCodeMessage):
        raise InputError("the assistant's line has no message")
    if message.model == "<synthetic>":
        return None
    key = (message.id or line.uuid or f"{source.file}:{source.line}", line.request_id)
    known, counts = state.calls.get(key, (None, None))
    if known and counts == message.usage:
        return known

    usage, like = _usage(message)
    if usage and not usage.output and not like.clues.summed and _is_free_refusal(message):
        return known
    if not usage or not (usage.output or usage.input):
        return known
    if known:
        # The output grows from line to line.
        if known.usage and usage.output >= known.usage.output:
            known.usage, known.clues = usage, like.clues
        state.calls[key] = known, message.usage.copy()
        return known

    session = intern(line.session_id or source.file)
    route = agent_route(like.route, key[0])
    call = Call(source.file, source.line, like.model, route, usage, id=key[0], clues=like.clues)
    call.session, call.response_id, call.request_id = session, message.id, line.request_id
    if line.agent_id:
        call.task = intern(f"{session}/{line.agent_id}")
    elif not line.is_sidechain:
        call.task = session
    if session not in state.projects:
        state.projects[session] = project(line.cwd)
    call.labels = _labels(
        state.projects[session], line.git_branch, line.version, call.task == session
    )
    source.add(call, line.request_id)
    state.calls[key] = call, message.usage.copy()
    return call


def _is_free_refusal(message: _ClaudeCodeMessage) -> bool:
    stop = {"stop_reason": message.stop_reason, "stop_details": message.stop_details}
    return billing.is_free_refusal(stop)


def _usage(message: _ClaudeCodeMessage) -> tuple[Usage | None, Call]:
    """The counts, and a call with the same model, route and clues."""
    try:
        plain = _plain(message.usage or b"null")
    except ValidationError:
        plain = None
    if plain and not message.diagnostics and not any(plain.server_tool_use.values()):
        write, long = plain.cache_creation_input_tokens, plain.cache_creation.long
        read, long = plain.cache_read_input_tokens, long if long < write else write
        is_split = bool(write and (long or plain.cache_creation.short))
        usage = Usage(plain.input_tokens, read, write, long, plain.output_tokens, True, is_split)
        return usage, _like(message.model, plain.service_tier, plain.speed, plain.inference_geo)
    reply = {"model": message.model, "diagnostics": message.diagnostics}
    call = exchange_call(None, reply | {"usage": decode(message.usage or b"null")})
    return call.usage, call


@lru_cache(maxsize=256)
def _like(model: str, tier: str | None, speed: str | None, geo: str | None) -> Call:
    usage = {"input_tokens": 0, "service_tier": tier, "speed": speed, "inference_geo": geo}
    return exchange_call(None, {"model": model, "usage": usage})


@lru_cache(maxsize=256)
def _labels(folder: str, branch: str | None, version: str | None, main: bool) -> Mapping[str, str]:
    agent = "main" if main else "subagent"
    return shared_labels({"project": folder, "branch": branch, "version": version, "agent": agent})


def agent_route(route: Route, message_id: str) -> Route:
    return _route(route, _PLATFORMS.get(message_id[:9], ""))


@lru_cache(maxsize=256)
def _route(route: Route, platform: str) -> Route:
    return replace(route, agent="Claude Code", provider=platform)


def close(source: Source) -> None:
    link(source.state.entries)


def finish(found: Found) -> list[Call]:
    # A side question's file repeats the main thread's messages under new request ids.
    main = {call.id for call in found.calls if call.task == call.session}
    own = Found()
    own.notes = found.notes
    for call, request in zip(found.calls, found.extras, strict=True):
        if call.task == call.session or call.id not in main:
            own.calls.append(call)
            own.extras.append((call.id, request))
    calls = without_copies(own)
    _link_across_files(calls)
    return calls


def _link_across_files(calls: list[Call]) -> None:
    """Where the parent line is elsewhere or lost, a call follows its task's or session's latest."""
    tasks: dict[str | None, list[Call]] = defaultdict(list)
    for call in sorted(calls, key=_time):
        tasks[call.task].append(call)
    for call in calls:
        if call.parent is None:
            for task in (call.task, call.session):
                if earlier := bisect_left(tasks[task], _time(call), key=_time):
                    call.parent = tasks[task][earlier - 1].id
                    break


def _time(call: Call) -> float:
    return call.time or 0


FORMAT = Format(
    name="Claude Code",
    recognise=recognise,
    read=read,
    state=_Transcript,
    close=close,
    finish=finish,
)
