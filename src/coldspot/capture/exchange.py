"""A call in flight, and its line in the exchange log. No credential gets into the line."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from time import perf_counter
from typing import Any

import msgspec
from msgspec import Raw

from coldspot.apis import billing, is_generation
from coldspot.apis.bodies import as_bytes, decode, dig
from coldspot.apis.credentials import safe_fields, safe_settings, safe_url
from coldspot.apis.exchange import scope_of
from coldspot.apis.prompts import HEADER_SETTINGS
from coldspot.apis.streams import read_response
from coldspot.capture.redact import Redactor
from coldspot.model.calls import InputError

Line = tuple[bytes, ...]
"""In pieces: joining them would copy the whole request."""

_RESPONSE_KEYS = (
    *("id", "responseId", "model", "modelVersion", "usage", "usageMetadata", "provider"),
    *("amazon-bedrock-invocationMetrics", "service_tier", "serviceTier", "diagnostics"),
    *("prompt_cache_diagnostics", "context_management", "input_transformations"),
)
_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def is_model_call(method: str, url: str) -> bool:
    return method == "POST" and is_generation(url)


class Exchange:
    """Made as the request is sent. Its status stays 0 if no response comes."""

    def __init__(self, url: str, headers: Mapping[str, str], request: bytes) -> None:
        self.url = safe_url(url)
        self.headers = headers
        self.request = request
        self.status = 0
        self.response_headers: Mapping[str, str] = {}
        self.response = b""
        self._timestamp, self._start = datetime.now(UTC), perf_counter()
        self._first_byte_ms: float | None = None
        self._duration_ms: float | None = None
        self._logged: bytes | None = None

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.response_headers, self._first_byte_ms = status, headers, self._elapsed()

    def ended(self, response: bytes) -> None:
        self.response, self._duration_ms = response, self._elapsed()

    def _elapsed(self) -> float:
        return round(1000 * (perf_counter() - self._start), 3)

    def outline(self) -> dict[str, Any]:
        """Of the response, only what bears on the bill. Even an error can quote a key."""
        reply = {}
        with suppress(InputError):
            reply = read_response(self.response)
        outline = {key: safe_settings(reply[key]) for key in _RESPONSE_KEYS if reply.get(key)}
        if reply.get("error"):
            outline["error"] = {"type": dig(reply, "error", "type")}
        for key in "content", "output":
            items = reply.get(key)
            if isinstance(items, list) and any(items):
                outline[key] = [billing.item_outline(item) for item in items if item]
        return outline | billing.outline(reply)

    def logged_request(self, redactor: Redactor | None) -> bytes:
        if self._logged is None:
            self._logged = _logged(self.request, redactor)
        return self._logged

    def line(self, redactor: Redactor | None) -> Line:
        headers = {name: value for name in HEADER_SETTINGS if (value := self.headers.get(name))}
        told = self.response_headers
        headers |= {name: told[name] for name in billing.HEADERS if name in told}
        # The advice differs where the user does not write the requests.
        if (agent := self.headers.get("user-agent", "")).startswith("claude-cli/"):
            headers["user-agent"] = agent
        entry = {
            "v": 1,
            "timestamp": self._timestamp.isoformat(),
            "url": self.url,
            "status": self.status,
            "first_byte_ms": self._first_byte_ms,
            "duration_ms": self._duration_ms,
            "session": self.headers.get("x-claude-code-session-id"),
            "scope": scope_of(self.response_headers),
            "headers": headers or None,
            "content": False if redactor else None,
            "response": self.outline() or None,
        }
        head = bytes(as_bytes({key: value for key, value in entry.items() if value is not None}))
        # A refused body can have any shape, so its field names could be content.
        if not redactor or 200 <= self.status < 300:
            with suppress(ValueError, RecursionError):  # It is no JSON object.
                return head[:-1], b',"request":', self.logged_request(redactor), b"}\n"
        return head, b"\n"


def _logged(body: bytes, redactor: Redactor | None) -> bytes:
    """The request on one line."""
    try:
        fields = _fields(body)
    except msgspec.DecodeError:
        fields = decode(body, dict[str, Raw], "the request")
    safe = safe_fields(fields)
    if redactor:
        return redactor.body(safe)
    # In valid JSON a line break is only ever white space.
    return msgspec.json.encode(safe).replace(b"\n", b" ").replace(b"\r", b" ")
