"""Tiers, speeds and regions. Each factor is the vendor's, over the same call on standard terms."""

import pytest
from msgspec.structs import astuple
from pytest import approx

from coldspot.apis import exchange_call
from coldspot.model.calls import Call, Route
from coldspot.providers import Catalog
from coldspot.providers.config import load_config

CATALOG = Catalog()
DECEMBER = 1_796_893_200
USAGE = {"prompt_tokens": 10}


def call_to(model, url="", headers=None, **counts):
    call = exchange_call(None, {"model": model, "usage": USAGE | counts}, url=url, headers=headers)
    call.time = DECEMBER
    return call


def per_million(call, catalog=CATALOG):
    """Input, read and output."""
    rates = catalog.rates(call, 10)
    return rates and approx([1e6 * rate for rate in (rates.input, rates.read, rates.output)])


def vertex(region):
    return f"https://aiplatform.googleapis.com/v1/projects/p/locations/{region}/x:generateContent"


def bedrock(region, model):
    return f"https://bedrock-runtime.{region}.amazonaws.com/model/{model}/converse"


@pytest.mark.parametrize(
    ("model", "tier", "prices"),
    [
        ("gpt-6-astra", "ultrafast", [60, 6, 300]),
        ("gpt-6.2-sol", "ultrafast", [6, 0.3, 30]),
        ("gpt-6-astra", "fast", [20, 2, 100]),
        ("gemini-3.5-flash", "ON_DEMAND_PRIORITY", [2.7, 0.27, 16.2]),
        ("gemini-3.5-flash", "flex", [0.75, 0.075, 4.5]),
        ("gemini-3.1-pro-preview", "flex", [1, 0.2, 6]),
        ("us.amazon.nova-pro-v1:0", "flex", [0.4, 0.1, 1.6]),
        ("us.amazon.nova-pro-v1:0", "priority", [1.4, 0.35, 5.6]),
        ("mistral-large-latest", "batch", [0.35, 0.035, 1.05]),
    ],
)
def test_a_tier_has_its_published_rate(model, tier, prices):
    assert per_million(call_to(model, service_tier=tier)) == prices


@pytest.mark.parametrize(
    "tier", ["", "Default", "auto", "standard", "ON_DEMAND", "TRAFFIC_TYPE_UNSPECIFIED"]
)
def test_every_name_of_the_standard_tier_is_standard_in_any_log(tier):
    assert per_million(Call("log", 1, "gpt-4o", Route(tier=tier))) == [2.5, 1.25, 10]


def test_geminis_tier_may_be_in_a_header():
    call = call_to("gemini-3.5-flash", headers={"X-Gemini-Service-Tier": "priority"})
    assert per_million(call) == [2.7, 0.27, 16.2]


def test_the_tier_asked_for_counts_only_where_there_is_no_response():
    request = {"model": "gpt-5.4", "messages": [], "service_tier": "flex"}
    assert exchange_call(request, None).route.tier == "flex"
    assert exchange_call(request, {"usage": USAGE, "service_tier": "default"}).route.tier == ""


@pytest.mark.parametrize(
    ("model", "url", "prices"),
    [
        ("gpt-5.4", "https://eu.api.openai.com/v1/responses", [2.75, 0.275, 16.5]),
        ("gpt-5.2", "https://eu.api.openai.com/v1/responses", [1.75, 0.175, 14]),
        ("gpt-5.4", "https://mtls.api.openai.com/v1/responses", [2.5, 0.25, 15]),
        ("azure/eu/gpt-5.4", "", [2.75, 0.275, 16.5]),
        ("azure/us/gpt-6-astra", "", [11, 1.1, 55]),
        ("azure/eu/gpt-6-astra", "", [12, 1.2, 60]),
        ("grok-4.6", "https://us.api.x.ai/v1/chat/completions", [2.2, 0.55, 6.6]),
        ("gemini-3.5-flash", vertex("eu"), [1.65, 0.165, 9.9]),
        ("gemini-3.5-flash", vertex("us-central1"), [1.65, 0.165, 9.9]),
        ("gemini-3.5-flash", vertex("global"), [1.5, 0.15, 9]),
        ("gemini-2.5-flash", vertex("europe-west4"), [0.3, 0.03, 2.5]),
        ("us.xai.grok-4.6", "", [2.2, 0.55, 6.6]),
        ("eu.amazon.nova-pro-v1:0", "", [1.05, 0.2625, 4.2]),
        ("eu.amazon.nova-2-lite-v1:0", "", [0.429, 0.10725, 3.597]),
        ("", bedrock("us-east-1", "amazon.nova-pro-v1:0"), [0.8, 0.2, 3.2]),
        ("", bedrock("eu-west-1", "global.anthropic.claude-opus-5-5"), [4, 0.2, 20]),
        ("", bedrock("us-gov-west-1", "anthropic.claude-opus-5-5"), [4.8, 0.24, 24]),
        ("bedrock/us-gov-west-1/anthropic.claude-opus-5-5", "", [4.8, 0.24, 24]),
    ],
)
def test_a_region_has_its_published_rate(model, url, prices):
    assert per_million(call_to(model, url)) == prices


def test_a_trace_can_name_a_regional_host():
    call = Call("log", 1, "gpt-5.4", Route("eu.api.openai.com"))
    assert per_million(call) == [2.75, 0.275, 16.5]


@pytest.mark.parametrize(
    ("call", "prices"),
    [
        (call_to("gpt-5.6-sol", service_tier="ultrafast"), [10, 1, 60]),
        (call_to("qwen3.7-max", "https://dashscope.aliyuncs.com/v1/chat/completions"), [5, 1, 15]),
        (call_to("gpt-4o", service_tier="scale"), [5, 2.5, 20]),
        (call_to("gemini-3.5-flash", trafficType="PROVISIONED_THROUGHPUT"), [3, 0.3, 18]),
        (call_to("claude-opus-5-5", service_tier="priority"), [8, 0.4, 40]),
        (call_to("claude-sonnet-5-5", speed="fast"), [4, 0.2, 20]),
        (call_to("claude-opus-5-5", inference_geo="mars"), [8, 0.4, 40]),
        (call_to("", bedrock("eu-south-1", "amazon.nova-pro-v1:0")), [1.6, 0.4, 6.4]),
    ],
)
def test_terms_with_no_known_rate_are_unpriced_until_the_hint_is_filled_in(call, prices, tmp_path):
    assert per_million(call) is None
    config = tmp_path / "coldspot.toml"
    config.write_text(CATALOG.unpriced_hint(call.model, [call]).replace("...", "2"))
    assert per_million(call, Catalog(load_config(config))) == prices


def test_a_missing_read_price_is_a_discount_only_where_the_host_publishes_one():
    assert per_million(call_to("codestral-latest")) == [0.3, 0.03, 0.9]
    assert per_million(call_to("gpt-5-pro")) == [15, 15, 120]


@pytest.mark.parametrize("provider", ["mistral", "litellm", "openai", "llm.example.com"])
def test_a_gateway_gets_the_makers_price_with_its_corrections(provider):
    prices = [
        per_million(Call("log", 1, model, Route(provider), time=DECEMBER))
        for model in ("mistral-large-latest", "mistral/codestral-latest", "qwen3.7-max")
    ]
    assert prices[:2] == [[0.7, 0.07, 2.1], [0.3, 0.03, 0.9]]
    assert prices[2] == (None if provider == "mistral" else [2.5, 0.5, 7.5])


def test_markers_change_what_qwen_charges():
    marked = call_to("qwen3.7-max", prompt_tokens_details={"cache_type": "ephemeral"})
    plain = call_to("qwen3.7-max")
    assert per_million(plain) == [2.5, 0.5, 7.5]
    assert astuple(CATALOG.rates(marked, 10))[1:3] == approx((0.25e-6, 3.125e-6))


def test_a_batch_on_bedrock_has_no_cache():
    caches = [
        CATALOG.rules_for(Call("log", 1, "claude-opus-5-5", Route(host, tier="batch"))).cache
        for host in ("bedrock", "anthropic")
    ]
    assert caches == ["none", "markers"]


def test_gpt_takes_no_marker_on_converse():
    shapes = [Route("bedrock", api) for api in ("converse", "responses")]
    assert [CATALOG.rules("gpt-6-sol", route).takes_markers for route in shapes] == [False, True]


@pytest.mark.parametrize("model", ["a\nb", "claude-opus-5\n-5", "gpt-4o\r\nx"])
def test_a_line_break_in_a_models_name_leaves_it_unpriced(model):
    assert per_million(call_to(model)) is None
