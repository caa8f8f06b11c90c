"""Amp's threads: one document of messages for each."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from coldspot.logs.agents.call_fields import CallFields, Record
from coldspot.logs.agents.transcript import Kind, TranscriptEntry, link, project, without_copies
from coldspot.logs.reader import (
    Fields,
    Format,
    Source,
    at,
    elements_of,
    fields_of,
    object_of,
    shared_labels,
    text_at,
)
from coldspot.logs.times import epoch
from coldspot.logs.traces.values import find, parsed
from coldspot.logs.usage_fields import UsageFields, text
from coldspot.model.calls import Call

NAME = "Amp"

_CALL = CallFields(
    usage=UsageFields(
        input="usage.inputTokens ledger.tokens.input",
        read="usage.cacheReadInputTokens",
        write="usage.cacheCreationInputTokens",
        output="usage.outputTokens ledger.tokens.output",
    ),
    agent=NAME,
    model="usage.model ledger.model",
    time="usage.timestamp ledger.timestamp",
)
_KINDS: dict[str, Kind] = {"tool_result": "input", "summary": "compaction"}
"""By the type of a message's first block."""
_SLACK = 1.0
"""Seconds by which a reply's own time may lie past the end of its trace."""
_LEFT_OUT = "of Amp's calls, for titles and sub-agents, have no cache counts and are left out"


class _AmpThread:
    """What a thread tells of its messages from outside them."""

    def __init__(self, fields: Fields, file: str) -> None:
        self.id = text_at(fields, "id") or file
        self.labels = shared_labels(
            {
                "project": project(text_at(fields, "env", "initial", "trees", 0, "displayName")),
                "version": text_at(fields, "env", "initial", "platform", "clientVersion"),
                "agent": "subagent" if text_at(fields, "mainThreadID") else "main",
            }
        )
        events = list(_objects(at(fields, "usageLedger", "events")))
        own = [each for each in events if each.get("operationType") in (None, "inference")]
        self.ledger = {text(each, "toMessageId"): each for each in own}
        """Earlier versions keep a reply's time only here."""
        self.other_calls = len(events) - len(own)
        self.inferences = sorted(
            (epoch(each.get("startTime")) or 0, epoch(each.get("endTime")) or 0)
            for each in _objects(at(fields, "meta", "traces"))
            if each.get("name") == "inference"
        )
        self.entries: list[TranscriptEntry] = []

    def start_of(self, answered: float) -> float | None:
        """When the request began whose reply ended at this time, if the traces tell."""
        before = bisect_right(self.inferences, (answered,))
        start, end = self.inferences[before - 1] if before else (None, 0)
        return start if answered <= end + _SLACK else None


def _objects(raw: Raw | None) -> Iterator[Record]:
    found = parsed(raw)
    return (each for each in (found if isinstance(found, list) else ()) if isinstance(each, dict))


def recognise(record: Fields) -> bool:
    is_thread = (text_at(record, "id") or "").startswith("T-") or "nextMessageId" in record
    return is_thread and "messages" in record


def read(raw: bytes, source: Source) -> None:
    fields = fields_of(raw)
    thread = _AmpThread(fields, source.file)
    source.each(partial(_read_message, thread), elements_of(fields["messages"]))
    link(thread.entries)
    if thread.other_calls:
        source.notes.counted[_LEFT_OUT] += thread.other_calls


def _read_message(thread: _AmpThread, raw: Raw, source: Source) -> None:
    message = object_of(raw)
    usual: Kind = "person" if message.get("role") == "user" else "other"
    kind = _KINDS.get(text(message, "content.0.type"), usual)
    number = len(thread.entries)
    entry = TranscriptEntry(kind, epoch(find(message, "meta.sentAt")), id=number)
    entry.parent = number - 1 if number else None
    message["ledger"] = thread.ledger.get(text(message, "messageId") or "none")
    if find(message, "usage ledger") is not None and (call := _CALL.call(message, source)):
        _count_writes_as_input(call)
        call.session, call.task, call.labels = thread.id, thread.id, thread.labels
        source.add(call, (call.id, call.usage))
        entry.kind, entry.time, entry.call = "reply", call.time, call
        call.time = call.time and thread.start_of(call.time)
    thread.entries.append(entry)


def _count_writes_as_input(call: Call) -> None:
    """Amp logs all that another maker's model did not read as written, and no input."""
    if (usage := call.usage) and not usage.uncached and "claude" not in call.model:
        call.usage = replace(usage, uncached=usage.write, write=0)


FORMAT = Format(name=NAME, recognise=recognise, read=read, finish=without_copies)
