"""A response, whole or streamed, becomes one object with its final counts."""

import re
import struct
from base64 import b64decode
from collections.abc import Iterator, Mapping
from typing import Any

from coldspot.apis.bodies import Body, Json, as_bytes, decode
from coldspot.model.calls import InputError

_SSE_START = re.compile(rb"\s*(?:event|data|id|retry|):")
_SSE_DATA = re.compile(rb"^data: ?(\{.*\})\s*?$", re.MULTILINE)
# Most events of a stream carry only text, and are not worth decoding.
_TELLING = re.compile(
    rb'"(?:usage(?:_?[mM]etadata)?|error|timings|meta_info)": ?\{|server_tool_use|"fallback"'
    rb'|eval_count"|invocationMetrics'
)
_JSON_LINE = re.compile(rb"^(\{.*\})\s*?$", re.MULTILINE)
_WRAPPERS = ("message", "response", "metadata", "chunk", "interaction")
_COUNTS = ("usage", "usageMetadata", "usage_metadata")
_PRELUDE = struct.Struct(">III")
_CHECKSUM = 4


def read_response(body: Body) -> Json:
    value = body if isinstance(body, dict | list | None) else _parse(bytes(as_bytes(body)))
    if isinstance(value, str):
        value = _parse(bytes(as_bytes(value)))
    if isinstance(value, list):
        return _merge(value)
    if not isinstance(value, dict | None):
        raise InputError("the response is neither a JSON object nor a stream")
    return value or {}


def _parse(data: bytes) -> Any:
    if not data.strip():
        return None
    if data.startswith(b"\0"):
        payloads = list(_frames(data))
    elif (is_sse := _SSE_START.match(data)) or _is_json_lines(data):
        # A stream that was cut off ends in half an event.
        whole, _, last = data.rpartition(b"\n")
        event = _SSE_DATA if is_sse else _JSON_LINE
        events = event.findall(data if last.count(b"{") == last.count(b"}") else whole)
        payloads = events[:1] + list(filter(_TELLING.search, events[1:]))
    else:
        return decode(data, object, "the response")
    return [decode(payload, object, "an event of the response") for payload in payloads]


def _is_json_lines(data: bytes) -> bool:
    """As Ollama streams. In one document, a comma would stand between the two objects."""
    end = data.find(b"\n{")
    return end > 0 and data.startswith(b"{") and data.endswith((b"}", b"}\r"), 0, end)


def _frames(data: bytes) -> Iterator[bytes]:
    """The payloads of an AWS event stream, up to where it is cut off."""
    start = 0
    while start + _PRELUDE.size <= len(data):
        length, headers, _ = _PRELUDE.unpack_from(data, start)
        if not _PRELUDE.size + _CHECKSUM <= length <= len(data) - start:
            return
        if payload := data[start + _PRELUDE.size + headers : start + length - _CHECKSUM]:
            yield payload
        start += length


def _merge(events: list[Any]) -> Json:
    """Counts are cumulative: a later one replaces an earlier one, unless it is null."""
    merged: Json = {}
    started = []
    for event in map(_unwrap, events):
        started.append(event.get("content_block"))
        for key, value in event.items():
            if key in _COUNTS and isinstance(value, Mapping):
                counts = {name: count for name, count in value.items() if count is not None}
                merged[key] = merged.get(key, {}) | counts
            elif key not in _COUNTS and (value or (value == 0 and key not in merged)):
                merged[key] = value
    return merged | {"content": started}


def _unwrap(event: Any) -> Mapping[str, Any]:
    if not isinstance(event, Mapping):
        return {}
    if "done" in event:  # Ollama's `message` is the reply's text, and its counts stand beside it.
        return event
    event = next((event[key] for key in _WRAPPERS if isinstance(event.get(key), Mapping)), event)
    if isinstance(event.get("bytes"), str):  # InvokeModel wraps the model's own events.
        return _unwrap(decode(b64decode(event["bytes"]), object, "an event of the response"))
    return event  # type: ignore[no-any-return]
