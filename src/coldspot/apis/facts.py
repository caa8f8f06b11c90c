"""What an exchange shows beside its prompt, which may set a miss apart from a hit.

A fact can be quoted in a report, so only keywords and numbers are shown. Any other value is
replaced by a short hash, which still tells whether two calls had the same one.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from coldspot.apis.bodies import Fields, RequestBody, decode, dig, joined, present
from coldspot.model.calls import Facts

LONGEST_VALUE = 80

_FIELDS = attrgetter(*Fields.__struct_fields__)
_NEVER_SHOWN = {
    "prediction",
    "stop",
    "stop_sequences",
    "prompt_cache_key",
    "session_id",
    "cache_salt",
    "cachedContent",
    "cached_content",
    "container",
    "safety_identifier",
}
_SHOWN_HEADERS = re.compile(
    r"(anthropic|openai)-(beta|version)|user-agent|originator|x-app|x-initiator"
    r"|x-stainless-(lang|package-version|retry-count)"
)
_SECRET = re.compile(r"auth|key|token$|secret|cookie|passw|credential|signature|headers|jwt", re.I)
# These differ from call to call, describe the transfer, or report on the cache after the fact.
_IDLE_HEADERS = re.compile(
    r"req(uest)?-?id|call-id|invocation|trace|span|baggage|nonce|idempotency|correlation|date|time"
    r"|-ms$|duration|latency|ratelimit|cost|spend|usage|tokens|cache|etag"
    r"|^(:|accept|access-control-|cf-|content-|sec-|transfer-|x-amz-)"
    r"|^(age|alt-svc|connection|expires|server|strict-transport-security|vary|via)$"
)
# Such as "ephemeral" or "clear_tool_uses_20250919". A key or an id has longer or mixed runs.
_KEYWORD = re.compile(r"(?:(?:[A-Za-z]{1,16}|\d{1,8}[a-z]?)(?:[-_./]|$)){1,8}")


def read_facts(request: RequestBody, reply: Mapping[str, Any], headers: Mapping[str, Any]) -> Facts:
    facts = _field_facts(joined(_FIELDS(request)))
    if user := request.user or (request.metadata and dig(request.metadata, "user_id")):
        facts += (("field user" if request.user else "field metadata.user_id", _hash(str(user))),)
    if isinstance(request.metadata, dict) and (
        keys := sorted(request.metadata.keys() - {"user_id"})
    ):
        facts += (("field metadata", _hash(str(keys))),)  # Its values differ from call to call.
    if request.inference_geo:
        facts += (("field inference_geo", _compact(request.inference_geo)),)
    if headers:
        facts += tuple(_header_facts(headers))
    return facts + _reply_facts(reply, headers)


def miss_reason(reply: Mapping[str, Any]) -> str:
    """The provider's own diagnosis."""
    reason = dig(reply, "diagnostics", "cache_miss_reason", "type") or dig(
        reply, "prompt_cache_diagnostics", "reason"
    )
    return reason if isinstance(reason, str) else ""


@lru_cache(maxsize=1024)
def _field_facts(fields: bytes) -> Facts:
    facts = []
    for name, raw in present(Fields.__struct_fields__, fields).items():
        if (value := decode(raw, object, "the request")) is not None:
            shown = _hash(str(value)) if name in _NEVER_SHOWN else _compact(value)
            facts.append((f"field {name}", shown))
    return tuple(facts)


def _compact(value: Any) -> str:
    text = msgspec.json.encode(_without_text(value)).decode()
    if len(text) <= LONGEST_VALUE:
        return text
    ending = f"…{_hash(text)}"
    return text[: LONGEST_VALUE - len(ending)] + ending


def _without_text(value: Any) -> Any:
    if isinstance(value, dict):
        keys = sorted(key for key in value if not _SECRET.search(key))
        return {key: _without_text(value[key]) for key in keys}
    if isinstance(value, list):
        return [_without_text(item) for item in value]
    if isinstance(value, str) and not _KEYWORD.fullmatch(value):
        return _hash(value)
    return value


def _hash(text: str) -> str:
    """Too short for the text to be found from it."""
    return "#" + xxh3_64_hexdigest(text.encode("utf-8", "replace"))[:4]


def _header_facts(headers: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name in sorted(filter(_may_matter, headers)):
        if value := headers[name]:
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            yield _header_fact(name, text)


@lru_cache(maxsize=1024)
def _may_matter(header: str) -> bool:
    return not (_SECRET.search(header) or _IDLE_HEADERS.search(header))


@lru_cache(maxsize=1024)
def _header_fact(name: str, value: str) -> tuple[str, str]:
    if name.endswith("-beta"):
        value = ",".join(sorted({beta.strip() for beta in value.split(",")}))
    return f"header {name}", value if _SHOWN_HEADERS.fullmatch(name) else _hash(value)


def _reply_facts(reply: Mapping[str, Any], headers: Mapping[str, Any]) -> Facts:
    upstream = reply.get("provider") or headers.get("x-litellm-model-id")
    edits = [
        *(dig(reply, "context_management", "applied_edits") or ()),
        *(reply.get("input_transformations") or ()),
    ]
    reason = miss_reason(reply)
    if not (upstream or edits or reason):
        return ()
    facts = [
        ("upstream", upstream),
        *(("server edit", dig(edit, "type")) for edit in edits),
        ("diagnosis", reason),
    ]
    stated = [(name, value) for name, value in facts if value and isinstance(value, str)]
    return tuple(dict.fromkeys(stated))
