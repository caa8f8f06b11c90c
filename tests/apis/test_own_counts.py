"""A response that has counts under any known name has usage, whole, streamed or recorded."""

import json

import pytest

from coldspot.apis import NotACall, exchange_call
from coldspot.capture.exchange import Exchange
from coldspot.logs import read
from coldspot.model.calls import Usage
from tests.logs.samples import lines, save

REQUEST = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
HIT = Usage(100, 900, output=12)
TIMINGS = {"cache_n": 900, "prompt_n": 100, "prompt_ms": 81.5, "predicted_n": 12}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 12}
OLLAMA = {"model": "m", "done": True, "prompt_eval_count": 1000, "eval_count": 12}
SAID = {"message": {"role": "assistant", "content": "PRIVATE"}}
REPLIES = {
    "llama.cpp": ({"timings": TIMINGS}, HIT),
    "llama.cpp, a miss": ({"timings": TIMINGS | {"cache_n": 0}}, Usage(100, output=12)),
    "llama.cpp, earlier": ({"usage": CHAT, "timings": {"prompt_n": 100, "predicted_n": 12}}, HIT),
    "Ollama": (OLLAMA | SAID | {"prompt_eval_cached_count": 900}, HIT),
    "Ollama, a miss": (OLLAMA | SAID | {"prompt_eval_cached_count": 0}, Usage(1000, output=12)),
    "Ollama, earlier": (OLLAMA | SAID, Usage(1000, output=12, cache_known=False)),
    "Ollama's generate": (OLLAMA | {"response": "PRIVATE", "prompt_eval_cached_count": 900}, HIT),
    "vLLM": (
        {
            "usage": CHAT
            | {"prompt_tokens_details": {"cached_tokens": 900, "created_cache_tokens": 96}}
        },
        Usage(4, 900, 96, output=12),
    ),
    "vLLM, with no flag": (
        {"usage": CHAT | {"prompt_tokens_details": None}},
        Usage(1000, output=12, cache_known=False),
    ),
    "SGLang": ({"meta_info": CHAT | {"cached_tokens": 900}}, HIT),
    "Groq": ({"x_groq": {"usage": CHAT | {"prompt_tokens_details": {"cached_tokens": 900}}}}, HIT),
    "Moonshot": ({"choices": [{"delta": {}, "usage": CHAT | {"cached_tokens": 900}}]}, HIT),
    "an SDK's camel case": (
        {"usage": {"promptTokens": 1000, "completionTokens": 12, "numCachedTokens": 900}},
        HIT,
    ),
}
FIRST = {"id": "1", "model": "m", "usage": None}
FORMS = {
    "whole": json.dumps,
    "events": lambda last: "".join(f"data: {json.dumps(e)}\n\n" for e in (FIRST, FIRST, last)),
    "lines": lambda last: lines([FIRST, FIRST, last]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", REPLIES)
def test_the_counts_are_read_and_the_recorder_keeps_them(name, form):
    reply, usage = REPLIES[name]
    exchange = Exchange("", {}, b"")
    exchange.response = FORMS[form](reply).encode()

    assert exchange_call(REQUEST, exchange.response).usage == usage
    assert exchange_call(REQUEST, exchange.outline()).usage == usage
    assert "PRIVATE" not in str(exchange.outline())


@pytest.mark.parametrize("name", ["llama.cpp", "Ollama", "Ollama's generate"])
def test_a_bare_response_is_a_call(tmp_path, name):
    assert read([save(tmp_path / "log", REPLIES[name][0])]).calls[0].usage == HIT


def test_a_web_apps_own_route_is_not_taken_for_ollama():
    url = "https://shop.example/api/chat"

    assert exchange_call(REQUEST, REPLIES["Ollama"][0], url=url).usage == HIT
    with pytest.raises(NotACall):
        exchange_call(REQUEST, 'data: {"type": "start"}\n\n', url=url)
    with pytest.raises(NotACall):
        exchange_call({"messages": REQUEST["messages"]}, None, url=url)
