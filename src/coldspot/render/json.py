"""Any result as JSON."""

import json
import re

import msgspec


def as_json(result: msgspec.Struct) -> bytes:
    """In ASCII, so that it means the same in any encoding and cannot act on a terminal."""
    try:
        text = msgspec.json.encode(result).decode()
    except UnicodeEncodeError:  # a lone surrogate, which strict parsers reject even when escaped
        text = json.dumps(msgspec.to_builtins(result), ensure_ascii=False)
        text = text.encode(errors="replace").decode()
    text = re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text)
    return msgspec.json.format(text.encode()) + b"\n"
