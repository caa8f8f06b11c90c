"""Gemini CLI chats: one JSON document, or a header and then a line for each message."""

from sys import intern

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from coldspot.logs.agents.transcript import TranscriptEntry, chain, link, without_copies
from coldspot.logs.reader import Fields, Format, Source, shared_labels, shared_route, text_at
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, Clues, InputError, Usage


class _GeminiTokens(Struct):
    input: int
    output: int = 0
    cached: int = 0
    thoughts: int = 0
    tool: int = 0


class _ToolCall(Struct):
    timestamp: str | float | None = None


class _GeminiRecord(Struct, rename="camel"):
    """The header, a message, or an update of the header."""

    session_id: str | None = None
    project_hash: str = ""
    messages: list[Raw] = []
    id: str | None = None
    type: str | None = None
    timestamp: str | float | None = None
    model: str = ""
    tokens: _GeminiTokens | None = None
    tool_calls: list[_ToolCall] | None = None
    update: "_GeminiRecord | None" = field(default=None, name="$set")


class _Chat(Struct):
    header: _GeminiRecord | None = None
    messages: dict[object, list[TranscriptEntry]] = {}
    """A message is written again as it grows, and the last version holds."""


_record = Decoder(_GeminiRecord, strict=False).decode


def recognise(record: Fields) -> bool:
    return {"sessionId", "projectHash"} <= record.keys() or text_at(record, "type") == "gemini"


def read(raw: bytes | Raw, source: Source) -> None:
    record = _record(raw)
    record = record.update or record
    if record.session_id:
        if source.state.header and source.state.header.session_id != record.session_id:
            close(source)
            source.state = _Chat()
        source.state.header = source.state.header or record
    if record.type == "user":
        source.state.messages[record.id or object()] = [
            TranscriptEntry("person", epoch(record.timestamp))
        ]
    elif record.tokens:
        _add_call(record, record.tokens, source)
    source.each(read, record.messages)


def _add_call(message: _GeminiRecord, tokens: _GeminiTokens, source: Source) -> None:
    if tokens.cached > tokens.input:
        raise InputError("the cached tokens exceed the input")
    reply = TranscriptEntry("reply", epoch(message.timestamp))
    results = [TranscriptEntry("input", epoch(tool.timestamp)) for tool in message.tool_calls or ()]
    uncached = tokens.input + tokens.tool - tokens.cached
    usage = Usage(uncached, tokens.cached, output=tokens.output + tokens.thoughts)
    route = shared_route(api="gemini", agent="Gemini CLI")
    call = reply.call = Call(source.file, source.line, intern(message.model), route, usage)
    call.clues = Clues(summed=tokens.tool > 0)
    call.id = message.id or f"{call.source}:{len(source.calls)}"
    source.add(call)
    source.state.messages[call.id] = [reply, *results]


def close(source: Source) -> None:
    header = source.state.header or _GeminiRecord()
    entries = [entry for message in source.state.messages.values() for entry in message]
    for entry in entries:
        if call := entry.call:
            call.session = call.task = header.session_id or source.file
            call.labels = shared_labels({"project": header.project_hash[:12]})
    link(chain(entries))
    source.calls = [call for call in source.calls if call.session]  # The others were superseded.
    source.extras = [(call.session, call.id) for call in source.calls]


FORMAT = Format(
    name="Gemini CLI",
    recognise=recognise,
    read=read,
    state=_Chat,
    close=close,
    finish=without_copies,
)
