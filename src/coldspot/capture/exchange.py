"""A call in flight, and its line in the exchange log. No credential gets into the line."""

import io
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw

from coldspot.apis import billing, is_generation, usage
from coldspot.apis.bodies import as_bytes, decode, dig
from coldspot.apis.credentials import safe_fields, safe_settings, safe_url
from coldspot.apis.exchange import scope_of
from coldspot.apis.prompts import HEADER_SETTINGS
from coldspot.apis.senders import SUBAGENT_HEADER
from coldspot.apis.streams import read_response
from coldspot.apis.urls import endpoint
from coldspot.capture.clean import CleanRequests
from coldspot.capture.clients import framework_of
from coldspot.capture.redact import Redactor
from coldspot.capture.tap.flight import Flight, is_success
from coldspot.model.calls import InputError
from coldspot.providers.agents import agent_sending

Line = tuple[bytes, ...]
"""In pieces: joining them would copy the whole request."""

MAX_BODY_BYTES = 128 << 20

_CONVERSATIONS = (b'"messages"', b'"input"', b'"contents"', b'"prompt"', b'"previous_response_id"')
_RESPONSE_KEYS = (
    *("id", "responseId", "model", "modelVersion", "provider", "system_fingerprint"),
    *("amazon-bedrock-invocationMetrics", "service_tier", "serviceTier", "diagnostics"),
    *("prompt_cache_diagnostics", "context_management", "input_transformations"),
)
_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def is_model_call(method: str, url: str) -> bool:
    return method == "POST" and is_generation(url)


def asks_a_model(url: str, body: bytes) -> bool:
    """In all of a program's traffic the URL is not enough: a chat service has `/messages` too."""
    if not is_generation(url):
        return False
    where = endpoint(url)
    has_model = where.model or where.api in ("chat", "gemini") or b'"model"' in body
    return bool(has_model) and any(key in body for key in _CONVERSATIONS)


class Exchange(Flight):
    def __init__(self, url: str, headers: Mapping[str, str], request: bytes) -> None:
        super().__init__(safe_url(url), headers, request)
        self._logged: bytes | None = None

    @classmethod
    def of(cls, flight: Flight) -> "Exchange":
        exchange = cls(flight.url, flight.headers, flight.request)
        vars(exchange).update(vars(flight), url=exchange.url)
        return exchange

    @property
    def framework(self) -> str | None:
        return framework_of(tuple(self.packages), self.headers.get("user-agent", ""))

    @property
    def short_origin(self) -> str | None:
        return short_origin(self.origin)

    def inflate(self) -> None:
        self.request = _inflated(self.request, self.headers.get("content-encoding"))
        self.response = _inflated(self.response, self.response_headers.get("content-encoding"))

    def outline(self) -> dict[str, Any]:
        """Of the response, only what bears on the bill. Even an error can quote a key."""
        reply = {}
        with suppress(InputError):
            reply = read_response(self.response)
        outline = {key: safe_settings(reply[key]) for key in _RESPONSE_KEYS if reply.get(key)}
        outline |= usage.outline(reply)
        if reply.get("error"):
            outline["error"] = {"type": dig(reply, "error", "type")}
        for key in "content", "output":
            items = reply.get(key)
            if isinstance(items, list) and any(items):
                outline[key] = [billing.item_outline(item) for item in items if item]
        return outline | billing.outline(reply)

    def logged_request(self, redactor: Redactor | None, known: CleanRequests | None) -> bytes:
        if self._logged is None:
            self._logged = logged_body(self.request, redactor, known)
        return self._logged

    def line(self, redactor: Redactor | None, known: CleanRequests | None = None) -> Line:
        headers = {name: value for name in HEADER_SETTINGS if (value := self.headers.get(name))}
        told = self.response_headers
        headers |= {name: told[name] for name in billing.HEADERS if name in told}
        # The advice differs where the user does not write the requests.
        if agent_sending(self.headers.get("user-agent", "")):
            names = "user-agent", SUBAGENT_HEADER
            headers |= {name: self.headers[name] for name in names if name in self.headers}
        entry = {
            "url": self.url,
            "status": self.status,
            "first_byte_ms": self.first_byte_ms,
            "duration_ms": self.duration_ms,
            "session": self.headers.get("x-claude-code-session-id"),
            "scope": scope_of(self.response_headers),
            "labels": self.labels or None,
            "origin": self.short_origin,
            "client": self.framework,
            "fixes": self.fixes or None,
            "headers": headers or None,
            "content": False if redactor else None,
            "response": self.outline() or None,
        }
        request = None
        # A refused body can have any shape, so its field names could be content.
        if not redactor or is_success(self.status):
            with suppress(ValueError, RecursionError):  # It is no JSON object.
                request = self.logged_request(redactor, known)
        return exchange_line(self.started, entry, request)


def exchange_line(time: float | None, fields: Mapping[str, Any], request: bytes | None) -> Line:
    """A line of the exchange log, of the fields that are not None and a `logged_body`."""
    timestamp = None if time is None else datetime.fromtimestamp(time, UTC).isoformat()
    entry = {"v": 1, "timestamp": timestamp, **fields}
    head = bytes(as_bytes({key: value for key, value in entry.items() if value is not None}))
    return (head, b"\n") if request is None else (head[:-1], b',"request":', request, b"}\n")


def logged_body(
    body: bytes, redactor: Redactor | None, known: CleanRequests | None = None
) -> bytes:
    """The request on one line, without its credentials."""
    if redactor:
        return redactor.body(safe_fields(_top_level(body)))
    if not (known and known.is_clean(body)):
        body = msgspec.json.encode(safe_fields(_top_level(body)))
    # In valid JSON a line break is only ever white space.
    return body.replace(b"\n", b" ").replace(b"\r", b" ")


def short_origin(origin: str | None) -> str | None:
    """A file and its line, from the current folder if it is in there."""
    with suppress(OSError):  # That folder has been deleted.
        if origin:
            return origin.removeprefix(os.getcwd() + os.sep).replace(os.sep, "/")  # noqa: PTH109
    return origin


def _top_level(body: bytes) -> dict[str, Raw]:
    try:
        return _fields(body)
    except (msgspec.DecodeError, RecursionError):
        return decode(body, dict[str, Raw], "the request")


def _inflated(body: bytes, encoding: str | None) -> bytes:
    """As much as can be read of a body that may be cut off, or be inflated already."""
    if encoding not in ("gzip", "deflate", "zstd"):
        return body
    inflated = bytearray()
    with suppress(Exception):
        if encoding != "zstd":
            return zlib.decompressobj(wbits=47).decompress(body, MAX_BODY_BYTES)
        from xopen import xopen  # Here, since it takes long to load and is seldom needed.

        with xopen(io.BytesIO(body), "rb", threads=0) as file:
            while len(inflated) < MAX_BODY_BYTES and (piece := file.read(512)):
                inflated += piece
    return bytes(inflated) or body
