"""Langfuse observations: alone, in the API's pages, with their trace, or in a bulk export."""

import re
from collections.abc import Set
from functools import lru_cache, partial
from typing import Any, BinaryIO

from msgspec import Raw

from coldspot.apis import read_usage
from coldspot.apis.media import set_media_apart
from coldspot.logs.reader import (
    Fields,
    Format,
    Source,
    at,
    elements_of,
    fields_of,
    object_of,
    shared_labels,
    shared_route,
)
from coldspot.logs.tables.table import column_name, has_header, load_as_json
from coldspot.logs.terms import TIERS, as_stated, on_terms
from coldspot.logs.times import epoch, set_times
from coldspot.logs.traces.assemble import finish
from coldspot.logs.traces.messages import request_prompt
from coldspot.logs.traces.spans import EMBEDDING, Emitter, Kind, TraceSpan, add
from coldspot.logs.traces.values import find, opens, parsed
from coldspot.model.calls import Call, InputError, Usage

_KINDS: dict[str, Kind] = {
    "GENERATION": "call",
    "AGENT": "agent",
    "TOOL": "tool",
    "EMBEDDING": "other",
}
_KINDS |= dict.fromkeys(("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "GUARDRAIL"), "total")
_NO_FIELDS = (
    "its generations have neither model nor usage, which /api/public/v2/observations leaves out "
    "unless asked; add fields=core,basic,time,model,usage"
)
_LABELS = {
    "environment": "environment",
    "release": "release",
    "user": "user_id",
    "prompt": "prompt_name",
    "tag": "tags trace_tags",
}
# Usage keys are free text. The first pattern that matches a key tells what it counts.
_COUNTS = {
    "long": r".*(creation|write).*1h.*",
    "short": r".*(creation|write).*5m.*",
    "write": r".*cache.?(creation|write).*",
    "read": r".*(cache.?read|(?<!un)cached).*",
    "input": r"(input|prompt).*",
    "output": r"(output|completion).*",
    "total": r"total.*",
}
_COUNT = re.compile("|".join(f"(?P<{name}>{keys})" for name, keys in _COUNTS.items()), re.I)
_snake_case = lru_cache(maxsize=1024)(column_name)


def _object(record: bytes | Raw) -> dict[str, Any]:
    """The API spells its keys in camel case, and bulk exports in snake case."""
    return {_snake_case(key): value for key, value in object_of(record).items()}


def _is_observation(names: set[str]) -> bool:
    has_own = names & {"parent_observation_id", "usage_details", "usage", "model_parameters"}
    return bool(has_own) and names >= {"type", "trace_id", "start_time"}


def _is_trace(names: Set[str]) -> bool:
    return names >= {"id", "timestamp", "bookmarked"}


def _recognise(fields: Fields) -> bool:
    if first := at(fields, "data", 0):
        return _recognise(fields_of(first))
    names = set(map(_snake_case, fields))
    if _is_observation(names) or _is_trace(names):
        return True
    return (first := at(fields, "observations", 0)) is not None and _recognise(fields_of(first))


def _load(stream: BinaryIO, source: Source) -> None:
    load_as_json(stream, source, _is_observation, _read_observation)


def _read(record: bytes | Raw, source: Source) -> None:
    fields = fields_of(record)
    if "data" in fields:
        meta = parsed(fields.get("meta"))
        source.page(
            has_more=find(meta, "cursor"), number=find(meta, "page"), total=find(meta, "totalPages")
        )
        source.each(_read, elements_of(fields["data"]))
    elif "observations" in fields or _is_trace(fields.keys()):
        trace = _object(fields.get("trace", record))
        if id := trace.get("id"):
            source.facts.append(_span(trace, str(id), "other"))
        # A list of traces names their observations by id only.
        observations = elements_of(fields.get("observations", b"[]"))
        source.each(_read_observation, [each for each in observations if opens(each, "{")])
    else:
        _read_observation(record, source)


def _span(record: dict[str, Any], trace: str, kind: Kind) -> TraceSpan:
    labels = {name: find(record, paths) or "" for name, paths in _LABELS.items()}
    tags = parsed(labels["tag"]) or labels["tag"]
    labels["tag"] = ",".join(map(str, tags)) if isinstance(tags, list) else tags
    labels["agent"] = record.get("name") if kind == "agent" else ""
    return TraceSpan(
        trace,
        str(record.get("id") or ""),
        str(record.get("parent_observation_id")),
        kind,
        str(record.get("session_id") or "") or None,
        shared_labels({name: str(value or "") for name, value in labels.items()}),
        epoch(record.get("end_time")),
        layer="langfuse",
    )


def _read_observation(record: bytes | Raw, source: Source) -> None:
    fields = _object(record)
    if not fields.get("type") or not isinstance(fields["type"], str):
        raise InputError("not a Langfuse observation: it has no type")
    model = str(find(fields, "model provided_model_name") or "")
    metadata = parsed(fields.get("metadata"))
    details = parsed(fields.get("usage_details")) or parsed(fields.get("usage")) or {}
    usage, emitter = _usage(details, metadata, model)
    named = fields["type"].strip().upper()
    if usage and named not in _KINDS:
        raise InputError("the observation has usage, but a type that Langfuse does not have")
    kind = "other" if EMBEDDING.search(model) else _KINDS.get(named, "total")
    if kind == "call" and not usage and fields.keys().isdisjoint(("model", "provided_model_name")):
        source.warn(_NO_FIELDS)
    span = _span(fields, str(fields.get("trace_id") or ""), kind)
    span.emitter = emitter
    if (
        kind == "other"
        or not (model or kind == "call")
        or not (usage or (model and kind == "call"))
    ):
        return add(source, span, None)
    provider = find(metadata, "ls_provider") or find(fields, "model_parameters.system") or ""
    route = as_stated(shared_route(str(provider)), parsed(fields.get("model_parameters")))
    tier = next((tier for tier in TIERS if f"input_{tier}" in details), "")
    call = Call(source.file, source.line, model, on_terms(route, tier), usage)
    set_media_apart(call, details)
    set_times(call, fields.get("start_time"), fields.get("completion_start_time"))
    call.prompt = request_prompt(fields.get("input"))
    return add(source, span, call, failed=fields.get("level") == "ERROR")


def _usage(
    details: dict[str, Any], metadata: Any, model: str
) -> tuple[Usage | None, Emitter | None]:
    """The keys are meant to add up to the total, but some integrations log an inclusive input."""
    if dict in map(type, details.values()) and (own := read_usage(details)):
        return own, None  # The provider's own object.
    counts: dict[str | None, list[int]] = {name: [] for name in _COUNTS}
    for key, value in details.items():
        if (match := _COUNT.fullmatch(key)) and value is not None and "cost" not in key.lower():
            counts[match.lastgroup].append(int(value))
    long, short, write, read = (max(counts[name], default=0) for name in list(_COUNTS)[:4])
    input, output, total = (sum(counts[name]) for name in ("input", "output", "total"))
    write += short + long
    if not (input or output or read or write):
        return None, None
    known = any(counts[name] for name in ("long", "short", "write", "read"))
    attributes = find(metadata, "attributes")
    as_traced = find(attributes, "gen_ai.usage.input_tokens llm.token_count.prompt")
    is_doubtful = total == input + output or str(as_traced) == str(input)
    emitter = Emitter(f"{find(metadata, 'scope.name')} {model}", exclusive=not is_doubtful)
    return Usage(input, read, write, long, output, known), emitter


FORMAT = Format(
    name="Langfuse",
    recognise=_recognise,
    read=_read,
    sniff=partial(has_header, _is_observation),
    load=_load,
    finish=finish,
    splittable=True,
)
