import json

import pytest
from pytest import approx

from coldspot.apis import NotACall, exchange_call
from coldspot.capture.exchange import Exchange
from coldspot.model.calls import Usage
from tests.support.command import coldspot_json

CLAUDE = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta"


def counts(output=0, **more):
    return {"input_tokens": 1000, "cache_read_input_tokens": 0, "output_tokens": output, **more}


def refusal(category, output=0):
    stop = {"stop_reason": "refusal", "stop_details": {"category": category, "explanation": "No."}}
    return {"model": "claude-opus-5-5", "usage": counts(output), **stop}


def fallback(category, output=0):
    """Opus 5.5 declines, and Opus 4.8 answers."""
    block = {"from": {"model": "claude-opus-5-5"}, "trigger": {"category": category}}
    passes = [
        counts(output, type="message", model="claude-opus-5-5"),
        counts(100, type="fallback_message", model="claude-opus-4-8"),
    ]
    content = [{"type": "fallback", **block}]
    return {"model": "claude-opus-4-8", "content": content, "usage": counts(100, iterations=passes)}


def new_cache(model):
    return {
        "name": "cachedContents/1",
        "model": f"models/{model}",
        "createTime": "2026-11-03T09:00:00.123456789Z",
        "expireTime": "2026-11-03T11:00:00.123456789Z",
        "usageMetadata": {"totalTokenCount": 1_000_000},
    }


@pytest.fixture
def recorded(tmp_path):
    """The report on a response, by way of the recorder's line and after one call that is free."""

    def report(url, response, headers=None):
        exchange = Exchange(url, {}, b"{}")
        exchange.answered(200, headers or {})
        exchange.ended(response if isinstance(response, bytes) else json.dumps(response).encode())
        free = {"model": "claude-opus-5-5", "usage": {"input_tokens": 0}}
        log = tmp_path / "calls.jsonl"
        log.write_bytes(json.dumps(free).encode() + b"\n" + b"".join(exchange.line(None)))
        return coldspot_json("report", log)

    return report


@pytest.mark.parametrize(
    ("response", "usd"),
    [
        (refusal("cyber"), 0),
        (refusal(None), 0),
        (refusal("bio"), 0.004),
        (refusal("cyber", output=100), 0.006),
        (fallback("cyber"), 0.0075),
        (fallback("bio"), 0.0115),
        (fallback("cyber", output=100), 0.0135),
    ],
)
def test_a_refusal_before_any_output_is_free_in_most_categories(recorded, response, usd):
    assert recorded(CLAUDE, response)["totals"]["cost_usd"] == approx(usd)


def test_a_billed_refusal_stays_billed_when_its_fallback_is_refused_for_free():
    reply = fallback("bio") | {"stop_reason": "refusal", "stop_details": {"category": "cyber"}}
    reply["usage"]["iterations"][1] |= {"input_tokens": 7, "output_tokens": 0}
    reply["usage"] |= {"input_tokens": 7, "output_tokens": 0}
    call = exchange_call(None, reply)
    assert call.usage == Usage(1000)
    assert call.clues.other_models == (("claude-opus-5-5", Usage(1000)),)


def test_a_stream_tells_of_its_refusal_too():
    events = [
        {"type": "message_start", "message": {"model": "m", "usage": counts()}},
        {"type": "message_delta", "delta": refusal("cyber"), "usage": {"output_tokens": 0}},
    ]
    with pytest.raises(NotACall):
        exchange_call(None, "".join(f"data: {json.dumps(event)}\n\n" for event in events))


@pytest.mark.parametrize(("long", "usd"), [("0", 0.003), ("1000", 0.006)])
def test_kimi_tells_the_lifetime_of_its_writes_in_headers(recorded, long, usd):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    report = recorded(
        "https://api.moonshot.ai/v1/chat/completions",
        {"model": "kimi-k3", "usage": usage},
        {"msh-usage-cache-write-tokens-1h": long},
    )
    assert report["totals"]["cost_usd"] == approx(usd)


@pytest.mark.parametrize("url", ["", f"{GEMINI}/interactions"])
def test_an_interaction_is_counted_and_not_read_as_openais(url):
    usage = {"input": 100, "cached": 60, "tool_use": 5, "output": 20, "thought": 30}
    reply = {"usage": {f"total_{name}_tokens": count for name, count in usage.items()}}
    call = exchange_call({"model": "gemini-3.5-flash", "input": "Hi"}, reply, url=url)
    assert (call.usage, call.prompt) == (Usage(45, 60, output=50), None)


def test_an_explicit_cache_costs_its_input_and_its_storage(recorded):
    totals = recorded(f"{GEMINI}/cachedContents", new_cache("gemini-3.8-flash"))["totals"]
    assert totals["cost_usd"] in (approx(0.75 + 2 * 0.5), approx(1.5 + 2 * 0.5))  # From 2027.
    assert totals["no_cache_usd"] == 0


def test_storage_with_no_known_price_is_unpriced(recorded):
    report = recorded(f"{GEMINI}/cachedContents", new_cache("gemini-3.5-flash"))
    assert report["totals"]["unpriced_calls"] == 1
    assert "storage = ..." in report["warnings"][0]


def test_many_unpriced_models_give_a_few_warnings_and_a_count(tmp_path):
    log = tmp_path / "calls.jsonl"
    for models, last in (5, "No price is known for m\\n4,"), (6, "1 more model, with 1 record"):
        lines = (json.dumps({"model": f"m\n{n}", "usage": counts()}) for n in range(models))
        log.write_text("\n".join(lines))
        assert last in coldspot_json("report", log)["warnings"][-1]
