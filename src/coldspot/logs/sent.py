"""Requests as they were sent, kept in little memory: each one repeats its conversation so far."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from coldspot.apis.bodies import Body, as_bytes
from coldspot.apis.credentials import safe_url
from coldspot.apis.prompts import HEADER_SETTINGS
from coldspot.apis.tree import Node
from coldspot.model.calls import Call, Sent

_CONVERSATIONS = ("messages", "input", "contents")


class Bodies:
    """Cuts bodies into fields and messages, and keeps each distinct piece once."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, bytes] = {}

    def sent(self, body: Body, url: str, headers: Mapping[str, Any]) -> Sent:
        """Of the headers, only those that are part of the cache key are kept."""
        settings = {
            name.lower(): str(value)
            for name, value in headers.items()
            if name.lower() in HEADER_SETTINGS and value
        }
        root = Node(bytes(as_bytes(body)).strip())
        with suppress(ValueError):  # JSON that only a lenient parser takes stays whole.
            if messages := root.first(*_CONVERSATIONS):
                _ = messages.children
        pieces = self._shared(root.pieces())
        root.release()
        return Sent(safe_url(url), settings, pieces)

    def share(self, calls: Iterable[Call]) -> None:
        """Let calls that were read apart hold the same pieces."""
        for call in calls:
            if call.request and isinstance(call.request.data, tuple):
                call.request = replace(call.request, data=self._shared(call.request.data))

    def _shared(self, pieces: Iterable[bytes]) -> tuple[bytes, ...]:
        return tuple(self._pieces.setdefault(piece, piece) for piece in pieces)
