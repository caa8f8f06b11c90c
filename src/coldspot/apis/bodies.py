"""A request's envelope, decoded in one pass that leaves its bulk as raw bytes."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from coldspot.model.calls import InputError

T = TypeVar("T")
Json = dict[str, Any]
ABSENT = Raw()


class CacheFields(Struct, gc=False):
    """The fields, of any API, that bear on the cache but are no part of the conversation."""

    additionalModelRequestFields: Raw = ABSENT
    anthropic_beta: Raw = ABSENT
    betas: Raw = ABSENT
    cache_control: Raw = ABSENT
    cachedContent: Raw = ABSENT
    cached_content: Raw = ABSENT
    context_management: Raw = ABSENT
    generationConfig: Raw = ABSENT
    generation_config: Raw = ABSENT
    output_config: Raw = ABSENT
    output_format: Raw = ABSENT
    outputConfig: Raw = ABSENT
    parallel_tool_calls: Raw = ABSENT
    prompt_cache_key: Raw = ABSENT
    prompt_cache_options: Raw = ABSENT
    prompt_cache_retention: Raw = ABSENT
    reasoning: Raw = ABSENT
    reasoning_effort: Raw = ABSENT
    response_format: Raw = ABSENT
    service_tier: Raw = ABSENT
    speed: Raw = ABSENT
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    tool_choice: Raw = ABSENT
    verbosity: Raw = ABSENT


class Fields(CacheFields, gc=False):
    """Those, and the fields that are not known to bear on it. A log may show that one does."""

    anthropic_version: Raw = ABSENT
    audio: Raw = ABSENT
    background: Raw = ABSENT
    cache_prompt: Raw = ABSENT
    cache_salt: Raw = ABSENT
    chat_template_kwargs: Raw = ABSENT
    container: Raw = ABSENT
    enable_thinking: Raw = ABSENT
    frequency_penalty: Raw = ABSENT
    guardrailConfig: Raw = ABSENT
    id_slot: Raw = ABSENT
    include: Raw = ABSENT
    inferenceConfig: Raw = ABSENT
    logit_bias: Raw = ABSENT
    logprobs: Raw = ABSENT
    max_completion_tokens: Raw = ABSENT
    max_output_tokens: Raw = ABSENT
    max_tokens: Raw = ABSENT
    max_tool_calls: Raw = ABSENT
    mcp_servers: Raw = ABSENT
    modalities: Raw = ABSENT
    n: Raw = ABSENT
    performanceConfig: Raw = ABSENT
    plugins: Raw = ABSENT
    prediction: Raw = ABSENT
    presence_penalty: Raw = ABSENT
    provider: Raw = ABSENT
    repetition_penalty: Raw = ABSENT
    safety_identifier: Raw = ABSENT
    safetySettings: Raw = ABSENT
    seed: Raw = ABSENT
    serviceTier: Raw = ABSENT
    session_id: Raw = ABSENT
    stop: Raw = ABSENT
    stop_sequences: Raw = ABSENT
    store: Raw = ABSENT
    stream: Raw = ABSENT
    stream_options: Raw = ABSENT
    temperature: Raw = ABSENT
    top_k: Raw = ABSENT
    top_logprobs: Raw = ABSENT
    top_p: Raw = ABSENT
    transforms: Raw = ABSENT
    truncation: Raw = ABSENT
    web_search_options: Raw = ABSENT


class RequestBody(Fields, gc=False):
    """A request to any API. Its Raws pin the whole line, so it must not be kept.

    A log's own record can hold or extend this type, and so be decoded only once.
    """

    model: str | None = None
    modelId: str | None = None
    tools: Raw = ABSENT
    functions: Raw = ABSENT
    toolConfig: Raw = ABSENT
    tool_config: Raw = ABSENT
    system: Raw = ABSENT
    instructions: Raw = ABSENT
    systemInstruction: Raw = ABSENT
    system_instruction: Raw = ABSENT
    prompt: Raw = ABSENT
    messages: list[Raw] | None = None
    input: list[Raw] | str | Json | None = None
    contents: list[Raw] | str | Json | None = None
    previous_response_id: str | None = None
    previous_interaction_id: str | None = None
    conversation: Any = None
    thread: Any = None
    metadata: Any = None
    user: Any = None
    inference_geo: str | None = None


Body = RequestBody | Mapping[str, Any] | list[Any] | Raw | bytes | str | None


def as_bytes(body: Body) -> bytes | Raw:
    if isinstance(body, bytes | Raw):
        return body
    if isinstance(body, str):
        return body.encode("utf-8", "replace")
    try:
        return msgspec.json.encode(body, enc_hook=_plain)
    except UnicodeEncodeError:
        return as_bytes(json.dumps(body, default=_plain, ensure_ascii=False))


def _plain(value: Any) -> Any:
    """What an SDK would send for one of its own objects. Its "not given" values are falsy."""
    if hasattr(type(value), "model_dump"):  # A mock has every attribute, but its class has not.
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    return repr(value) if value else None


def decode(data: bytes | Raw, kind: type[T], what: str) -> T:
    """Decode JSON, also with the NaNs and lone surrogates that msgspec refuses."""
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError:
            raise
        except ValueError:
            value = json.loads(bytes(data), parse_constant=lambda _: None)
            return msgspec.json.decode(as_bytes(json.dumps(value, ensure_ascii=False)), type=kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} has an unexpected shape: {error}") from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{what} is nested too deeply") from None


def read_request(body: Body) -> RequestBody:
    if isinstance(body, RequestBody):
        return body
    if not body:
        return RequestBody()
    return decode(as_bytes(body), RequestBody | None, "the request") or RequestBody()  # type: ignore[arg-type]


def joined(fields: Iterable[Raw]) -> bytes:
    """Undecoded fields as one key for a memo, made at C speed. No JSON holds a NUL byte."""
    return b"\0".join(fields)


def present(names: Iterable[str], fields: bytes) -> dict[str, bytes]:
    """The fields that were `joined`, by name, without the absent ones."""
    return {name: raw for name, raw in zip(names, fields.split(b"\0"), strict=True) if raw}


def dig(value: Any, *keys: str) -> Any:
    """The value under these keys, or None where the way ends early."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value
