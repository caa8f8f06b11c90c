"""The exchange log: a request and its response on each line, or either of them bare."""

from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from coldspot.apis import Body, NotACall, RequestBody, exchange_call, is_generation
from coldspot.apis.bodies import ABSENT
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.gateways.bedrock import drop_stored_bodies
from coldspot.logs.reader import (
    Fields,
    Format,
    Source,
    at,
    fields_of,
    hashed,
    shared_labels,
    text_at,
)
from coldspot.logs.statuses import has_failed
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError
from coldspot.providers.agents import agents

VERSION = 1
_BRIEF_MS = 500
_SCALARS = (str, int, float)
_CONVERSATIONS = ("messages", "input", "contents")
_COUNTS = ("usage", "usageMetadata", "usage_metadata", "timings", "prompt_eval_count")
# One of these tells a request from other JSON that has messages, such as a chat export.
_REQUEST_KEYS = {"model", "modelId", "anthropic_version", "max_tokens", "system", "inferenceConfig"}


class ExchangeLine(RequestBody, gc=False):
    """It extends RequestBody, so that a bare request too is decoded only once."""

    request: RequestBody | str | None = None
    response: Raw = ABSENT
    v: Any = None
    url: str | None = None
    headers: dict[str, Any] | None = None
    status: int | str | None = None
    timestamp: Any = None
    ts: Any = None
    first_byte_ms: float | None = None
    duration_ms: float | None = None
    latency_ms: float | None = None
    id: Any = None
    request_id: Any = None
    session: Any = None
    scope: Any = None
    labels: dict[str, Any] | None = None
    origin: Any = None
    client: Any = None
    tag: Any = None
    endpoint: Any = None
    prefix_hash: str | None = None
    cache_write_tokens: int | None = None
    content: Raw = ABSENT
    usage: Raw = ABSENT
    usageMetadata: Raw = ABSENT
    usage_metadata: Raw = ABSENT
    timings: Raw = ABSENT
    prompt_eval_count: Raw = ABSENT


_decode = msgspec.json.Decoder(ExchangeLine, strict=False).decode
_counts_of = attrgetter(*_COUNTS)
_OWN_KEYS = set(ExchangeLine.__struct_fields__) - set(RequestBody.__struct_fields__)


def recognise(record: Fields) -> bool:
    if "request" in record or "response" in record:
        return (
            any(at(record, "request", key) for key in _CONVERSATIONS)
            or "prompt_eval_count" in record  # Ollama's `response` is the reply's text.
            or any(at(record, "response", key) for key in _COUNTS)
            or is_generation(text_at(record, "url") or "")
            or "v" in record
        )
    keys = record.keys()
    is_response = (
        keys & {"usageMetadata", "usage_metadata", "prompt_eval_count"}
        or at(record, "timings", "prompt_n")
        or ("usage" in keys and keys & {"model", "stopReason", "output"})
    )
    is_request = at(record, "contents", 0, "parts") or (
        keys & _CONVERSATIONS and keys & _REQUEST_KEYS
    )
    return bool(is_response or is_request)


def read(record: bytes, source: Source) -> None:
    if call := read_line(record, source.file, source.line):
        if source.bodies:
            _keep_request(call, record, source)
        source.add(call)


def _keep_request(call: Call, record: bytes, source: Source) -> None:
    fields = fields_of(record)
    entry = _only(fields, {"url", "headers"})
    body: Body = text_at(fields, "request") or fields.get("request")
    if not body:
        is_bare = _OWN_KEYS.isdisjoint(fields)
        body = record if is_bare else {k: v for k, v in fields.items() if k not in _OWN_KEYS}
    source.keep(call, body, entry.url or "", entry.headers)


def read_line(record: bytes, file: str = "", line: int = 0) -> Call | None:
    """None for a call that failed, and for a request that asks for no generation."""
    entry = _entry(record)
    if entry is None:
        return None
    request = entry.request or entry
    is_bare_response = entry.prompt_eval_count or (not entry.response and any(_counts_of(entry)))
    response = record if is_bare_response else entry.response or None
    try:
        call = exchange_call(
            request,
            response,
            url=entry.url or "",
            headers=entry.headers,
            accepted=entry.status is not None,
            file=file,
            line=line,
        )
    except NotACall:
        return None

    if not call.usage and has_failed(str(entry.status)) is None:
        return None

    started = epoch(entry.ts if entry.timestamp is None else entry.timestamp)
    call.first_byte = _first_byte(entry)
    if started is not None:
        call.time = started
    elif call.time and call.first_byte is None:
        # The response's own time is in whole seconds, too coarse to show a race.
        call.first_byte = 0.0
    call.id = _name(entry.id) or _name(entry.request_id) or call.id
    call.request_id = _name(entry.request_id) or call.request_id
    call.session = _name(entry.session) or call.session
    call.origin, call.framework = _name(entry.origin), _name(entry.client)
    if entry.prefix_hash:
        call.clues = hashed(call.clues, entry.prefix_hash)
    tag = entry.tag or entry.user or getattr(request, "user", None)
    if tag is not None or entry.endpoint is not None or entry.labels:
        labels = {**call.labels, "tag": tag, "endpoint": entry.endpoint, **(entry.labels or {})}
        call.labels = shared_labels({name: _name(value) for name, value in labels.items()})
    if entry.labels and (agent := call.labels.get("client", "")) in agents():
        call.route = rerouted(call.route, agent=agent)
    if scope := _name(entry.scope):
        call.route = rerouted(call.route, scope=scope)
    if call.prompt and len(entry.content) == len(b"false") and bytes(entry.content) == b"false":
        call.prompt = replace(call.prompt, quotable=False)
    if (written := entry.cache_write_tokens) and call.usage and not call.usage.write:
        uncached = call.usage.uncached - written
        call.usage = replace(call.usage, uncached=uncached, write=written, cache_known=True)
    return call


def _entry(record: bytes) -> ExchangeLine | None:
    try:
        entry = _decode(record)
    except msgspec.ValidationError:
        # The odd value may be in a newer version, in a request that was refused for it,
        # or under a key that only a bare request gives a meaning.
        fields = fields_of(record)
        if not _is_billed(_only(fields, {"v", "status"})):
            return None
        if "request" not in fields and "response" not in fields:
            raise
        entry = _only(fields, _OWN_KEYS)
    return entry if _is_billed(entry) else None


def _only(fields: Fields, keys: set[str]) -> ExchangeLine:
    return _decode(msgspec.json.encode({key: fields[key] for key in keys & fields.keys()}))


def _is_billed(entry: ExchangeLine) -> bool:
    if isinstance(entry.v, int | float) and entry.v > VERSION:
        raise InputError(f"this line's version is {entry.v}; upgrade coldspot to read it")
    return not has_failed(str(entry.status))


def _first_byte(entry: ExchangeLine) -> float | None:
    milliseconds = entry.first_byte_ms
    duration = entry.latency_ms if entry.duration_ms is None else entry.duration_ms
    # A call that was over in a moment had sent its first byte by then.
    if milliseconds is None and duration is not None and duration < _BRIEF_MS:
        milliseconds = duration
    return None if milliseconds is None or milliseconds < 0 else milliseconds / 1000


def _name(value: Any) -> str | None:
    return str(value) if isinstance(value, _SCALARS) and value != "" else None


FORMAT = Format(
    name="exchange log", recognise=recognise, read=read, finish=drop_stored_bodies, splittable=True
)
