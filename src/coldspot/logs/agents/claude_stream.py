"""The stream-json of `claude -p` and the Claude Agent SDK: a line for each block of a response."""

from collections import defaultdict
from sys import intern
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder
from msgspec.structs import replace

from coldspot.apis import exchange_call
from coldspot.logs.agents.claude_code import BOUNDARIES, agent_route, searches_tools
from coldspot.logs.agents.transcript import Kind, TranscriptEntry, chain, link, project
from coldspot.logs.reader import Fields, Format, Source, at, object_of, shared_labels, text_at
from coldspot.logs.times import epoch
from coldspot.logs.usage_fields import has_tokens
from coldspot.model.calls import Call, InputError


class _OutputCount(Struct):
    output_tokens: int = 0


class _Total(Struct, rename="camel"):
    input_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class _ClaudeStreamLine(Struct):
    type: str
    subtype: str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    request_id: str | None = None
    timestamp: str | float | None = None
    message: Raw = Raw()
    cwd: str | None = None
    claude_code_version: str | None = None
    usage: _OutputCount | None = None
    totals: dict[str, _Total] = field(default_factory=dict, name="modelUsage")


class _Reply(Struct):
    call: Call
    size: int = 0
    """The bytes of its lines, by which it takes its share of the turn's output."""
    is_final: bool = False
    """Its output was counted at its end. Otherwise the count is a placeholder."""


class _ClaudeStreamSession(Struct):
    labels: dict[str, str | None] = {}
    tasks: dict[str, list[TranscriptEntry]] = {}
    turn: list[_Reply] = []
    """The main loop's replies since the last result."""
    billed_input: int = 0


class _Stream(Struct):
    sessions: dict[str, _ClaudeStreamSession] = field(
        default_factory=lambda: defaultdict(_ClaudeStreamSession)
    )
    replies: dict[str, _Reply] = {}


_line = Decoder(_ClaudeStreamLine, strict=False).decode


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type")
    is_reply = kind == "assistant" and at(record, "message", "usage") is not None
    return "session_id" in record and (is_reply or (kind == "result" and "num_turns" in record))


def read(raw: bytes, source: Source) -> None:
    line = _line(raw)
    name = intern(line.session_id or source.file)
    session: _ClaudeStreamSession = source.state.sessions[name]
    kind: Kind = "other"
    call, time = None, epoch(line.timestamp)
    if line.type == "assistant":
        kind, call = "reply", _call(line, name, source)
    elif line.type == "user":
        kind = "input" if b'"tool_result"' in raw else "person"
    elif line.type == "result":
        _end_turn(line, session)
    elif line.subtype == "init":
        session.labels = {"project": project(line.cwd), "version": line.claude_code_version}
    elif line.subtype in BOUNDARIES:
        kind = "compaction"
    elif at({"message": line.message}, "message", "usage"):
        raise InputError("the line has usage, but is no assistant's")
    if kind != "other":
        entry = TranscriptEntry(kind, time, call, searches_tools=bool(call) and searches_tools(raw))
        session.tasks.setdefault(_task(line, name), []).append(entry)


def _task(line: _ClaudeStreamLine, session: str) -> str:
    return f"{session}/{line.parent_tool_use_id}" if line.parent_tool_use_id else session


def _call(line: _ClaudeStreamLine, session: str, source: Source) -> Call | None:
    stream: _Stream = source.state
    message: dict[str, Any] = object_of(line.message)
    if message.get("model") == "<synthetic>":
        return None
    call = exchange_call(None, message, file=source.file, line=source.line)
    if not call.usage or not has_tokens(call.usage):
        return None
    call.id = call.id or f"{source.file}:{source.line}"
    if not (reply := stream.replies.get(call.id)):
        call.session, call.task, call.request_id = session, _task(line, session), line.request_id
        call.route = agent_route(call.route, call.id)
        source.add(call)
        reply = stream.replies[call.id] = _Reply(call)
        if call.task == session:
            stream.sessions[session].turn.append(reply)
    elif reply.call.usage and call.usage.output > reply.call.usage.output:
        reply.call.usage = call.usage
    reply.size += len(str(message.get("content")))
    reply.is_final |= bool(message.get("stop_reason"))
    return reply.call


def _end_turn(result: _ClaudeStreamLine, session: _ClaudeStreamSession) -> None:
    """Share out what the turn's true output exceeds its placeholders by."""
    billed = sum(
        total.input_tokens + total.cache_read_input_tokens + total.cache_creation_input_tokens
        for total in result.totals.values()
    )
    session.billed_input = max(session.billed_input, billed)  # Each result has the sum so far.
    if not result.usage:
        return
    turn, session.turn = session.turn, []
    logged = sum(reply.call.usage.output for reply in turn if reply.call.usage)
    shortfall = max(result.usage.output_tokens - logged, 0)
    replies = [reply for reply in turn if not reply.is_final] or turn
    size = sum(reply.size for reply in replies)
    for reply in replies:
        share = shortfall * reply.size // size
        shortfall, size = shortfall - share, size - reply.size
        if usage := reply.call.usage:
            reply.call.usage = replace(usage, output=usage.output + share)


def close(source: Source) -> None:
    sessions: dict[str, _ClaudeStreamSession] = source.state.sessions
    logged: dict[str | None, int] = defaultdict(int)
    for call in source.calls:
        agent = "main" if call.task == call.session else "subagent"
        call.labels = shared_labels(sessions[call.session or ""].labels | {"agent": agent})
        logged[call.session] += call.usage.input if call.usage else 0
    for session in sessions.values():
        for entries in session.tasks.values():
            link(chain(entries))
        if not all(reply.is_final for reply in session.turn):
            source.warn("the last turn has no result line, so its output tokens are too low")
    if gap := sum(max(each.billed_input - logged[name], 0) for name, each in sessions.items()):
        source.warn(
            f"{gap:,} more input tokens were billed to background or sub-agent calls that have "
            "no line here, and are left out"
        )


FORMAT = Format(
    name="Claude Agent SDK",
    recognise=recognise,
    read=read,
    state=_Stream,
    close=close,
    source_rank=1,
)
