"""JSON in one spelling, wherever it stands in a text: keys sorted, no spaces, no value changed."""

import json
import re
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


def sorted_json(text: str) -> str:
    """The text with each piece of JSON in it respelt, also JSON inside that JSON's strings."""
    pieces: list[str] = []
    done = searched = 0
    while opening := _OPENING.search(text, searched):
        start = opening.start(opening.lastindex or 0)
        try:
            value, searched = _DECODER.raw_decode(text, start)
            respelt = msgspec.json.encode(sorted_value(value, in_strings=True)).decode()
        except json.JSONDecodeError as error:
            searched = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            break
        else:
            pieces += text[done:start], respelt
            done = searched
    return "".join([*pieces, text[done:]])


def sorted_value(value: Any, *, in_strings: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: sorted_value(value[key], in_strings=in_strings) for key in sorted(value)}
    if isinstance(value, list):
        return [sorted_value(item, in_strings=in_strings) for item in value]
    return sorted_json(value) if in_strings and isinstance(value, str) else value
