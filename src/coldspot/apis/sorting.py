"""JSON wherever it stands in a text, and one spelling by which to compare it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

# In the middle of prose or code, a list counts as JSON only if it holds objects.
_OPENING = re.compile(r'\{\s*"|\[\s*\{|\A\s*(\[)')


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key is repeated, and sorting would lose one of its values")
    return fields


# Numbers keep their digits: as floats, 1.10 and long decimals would not.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=Raw, parse_int=Raw, parse_constant=Raw
)


def json_stretches(text: str) -> list[tuple[int, int]]:
    """Where each piece of JSON in the text starts and stops."""
    return [(start, stop) for start, stop, _ in _pieces(text)]


def _pieces(text: str) -> Iterator[tuple[int, int, Any]]:
    searched = 0
    while opening := _OPENING.search(text, searched):
        start = opening.start(opening.lastindex or 0)
        try:
            value, searched = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            searched = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return
        else:
            yield start, searched, value


def sorted_json(text: str) -> str:
    """The text with its JSON's keys sorted and its spaces left out, also inside its strings.

    It is for comparing, and never sent: escapes are spelt anew.
    """
    pieces: list[str] = []
    done = 0
    with suppress(ValueError, RecursionError):
        for start, stop, value in _pieces(text):
            respelt = msgspec.json.encode(sorted_value(value, in_strings=True)).decode()
            pieces += text[done:start], respelt
            done = stop
    return "".join([*pieces, text[done:]])


def sorted_value(value: Any, *, in_strings: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: sorted_value(value[key], in_strings=in_strings) for key in sorted(value)}
    if isinstance(value, list):
        return [sorted_value(item, in_strings=in_strings) for item in value]
    return sorted_json(value) if in_strings and isinstance(value, str) else value
