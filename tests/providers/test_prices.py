"""Expected prices are the providers' published ones, in dollars per million tokens."""

import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from msgspec.structs import astuple
from pytest import approx

from coldspot.model.calls import Call, Clues, Route, Usage
from coldspot.providers import Catalog
from coldspot.providers.table import table

CATALOG = Catalog()


def rates(model, when="2026-12-24T12:00", tokens=5000, clues=None, **route):
    time = when and datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp()
    call = Call("log", 1, model, Route(**route), time=time, clues=clues or Clues())
    return CATALOG.rates(call, tokens)


def usd(*args, **kwargs):
    """Input, read, write, long write, output."""
    return approx([rate * 1e6 for rate in astuple(rates(*args, **kwargs))])


def times(factor, prices):
    return [factor * price for price in prices]


OPUS_5_5 = [4, 0.2, 5, 8, 20]
SONNET_4 = [3, 0.3, 3.75, 6, 15]
SOL = [5, 0.5, 6.25, 12.5, 30]
LIST_PRICES = {
    "claude-fable-5-2 claude-mythos-5-2": [8, 0.2, 10, 16, 40],
    "claude-fable-5-1 claude-mythos-5-1": [10, 0.25, 12.5, 20, 50],
    "claude-fable-5 claude-mythos-5 claude-mythos-preview": [10, 1, 12.5, 20, 50],
    "claude-opus-5-6 claude-opus-5-5": OPUS_5_5,
    "claude-opus-5 claude-opus-4-8 claude-opus-4-7 claude-opus-4-5": [5, 0.5, 6.25, 10, 25],
    "claude-opus-4-1 claude-opus-4-20250514": [15, 1.5, 18.75, 30, 75],
    "claude-sonnet-5-6 claude-sonnet-5-5": [2, 0.1, 2.5, 4, 10],
    "claude-sonnet-5": [2, 0.2, 2.5, 4, 10],
    "claude-sonnet-4-6 claude-sonnet-4-5 claude-sonnet-4-0": SONNET_4,
    "claude-haiku-5-5": [0.1, 0.01, 0.125, 0.2, 0.5],
    "claude-haiku-4-5": [1, 0.1, 1.25, 2, 5],
    "claude-3-5-haiku-20241022": [0.8, 0.08, 1, 1.6, 4],
    "us.anthropic.claude-mythos-preview": [27.5, 2.75, 34.375, 55, 137.5],
    "deepseek-v3.2": [0.28, 0.028, 0.28, 0.28, 0.42],
    "gpt-6.3-astra gpt-6.2-astra": [8, 0.4, 10, 20, 40],
    "gpt-6.2-sol gpt-6.1-sol": [2, 0.1, 2.5, 5, 10],
    "gpt-6-luna": [0.1, 0.01, 0.125, 0.25, 0.5],
    "gpt-5.6 gpt-5.6-sol": SOL,
    "gpt-5.5": [5, 0.5, 5, 5, 30],
    "gpt-5.2 gpt-5.3-codex": [1.75, 0.175, 1.75, 1.75, 14],
    "gpt-4.1 o3": [2, 0.5, 2, 2, 8],
    "gpt-4o gpt-4o-2024-11-20": [2.5, 1.25, 2.5, 2.5, 10],
    "gpt-4o-2024-05-13": [5, 5, 5, 5, 15],
    "gpt-5-pro": [15, 15, 15, 15, 120],
    "gemini-4-argon gemini-4-carbon": [4, 0.2, 4, 4, 20],
    "gemini-3.1-pro gemini-3.1-pro-preview": [2, 0.2, 2, 2, 12],
    "gemini-2.5-flash models/gemini-2.5-flash": [0.3, 0.03, 0.3, 0.3, 2.5],
    "grok-4.6 xai/grok-4.7": [2, 0.5, 2, 2, 6],
    "amazon.nova-lite-v1:0 us.amazon.nova-lite-v1:0": [0.06, 0.015, 0.06, 0.06, 0.24],
}


@pytest.mark.parametrize(("models", "prices"), LIST_PRICES.items())
def test_list_prices(models, prices):
    for model in models.split():
        assert usd(model) == prices, model


@pytest.mark.parametrize(
    ("model", "when", "prices"),
    [
        ("claude-sonnet-5-5", "2026-10-06T23:59", [2, 0.2, 2.5, 4, 10]),
        ("claude-sonnet-5-5", "2026-10-07T00:00", [2, 0.1, 2.5, 4, 10]),
        ("gpt-5.6-sol", "2026-08-20T23:59", SOL),
        ("gpt-5.6-sol", "2026-11-30T23:59", [4, 0.4, 5, 10, 20]),
        ("gpt-5.6-luna", "2026-07-29T12:00", [1, 0.1, 1.25, 2.5, 6]),
        ("gemini-4-argon", "2026-11-30T12:00", [2, 0.1, 2, 2, 10]),
        ("gemini-3.8-flash", "2027-01-01T00:00", [1.5, 0.15, 1.5, 1.5, 7.5]),
        ("claude-sonnet-5-5", None, [2, 0.1, 2.5, 4, 10]),
    ],
)
def test_a_call_is_priced_at_its_own_date(model, when, prices):
    assert usd(model, when) == prices


@pytest.mark.parametrize(
    ("when", "share"),
    [
        ("2026-12-24T00:59", 0.5),
        ("2026-12-24T01:00", 1),
        ("2026-12-24T04:00", 0.5),
        ("2026-12-24T09:59", 1),
        ("2026-12-26T02:00", 0.5),
        (None, 1),
    ],
)
def test_deepseek_costs_half_outside_weekday_peak_hours(when, share):
    assert usd("deepseek-v4-pro", when) == times(share, [1.32, 0.044, 1.32, 1.32, 3.96])


def test_deepseek_has_no_peak_before_peaks_began_nor_at_other_hosts():
    for when, provider in ("2026-08-03", "deepseek"), ("2026-12-24", "openrouter"):
        busy, quiet = (
            rates("deepseek/deepseek-v4-pro", f"{when}T{hour}:00", provider=provider)
            for hour in ("02", "12")
        )
        assert busy is not None
        assert busy == quiet


@pytest.mark.parametrize(
    ("model", "when", "limit", "above"),
    [
        ("claude-haiku-5-5", "2026-12-24", 100_000, [0.5, 0.05, 0.625, 1, 2.5]),
        ("claude-sonnet-4-5", "2026-02-01", 200_000, [6, 0.6, 7.5, 12, 22.5]),
        ("claude-opus-4-6", "2026-03-12", 200_000, [10, 1, 12.5, 20, 37.5]),
        ("claude-opus-4-6", "2026-03-13", 200_000, [5, 0.5, 6.25, 10, 25]),
        ("gpt-5.6-sol", "2026-12-24", 272_000, [10, 1, 12.5, 25, 45]),
        ("gemini-3.1-pro", "2026-12-24", 200_000, [4, 0.4, 4, 4, 18]),
    ],
)
def test_a_long_prompt_reprices_every_token_and_writes_too(model, when, limit, above):
    assert rates(model, when, limit) == rates(model, when, 0)
    assert usd(model, when, limit + 1) == above


def test_a_bucket_is_long_context_only_where_the_export_says():
    assert rates("claude-haiku-5-5", tokens=10**9, clues=Clues(bucket=True)).input == approx(0.1e-6)
    long = Clues(bucket=True, long_context=True)
    assert rates("claude-haiku-5-5", tokens=10, clues=long).input == approx(0.5e-6)


def test_each_write_is_billed_at_its_own_lifetime():
    usage = Usage(uncached=1000, read=20_000, write=10_000, write_long=4000, output=500)
    bill = 1000 * 4 + 20_000 * 0.2 + 6000 * 5 + 4000 * 8 + 500 * 20
    assert rates("claude-opus-5-5").cost(usage) == approx(bill / 1e6)


@pytest.mark.parametrize(
    ("model", "route", "factor"),
    [
        ("claude-opus-5-5", {"tier": "batch"}, 0.5),
        ("claude-opus-5-5", {"speed": "fast"}, 2),
        ("claude-opus-5-5", {"speed": "fast", "tier": "batch"}, 0.5),
        ("claude-opus-5-5", {"geo": "us"}, 1.1),
        ("claude-opus-5-5", {"geo": "us", "speed": "fast"}, 2.2),
        ("claude-opus-5-5", {"provider": "aws.bedrock"}, 1.1),
        ("claude-opus-5-5", {"provider": "vertex_ai"}, 1),
        ("claude-opus-5-5", {"provider": "vertex_ai", "geo": "europe-west1"}, 1.1),
        ("claude-opus-5-5", {"provider": "vertex_ai", "geo": "us"}, 1.1),
        ("claude-opus-5-5", {"provider": "llm.example.com"}, 1),
        ("anthropic/claude-opus-5.5", {"provider": "openrouter"}, 1),
        ("anthropic/claude-opus-5.5:batch", {"provider": "openrouter"}, 0.5),
        ("global.anthropic.claude-opus-5-5", {}, 1),
        ("anthropic.claude-opus-5-5", {}, 1.1),
        ("bedrock/converse/eu.anthropic.claude-opus-5-5", {"provider": "litellm"}, 1.1),
        ("us-gov.anthropic.claude-opus-5-5", {}, 1.2),
    ],
)
def test_modifiers_scale_every_price(model, route, factor):
    assert usd(model, **route) == times(factor, OPUS_5_5)


def test_modifiers_spare_the_models_that_predate_them():
    assert usd("us.anthropic.claude-sonnet-4-20250514-v1:0") == SONNET_4
    assert usd("claude-sonnet-4-5", geo="us") == SONNET_4
    assert rates("claude-opus-4-6", speed="fast") == rates("claude-opus-4-6")


@pytest.mark.parametrize("when", ["2026-08-01", "2026-12-24"])
@pytest.mark.parametrize(("tier", "factor"), [("batch", 0.5), ("flex", 0.5), ("priority", 2)])
def test_openai_tiers_hold_before_the_price_list_first_saw_them(when, tier, factor):
    assert usd("gpt-5.6-sol", when, tier=tier) == times(factor, SOL)


def test_regional_prices_of_other_families():
    assert usd("us.openai.gpt-5.6-sol") == times(1.1, SOL)
    assert usd("azure/eu/gpt-6.2-sol") == times(1.2, [2, 0.1, 2.5, 5, 10])
    assert rates("global.amazon.nova-2-lite-v1:0").input == approx(0.30e-6)
    assert rates("us.amazon.nova-2-lite-v1:0").input == approx(0.33e-6)


def test_only_the_gemini_api_bills_2_5_pro_as_flash():
    assert usd("gemini-2.5-pro", provider="gcp.gemini") == [0.75, 0.075, 0.75, 0.75, 3.75]
    assert usd("gemini-2.5-pro", provider="gcp.vertex_ai") == [1.25, 0.125, 1.25, 1.25, 10]


@pytest.mark.parametrize(
    "model",
    [
        "",
        "claude-opus-9",
        "claude-opus-4-55",
        "claude-sonnet-4-5-turbo",
        "us.anthropic.claude-haiku-9-v1:0",
        "gpt-5.9-foo",
        "gpt-5-nano-plus",
        "gemini-3.6-flash-ultra",
        "deepseek-v4-pro-max",
        "ollama/deepseek-r1",
        "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3",
    ],
)
@pytest.mark.parametrize("provider", ["", "openrouter", "bedrock", "vertex_ai", "azure"])
def test_no_model_gets_a_neighbours_price(model, provider):
    assert rates(model, provider=provider) is None


def test_an_open_model_has_its_hosts_price_and_not_its_makers():
    assert rates("somehost/deepseek-chat") is None
    assert rates("deepseek-chat", provider="groq") is None
    assert rates("deepseek-chat", provider="openai") == rates("deepseek-chat") is not None


def test_a_premium_of_unknown_size_leaves_the_call_unpriced():
    assert rates("claude-opus-5-6", speed="fast") is None


def test_nominal_rates_keep_the_familys_proportions():
    nominal = CATALOG.nominal(CATALOG.rules("claude-opus-9", Route()))
    assert [rate / nominal.input for rate in astuple(nominal)][1:4] == approx([0.1, 1.25, 2])


def test_an_absurd_time_still_gets_a_price():
    for time in -1e18, 1e18:
        assert CATALOG.rates(Call("log", 1, "gpt-4o", Route(), time=time), 1).input == 2.5e-6


def test_our_rows_agree_with_genai_prices_where_both_have_the_model():
    moment, compared = datetime(2026, 12, 24, tzinfo=UTC), 0
    usage = genai_prices.Usage(
        input_tokens=7000, cache_read_tokens=2000, cache_write_tokens=4000, output_tokens=300
    )
    for model in table().shown:
        if model.startswith("claude") and not model.endswith("5-6"):
            theirs = genai_prices.calc_price(usage, model, genai_request_timestamp=moment)
            ours = rates(model).cost(Usage(1000, 2000, 4000, 0, 300))
            assert ours == approx(float(theirs.total_price)), model
            compared += 1
    assert compared > 5


def test_a_claude_log_never_pays_for_importing_the_price_list():
    script = (
        "import sys; from coldspot.model.calls import Call, Route;"
        "from coldspot.providers import Catalog;"
        "assert Catalog().rates(Call('', 1, 'claude-opus-5-5', Route()), 1);"
        "assert 'genai_prices' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_used_catalog_can_be_sent_to_a_worker():
    call = Call("log", 1, "gpt-5.6", Route())
    before = CATALOG.rates(call, 1)
    assert pickle.loads(pickle.dumps(CATALOG)).rates(call, 1) == before


def test_prices_equal_what_openrouter_charged(shared_data):
    compared = 0
    for path in (shared_data / "recordings" / "openrouter").glob("*.jsonl"):
        for line in map(json.loads, path.read_text().splitlines()):
            usage, model = line["response"]["usage"], line["response"]["model"]
            details = usage.get("prompt_tokens_details", {})
            read, write = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
            # The Qwen upstreams differ in price, and a Gemini write includes storage.
            if "cost" not in usage or not details or "qwen" in model or ("gem" in model and write):
                continue
            total = usage["prompt_tokens"]
            billed = Usage(total - read - write, read, write, 0, usage["completion_tokens"])
            cost = rates(model, tokens=total, provider="openrouter").cost(billed)
            assert cost == approx(usage["cost"]), path.name
            compared += 1
    assert compared >= 10
