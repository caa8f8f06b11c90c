"""pi sessions: messages and changes of setting, as a list or, in later versions, a tree."""

from sys import intern

from msgspec import Struct
from msgspec.json import Decoder

from coldspot.logs.agents.transcript import Entry, chain, link, project, without_copies
from coldspot.logs.reader import Fields, Format, Source, at, shared_labels, shared_route, text_at
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError, Usage

_APIS = {
    "anthropic-messages": "messages",
    "openai-completions": "chat",
    "openai-responses": "responses",
    "openai-codex-responses": "responses",
    "azure-openai-responses": "responses",
    "bedrock-converse-stream": "converse",
    "google-generative-ai": "gemini",
    "google-vertex": "gemini",
}


class _Usage(Struct, rename="camel"):
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


class _Message(Struct):
    role: str
    model: str = ""
    provider: str = ""
    api: str = ""
    usage: _Usage | None = None
    timestamp: str | float | None = None


class _Line(Struct, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | float | None = None
    message: _Message | None = None
    thinking_level: str | None = None
    cwd: str | None = None


class _Session(Struct):
    id: str | None = None
    project: str = ""
    effort: str = ""
    entries: list[Entry] = []


_line = Decoder(_Line, strict=False).decode


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type")
    if kind == "message":
        return at(record, "message", "usage", "cacheRead") is not None
    return kind == "session" and "cwd" in record


def read(raw: bytes, source: Source) -> None:
    line = _line(raw)
    entry = Entry("other", epoch(line.timestamp), None, line.thinking_level or "")
    if line.type == "session":
        if source.state.id:
            close(source)
            source.state = _Session()
        session = source.state
        session.id, session.project, session.effort = line.id, project(line.cwd), entry.effort
        return
    if line.type == "compaction":
        entry.kind = "compaction"
    elif line.type == "message":
        if not line.message:
            raise InputError("the entry has no message")
        if line.message.role == "assistant":
            entry.call = _add_call(line.message, source)
        else:
            entry.kind = "person" if line.message.role == "user" else "input"
    entry.id, entry.parent = line.id, line.parent_id
    source.state.entries.append(entry)


def _add_call(message: _Message, source: Source) -> Call | None:
    if not (counts := message.usage):
        raise InputError("the reply has no usage")
    write = counts.cache_write
    usage = Usage(
        counts.input, counts.cache_read, write, min(counts.cache_write_1h, write), counts.output
    )
    if usage == Usage():
        return None  # Aborted before the provider answered.
    route = shared_route(message.provider, _APIS.get(message.api, ""), agent="pi")
    call = Call(source.file, source.line, intern(message.model), route, usage)
    call.time = epoch(message.timestamp)
    # Early versions give a message no id, and a branch's copy of it must get the same one.
    call.id = f"{call.time or call.source}:{usage.input}"
    source.add(call, (call.id, usage))
    return call


def close(source: Source) -> None:
    session = source.state
    entries = session.entries
    if not any(entry.parent for entry in entries):
        entries = chain(entries)
    for entry in entries:
        if entry.parent is None:
            entry.effort = entry.effort or session.effort
        if call := entry.call:
            call.session = call.task = session.id or source.file
            call.labels = shared_labels({"project": session.project})
    link(entries)


FORMAT = Format(
    name="pi", recognise=recognise, read=read, state=_Session, close=close, finish=without_copies
)
