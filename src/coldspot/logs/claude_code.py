"""Claude Code transcripts: a tree of lines, with one line for each block of a response."""

from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache
from sys import intern

from msgspec import Raw, Struct
from msgspec.json import Decoder, decode
from msgspec.structs import replace

from coldspot.apis import exchange_call
from coldspot.calls import Call, InputError, Route
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, shared_labels, text_at
from coldspot.logs.times import epoch
from coldspot.logs.transcript import Entry, link, project, without_copies

_PLATFORMS = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}


class _Message(Struct, gc=False):
    id: str | None = None
    model: str = ""
    usage: Raw = Raw()
    diagnostics: object = None


class _Line(Struct, rename="camel", gc=False):
    type: str
    message: _Message | str | None = None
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
    entries: list[Entry] = []
    calls: dict[tuple[str, str | None], tuple[Call, Raw]] = {}
    """Each call, with the usage on its latest line."""
    projects: dict[str, str] = {}
    """Where each session started: `cwd` follows the agent's shell around."""


_line = Decoder(_Line).decode


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type")
    if kind in ("summary", "file-history-snapshot"):
        return "leafUuid" in record or "snapshot" in record
    is_reply = kind == "assistant" and "message" in record
    return bool(kind) and "sessionId" in record and (is_reply or "parentUuid" in record)


def read(raw: bytes, source: Source) -> None:
    line = _line(raw)
    entry = Entry("other", None, None, "", line.uuid, line.parent_uuid or line.logical_parent_uuid)
    if line.type == "assistant":
        entry.kind, entry.time = "reply", epoch(line.timestamp)
        entry.call = _call(line, source)
        entry.effort = intern(line.effort) if isinstance(line.effort, str) else ""
    elif line.is_compact_summary or (line.subtype or "").endswith("compact_boundary"):
        entry.kind, entry.time = "compaction", epoch(line.timestamp)
    elif line.type == "user":
        # Quotes within text are escaped, so only a block's type can match.
        is_person = not line.is_meta and b'"tool_result"' not in raw
        entry.kind, entry.time = "person" if is_person else "input", epoch(line.timestamp)
    elif line.subtype == "api_error":
        entry.kind, entry.time = "input", epoch(line.timestamp)
    elif isinstance(line.message, _Message) and line.message.usage:
        raise InputError("the line has usage, but is no assistant's")
    elif not line.uuid:
        return
    source.state.entries.append(entry)


def _call(line: _Line, source: Source) -> Call | None:
    message, state = line.message, source.state
    if not isinstance(message, _Message):
        raise InputError("the assistant's line has no message")
    if message.model == "<synthetic>":
        return None
    key = (message.id or line.uuid or f"{source.file}:{source.line}", line.request_id)
    known: Call | None
    known, counts = state.calls.get(key, (None, None))
    if known and counts == message.usage:
        return known

    reply = {"model": message.model, "diagnostics": message.diagnostics}
    reply["usage"] = decode(message.usage) if message.usage else None
    call = exchange_call(None, reply, file=source.file, line=source.line)
    if not call.usage or not (call.usage.input or call.usage.output):
        return known
    if known:
        # The output grows from line to line.
        if known.usage and call.usage.output >= known.usage.output:
            known.usage, known.clues = call.usage, call.clues
        state.calls[key] = known, message.usage.copy()
        return known

    session = intern(line.session_id or source.file)
    call.id, call.session = key[0], session
    call.route = _route(call.route, _PLATFORMS.get(key[0][:9], ""))
    if line.agent_id:
        call.task = intern(f"{session}/{line.agent_id}")
    elif not line.is_sidechain:
        call.task = session
    if session not in state.projects:
        state.projects[session] = project(line.cwd)
    labels = {"project": state.projects[session], "branch": line.git_branch}
    labels |= {"version": line.version, "agent": "main" if call.task == session else "subagent"}
    call.labels = shared_labels(labels)
    source.add(call, line.request_id)
    state.calls[key] = call, message.usage.copy()
    return call


@lru_cache(maxsize=256)
def _route(route: Route, platform: str) -> Route:
    return replace(route, client="Claude Code", provider=platform)


def close(source: Source) -> None:
    link(source.state.entries)


def finish(found: Found) -> list[Call]:
    # A side question's file repeats the main thread's messages under new request ids.
    main = {call.id for call in found.calls if call.task == call.session}
    own = Found()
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
