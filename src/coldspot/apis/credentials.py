"""A request without its credentials, told from its prompt by where each value stands.

The model reads text, a function's definition, and the input and result of a tool. Those stay
whole, whatever their keys are called. All else is configuration. There, at any depth, a field
that is named like a credential is dropped, and a URL keeps only its host. Text there is searched
too, since it can hold JSON, a header or a key.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from operator import is_
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_intdigest

from coldspot.apis.bodies import as_bytes


class Zone(Enum):
    MESSAGES = auto()
    TOOLS = auto()
    SETTINGS = auto()


# Names are looked up in lower case and without punctuation, since APIs spell them in every way.
_MESSAGE_FIELDS = {
    *("messages", "input", "contents", "prompt"),
    *("system", "systeminstruction", "instructions"),
}
_TOOL_FIELDS = {"tools", "tool", "toolconfig", "functions", "definition"}
_TOOL_DATA = {
    *("input", "args", "arguments", "action", "actions"),
    *("json", "response", "result", "variables"),
}
"""Within a message: what the model gave a tool, what it got back, or a template's values."""
_SCHEMA_FIELD = re.compile(r".*schema|parameters|response|inputexamples|guidedjson|json|format")
_SCHEMA_KEYWORDS = {"properties", "items", "$ref", "$defs", "anyOf", "oneOf", "allOf"}
_CREDENTIAL = re.compile(
    r"auth(?!ors?$)|secret|passw|passphrase|credential|cookie|bearer|jwt|connectionstring"
    r"|apikey|accesskey|privatekey|(?<!cache)keys?\d*$|token(value|\d*)$|header"
    r"|^((access|refresh|api)?tokens|env(ironment)?var(iable)?s|env|pwd|pass|pat|sas|sig|dsn)$"
    r"|^(serverurl|datasources)$"
)
_LAUNCH = {"command", "args", "variables"}
"""Outside a message: how to start a tool's server, where any word can be its key."""
KEY = re.compile(
    r"\b((?:[a-z]?[spr]k|xai|hf|r8|fw|pplx|nvapi|gh[pousr]|github_pat|xox[abp])[-_]|AIza|A[KS]IA"
    r"|ABSK|eyJ|ya29\.)(?=[\w-]*?[A-Za-z\d]{16})[\w.+=-]{12,}([\w=-]{4})"
)
"""A key, by how its issuer starts it. No model's name has so long a run of letters and digits."""
_ASSIGNED = re.compile(
    r"((?:key|token|secret|password|pwd|sig)=|^(?:Bearer|Basic) (?=\S+$))[^\s&;]+", re.IGNORECASE
)
_URL = re.compile(r"(://)(?:[^/?#\s]*@)?([^/?#;\s]*)\S*")
_USER_OR_QUERY = re.compile(r"(?<=://)[^/]*@|[?#;].*")
_KEY_IN_A_PATH = re.compile(r"(?<=[^/]/)(?:[sp]k[-_]|AIza|eyJ)[\w.-]{8,}")

_split = msgspec.json.Decoder(list[Raw]).decode
_digest: Callable[[Any, int], int] = xxh3_128_intdigest

MOST_REMEMBERED = 50_000
_clean: set[int] = set()
"""An agent sends its whole history with each request, so each piece is searched only once."""


@lru_cache(maxsize=256)
def safe_url(url: str) -> str:
    """The URL of a call. Its path names the API and the model, but a gateway may put a key in."""
    return KEY.sub("-", _KEY_IN_A_PATH.sub("-", _USER_OR_QUERY.sub("", url)))


def safe_settings(value: Any) -> Any:
    """A decoded value that is no part of a prompt."""
    return _safe(value, Zone.SETTINGS)


def safe_fields(fields: dict[str, Raw]) -> dict[str, Raw]:
    """A request's top-level fields. One that holds no credential keeps its bytes."""
    if len(_clean) > MOST_REMEMBERED:
        _clean.clear()
    return {
        name: _safe_field(name, raw)
        for name, raw in fields.items()
        if not _is_credential(_plain(name))
    }


def _safe_field(name: str, raw: Raw) -> Raw:
    is_history = _plain(name) in _MESSAGE_FIELDS and bytes(memoryview(raw)[:1]) == b"["
    pieces = _split(raw) if is_history else [raw]
    seed = hash(name) % 2**64  # The same value can be prompt in one field and a setting in another.
    safe = [
        piece if _digest(piece, seed) in _clean else _searched(name, piece, seed)
        for piece in pieces
    ]
    if all(map(is_, safe, pieces)):
        return raw
    return Raw(msgspec.json.encode(safe)) if is_history else safe[0]


def _searched(name: str, raw: Raw, seed: int) -> Raw:
    value = json.loads(bytes(raw))
    if _plain(name) in _MESSAGE_FIELDS:
        safe = _safe(value, Zone.MESSAGES)
    else:
        safe = _safe({name: value}, Zone.SETTINGS)[name]
    if safe != value:
        return Raw(as_bytes(json.dumps(safe, ensure_ascii=False, separators=(",", ":"))))
    _clean.add(_digest(raw, seed))
    return raw


def _safe(value: Any, zone: Zone) -> Any:
    if isinstance(value, list):
        return [_safe(item, zone) for item in value]
    if isinstance(value, str) and zone is not Zone.MESSAGES:
        return _safe_text(value)
    if not isinstance(value, dict):
        return value
    safe = {}
    for key, item in value.items():
        name = _plain(key)
        if _is_read_by_the_model(name, item, value, zone):
            safe[key] = item
        elif not (_is_credential(name) or (zone is not Zone.MESSAGES and _is_secret(name, value))):
            safe[key] = _safe(item, Zone.TOOLS if name in _TOOL_FIELDS else zone)
    return safe


def _is_secret(name: str, owner: dict[str, Any]) -> bool:
    """A setting that is named like no credential, but stands where one can."""
    if name == "value":
        return _is_credential(_plain(str(owner.get("name") or owner.get("key"))))
    return name in _LAUNCH


def _safe_text(text: str) -> str:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(text)
            safe = _safe(value, Zone.SETTINGS)
            return text if safe == value else json.dumps(safe)
    return KEY.sub("-", _ASSIGNED.sub(r"\1-", _URL.sub(r"\1\2", text)))


def _is_read_by_the_model(name: str, value: Any, owner: dict[str, Any], zone: Zone) -> bool:
    if zone is Zone.MESSAGES:
        return name in _TOOL_DATA
    is_function = (
        zone is Zone.TOOLS and "name" in owner and owner.get("type") in (None, "function", "custom")
    )
    if _SCHEMA_FIELD.fullmatch(name):
        return is_function or _is_schema(value)
    return zone is Zone.TOOLS and name.endswith("description") and isinstance(value, str)


def _is_schema(value: Any) -> bool:
    """A data source or a built-in tool has `parameters` too, and those are its settings."""
    if not isinstance(value, dict) or _SCHEMA_KEYWORDS.isdisjoint(value):
        return False
    return not any(_is_credential(_plain(key)) for key in value)


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))
