"""Whichever log names a tier, a speed or a region, the call is priced on it."""

import json

import pytest

from coldspot.providers import Catalog
from tests.logs.samples import (
    NOON,
    Turn,
    anthropic_usage,
    atif,
    claude_event,
    inspect_ai,
    langfuse,
    langsmith,
    lines,
    litellm,
    plain_span,
    usage_row,
)

TURN = Turn(NOON, 10_000, 0, 500)
GPT, GPT_USD = "gpt-5.4", 0.0325  # $2.50 and $15 a million
OPUS, OPUS_USD = "claude-opus-5-5", 0.05  # $4 and $20
SONNET_USD = 0.025  # $2 and $10
EU = "eu.api.openai.com"
SERVED = {"service_tier": "flex", "usage": {"prompt_tokens": 10_000, "completion_tokens": 500}}


def row(**columns):
    return usage_row(TURN) | {"model": OPUS} | columns


def span(attributes):
    record = plain_span(TURN)
    record["attributes"] |= {"gen_ai.request.model": GPT} | attributes
    return record


def run(asked=None, details=None, **outputs):
    record = langsmith(TURN) | {"extra": {"invocation_params": {"service_tier": asked}}}
    record["outputs"] |= {"model": GPT} | outputs
    record["outputs"]["usage_metadata"]["input_token_details"] |= details or {}
    return record


def observation(**fields):
    return langfuse(TURN) | {"model": GPT} | fields


def having(record, *path, **fields):
    holder = record
    for step in path:
        holder = holder[step]
    holder.update(fields)
    return record


def totals(**fields):
    return having(anthropic_usage(TURN), "data", 0, "results", 0, **fields)


CASES = {
    "a row's speed": (row(speed="Fast"), 2 * OPUS_USD),
    "a row's tokens a second": (row(speed="41.5"), OPUS_USD),
    "a row's region": (row(inference_geo="us"), 1.1 * OPUS_USD),
    "a row of a batch": (row(batch=True), OPUS_USD / 2),
    "a batch's number": (row(batch=1), OPUS_USD),
    "a row's standard tier": (row(service_tier="standard_only"), OPUS_USD),
    "a row's blanks": (row(service_tier="N/A", inference_geo="NULL"), OPUS_USD),
    "a span's request": (span({"openai.request.service_tier": "flex"}), GPT_USD / 2),
    "a span's response": (span({"output.value": json.dumps(SERVED)}), GPT_USD / 2),
    "a span's host": (span({"server.address": EU}), 1.1 * GPT_USD),
    "a run's request": (run("flex"), GPT_USD / 2),
    "a run served otherwise": (run("priority", service_tier="default"), GPT_USD),
    "a run's counts": (run(details={"flex": 10_000}), GPT_USD / 2),
    "an observation": (observation(modelParameters={"service_tier": "flex"}), GPT_USD / 2),
    "an observation's counts": (
        observation(usageDetails={"input": 0, "input_flex": 10_000, "output_flex": 500}),
        GPT_USD / 2,
    ),
    "LiteLLM's upstream": (
        litellm(TURN) | {"model": GPT, "api_base": f"https://{EU}/v1"},
        1.1 * GPT_USD,
    ),
    "a step": (
        having(atif(TURN), "steps", 0, "metrics", extra={"inference_geo": "us"}),
        1.1 * SONNET_USD,
    ),
    "an evaluation in batches": (
        having(inspect_ai(TURN), "samples", 0, "events", 0, config={"batch": True}),
        SONNET_USD / 2,
    ),
    "an event's normal speed": (claude_event(TURN, speed="normal"), SONNET_USD),
    "an event's unknown speed": (claude_event(TURN, speed="warp"), None),
    "totals in no region": (totals(inference_geo="not_available"), SONNET_USD),
    "totals in an unknown region": (totals(inference_geo="mars"), None),
}


@pytest.mark.parametrize("name", CASES)
def test_the_terms_set_the_price(log_of, name):
    record, dollars = CASES[name]

    [call] = log_of(lines([record])).calls
    rates = Catalog().rates(call, call.usage.input)

    assert (rates and rates.cost(call.usage)) == pytest.approx(dollars)
