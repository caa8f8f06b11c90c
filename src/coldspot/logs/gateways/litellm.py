"""LiteLLM's spend logs and logging payloads."""

import re
import sys
from collections import Counter
from functools import partial
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from coldspot.apis import exchange_call, read_usage
from coldspot.apis.bodies import ABSENT, Json, decode
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, at, shared_labels
from coldspot.logs.statuses import has_failed
from coldspot.logs.tables.table import has_header, load_as_json
from coldspot.logs.terms import on_terms
from coldspot.logs.times import set_times
from coldspot.model.calls import Call, InputError

_OTHER_JOBS = re.compile(
    r"embed|image|speech|transcri|rerank|moderation|batch|file|mcp|ocr|search|video|vector"
    r"|realtime|token|^a?(get|list|delete|cancel)_"
)
_ALTERED = re.compile(rb"litellm_truncated|redacted-by-litellm|truncated by litellm")
_RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class SpendRow(Struct):
    """Objects may be JSON inside a string, and in a CSV so is everything else."""

    call_type: str | None = None
    status: str | None = None
    cache_hit: Any = None
    request_id: str | None = None
    id: str | None = None
    session_id: str | None = None
    trace_id: str | None = None
    startTime: Any = None
    completionStartTime: Any = None
    model: str | None = None
    model_id: str | None = None
    model_group: str | None = None
    custom_llm_provider: str | None = None
    api_base: str | None = None
    prompt_tokens: Any = None
    completion_tokens: Any = None
    team_id: str | None = None
    user: str | None = None
    end_user: str | None = None
    request_tags: Raw = ABSENT
    metadata: Raw = ABSENT
    messages: Raw = ABSENT
    model_parameters: Raw = ABSENT
    proxy_server_request: Raw = ABSENT
    response: Raw = ABSENT
    data: list[Raw] | None = None
    """A page of /spend/logs/v2."""
    page: Any = None
    total_pages: Any = None
    total_is_capped: Any = None


_decode = msgspec.json.Decoder(SpendRow).decode


def recognise(record: Fields) -> bool:
    is_row = "call_type" in record and ("spend" in record or "response_cost" in record)
    return is_row or at(record, "data", 0, "call_type") is not None


def load(stream: BinaryIO, source: Source) -> None:
    load_as_json(stream, source, _is_header, read, SpendRow.__struct_fields__)


def _is_header(columns: set[str]) -> bool:
    return columns >= {"request_id", "call_type", "spend"}


def read(record: bytes | Raw, source: Source) -> None:
    row = _decode(record)
    if row.data is not None:
        source.page(has_more=row.total_is_capped, number=row.page, total=row.total_pages)
        return source.each(read, row.data)
    metadata, response = _object(row.metadata), _object(row.response)
    # A cache hit is one of LiteLLM's own, for which no provider was asked.
    is_cached = str(row.cache_hit).lower() in ("true", "t") or "_cache_hit" in str(row.request_id)
    failed = has_failed(str(row.status)) or has_failed(str(metadata.get("status")))
    if is_cached or failed or _OTHER_JOBS.search((row.call_type or "").lower()):
        return None

    reply = {**response, "model": row.model, "usage": _counts(row, metadata, response)}
    try:
        call = exchange_call(_request(row), reply, file=source.file, line=source.line)
    except InputError:  # Redaction can leave a body of any shape, and the counts still hold.
        call = exchange_call(None, reply, file=source.file, line=source.line)
    if call.prompt and _ALTERED.search(record):
        call.prompt = replace(call.prompt, faithful=False)
    elif source.bodies and call.prompt:
        source.keep(call, _request(row))
    if call.usage and not call.usage.input and not call.usage.output:
        if row.prompt_tokens is None:
            raise InputError("the row has no token counts")
        return None

    provider = row.custom_llm_provider or ""
    call.route = rerouted(call.route, provider=provider, scope=row.model_id or call.route.scope)
    if row.api_base:
        call.route = on_terms(call.route, url=row.api_base)
    call.model = sys.intern(row.model or call.model)
    call.request_id = row.request_id or row.id
    call.id = call.request_id or call.id
    call.session = row.session_id or row.trace_id or call.session
    set_times(call, row.startTime, row.completionStartTime)
    call.labels = shared_labels(_labels(row, metadata))
    return source.add(call)


def _json(raw: Raw) -> bytes:
    text = bytes(raw)
    return msgspec.json.decode(text, type=str).encode() if text.startswith(b'"') else text


def _object(raw: Raw, kind: Any = Json) -> Json:
    text = _json(raw)
    return decode(text, kind, "a column") if text.startswith(b"{") else {}


def _counts(row: SpendRow, metadata: Json, response: Json) -> Json:
    """The fullest of the three places that hold them."""
    columns = {
        **(metadata.get("additional_usage_values") or {}),
        "prompt_tokens": row.prompt_tokens or 0,
        "completion_tokens": row.completion_tokens or 0,
    }
    places: list[Any] = [metadata.get("usage_object"), response.get("usage"), columns]
    ranks = []
    for place in places:
        usage = read_usage(place)
        ranks.append((bool(usage), bool(usage and usage.input), bool(usage and usage.cache_known)))
        if all(ranks[-1]):
            break
    best: Json = places[ranks.index(max(ranks))]
    return best


def _request(row: SpendRow) -> Json | None:
    body = _object(row.proxy_server_request, dict[str, Raw])
    if "body" in body:
        body = _object(body["body"], dict[str, Raw])
    if body:
        return body
    messages = _json(row.messages)
    if not messages.startswith(b"[") or messages == b"[]":
        return None
    key = "input" if "responses" in (row.call_type or "") else "messages"
    return {**_object(row.model_parameters, dict[str, Raw]), key: Raw(messages)}


def _labels(row: SpendRow, metadata: Json) -> dict[str, str | None]:
    text = _json(row.request_tags)
    tags = decode(text, list[Any], "request_tags") if text.startswith(b"[") else []
    team = metadata.get("user_api_key_team_alias") or row.team_id
    return {
        "team": team or metadata.get("user_api_key_team_id"),
        "key": metadata.get("user_api_key_alias"),
        "user": row.user or metadata.get("user_api_key_user_id"),
        "end_user": row.end_user,
        "model_group": row.model_group,
        "tag": ",".join(tag for tag in map(str, tags) if not tag.startswith("User-Agent:")),
    }


def finish(found: Found) -> list[Call]:
    """A row can be written twice. And LiteLLM makes up a session for a request that names none."""
    calls = list({(c.file, c.id or id(c), c.time): c for c in found.calls}.values())
    sizes = Counter({(c.id or id(c), c.time): c.session for c in calls}.values())
    made_up = [c for c in calls if sizes[c.session] == 1 and _RANDOM_ID.fullmatch(c.session or "")]
    for call in made_up if len(made_up) > len(calls) / 2 else ():
        call.session = None
    return calls


FORMAT = Format(
    name="LiteLLM",
    recognise=recognise,
    read=read,
    sniff=partial(has_header, _is_header),
    load=load,
    finish=finish,
    splittable=True,
)
