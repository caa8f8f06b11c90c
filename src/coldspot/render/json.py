"""Any result as JSON."""

import json
import re
from collections.abc import Iterator
from itertools import islice

import msgspec

CALLS_AT_A_TIME = 500


def as_json(result: msgspec.Struct | list[msgspec.Struct]) -> bytes:
    """In ASCII, so that it means the same in any encoding and cannot act on a terminal."""
    try:
        text = msgspec.json.encode(result).decode()
    except UnicodeEncodeError:  # a lone surrogate, which strict parsers reject even when escaped
        text = json.dumps(msgspec.to_builtins(result), ensure_ascii=False)
        text = text.encode(errors="replace").decode()
    text = re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text)
    return msgspec.json.format(text.encode()) + b"\n"


def as_json_with_calls(result: msgspec.Struct, calls: Iterator[msgspec.Struct]) -> Iterator[bytes]:
    """The result in parts, with these in its empty list of `calls`. They may not fit in memory."""
    start, key, end = as_json(result).partition(b'\n  "calls": [')
    yield start + key
    separator = b""
    while page := list(islice(calls, CALLS_AT_A_TIME)):
        yield separator + as_json(page)[1 : -len(b"\n]\n")].replace(b"\n", b"\n  ")
        separator = b","
    yield b"\n  " * bool(separator) + end
