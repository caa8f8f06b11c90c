"""LangSmith runs: as exported, or as ingested, where a `post` and a `patch` each hold half."""

from typing import Any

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
    text_at,
)
from coldspot.logs.terms import TIERS, as_stated, on_terms
from coldspot.logs.times import epoch, set_times
from coldspot.logs.traces.assemble import finish
from coldspot.logs.traces.messages import request_prompt
from coldspot.logs.traces.spans import Emitter, Kind, TraceSpan, add
from coldspot.logs.traces.values import count, find, opens, parsed
from coldspot.model.calls import Call, InputError, Route, Usage

_LISTS = ("post", "patch", "runs")
_KINDS: dict[str, Kind] = {"llm": "call", "": ""}
_KINDS |= dict.fromkeys(("chain", "tool", "retriever", "embedding", "prompt", "parser"), "other")
_MESSAGE = "outputs.generations.0.0.message"
_USAGE = f"""outputs.usage_metadata {_MESSAGE}.kwargs.usage_metadata {_MESSAGE}.usage_metadata
    extra.metadata.usage_metadata usage_metadata"""
_RAW_USAGE = "outputs.usage outputs.llm_output.usage outputs.llm_output.token_usage"
_DETAILS = "input_token_details prompt_token_details"
_TERMS = (
    "extra.invocation_params",
    f"{_MESSAGE}.kwargs.response_metadata {_MESSAGE}.response_metadata outputs.llm_output outputs",
    _RAW_USAGE,
)
"""What was asked for, and then what was served."""
_MODEL = """extra.metadata.ls_model_name extra.invocation_params.model
    extra.invocation_params.model_name inputs.model outputs.model"""
_SESSION = "extra.metadata.thread_id extra.metadata.session_id extra.metadata.conversation_id"
_LABELS = {
    "project": "session_name",
    "release": "extra.metadata.revision_id",
    "environment": "extra.metadata.environment",
    "agent": "extra.metadata.lc_agent_name extra.metadata.langgraph_node",
    "team": "extra.metadata.team",
    "user": "extra.metadata.user_id",
}


def _recognise(fields: Fields) -> bool:
    runs = [fields, *(fields_of(first) for key in _LISTS if (first := at(fields, key, 0)))]
    return any("dotted_order" in run or run.keys() >= {"run_type", "id"} for run in runs)


def _read(record: bytes | Raw, source: Source) -> None:
    fields = fields_of(record)
    if lists := [fields[key] for key in _LISTS if key in fields]:
        runs = [run for each in lists if opens(each, "[") for run in elements_of(each)]
        if "cursors" in fields:
            source.page(has_more=text_at(fields, "cursors", "next"))
        source.each(_read_run, runs)
    else:
        _read_run(record, source)


def _read_run(record: bytes | Raw, source: Source) -> None:
    run = object_of(record)
    if not run.get("id"):
        raise InputError("not a LangSmith run: it has no id")
    # A bulk export stores these as JSON text.
    run |= {key: parsed(run.get(key)) for key in ("inputs", "outputs", "extra")}
    named = str(run.get("run_type") or "").strip().lower()
    if named not in _KINDS and (_usage(run) or find(run, _RAW_USAGE)):
        raise InputError("the run has usage, but a run_type that LangSmith does not have")
    kind = _KINDS.get(named, "")  # Its counts may follow, in a patch that names no type.
    provider = str(find(run, "extra.metadata.ls_provider") or "")
    span = TraceSpan(
        str(run.get("trace_id") or run["id"]),
        str(run["id"]),
        str(run.get("parent_run_id")),
        kind,
        str(find(run, _SESSION) or "") or None,
        shared_labels({name: str(find(run, paths) or "") for name, paths in _LABELS.items()}),
        epoch(run.get("end_time")),
        layer="langsmith",
    )
    usage = None if kind == "other" else _usage(run)
    if usage:
        span.emitter = Emitter(f"{provider} {find(run, 'extra.runtime.library_version')}")
    if kind != "other" and not (usage and usage.cache_known):
        raw = find(run, _RAW_USAGE)
        if isinstance(raw, dict) and (own := read_usage(raw)) and (own.cache_known or not usage):
            usage, span.emitter = own, None
    if not usage and kind != "call":
        return add(source, span, None, failed=bool(run.get("error")))
    call = Call(
        source.file, source.line, str(find(run, _MODEL) or ""), _route(run, provider), usage
    )
    set_media_apart(call, find(run, _USAGE) or {})
    set_times(call, run.get("start_time"), run.get("first_token_time"))
    call.prompt = request_prompt(run["inputs"], find(run, "extra.invocation_params.tools"))
    return add(source, span, call, failed=bool(run.get("error")))


def _route(run: dict[str, Any], provider: str) -> Route:
    details = parsed(find(find(run, _USAGE) or run, _DETAILS)) or {}
    route = as_stated(shared_route(provider), *(find(run, paths) for paths in _TERMS))
    return on_terms(route, next((tier for tier in TIERS if tier in details), ""))


def _usage(run: dict[str, Any]) -> Usage | None:
    counts = find(run, _USAGE) or run
    input = count(find(counts, "input_tokens prompt_tokens"))
    output = count(find(counts, "output_tokens completion_tokens"))
    details = parsed(find(counts, _DETAILS)) or {}
    # A service tier prefixes the keys, as in "flex_cache_read".
    read, write, short, long = (
        [count(n) for key, n in details.items() if key.endswith(name) and n is not None]
        for name in ("cache_read", "cache_creation", "5m_input_tokens", "1h_input_tokens")
    )
    written = max(sum(write), sum(short + long))
    usage = Usage(
        input, sum(read), written, sum(long), output, bool(read or write or short or long)
    )
    return usage if usage.input or output else None


FORMAT = Format(name="LangSmith", recognise=_recognise, read=_read, finish=finish, splittable=True)
