"""Each distinct raw piece of a request is decoded once, into a Part that all its calls share."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, count, repeat, starmap
from operator import call, not_
from typing import Any
from weakref import ref

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_intdigest

from coldspot.apis.blocks import MARKER_KEYS, digest
from coldspot.apis.bodies import Json, as_bytes
from coldspot.model.calls import Block, Control, Facts, InputError, Marker, Part, Setting

LONG_LIFETIMES = ("1h", "12h")
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What reading JSON of the wrong shape raises."""
_LISTS = ("content", "parts", "tool_calls")
_IN_BLOCKS = """role type text input arguments output call_id tool_call_id tool_use_id is_error
    source image_url function thinking signature summary encrypted_content reasoning_content
    toolUse toolResult functionCall functionResponse inlineData image document"""
_NOT_RENDERED = "id status annotations logprobs"
_ACCOUNTED_FOR = frozenset((*_LISTS, *MARKER_KEYS, *_IN_BLOCKS.split(), *_NOT_RENDERED.split()))
"""The keys of a message, or of a piece of one, that need no comparing beside its blocks."""
_LONGEST_VALUE = 64
"""Characters. A longer one is kept as a digest."""
_UNSEEN: Callable[[], None] = type(None)
"""Answers as a dead reference does."""


class PartBuilder:
    """A Part in the making."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.places: list[str] = []
        self.markers: dict[int, bool] = {}
        self.settings: list[Setting] = []
        self.controls: list[Control] = []

    def add(self, block: Block | None, place: str) -> None:
        if block:
            self.blocks.append(block)
            self.places.append(place)

    def mark(self, *holders: Any, place: str = "", misplaced: str = "") -> None:
        """Put a marker behind the blocks so far, if one of these objects carries one."""
        for holder in holders:
            for control in self.note(holder, place, misplaced):
                long = control.ttl in LONG_LIFETIMES
                self.markers[control.end] = long or self.markers.get(control.end, False)

    def note(self, holder: Any, place: str, misplaced: str) -> list[Control]:
        """Keep an object's markers as they are spelt, for the rules on what an API rejects."""
        if not isinstance(holder, dict) or holder.keys().isdisjoint(MARKER_KEYS):
            return []
        controls = [
            Control(
                key,
                place,
                len(self.blocks),
                str(holder[key].get("ttl") or ""),
                misplaced or _unfit(holder),
            )
            for key in MARKER_KEYS
            if isinstance(holder.get(key), dict)
        ]
        self.controls += controls
        return controls

    def finish(self, array: str, fields: Facts = ()) -> Part:
        return Part(
            tuple(self.blocks),
            tuple(self.places),
            tuple(starmap(Marker, self.markers.items())),
            array,
            tuple(self.settings),
            tuple(self.controls),
            fields,
        )


def _other_fields(message: Json) -> Iterator[tuple[str, str]]:
    """The place and the value of each field that the provider may render, beside the blocks."""
    if not _ACCOUNTED_FOR.issuperset(message):
        yield from _own_fields(message, "")
    for key in _LISTS:
        if isinstance(pieces := message.get(key), list):
            for index, piece in enumerate(pieces):
                if isinstance(piece, dict) and not _ACCOUNTED_FOR.issuperset(piece):
                    yield from _own_fields(piece, f".{key}[{index}]")


def _own_fields(holder: Json, place: str) -> Iterator[tuple[str, str]]:
    for key, value in holder.items():
        if value and key not in _ACCOUNTED_FOR:
            is_plain = isinstance(value, str | int | float) and len(str(value)) <= _LONGEST_VALUE
            yield f"{place}.{key}", str(value) if is_plain else f"#{digest(value)}"


def _unfit(holder: Json) -> str:
    """The rule that a marker on this object breaks."""
    if holder.get("text") == "":
        return "marker_on_empty_text"
    if holder.get("type") in ("thinking", "redacted_thinking"):
        return "marker_on_thinking"
    return "marker_on_fallback" if holder.get("type") == "fallback" else ""


class Field:
    """One field of a request, with the function that reads it or each of its messages.

    Parts are held weakly, so a proxy forgets them with their calls. Threads need no lock:
    at worst two of them decode the same piece, into Parts of the same Blocks.
    """

    def __init__(self, name: str, read: Callable[[PartBuilder, Any, str], None]) -> None:
        self.name = name
        self._read = read
        self._seen: dict[int, Callable[[], Part | None]] = {}

    def whole(self, raw: Raw) -> list[Part]:
        """The field as one Part, or as none if it is absent or empty."""
        if not raw:
            return []
        key = xxh3_64_intdigest(raw)
        part = self._seen.get(key, _UNSEEN)() or self._decode(raw, key, "", 0)
        return [part] if part.blocks or part.controls or part.settings else []

    def each(self, messages: Any) -> list[Part]:
        """One Part for each message. A lone string or object is a list of one."""
        if not isinstance(messages, list):
            messages = [] if messages is None else [as_bytes([messages])[1:-1]]
        # The hot loop: a message that was seen before runs no Python code.
        keys = list(map(xxh3_64_intdigest, messages))
        parts: list[Any] = list(map(call, map(self._seen.get, keys, repeat(_UNSEEN))))
        for index in compress(count(), map(not_, parts)):
            parts[index] = self._decode(messages[index], keys[index], self.name, index)
        return parts

    def _decode(self, raw: Raw, key: int, array: str, index: int) -> Part:
        draft = PartBuilder()
        try:
            value = msgspec.json.decode(raw)
            self._read(draft, value, self.name)
            fields = tuple(_other_fields(value)) if array and isinstance(value, dict) else ()
        except MISSHAPEN as error:
            where = f"{array}[{index}]" if array else self.name
            why = "not UTF-8" if isinstance(error, UnicodeError) else "not shaped as the API asks"
            raise InputError(f"the request's {where} is {why}") from None
        part = draft.finish(array, fields)
        self._seen[key] = ref(part, partial(self._seen.pop, key))
        return part
