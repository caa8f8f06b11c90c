"""What a span's attributes say, in the GenAI, OpenLLMetry, OpenInference and Vercel conventions."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from coldspot.apis import read_usage
from coldspot.apis.media import MEDIA, set_media_apart
from coldspot.logs.reader import Source, shared_labels, shared_route
from coldspot.logs.terms import as_stated, on_terms
from coldspot.logs.traces.messages import CONTENT, span_prompt
from coldspot.logs.traces.spans import EMBEDDING, Emitter, Kind, TraceSpan, add
from coldspot.logs.traces.values import count, find, parsed
from coldspot.model.calls import NO_CLUES, Call, Clues, Route, Usage

Attributes = dict[str, Any]

# Each row holds the spellings of one item, best first.
_SESSION = """gen_ai.conversation.id session.id gcp.vertex.agent.session_id langfuse.session.id
    traceloop.association.properties.session_id traceloop.association.properties.conversation_id
    traceloop.association.properties.thread_id ai.telemetry.metadata.sessionId
    ai.telemetry.metadata.session_id ai.telemetry.metadata.conversationId"""
_PER_SPAN = (
    _SESSION,
    "gen_ai.response.id ai.response.id",
    """gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens llm.token_count.prompt
    ai.usage.inputTokens ai.usage.promptTokens llm.usage.prompt_tokens input_tokens""",
    """gen_ai.usage.output_tokens gen_ai.usage.completion_tokens llm.token_count.completion
    ai.usage.outputTokens ai.usage.completionTokens llm.usage.completion_tokens output_tokens""",
    "gen_ai.usage.total_tokens",
)
_CACHED = (
    re.compile(r"cache_?read|(?<!un)cached", re.I),
    re.compile(r"cache_?(write|creation)", re.I),
)
"""Each instrumentation spells the cache's reads and writes in a way of its own."""
_COUNT = re.compile(r"(?!.*(aggregated|cost|audio|image|5m|1h|metadata|properties)).*token", re.I)
_SHARED = (
    """ai.operationId gen_ai.operation.name openinference.span.kind llm.request.type
    traceloop.span.kind""",
    "gen_ai.provider.name ai.model.provider gen_ai.system llm.provider llm.system",
    """gen_ai.response.model ai.response.model gen_ai.request.model llm.model_name ai.model.id
    llm.model model""",
    """openai.response.service_tier gen_ai.openai.response.service_tier gen_ai.response.service_tier
    openai.request.service_tier gen_ai.openai.request.service_tier gen_ai.request.service_tier""",
    "server.address gen_ai.openai.api_base openai.api_base",
    "ai.request.headers.user-agent",
)
_RARE = {
    "gen_ai.usage.raw",
    "response_data",
    "output.value",
    "ai.response.providerMetadata",
    "gcp.vertex.agent.llm_response",
    "ai.response.msToFirstChunk",
    "gen_ai.response.time_to_first_chunk",
    "gen_ai.conversation.compacted",
    "gen_ai.harness.name",
}
_PARAMETERS = "llm.invocation_parameters"
_LABELS = {
    "service.name": "service",
    "service.version": "release",
    "deployment.environment": "environment",
    "deployment.environment.name": "environment",
    "gen_ai.agent.name": "agent",
    "agent.name": "agent",
    "ai.telemetry.functionId": "function",
    "openinference.project.name": "project",
    "user.id": "user",
    "enduser.id": "user",
    "tenant.id": "tenant",
    "team": "team",
    "team.name": "team",
    "tag.tags": "tag",
}
_OWN_LABELS = ("traceloop.association.properties.", "ai.telemetry.metadata.")
_NO_LABEL = re.compile(r"key|token|secret|password|auth|prompt$|(session|conversation)_?id", re.I)
"""Metadata that may hold a credential or prompt text, or that is the session already."""
_KINDS: dict[Kind, str] = {
    # Vercel's outer spans always have inner ones, but often no link to them.
    "other": rf".*{EMBEDDING.pattern}.*|.*rerank.*|retriev.*|ai\.(generate|stream)(text|object)",
    "call": r"chat|(text_)?completion|generate_content|call_llm|llm|ai\..*\.do(generate|stream)",
    "agent": r"(invoke_)?agent",
    "tool": r"(execute_)?tool|ai\.toolcall",
    "total": r"chain|(invoke_)?workflow|execute_event_loop_cycle",
}
_EXCLUSIVE = re.compile(
    r"opentelemetry\.instrumentation\.bedrock|ruby_?llm"
    r"|(openlit|\bai/[45]\.|logfire\S* ([0-3]|4\.([12]?\d|30))\.).*(anthropic|bedrock)",
    re.IGNORECASE,
)
"""Emitters known to log cache counts on top of the input, by "scope version provider"."""
_VERCEL_CACHED = (
    "anthropic.cacheReadInputTokens bedrock.usage.cacheReadInputTokens openai.cachedPromptTokens",
    "anthropic.cacheCreationInputTokens bedrock.usage.cacheWriteInputTokens",
)
_FRAMEWORK = re.compile(r"agent|lang|crewai|llama.?index|autogen|agno|pydantic|mastra", re.I)
"""Some name themselves as the provider. The model's id then tells more."""
_LARGEST_PROMPT = 2**21
"""No model in common use takes more, so a span with more input adds up a whole turn."""


class Origin(Struct, frozen=True, cache_hash=True):
    """What a span takes from its resource and its instrumentation scope."""

    scope: str
    labels: tuple[tuple[str, str], ...]
    session: str | None


def origin(resource: Attributes, scope: Mapping[str, Any]) -> Origin:
    labels = tuple((_LABELS[key], _text(resource[key])) for key in resource if key in _LABELS)
    name = scope.get("name") or resource.get("service.name")
    session = resource.get("session.id") or resource.get("gen_ai.conversation.id")
    return Origin(f"{name} {scope.get('version')}", labels, _text(session) or None)


class _AttributePlaces(NamedTuple):
    """Where the items are in the spans that have one set of keys. A log has few such sets."""

    per_span: Callable[[Attributes], Any]
    shared: Callable[[Attributes], Any]
    labels: tuple[str, ...]
    has_content: bool
    has_rare: bool
    media: tuple[str, ...]


@lru_cache(maxsize=1024)
def _layout(keys: tuple[str, ...]) -> _AttributePlaces:
    def best(rows: tuple[str, ...]) -> list[str]:
        return [next((key for key in row.split() if key in present), "") for row in rows]

    present = set(keys)
    own = [key for key in keys if key.startswith(_OWN_LABELS) and not _NO_LABEL.search(key)]
    labels = [*own, *(key for key in keys if key in _LABELS)]
    counts = sorted(filter(_COUNT.match, keys), key=lambda key: (key[:7] != "gen_ai.", len(key)))
    cached = [next(filter(words.search, counts), "") for words in _CACHED]
    return _AttributePlaces(
        itemgetter(*best(_PER_SPAN), *cached),
        itemgetter(*best(_SHARED), *labels),
        tuple(_LABELS.get(key) or key.split(".", 3)[3] for key in labels),
        any(key.startswith(CONTENT) for key in keys),
        not present.isdisjoint(_RARE),
        tuple(key for key in keys if "token" in key.lower() and MEDIA.search(key)),
    )


@lru_cache(maxsize=4096)
def _describe(
    origin: Origin, name: str, label_names: tuple[str, ...], values: tuple[Any, ...]
) -> tuple[Kind, str, Route, Mapping[str, str], str, Emitter]:
    operation, provider, model, tier, url, client, *label_values = map(_text, values)
    layer = name.partition(" ")[0]
    word = ("embed" if EMBEDDING.search(model) else operation or layer).lower()
    kind: Kind = next((kind for kind, words in _KINDS.items() if re.fullmatch(words, word)), "")
    platform = "" if _FRAMEWORK.search(provider) else provider
    route = on_terms(shared_route(platform), tier, url=url)
    labels = shared_labels(dict([*origin.labels, *zip(label_names, label_values, strict=True)]))
    who = f"{origin.scope} {client} {provider}"
    emitter = Emitter(who, exclusive=bool(_EXCLUSIVE.search(who)))
    return kind, model, route, labels, f"{origin.scope} {layer}", emitter


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def read_span(
    source: Source,
    origin: Origin,
    name: str,
    ids: tuple[str, str, str | None],
    times: tuple[float | None, float | None],
    failed: bool,
    attributes: Attributes,
) -> None:
    """Read one span of any container. `ids` are the trace's, its own and its parent's."""
    per_span, shared, label_names, has_content, has_rare, media = _layout(tuple(attributes))
    attributes[""] = None  # What a layout reads for an item that is absent.
    try:
        described = _describe(origin, name, label_names, shared(attributes))
    except TypeError:  # A list is no key for the memo.
        described = _describe(origin, name, label_names, tuple(map(_text, shared(attributes))))
    kind, model, route, labels, layer, emitter = described
    session, response, input, output, total, read, write = per_span(attributes)
    session = str(session) if session else origin.session
    span = TraceSpan(*ids, kind, session, labels, times[1], layer, emitter)
    if not model and (request := attributes.get("request_data") or attributes.get(_PARAMETERS)):
        model = str(find(parsed(request), "model") or "")
    if kind == "other" or not (model or (kind == "call" and input)):
        return add(source, span, None)

    call = Call(source.file, source.line, model, route, None, None, times[0])
    call.id = str(response) if response else None
    if input is not None or output or read or write:
        known = read is not None or write is not None
        # OTLP spells its integers as text, which `int` checks well enough.
        n = int if type(input) is type(read) is type(write) is type(output) is str else count
        usage = Usage(n(input or 0), n(read or 0), n(write or 0), 0, n(output or 0), known)
        if usage.uncached or usage.output or usage.read or usage.write:
            call.usage = usage
            if usage.uncached > _LARGEST_PROMPT or usage.read > _LARGEST_PROMPT:
                call.clues = Clues(summed=True)
            if total and (read or write) and str(total) == str(usage.input + usage.output):
                span.emitter = replace(emitter, exclusive=True)
    if has_rare:
        _read_rare(attributes, span, call)
    if media:
        set_media_apart(call, {key: attributes[key] for key in media})
    if has_content and kind in ("call", ""):
        call.prompt = span_prompt(attributes)
    return add(source, span, call if call.usage or kind == "call" else None, failed=failed)


def _read_rare(attributes: Attributes, span: TraceSpan, call: Call) -> None:
    """Timing and clues, and the provider's own usage, which outranks the tracer's reading of it."""
    get = attributes.get
    milliseconds = float(get("ai.response.msToFirstChunk") or 0)
    seconds = float(get("gen_ai.response.time_to_first_chunk") or milliseconds / 1000)
    call.first_byte = seconds if 0 < seconds < inf else None
    clues = Clues(
        compacted=get("gen_ai.conversation.compacted") in (True, "true"),
        summed=call.clues.summed or "gen_ai.harness.name" in attributes,
    )
    call.clues = NO_CLUES if clues == NO_CLUES else clues

    logged = call.usage or Usage(cache_known=False)
    response = parsed(get("response_data") or get("output.value"))
    vercel = parsed(get("ai.response.providerMetadata"))
    raw = parsed(get("gen_ai.usage.raw")) or find(response, "usage")
    raw = raw or find(vercel, "anthropic.usage")
    call.route = as_stated(call.route, find(vercel, "openai"), response if raw else None, raw)
    usage = read_usage(raw) if isinstance(raw, dict) else None
    if usage and usage.input >= logged.uncached and usage.cache_known >= logged.cache_known:
        # A stream's own object can date from before its last token.
        call.usage, span.emitter = replace(usage, output=max(usage.output, logged.output)), None
    elif (cached := [find(vercel, paths) for paths in _VERCEL_CACHED]) != [None, None]:
        read, write = map(count, cached)
        read, write = read or logged.read, write or logged.write
        call.usage = replace(logged, read=read, write=write, cache_known=True)
        # From version 6 on, the metadata has Anthropic's usage, and the input holds the cache.
        is_old = not raw and not any(key.startswith("ai.usage.inputTokenD") for key in attributes)
        if span.emitter and "anthropic" in vercel and is_old:
            span.emitter = replace(span.emitter, exclusive=True)
    elif adk := find(parsed(get("gcp.vertex.agent.llm_response")), "usage_metadata"):
        span.kind = span.kind or "call"
        input, read = adk.get("prompt_token_count") or 0, adk.get("cached_content_token_count")
        output = max(logged.output, (adk.get("total_token_count") or 0) - input)
        call.usage = replace(logged, uncached=int(input) or logged.uncached, output=int(output))
        if read is not None or "gemini" in call.model:  # Gemini leaves zeros out.
            call.usage = replace(call.usage, read=int(read or 0), cache_known=True)
    if not call.id and isinstance(response_id := find(response, "id"), str):
        call.id = response_id
