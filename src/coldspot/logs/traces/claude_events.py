"""Claude Code's OpenTelemetry log events. A Collector may write them into one file with spans."""

from functools import partial
from sys import intern
from typing import Any

from msgspec import Raw, Struct, convert
from msgspec.json import Decoder

from coldspot.logs.agents.claude_threads import PlaceInSession
from coldspot.logs.reader import Fields, Source, object_of, shared_labels, shared_route
from coldspot.logs.terms import as_stated
from coldspot.logs.times import epoch
from coldspot.logs.traces.otlp import KeyValue, pair_attributes
from coldspot.logs.traces.values import find
from coldspot.logs.usage_fields import UsageFields, has_tokens, text
from coldspot.model.calls import Call, Clues, InputError

_USAGE = UsageFields(
    input="input_tokens",
    read="cache_read_tokens",
    write="cache_creation_tokens",
    write_long="cache_creation_1h_tokens",
    output="output_tokens",
)
_LABELS = {
    "version": "app.version service.version",
    "team": "team team.id team.name",
    # A report gets passed around, so the person's e-mail address stays out of it.
    "user": "user.account_id user.account_uuid user.id",
}
_EVENT = "claude_code.api_request"


class _Resource(Struct):
    attributes: list[KeyValue] | None = None


class _ScopeLogs(Struct, rename="camel"):
    log_records: list[Raw] | None = None


class _ResourceLogs(Struct, rename="camel"):
    resource: _Resource | None = None
    scope_logs: list[_ScopeLogs] | None = None


_batches = Decoder(list[_ResourceLogs] | None).decode


def recognise(record: Fields) -> bool:
    logs = bytes(record.get("resourceLogs", b""))
    return b"claude_code" in logs or b"claude-code" in logs


def read(batches: Raw, source: Source) -> None:
    for batch in _batches(batches) or ():
        resource = pair_attributes(batch.resource.attributes if batch.resource else None)
        records = [record for group in batch.scope_logs or () for record in group.log_records or ()]
        source.each(partial(_read_event, resource), records)


def _read_event(resource: dict[str, Any], raw: Raw, source: Source) -> None:
    if b"api_request" not in bytes(raw):
        return
    record = object_of(raw)
    event = resource | pair_attributes(convert(record.get("attributes"), list[KeyValue] | None))
    names = {text(record, "body.stringValue"), text(record, "eventName"), text(event, "event.name")}
    if text(event, "service.name").startswith("claude-code"):
        names = {f"claude_code.{name}" for name in names} | names
    if _EVENT not in names:
        return
    if not (usage := _USAGE.usage(event)):
        raise InputError("the api_request event has no input_tokens")
    if not has_tokens(usage):
        return
    call = Call(
        source.file,
        source.line,
        intern(text(event, "model") or "unknown"),
        as_stated(shared_route(api="messages", agent="Claude Code"), event),
        usage,
        session=intern(text(event, "session.id")) or None,
        labels=shared_labels({name: text(event, paths) for name, paths in _LABELS.items()}),
        clues=Clues(effort=text(event, "effort")),
        request_id=text(event, "request_id") or None,
    )
    ended = epoch(event.get("event.timestamp") or find(record, "timeUnixNano observedTimeUnixNano"))
    if ended:
        call.time = ended - float(event.get("duration_ms") or 0) / 1000
    if first_token := event.get("ttft_ms"):
        call.first_byte = float(first_token) / 1000
    call.id = call.request_id or f"{call.session}/{ended}/{text(event, 'event.sequence')}"
    source.add(call, PlaceInSession(text(event, "query_source"), text(event, "prompt.id")))
