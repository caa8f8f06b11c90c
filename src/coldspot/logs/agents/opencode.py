"""OpenCode: an exported session, or the messages that it stores one to a file."""

from collections import defaultdict
from sys import intern

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from coldspot.logs.agents.transcript import Entry, chain, link, project, without_copies
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, at, shared_labels, shared_route
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError, Usage


class _Cache(Struct, frozen=True):
    read: int = 0
    write: int = 0


class _Tokens(Struct):
    input: int
    output: int
    reasoning: int = 0
    total: int | None = None
    cache: _Cache = _Cache()


class _Time(Struct, frozen=True):
    created: str | float | None = None


class _Path(Struct, frozen=True):
    cwd: str = ""


class _Record(Struct):
    """An export, a message with its parts, or the `info` of either."""

    info: "_Record | None" = None
    messages: list[Raw] | None = None
    id: str | None = None
    role: str | None = None
    session: str | None = field(default=None, name="sessionID")
    model: str = field(default="", name="modelID")
    provider: str = field(default="", name="providerID")
    time: _Time = _Time()
    path: _Path | str = _Path()
    agent: str | None = None
    variant: str | None = None
    summary: object = None
    tokens: _Tokens | None = None


_record = Decoder(_Record, strict=False).decode


def recognise(record: Fields) -> bool:
    is_export = "info" in record and at(record, "messages", 0, "info", "sessionID") is not None
    keys = record.keys()
    is_message = keys >= {"sessionID", "role"} or keys >= {"providerID", "modelID"}
    return is_export or is_message or at(record, "info", "sessionID") is not None


def read(raw: bytes | Raw, source: Source) -> None:
    record = _record(raw)
    if record.messages is not None:
        source.each(read, record.messages)
        return
    message = record.info or record
    session, time = intern(message.session or source.file), epoch(message.time.created)
    if message.role == "user":
        source.facts.append((session, Entry("person", time)))
        return
    if not (tokens := message.tokens):
        raise InputError("the message has no tokens")
    usage = Usage(tokens.input, tokens.cache.read, tokens.cache.write, output=tokens.output)
    if tokens.reasoning and tokens.total == usage.input + tokens.output + tokens.reasoning:
        usage = Usage(usage.uncached, usage.read, usage.write, 0, tokens.output + tokens.reasoning)
    if usage == Usage():
        return  # Aborted before the provider answered.
    folder = message.path if isinstance(message.path, str) else message.path.cwd
    call = Call(
        source.file,
        source.line,
        intern(message.model),
        shared_route(message.provider, agent="OpenCode"),
        usage,
        time=time,
        # Tools that scrub secrets give different messages the same id.
        id=f"{message.id}:{time}",
        session=session,
        task=session,
        labels=shared_labels({"project": project(folder), "agent": message.agent}),
    )
    source.add(call, (session, call.id))
    source.facts.append((session, Entry("other", time, effort=message.variant or "")))
    if message.summary is True and time:
        source.facts.append((session, Entry("compaction", time + 0.001)))


def finish(found: Found) -> list[Call]:
    calls = without_copies(found)
    sessions: dict[str | None, list[Entry]] = defaultdict(list)
    for session, entry in found.facts:
        sessions[session].append(entry)
    for call in calls:
        sessions[call.session].append(Entry("reply", call.time, call))
    for entries in sessions.values():
        link(chain(entries))
    return calls


FORMAT = Format(name="OpenCode", recognise=recognise, read=read, finish=finish)
