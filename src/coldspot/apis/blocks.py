"""Blocks, made alike for every API, so that they are equal when the provider sees the same."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from coldspot.apis.bodies import Json
from coldspot.apis.sorting import sorted_json, sorted_value
from coldspot.model.calls import Block, Role, block, with_text

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
}
# Tools that reach a remote server carry its credentials, which the model never sees.
SECRET_KEYS = ("authorization", "headers", "server_url")
_URL_KEYS = ("url", "image_url", "file_url", "fileUri", "uri")
# Its user, password, query and fragment can be secrets, so only the groups are kept.
_URL = re.compile(r"([a-z][a-z\d+.-]{0,20}://)(?:[^/?#]*@)?([^?#;\s]*)", re.IGNORECASE)

# Bytes say little about tokens. These only weigh a block against its neighbours.
_PICTURE_SIZE = 5000
_BASE64_PER_CHARACTER = 10
_SIGNATURE_OVERHEAD = 500


def role_of(name: Any) -> Role:
    return _ROLES.get(name, "user")


def compact(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def canonical(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def digest(value: Any) -> str:
    return xxh3_64_hexdigest(canonical(value).encode())


def envelope(item: Json, *without: str) -> Json:
    """An object's own fields in one order, without nulls or markers. Inner order is kept."""
    dropped = (*MARKER_KEYS, *without)
    return {key: item[key] for key in sorted(item) if item[key] is not None and key not in dropped}


def listed(content: Any) -> list[Any]:
    """String content equals a list of one."""
    if content is None:
        return []
    return content if isinstance(content, list) else [content]


def prose(role: Role, text: str | None) -> Block | None:
    return block("text", role, text) if text else None


def thinking(text: str | None, signature: Any) -> Block:
    """The signature holds the whole thought, encrypted, where the text is a summary or empty."""
    hidden = (len(signature or "") - _SIGNATURE_OVERHEAD) // 2
    tag = digest(signature) if signature else ""
    return block("thinking", "assistant", text or "", tag, max(len(text or ""), hidden))


def tool(spec: Json, *schema_keys: str) -> Block:
    rest = envelope(spec, "name", "description", *schema_keys, *SECRET_KEYS)
    if rest.get("type") in ("function", "custom"):
        del rest["type"]
    schema = next((spec[key] for key in schema_keys if spec.get(key)), None)
    name = spec.get("name") or spec.get("server_label") or spec.get("type") or ""
    fields = {"name": name, "description": spec.get("description"), "schema": schema, **rest}
    shown = {key: value for key, value in fields.items() if value}
    return block("tool", "tools", compact(shown), str(name))


def tool_use(name: Any, arguments: Any, call_id: Any) -> Block:
    text = compact({"name": name, "input": arguments})
    return block("tool_use", "assistant", text, str(call_id or ""))


def tool_result(content: Iterable[Block | None], call_id: Any, failed: bool = False) -> Block:
    pieces = [piece for piece in content if piece]
    texts = ["[error]"] * failed + [piece.text for piece in pieces]
    is_prose = all(piece.kind == "text" for piece in pieces)
    text = "\n".join(texts) if is_prose or len(texts) == 1 else compact(texts)
    size = len(text) + sum(piece.size - len(piece.text) for piece in pieces)
    return block("tool_result", "user", text, str(call_id or ""), size)


def media(role: Role, label: str, payload: Any, *, is_text: bool = False) -> Block:
    length = len(compact(payload))
    if is_text:
        size = length
    elif "image" in label:
        size = _PICTURE_SIZE
    else:
        size = max(_PICTURE_SIZE, length // _BASE64_PER_CHARACTER)
    url = _address(payload)
    words = filter(None, (label, url, digest(payload)))
    return block("media", role, f"[{' '.join(words)}]", url, size)


def _address(payload: Any) -> str:
    """Where media that is given by URL lies, without what signs the URL. Otherwise empty."""
    for key, value in payload.items() if isinstance(payload, dict) else ():
        if key in _URL_KEYS and isinstance(value, str) and (url := _URL.match(value)):
            return url[1] + url[2]
        if inner := _address(value):
            return inner
    return ""


def other(role: Role, item: Json) -> Block:
    """A block of a type that has no reader of its own."""
    fields = envelope(item)
    whole = compact(fields)
    return block("other", role, compact(_without_payloads(fields)), size=len(whole))


def sorted_keys(old: Block) -> Block:
    """The block with its JSON in one spelling: keys sorted and no spaces, also inside its text.

    Two blocks hold the same JSON if this makes one block of them.
    """
    if old.kind in ("text", "tool_result"):
        text = sorted_json(old.text)
    elif old.kind in ("tool", "tool_use"):
        fields = {key: sorted_value(value) for key, value in msgspec.json.decode(old.text).items()}
        if old.kind == "tool_use" and isinstance(fields["input"], str):
            fields["input"] = sorted_json(fields["input"])
        text = compact(fields)
    else:
        return old
    return with_text(old, text)


def _without_payloads(value: Any) -> Any:
    """Long strings with no space in them are base64 or ciphertext: a digest will do."""
    if isinstance(value, dict):
        return {k: _without_payloads(v) for k, v in value.items() if k not in SECRET_KEYS}
    if isinstance(value, list):
        return [_without_payloads(item) for item in value]
    if isinstance(value, str) and len(value) > 200 and value.isascii() and " " not in value:
        return f"[data {digest(value)}]"
    return value
