"""pi sessions: messages and changes of setting, as a list or, in later versions, a tree."""

from collections.abc import Hashable
from math import isclose
from sys import intern

from msgspec import Struct, field
from msgspec.json import Decoder
from msgspec.structs import replace

from coldspot.logs.agents.transcript import TranscriptEntry, chain, link, project, without_copies
from coldspot.logs.reader import Fields, Format, Source, at, shared_labels, shared_route, text_at
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, Clues, InputError, Usage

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
_BILLED = (("message", "assistant"), ("message", "toolResult"))
_OWN_REQUESTS = ("usage", "compaction", "branch_summary")
"""The entries that can hold the usage of a request that pi made by itself."""


class _Cost(Struct):
    output: float = 0


class _PiUsage(Struct, rename="camel"):
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    cost: _Cost | float | None = None

    @property
    def output_rate(self) -> float:
        """The dollars for a token by pi's own prices. 0 if it gives none."""
        return self.cost.output / self.output if isinstance(self.cost, _Cost) and self.output else 0


class _PiMessage(Struct):
    role: str
    model: str = ""
    provider: str = ""
    api: str = ""
    usage: _PiUsage | None = None
    timestamp: str | float | None = None
    response_id: str | None = field(default=None, name="responseId")


class _PiLine(Struct, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | float | None = None
    message: _PiMessage | None = None
    thinking_level: str | None = None
    cwd: str | None = None
    kind: str | None = None
    usage: _PiUsage | None = None
    provider: str | None = None
    model: str | None = None
    model_id: str | None = None


class _PiSession(Struct):
    id: str | None = None
    project: str = ""
    effort: str = ""
    model: str = ""
    provider: str = ""
    api: str = ""
    output_rate: float = 0
    entries: list[TranscriptEntry] = []
    asides: list[Call] = []
    """Requests outside the conversation, such as the one that writes a summary."""


_line = Decoder(_PiLine, strict=False).decode


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type")
    if kind == "message":
        return at(record, "message", "usage", "cacheRead") is not None
    return kind == "session" and "cwd" in record


def read(raw: bytes, source: Source) -> None:
    line = _line(raw)
    entry = TranscriptEntry("other", epoch(line.timestamp), None, line.thinking_level or "")
    if line.type == "session" and source.state.id:
        close(source)
        source.state = _PiSession()
    session, message = source.state, line.message
    if line.model_id:
        session.model, session.provider, session.api = line.model_id, line.provider or "", ""
    if line.type == "session":
        session.id, session.project, session.effort = line.id, project(line.cwd), entry.effort
        return

    if line.type == "message":
        if not message:
            raise InputError("the entry has no message")
        if message.role == "assistant":
            entry.call = _add_call(message, source)
            session.model, session.provider = message.model, message.provider
            session.api = message.api
            session.output_rate = message.usage.output_rate if message.usage else 0
        elif message.role == "toolResult" and message.usage:
            entry.kind = "input"
            _add_work_of_a_tool(line, message.usage, source)
        else:
            entry.kind = "person" if message.role == "user" else "input"
    elif line.type == "compaction":
        entry.kind = "compaction"
    if line.usage and line.type in _OWN_REQUESTS:
        entry.call = _add_own_request(line, source)
    elif line.usage or (message and message.usage and (line.type, message.role) not in _BILLED):
        source.skip("the entry has usage, but is no assistant's message")
    entry.id, entry.parent = line.id, line.parent_id
    session.entries.append(entry)


def _add_own_request(line: _PiLine, source: Source) -> Call | None:
    """The call, if it is part of the conversation: a ping that renews its cache is."""
    session = source.state
    provider = line.provider or session.provider
    api = session.api if provider == session.provider else ""
    model = line.model or session.model
    call = _add_call(_PiMessage("", model, provider, api, line.usage, line.timestamp), source)
    if call and line.kind != "cache_warm":
        # A summary can take two requests, whose counts pi adds up.
        call.clues, call.parent = Clues(summed=True), ""
        session.asides.append(call)
        return None
    return call


def _add_work_of_a_tool(line: _PiLine, counts: _PiUsage, source: Source) -> None:
    """A tool's own calls name no model. It is the session's, unless pi priced them otherwise."""
    rate, usual = counts.output_rate, source.state.output_rate
    is_other_model = rate and usual and not isclose(rate, usual, rel_tol=0.01)
    _add_own_request(
        replace(line, usage=counts, model="unknown" if is_other_model else None), source
    )


def _add_call(message: _PiMessage, source: Source) -> Call | None:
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
    call.time, call.response_id = epoch(message.timestamp), message.response_id
    # Early versions give a message no id, and a branch's copy of it must get the same one.
    call.id = f"{call.time or call.source}:{usage.input}"
    source.add(call, (call.id, usage))
    return call


def close(source: Source) -> None:
    session = source.state
    entries = session.entries
    if not any(entry.parent for entry in entries):
        entries = chain(entries)
    _keep_levels_in_force(entries, session.effort)
    for call in [*(entry.call for entry in entries if entry.call), *session.asides]:
        call.session = call.task = session.id or source.file
        call.labels = shared_labels({"project": session.project})
    for call in session.asides:
        call.task = f"{call.session}/{call.id}"
    link(entries)


def _keep_levels_in_force(entries: list[TranscriptEntry], first_level: str) -> None:
    """pi fixes the thinking level when a person's message is sent. Later changes wait for the next.

    So each entry gets the level of the person's message above it.
    """
    chosen: dict[Hashable, str] = {}
    in_force: dict[Hashable, str | None] = {}
    for entry in sorted(entries, key=lambda entry: entry.time or 0):
        level = chosen[entry.id] = entry.effort or chosen.get(entry.parent, first_level)
        fixed = level if entry.kind == "person" else in_force.get(entry.parent)
        in_force[entry.id] = fixed
        entry.effort = level if fixed is None else fixed


FORMAT = Format(
    name="pi", recognise=recognise, read=read, state=_PiSession, close=close, finish=without_copies
)
