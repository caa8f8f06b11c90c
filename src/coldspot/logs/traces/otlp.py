"""OTLP, OpenTelemetry's own format, as JSON and as protobuf."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Annotated, Any, BinaryIO

from msgspec import Meta, Raw, Struct, ValidationError
from msgspec.json import Decoder

from coldspot.logs.reader import Format, Source
from coldspot.logs.records import MAX_RECORD
from coldspot.logs.times import epoch
from coldspot.logs.traces.assemble import finish
from coldspot.logs.traces.attributes import Attributes, origin, read_span
from coldspot.logs.traces.messages import fold_events
from coldspot.model.calls import InputError

ERROR = (2, "2", "STATUS_CODE_ERROR", "ERROR", "error", "StatusCode.ERROR")

_Nanoseconds = Annotated[int, Meta(ge=0, lt=2**62)]
_SPAN_ID = re.compile(rb'"span_?id"\s*:\s*"([\w+/=-]{1,40})"', re.IGNORECASE)
_PROTOBUF = re.compile(rb"([\0-\x09]...)?\n.*?\n\x10.{16}\x12\x08", re.DOTALL)
"""A length or none, the first field's tag, and somewhere a trace id that a span id follows."""


class _Value(Struct, gc=False, rename="camel"):
    string_value: Any = None
    int_value: Any = None
    double_value: Any = None
    bool_value: Any = None
    array_value: "dict[str, list[_Value]] | None" = None
    kvlist_value: "dict[str, list[KeyValue]] | None" = None

    def plain(self) -> Any:
        if self.array_value is not None:
            return [value.plain() for value in self.array_value.get("values", ())]
        if self.kvlist_value is not None:
            return pair_attributes(self.kvlist_value.get("values"))
        scalars = (self.string_value, self.double_value, self.bool_value, self.int_value)
        return next((value for value in scalars if value is not None), None)


class KeyValue(Struct, gc=False):
    key: str
    value: _Value | None = None


class _OtlpEvent(Struct, gc=False):
    name: str = ""
    attributes: list[KeyValue] | None = None


class _Status(Struct, gc=False):
    code: Any = None


class _OtlpSpan(Struct, gc=False, rename="camel"):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: _Nanoseconds | None = None
    end_time_unix_nano: _Nanoseconds | None = None
    attributes: list[KeyValue] | None = None
    events: list[_OtlpEvent] | None = None
    status: _Status | None = None


class _ScopeSpans(Struct, rename="camel"):
    scope: dict[str, Any] | None = None
    instrumentation_library: dict[str, Any] | None = None
    spans: list[Raw] | None = None


class ResourceSpans(Struct, rename="camel"):
    resource: _OtlpEvent | None = None
    scope_spans: list[_ScopeSpans] | None = None
    instrumentation_library_spans: list[_ScopeSpans] | None = None


_span = Decoder(_OtlpSpan, strict=False).decode


def read_batches(batches: list[ResourceSpans], source: Source) -> None:
    source.each(partial(named, _read_json), _json_spans(batches, source))


def named(read: Callable[[Any, Source], None], record: Any, source: Source) -> None:
    """Name a bad span by its id, because a whole file can be one line."""
    try:
        read(record, source)
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
        found = _SPAN_ID.search(record) if isinstance(record, bytes | Raw) else None
        name = found[1].decode() if found else getattr(record, "span_id", b"").hex()
        reason = "a count or another field has a value of the wrong kind"
        if isinstance(error, InputError) or (
            isinstance(error, ValidationError) and str(error).startswith("Expected")
        ):
            reason = str(error)
        raise InputError(f"span {name or 'with no id'}: {reason}") from None


def _json_spans(batches: list[ResourceSpans], source: Source) -> Iterator[Raw]:
    """Each span, while `source.state` is its origin."""
    for batch in batches:
        resource = pair_attributes(batch.resource.attributes if batch.resource else None)
        for group in batch.scope_spans or batch.instrumentation_library_spans or ():
            source.state = origin(resource, group.scope or group.instrumentation_library or {})
            yield from group.spans or ()


def pair_attributes(pairs: list[KeyValue] | None) -> Attributes:
    return {
        pair.key: value.string_value or value.int_value or value.plain()
        for pair in pairs or ()
        if (value := pair.value)
    }


def _read_json(record: Raw, source: Source) -> None:
    span = _span(record)
    attributes = pair_attributes(span.attributes)
    if span.events:
        fold_events(((e.name, pair_attributes(e.attributes)) for e in span.events), attributes)
    ids = span.trace_id, span.span_id, span.parent_span_id
    if span.span_id[-1:] == "=":  # Protobuf's own JSON printer writes base64.
        ids = b64decode(ids[0]).hex(), b64decode(ids[1]).hex(), b64decode(ids[2] or "").hex()
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    times = start / 1e9 if start else None, end / 1e9 if end else None
    failed = span.status is not None and span.status.code in ERROR
    read_span(source, source.state, span.name, ids, times, failed, attributes)


def _sniff_protobuf(head: bytes) -> bool:
    return head[:1] <= b"\n" and b"\x12\x08" in head and bool(_PROTOBUF.match(head))


def _load_protobuf(stream: BinaryIO, source: Source) -> None:
    """One request body, or the Collector's file of them, each behind its length."""
    first = stream.read(4)
    if first.startswith(b"\n"):
        return source.attempt(_read_message, bytearray(first + stream.read(MAX_RECORD)))
    while first:
        if (size := int.from_bytes(first)) > MAX_RECORD:
            raise InputError("a protobuf message is damaged or too large; the rest is not read")
        source.attempt(_read_message, bytearray(stream.read(size)))
        source.line += 1
        first = stream.read(4)
    return None


def _read_message(message: bytearray, source: Source) -> None:
    try:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
    except ImportError:
        raise InputError("to read OTLP protobuf, run: pip install 'coldspot[otlp]'") from None
    try:
        data = TracesData.FromString(bytes(message))
    except DecodeError:
        raise InputError("broken or cut-off protobuf") from None
    for batch in data.resource_spans:
        resource = _protobuf_attributes(batch.resource.attributes)
        for group in batch.scope_spans:
            source.state = origin(
                resource, {"name": group.scope.name, "version": group.scope.version}
            )
            for span in group.spans:
                source.attempt(partial(named, _read_protobuf), span)


def _read_protobuf(span: Any, source: Source) -> None:
    attributes = _protobuf_attributes(span.attributes)
    fold_events(((e.name, _protobuf_attributes(e.attributes)) for e in span.events), attributes)
    ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
    times = epoch(span.start_time_unix_nano / 1e9 or None), span.end_time_unix_nano / 1e9 or None
    read_span(source, source.state, span.name, ids, times, span.status.code in ERROR, attributes)


def _protobuf_attributes(pairs: Iterable[Any]) -> Attributes:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _protobuf_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


PROTOBUF = Format(name="OpenTelemetry", sniff=_sniff_protobuf, load=_load_protobuf, finish=finish)
