"""OpenCode: an exported session, or its messages as it stores them, of version 1 or 2."""

from functools import partial
from sys import intern

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from coldspot.logs.agents.transcript import TranscriptEntry, link_each_task, project, without_copies
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, at, fields_of, shared_labels, shared_route
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError, Usage

_JUST_AFTER = 0.001
"""Seconds. It puts a compaction behind the call that wrote its summary."""


class _CacheCounts(Struct, frozen=True):
    read: int = 0
    write: int = 0


class _OpenCodeTokens(Struct):
    input: int
    output: int
    reasoning: int = 0
    total: int | None = None
    cache: _CacheCounts = _CacheCounts()


class _Time(Struct, frozen=True):
    created: str | float | None = None
    completed: str | float | None = None


class _Place(Struct, frozen=True):
    cwd: str = ""
    directory: str = ""


class _Model(Struct, frozen=True):
    id: str = ""
    provider: str = field(default="", name="providerID")
    variant: str | None = None


class OpenCodeRecord(Struct):
    """An export, a message with its parts, or the `info` of either: a session or a message."""

    data: "OpenCodeRecord | None" = None
    info: "OpenCodeRecord | None" = None
    messages: list[Raw] | None = None
    id: str | None = None
    time: _Time = _Time()
    agent: str | None = None
    tokens: _OpenCodeTokens | None = None
    # A session
    parent: str | None = field(default=None, name="parentID")
    directory: str | None = None
    location: _Place = _Place()
    version: str | None = None
    # A message of version 1
    role: str | None = None
    session: str | None = field(default=None, name="sessionID")
    model_id: str = field(default="", name="modelID")
    provider: str = field(default="", name="providerID")
    path: _Place | str = _Place()
    variant: str | None = None
    summary: object = None
    # A message of version 2
    type: str | None = None
    model: _Model | None = None
    error: object = None


record_of = Decoder(OpenCodeRecord, strict=False).decode


def recognise(record: Fields) -> bool:
    if at(record, "data", "info") is not None:  # The API wraps an export.
        record = fields_of(record["data"])
    is_export = at(record, "info", "id") is not None and (
        at(record, "messages", 0, "time", "created") is not None
    )
    keys = record.keys()
    is_message = keys >= {"sessionID", "role"} or keys >= {"providerID", "modelID"}
    has_parts = at(record, "info", "sessionID") or at(record, "messages", 0, "info", "sessionID")
    return is_export or is_message or bool(has_parts)


def read(raw: bytes | Raw, source: Source, session: OpenCodeRecord | None = None) -> None:
    record = record_of(raw)
    record = record.data or record
    if record.messages is None:
        add_message(record.info or record, session or OpenCodeRecord(), source)
    else:
        source.each(partial(read, session=record.info), record.messages)


def add_message(message: OpenCodeRecord, session: OpenCodeRecord, source: Source) -> None:
    name, time = intern(message.session or session.id or source.file), epoch(message.time.created)
    if "user" in (message.role, message.type):
        source.facts.append((name, TranscriptEntry("person", time)))
        return
    model = message.model or _Model(message.model_id, message.provider, message.variant)
    if (usage := _usage(message)) != Usage():
        call = Call(
            source.file,
            source.line,
            intern(model.id or "unknown"),
            shared_route(model.provider, agent="OpenCode"),
            usage,
            time=time,
            # Tools that scrub secrets give different messages the same id.
            id=f"{message.id}:{time}",
            session=name,
            task=name,
            labels=shared_labels(_labels(message, session)),
        )
        is_inherited = time is not None and time < (epoch(session.time.created) or 0)
        source.add(call, is_inherited)
        source.facts.append((name, TranscriptEntry("other", time, effort=model.variant or "")))
        if message.summary is True and time:
            source.facts.append((name, TranscriptEntry("compaction", time + _JUST_AFTER)))
    if message.type == "compaction" and time:
        source.facts.append((name, TranscriptEntry("compaction", time + _JUST_AFTER)))


def _usage(message: OpenCodeRecord) -> Usage:
    """All zeros for a message that is no call, or that ended before the provider answered."""
    if not (tokens := message.tokens):
        is_answered = message.time.completed and not message.error
        if not message.type or (message.type == "assistant" and is_answered):
            raise InputError("the message has no tokens")
        return Usage()
    read, write, output = tokens.cache.read, tokens.cache.write, tokens.output
    # Version 2 counts the reasoning beside the output. In version 1 the total tells.
    if message.type or tokens.total == tokens.input + read + write + output + tokens.reasoning:
        output += tokens.reasoning
    return Usage(tokens.input, read, write, output=output)


def _labels(message: OpenCodeRecord, session: OpenCodeRecord) -> dict[str, str | None]:
    folder = message.path if isinstance(message.path, str) else message.path.cwd
    return {
        "project": project(folder or session.directory or session.location.directory),
        "version": session.version,
        "agent": message.agent or ("subagent" if session.parent else None),
    }


def _without_forks(found: Found) -> Found:
    """A fork copies its source's messages under new ids, but they are older than its session."""
    calls = list(zip(found.calls, found.extras, strict=True))
    made = {(call.time, call.usage) for call, is_inherited in calls if not is_inherited}
    own = Found()
    own.notes = found.notes
    for call, is_inherited in calls:
        if not is_inherited or (call.time, call.usage) not in made:
            made.add((call.time, call.usage))
            own.calls.append(call)
            own.extras.append((call.session, call.id))
    return own


def finish(found: Found) -> list[Call]:
    calls = without_copies(_without_forks(found))
    link_each_task(calls, found.facts)
    return calls


FORMAT = Format(name="OpenCode", recognise=recognise, read=read, finish=finish)
