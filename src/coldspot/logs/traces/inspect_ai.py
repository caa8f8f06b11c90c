"""Inspect AI's evaluation logs: one JSON document, or a zip archive with a file for each sample."""

import sys
from functools import partial
from io import BytesIO
from sys import intern
from typing import Any, BinaryIO

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from coldspot.apis import exchange_call
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.reader import Fields, Format, Source, at, object_of, shared_labels
from coldspot.logs.records import MAX_RECORD, TOO_LARGE
from coldspot.logs.times import epoch
from coldspot.logs.traces.values import count, find
from coldspot.logs.usage_fields import UsageFields, has_tokens, text
from coldspot.model.calls import Call, InputError, Route, Usage

_USAGE = UsageFields(
    input="input_tokens",
    read="input_tokens_cache_read",
    write="input_tokens_cache_write",
    output="output_tokens",
)
_HEADERS = ("header.json", "_journal/start.json")
"""The second is all that an evaluation has while it runs."""
_ATTACHMENT = "attachment://"
_NO_MEDIA = "<base64-data-removed>"
_PLATFORMS = ("azure", "bedrock", "vertex")
_OWN_THREAD = ("scorer", "agent", "handoff", "subtask")
"""The kinds of span whose calls do not continue the solver's conversation."""

Json = dict[str, Any]


class _InspectLog(Struct):
    eval: Json
    samples: list[Raw] | None = None


class _Pools(Struct, frozen=True):
    calls: list[Any] = []


class _InspectSample(Struct):
    events: list[Raw]
    id: str | int = ""
    epoch: int = 1
    attachments: dict[str, str] = {}
    events_data: _Pools | None = None


class _InspectEvent(Struct):
    """Any event, as far as it places the calls inside it."""

    event: str
    id: Any = None
    parent_id: str | None = None
    span_id: str | None = None
    type: str | None = None
    name: str | None = None
    action: str | None = None
    output: Raw = Raw()
    events: list[Raw] = []
    """Before there were spans, a tool or a subtask held its own events."""


_log = Decoder(_InspectLog).decode
_sample = Decoder(_InspectSample).decode
_event = Decoder(_InspectEvent).decode


def recognise(record: Fields) -> bool:
    return at(record, "eval", "task") is not None and at(record, "eval", "model") is not None


def read(raw: bytes, source: Source) -> None:
    log = _log(raw)
    source.each(partial(_read_sample, log.eval), log.samples or ())


def _claims(file: str, head: bytes) -> bool:
    first_member = head[30:100].decode("latin-1")
    return head.startswith(b"PK") and (file.endswith(".eval") or first_member.startswith(_HEADERS))


def _load(stream: BinaryIO, source: Source) -> None:
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    def content(name: str) -> bytes:
        if archive.getinfo(name).file_size > MAX_RECORD:
            raise InputError(TOO_LARGE)
        return archive.read(name)

    def read_header(name: str, source: Source) -> None:
        source.attempt(lambda raw, _: spec.update(_log(raw).eval), content(name))

    def read_member(name: str, source: Source) -> None:
        source.attempt(partial(_read_sample, spec), content(name))

    try:
        archive = zipfile.ZipFile(source.path or BytesIO(stream.read(MAX_RECORD)))
    except zipfile.BadZipFile:
        raise InputError("the archive is damaged or cut off, or too large to read packed") from None
    with archive:
        spec: Json = {}
        names = dict.fromkeys(archive.namelist())  # A sample that ran again is there twice.
        source.each(read_header, [name for name in _HEADERS if name in names][:1])
        samples = [name for name in names if name.startswith("samples/") and name.endswith(".json")]
        for source.line, name in enumerate(samples, 1):
            source.attempt(read_member, name)


def _read_sample(spec: Json, raw: bytes | Raw, source: Source) -> None:
    sample = _sample(raw)
    # A retried evaluation keeps its task's id, and copies the samples that had finished.
    session = intern(f"{text(spec, 'task_id') or source.file}/{sample.id}/{sample.epoch}")
    threads: dict[str | None, _InspectEvent | None] = {}
    """For each span, the one that starts its thread. Under None, that of older logs' steps."""

    def read_event(raw: Raw, source: Source) -> None:
        event = _event(raw)
        if event.event == "span_begin":
            threads[event.id] = event if event.type in _OWN_THREAD else threads.get(event.parent_id)
        elif event.event == "step" and event.type in _OWN_THREAD:
            threads[None] = event if event.action == "begin" else None
        elif event.event == "model" and (call := _call(fields := object_of(raw), sample, source)):
            thread = threads.get(event.span_id)
            call.file, call.line, call.session = source.file, source.line, session
            call.task = f"{session}/{thread.id or thread.name}" if thread else session
            agent = text(fields, "role") or (thread and thread.name) or "main"
            call.labels = shared_labels({"project": text(spec, "task"), "agent": agent})
            source.add(call)
        elif event.event != "model" and at({"output": event.output}, "output", "usage"):
            raise InputError("the event has usage, but is no model's")
        source.each(read_event, event.events)

    source.each(read_event, sample.events)


def _call(event: Json, sample: _InspectSample, source: Source) -> Call | None:
    if event.get("cache") == "read":
        return None
    if not (usage := _usage(find(event, "output.usage") or {})):
        if find(event, "error output.error") or event.get("pending"):
            return None
        raise InputError("the model's event has no usage")
    if not has_tokens(usage):
        return None

    provider, _, asked = text(event, "model").partition("/")
    if provider == "openai-api" or asked.startswith(tuple(f"{each}/" for each in _PLATFORMS)):
        provider, _, asked = asked.partition("/")
    call = _exchange(event.get("call"), sample, source) or Call("", 0, "", Route())
    # Only the name that Bedrock is asked for has the region, which sets the price.
    served = "" if provider == "bedrock" else text(event, "output.model")
    call.model = intern(served or asked or provider or "unknown")
    call.route, call.framework = rerouted(call.route, provider=provider), "inspect_ai"
    long = min(call.usage.write_long, usage.write) if call.usage else 0
    call.usage = replace(usage, write_long=long)
    if find(event, "config.batch"):
        call.route = rerouted(call.route, tier="batch")
    call.time = epoch(event.get("timestamp"))
    return call


def _usage(counts: Json) -> Usage | None:
    """Older versions left the cached tokens inside some providers' input, as the total shows."""
    if not (usage := _USAGE.usage(counts)):
        return None
    cached = usage.read + usage.write
    beyond = count(counts.get("total_tokens")) - usage.uncached - usage.output
    if beyond != cached and beyond > 0 and beyond == count(counts.get("reasoning_tokens")):
        usage, beyond = replace(usage, output=usage.output + beyond), 0
    if beyond == 0 and cached <= usage.uncached:
        return replace(usage, uncached=usage.uncached - cached)
    return usage


def _exchange(logged: Any, sample: _InspectSample, source: Source) -> Call | None:
    """None where the bodies were not logged whole. The event's own counts still stand."""
    media_is_cut = False

    def whole(value: Any) -> Any:
        nonlocal media_is_cut
        if isinstance(value, dict):
            return {key: whole(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [whole(inner) for inner in value]
        if isinstance(value, str):
            if value.startswith(_ATTACHMENT):
                value = sample.attachments[value.removeprefix(_ATTACHMENT)]
            media_is_cut |= value.endswith(_NO_MEDIA)
        return value

    try:
        request = dict(logged["request"])
        request |= request.pop("extra_body", None) or {}
        if ranges := logged.get("call_refs"):
            pool = (sample.events_data or _Pools()).calls
            messages = [pool[at] for start, stop in ranges for at in range(start, stop)]
            request[logged.get("call_key") or "messages"] = messages
        request = whole(request)
        headers = request.pop("extra_headers", None)
        call = exchange_call(request, logged.get("response"), headers=headers)
    except (InputError, LookupError, TypeError, AttributeError, ValueError):
        return None
    # For Gemini the log has the SDK's arguments, and not the body that the SDK made of them.
    if call.prompt and (media_is_cut or call.route.api == "gemini"):
        call.prompt = replace(call.prompt, faithful=False)
    else:
        source.keep(call, request, headers=headers)
    return call


_NAME = "Inspect AI"
JSON = Format(name=_NAME, recognise=recognise, read=read)
ARCHIVE = Format(name=_NAME, claims=_claims, load=_load)
