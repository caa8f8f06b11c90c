"""HTTP Archives, from browsers, mitmproxy and Polly.js."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from coldspot.logs.captures.captured import asks_for_generation, captured_call
from coldspot.logs.reader import Fields, Format, Source, at
from coldspot.logs.times import epoch
from coldspot.model.calls import InputError


class HarContent(Struct):
    text: str | None = None
    encoding: str | None = None
    _isBinary: bool = False


class HarMessage(Struct):
    """A request or a response."""

    method: str = ""
    url: str = ""
    status: int = 200
    headers: list[dict[str, Any]] = []
    postData: HarContent | None = None
    content: HarContent | None = None


class HarEntry(Struct):
    request: HarMessage
    response: HarMessage | None = None
    startedDateTime: str | None = None
    time: float | None = None
    timings: dict[str, Any] = {}


class Entries(Struct):
    entries: list[Raw]


class Archive(Struct):
    log: Entries


def recognise(record: Fields) -> bool:
    return at(record, "log", "entries") is not None


def read(record: bytes, source: Source) -> None:
    source.each(_read_entry, msgspec.json.decode(record, type=Archive).log.entries)


def _read_entry(raw: Raw, source: Source) -> None:
    entry = msgspec.json.decode(raw, type=HarEntry, strict=False)
    request, response = entry.request, entry.response or HarMessage()
    if not request.url:
        raise InputError("the request has no URL")
    if not asks_for_generation(request.method, request.url, response.status):
        return
    headers = {each["name"]: each.get("value") for each in request.headers + response.headers}
    bodies = _body(request.postData), _body(response.content)
    if call := captured_call(source, request.url, *bodies, headers):
        call.time = epoch(entry.startedDateTime)
        if entry.time and entry.time > 0:
            # -1 stands for a phase that was not timed.
            call.first_byte = max(entry.time - max(entry.timings.get("receive") or 0, 0), 0) / 1000
        source.add(call)


def _body(content: HarContent | None) -> bytes | str | None:
    if not content or not content.text:
        return None
    if content.encoding != "base64" and not content._isBinary:
        return content.text
    # Polly.js keeps a list of chunks: in base64 or, before version 6, in hex.
    chunks = [content.text]
    with suppress(msgspec.DecodeError):
        chunks = msgspec.json.decode(content.text, type=list[str])
    return b"".join(b64decode(each) if content.encoding else bytes.fromhex(each) for each in chunks)


FORMAT = Format(name="HAR", recognise=recognise, read=read)
