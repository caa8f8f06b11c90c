"""claude-trace, which logs every request that Claude Code makes."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from coldspot.apis import RequestBody
from coldspot.logs.captures.captured import asks_for_generation, captured_call, rerouted
from coldspot.logs.reader import Fields, Format, Source, at, fields_of
from coldspot.logs.times import set_times


class TracedRequest(Struct):
    url: str
    method: str = "POST"
    timestamp: float | None = None
    headers: dict[str, Any] = {}
    body: RequestBody | str | list[Raw] | None = None


class Received(Struct):
    status_code: int = 200
    timestamp: float | None = None
    headers: dict[str, Any] = {}
    body: Any = None
    body_raw: str | None = None


class TracedExchange(Struct):
    request: TracedRequest
    response: Received | None = None


_decode = msgspec.json.Decoder(TracedExchange, strict=False).decode


def recognise(record: Fields) -> bool:
    return "logged_at" in record and at(record, "request", "url") is not None


def read(record: bytes, source: Source) -> None:
    pair = _decode(record)
    sent, received = pair.request, pair.response or Received()
    if not asks_for_generation(sent.method, sent.url, received.status_code):
        return
    response = received.body_raw or received.body
    is_decoded = source.bodies and isinstance(sent.body, RequestBody)
    body = at(fields_of(record), "request", "body") if is_decoded else sent.body
    if call := captured_call(source, sent.url, body, response, sent.headers | received.headers):
        call.route = rerouted(call.route, agent="Claude Code")
        set_times(call, sent.timestamp, received.timestamp)
        source.add(call)


FORMAT = Format(name="claude-trace", recognise=recognise, read=read, splittable=True)
