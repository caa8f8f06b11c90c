"""OpenTelemetry's JSON containers: OTLP and Tempo, Jaeger, and dumps of plain spans."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import Raw, Struct, convert
from msgspec.json import Decoder

from coldspot.logs.reader import Fields, Format, Source, at, elements_of, fields_of, object_of
from coldspot.logs.times import epoch
from coldspot.logs.traces import claude_events
from coldspot.logs.traces.assemble import finish
from coldspot.logs.traces.attributes import Attributes, origin, read_span
from coldspot.logs.traces.messages import fold_events
from coldspot.logs.traces.otlp import (
    ERROR,
    KeyValue,
    ResourceSpans,
    named,
    pair_attributes,
    read_batches,
)
from coldspot.logs.traces.values import find, opens
from coldspot.model.calls import InputError

_SPAN_ID = "span_id spanId spanID context.span_id spanContext.spanId"
_BODIES = ("request_data", "response_data", "input.value", "output.value")
_OTHER_SIGNALS = {
    *("resourceSpans", "data"),
    *("resourceMetrics", "resource_metrics", "scopeMetrics", "dataPoints"),
    *("severity_number", "severityNumber", "hrTime", "_body"),
}
"""A key of an empty batch, a metric or a log record, which exporters write among the spans."""
_SNAKE_KEY = re.compile(
    rb'"(\w+_spans|instrumentation_library|(trace|span|parent_span)_id|\w+_unix_nano'
    rb'|(string|int|double|bool|array|kvlist)_value)"(?=\s*:)'
)


class _OtelEnvelope(Struct, rename="camel"):
    """Any container's envelope, so that a large one is scanned once."""

    resource_spans: list[ResourceSpans] | None = None
    batches: list[ResourceSpans] | None = None
    spans: list[Raw] | None = None
    processes: dict[str, Any] | None = None


_document = Decoder(_OtelEnvelope).decode


def _is_span(fields: Fields) -> bool:
    has_id = any(at(fields, *path.split(".")) is not None for path in _SPAN_ID.split())
    return "attributes" in fields and (has_id or "traceId" in fields or "trace_id" in fields)


def _holds_spans(fields: Fields) -> bool:
    if "resourceSpans" in fields or "resource_spans" in fields or _is_span(fields):
        return True
    if (first := at(fields, "spans", 0)) is not None:
        return "processes" in fields or _is_span(fields_of(first))
    return any(at(fields, "batches", 0, key) is not None for key in ("resource", "scopeSpans"))


def _wrapped(fields: Fields, most: int | None = None) -> Iterator[Raw]:
    """The containers one level down, where query APIs and log stores put them."""
    for key, value in fields.items():
        is_list = key == "data" and opens(value, "[")
        for raw in elements_of(value)[:most] if is_list else [value]:
            if opens(raw, "{") and _holds_spans(fields_of(raw)):
                yield raw


def _sniff(head: bytes) -> bool:
    return bool(re.match(rb'\s*\{\s*"resourceSpans"', head))


def _recognise(fields: Fields) -> bool:
    if claude_events.recognise(fields):
        return True
    is_exchange = "request" in fields or "response" in fields
    return not is_exchange and (_holds_spans(fields) or any(_wrapped(fields, 1)))


def _read(record: bytes | Raw, source: Source) -> None:
    document = _document(record)
    if (resources := document.resource_spans or document.batches) is not None:
        read_batches(resources, source)
    elif _is_span(fields := fields_of(record)):
        named(_read_plain, record, source)
    elif document.spans is not None:
        jaeger = document.processes and partial(_read_jaeger, document.processes)
        source.each(partial(named, jaeger or _read_plain), document.spans)
    elif "resourceLogs" in fields:
        claude_events.read(fields["resourceLogs"], source)
    elif "resource_spans" in fields:
        source.attempt(_read, _SNAKE_KEY.sub(_camel, record))
    elif inner := list(_wrapped(fields)):
        source.each(_read, inner)
    elif _OTHER_SIGNALS.isdisjoint(fields):
        raise InputError("not a span, nor a batch of spans")


def _camel(key: re.Match[bytes]) -> bytes:
    first, *rest = key[0].split(b"_")
    return first + b"".join(map(bytes.capitalize, rest))


def _read_jaeger(processes: dict[str, Any], record: Raw, source: Source) -> None:
    span = object_of(record)
    process = span.get("process") or processes.get(span.get("processID", ""), {})
    tags, resource = (
        {t["key"]: t["value"] for t in of.get("tags") or ()} for of in (span, process)
    )
    resource["service.name"] = process.get("serviceName")
    scope = {key: find(tags, f"otel.scope.{key} otel.library.{key}") for key in ("name", "version")}
    parent = find(span, "references.0.spanID parentSpanID")
    ids = str(span["traceID"]).zfill(32), str(span["spanID"]), parent and str(parent)
    times = epoch(span["startTime"]), epoch(span["startTime"] + span.get("duration", 0))
    failed = tags.get("error") in (True, "true")
    read_span(source, origin(resource, scope), span["operationName"], ids, times, failed, tags)


def _read_plain(record: bytes | Raw, source: Source) -> None:
    span = object_of(record)
    attributes = _flat(span.get("attributes"))
    events = find(span, "events span_events") or ()
    fold_events(
        ((find(e, "name event_name"), _flat(e.get("attributes"))) for e in events), attributes
    )
    trace, id, parent = (
        str(find(span, paths) or "").removeprefix("0x")
        for paths in (
            "trace_id traceId traceID context.trace_id spanContext.traceId",
            f"{_SPAN_ID} id",
            "parent_span_id parentSpanId parent_id parentId parentSpanContext.spanId",
        )
    )
    start, end = (
        find(span, f"{at}_time {at}Time {at}TimeUnixNano {at}_time_unix_nano {other}")
        for at, other in (("start", "timestamp"), ("end", "end"))
    )
    resource = _flat(find(span, "resource.attributes resource._attributes resource"))
    scope = find(span, "scope instrumentation_scope instrumentationScope instrumentationLibrary")
    failed = find(span, "status.status_code status.code status_code status") in ERROR
    source_of = origin(resource, scope if isinstance(scope, dict) else {"name": scope})
    times = _time(start), _time(end)
    read_span(
        source, source_of, str(span.get("name")), (trace, id, parent), times, failed, attributes
    )


def _time(value: Any) -> float | None:
    return epoch(value[0] + value[1] / 1e9 if isinstance(value, list) else value)


def _flat(attributes: Any, prefix: str = "") -> Attributes:
    """Attributes as a plain map, from one that is flat, nested or in OTLP's pairs."""
    if isinstance(attributes, list):
        return pair_attributes(convert(attributes, list[KeyValue]))
    flat: Attributes = {}
    for key, value in (attributes or {}).items():
        if isinstance(value, dict) and "." not in key and prefix + key not in _BODIES:
            flat |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat


FORMAT = Format(
    name="OpenTelemetry",
    recognise=_recognise,
    sniff=_sniff,
    read=_read,
    finish=finish,
    splittable=True,
)
