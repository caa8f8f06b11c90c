import json
import struct
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldspot.apis import NotACall, exchange_call, follow_chains
from coldspot.model.calls import InputError, Usage

HELLO = {"model": "asked", "messages": [{"role": "user", "content": "hi"}]}
COUNTS = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
EVENTS = [
    {"type": "message_start", "message": {"id": "m1", "usage": COUNTS | {"output_tokens": 1}}},
    {"type": "content_block_delta", "delta": {"text": '"usage": {'}},
    {"type": "message_delta", "usage": COUNTS | {"output_tokens": 5}},
    {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 9}},
]


def sse(events, end="\n"):
    return "".join(f"event: e{end}data: {json.dumps(event)}{end}{end}" for event in events)


def frames(events):
    payloads = [json.dumps(event).encode() for event in events]
    return b"".join(struct.pack(">III", len(p) + 19, 3, 0) + b"hdr" + p + b"crc!" for p in payloads)


@pytest.mark.parametrize(
    "stream",
    [
        sse(EVENTS),
        ": ping\r\n\r\n" + sse(EVENTS, "\r\n") + "data: [DONE]",
        sse(EVENTS) + 'data: {"usage": {"output_tokens": 99}',
        json.dumps(EVENTS),
        frames({"bytes": b64encode(json.dumps(event).encode()).decode()} for event in EVENTS),
    ],
    ids=["SSE", "CRLF", "cut off", "array", "AWS"],
)
def test_a_streams_counts_are_overwritten_and_never_summed(stream):
    call = exchange_call(HELLO, stream)
    assert (call.id, call.usage) == ("m1", Usage(10, 60, 30, output=9))


@pytest.mark.parametrize(
    "stream",
    [
        sse([{"usage": None}, {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}]),
        sse([{}, {"response": {"usage": {"input_tokens": 7, "output_tokens": 2}}}]),
        sse({"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": n}} for n in (1, 2)),
        frames([{"role": "assistant"}, {"usage": {"inputTokens": 7, "outputTokens": 2}}]),
    ],
)
def test_every_apis_stream_is_read(stream):
    usage = exchange_call(None, stream).usage
    assert (usage.input, usage.output) == (7, 2)


PROFILE = "arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.anthropic.claude-x"


@pytest.mark.parametrize(
    ("url", "provider", "api", "model", "scope"),
    [
        ("", "", "chat", "asked", ""),
        ("http://127.0.0.1:8080/v1/messages", "", "messages", "asked", ""),
        ("https://me:key@llm.example/chat/completions?key=key", "llm.example", "chat", "asked", ""),
        (
            "https://res.openai.azure.com/openai/deployments/prod/chat/completions",
            *("azure", "chat", "prod", "res/prod"),
        ),
        (
            f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{PROFILE}/converse-stream",
            *("bedrock", "converse"),
            *("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-x", "us-east-1"),
        ),
        (
            "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"
            "/publishers/anthropic/models/claude-x@1:streamRawPredict",
            *("vertex", "messages", "claude-x@1", ""),
        ),
    ],
)
def test_the_url_tells_where_a_call_went(url, provider, api, model, scope):
    call = exchange_call(HELLO, None, url=url)
    assert (call.route.provider, call.route.api) == (provider, api)
    assert (call.model, call.route.scope) == (model, scope)


def test_the_response_tells_the_terms():
    counts = COUNTS | {"service_tier": "batch", "speed": "fast", "inference_geo": "us"}
    headers = {"Anthropic-Workspace-Id": "w1"}
    route = exchange_call(HELLO, {"usage": counts}, headers=headers).route
    assert (route.tier, route.speed, route.geo, route.scope) == ("batch", "fast", "us", "w1")
    assert exchange_call(HELLO | {"speed": "fast"}, {"usage": COUNTS}).route.speed == ""


def test_the_response_gives_clues():
    passes = [{"type": "message", **COUNTS}, {"type": "advisor_message", "model": "big", **COUNTS}]
    response = {
        "usage": COUNTS | {"iterations": passes},
        "diagnostics": {"cache_miss_reason": {"type": "tools_changed"}},
        "context_management": {"applied_edits": [{"type": "clear_thinking_20251015"}]},
    }
    clues = exchange_call(HELLO, response).clues
    assert (clues.miss_reason, clues.compacted, clues.summed) == ("tools_changed", True, True)
    assert clues.other_models == (("big", Usage(10, 60, 30)),)


def test_only_a_response_or_a_status_shows_that_a_request_was_accepted():
    assert not exchange_call(HELLO, None).accepted
    assert exchange_call(HELLO, None, accepted=True).accepted
    assert exchange_call(HELLO, {"id": "a stream without usage"}).accepted
    assert exchange_call(HELLO, {"usage": COUNTS}).accepted


@pytest.mark.parametrize(("ttl", "long"), [("1h", 30), ("5m", 0)])
def test_where_the_usage_names_no_lifetime_the_markers_do(ttl, long):
    usage = {"prompt_tokens": 40, "prompt_tokens_details": {"cache_write_tokens": 30}}
    call = exchange_call(HELLO | {"cache_control": {"ttl": ttl}}, {"usage": usage})
    assert (call.usage.write_long, call.usage.lifetime_known) == (long, False)


@pytest.mark.parametrize(
    ("url", "response"),
    [
        ("https://api.anthropic.com/v1/messages/count_tokens", {"input_tokens": 5}),
        ("", {"object": "list", "usage": {"prompt_tokens": 5}}),
        ("", sse([{"type": "error", "error": {"type": "overloaded_error"}}])),
    ],
)
def test_what_generates_nothing_is_no_call(url, response):
    with pytest.raises(NotACall):
        exchange_call(HELLO, response, url=url)


def turn(name, follows, **fields):
    request = {"input": f"ask {name}", "previous_response_id": follows, **fields}
    return exchange_call(request, {"id": name})


def test_a_chain_is_rebuilt_in_any_order_without_its_instructions():
    calls = [
        turn("c", "b", instructions="new"),
        turn("a", None, instructions="old"),
        turn("b", "a"),
    ]
    follow_chains(calls)
    last = calls[0].prompt
    texts = [block.text for part in last.parts for block in part.blocks]
    assert texts == ["new", "ask a", "[response a]", "ask b", "[response b]", "ask c"]
    assert (last.path(5), last.faithful) == ("input[0]", True)


def test_a_chain_with_no_start_is_not_faithful():
    calls = [turn("b", "lost"), turn("c", "b"), turn("x", "y"), turn("y", "x")]
    follow_chains(calls)
    assert [call.prompt.faithful for call in calls] == [False] * 4


KEYS = """model messages input contents system tools toolConfig role content parts type text usage
tool_choice thinking betas thread input_tokens prompt_tokens iterations cache_control bytes id
created output function tool_calls server_tool_use input_transformations generationConfig"""
WORDS = st.sampled_from(KEYS.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
BODIES = st.dictionaries(WORDS, VALUES, max_size=3)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(BODIES, BODIES)
def test_any_json_gives_a_call_or_an_input_error(request, response):
    try:
        call = exchange_call(HELLO | request, {"usage": COUNTS} | response)
    except InputError:
        return
    assert isinstance(call.model, str)
    assert call.prompt or call.usage
