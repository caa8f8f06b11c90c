"""Audio has its own rate or none, and a bill says what it leaves out."""

import json

import pytest
from click.testing import CliRunner
from pytest import approx

from coldspot.apis import exchange_call
from coldspot.capture.exchange import Exchange
from coldspot.cli import app
from tests.logs.samples import iso, save
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, exchanges

MARCH = 1_773_000_000
AUDIO = 0.1 * 2.5 + 0.9 * 32 + 0.02 * 10 + 0.08 * 64
"""gpt-audio: text at $2.50 and $10, audio at $32 and $64."""


def chat(model="gpt-audio"):
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 100_000}
    usage["prompt_tokens_details"] = {"cached_tokens": 0, "audio_tokens": 900_000}
    usage["completion_tokens_details"] = {"audio_tokens": 80_000}
    return {"model": model, "usage": usage}


def totals_of(tmp_path, *records):
    return coldspot_json("report", save(tmp_path / "log", *records))["totals"]


WHOLE = {"input_tokens": 1_000_000, "output_tokens": 100_000}
SPOKEN = {
    "a response": chat(),
    "a usage row": {"model": "gpt-audio", **chat()["usage"]},
    "a span": {
        "name": "chat",
        "context": {"trace_id": "1", "span_id": "2"},
        "attributes": {
            "llm.model_name": "gpt-audio",
            "llm.token_count.prompt": 1_000_000,
            "llm.token_count.prompt_details.audio": 900_000,
            "llm.token_count.completion": 100_000,
            "llm.token_count.completion_details.audio": 80_000,
        },
    },
    "LangSmith": {
        "id": "1",
        "run_type": "llm",
        "outputs": {
            "model": "gpt-audio",
            "usage_metadata": WHOLE
            | {
                "input_token_details": {"audio": 900_000},
                "output_token_details": {"audio": 80_000},
            },
        },
    },
    "Langfuse": {"id": "1", "traceId": "t", "type": "GENERATION", "model": "gpt-audio"}
    | {
        "startTime": iso(MARCH),
        "usageDetails": {"input": 100_000, "input_audio_tokens": 900_000}
        | {"output": 20_000, "output_audio_tokens": 80_000},
    },
    "an export": {
        "start_time": MARCH,
        "results": [
            WHOLE
            | {"model": "gpt-audio", "input_audio_tokens": 900_000, "output_audio_tokens": 80_000}
        ],
    },
}


@pytest.mark.parametrize("name", SPOKEN)
def test_audio_is_billed_at_its_own_rate(tmp_path, name):
    totals = totals_of(tmp_path, SPOKEN[name])

    assert totals["cost_usd"] == approx(AUDIO)
    assert (totals["uncached_input"], totals["output"]) == (1_000_000, 100_000)


def test_audio_with_no_rate_is_unpriced_until_the_hint_is_filled_in(tmp_path):
    log = save(tmp_path / "log", chat("gpt-4o-audio-preview-2024-12-17"))
    report = coldspot_json("report", log)
    [warning] = report["warnings"]
    hint = warning.partition("\n")[2].replace("input = ...", "input = 40").replace("...", "80")
    (tmp_path / "config").write_text(hint)

    priced = coldspot_json("report", log, "--config", tmp_path / "config")

    assert (report["totals"]["cost_usd"], report["totals"]["unpriced_calls"]) == (None, 1)
    assert priced["totals"]["cost_usd"] == approx(0.1 * 2.5 + 0.9 * 40 + 0.02 * 10 + 0.08 * 80)


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        # Text at $0.50 and, read, $0.05. Audio at twice that.
        ("gemini-3-flash-preview", 0.1 * 0.5 + 0.1 * 0.05 + 0.05 * 1 + 0.1 * 0.1),
        # One price for all input, which is $4 and $0.40 since the whole prompt is long.
        ("gemini-3.1-pro-preview", 0.15 * 4 + 0.2 * 0.4),
    ],
)
def test_geminis_audio_is_priced_read_or_not(tmp_path, model, usd):
    counts = {"promptTokenCount": 350_000, "cachedContentTokenCount": 200_000}
    counts["promptTokensDetails"] = [
        {"modality": "IMAGE", "tokenCount": 200_000},
        {"modality": "AUDIO", "tokenCount": 150_000},
    ]
    counts["cacheTokensDetails"] = [{"modality": "AUDIO", "tokenCount": 100_000}]
    line = {"timestamp": MARCH, "response": {"modelVersion": model, "usageMetadata": counts}}

    assert totals_of(tmp_path, line)["cost_usd"] == approx(usd)


def test_a_drawn_image_is_billed_at_its_own_rate(tmp_path):
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 1390}
    counts["candidatesTokensDetails"] = [{"modality": "IMAGE", "tokenCount": 1290}]
    reply = {"modelVersion": "gemini-2.5-flash-image", "usageMetadata": counts}

    assert totals_of(tmp_path, reply)["cost_usd"] == approx((300 + 100 * 2.5 + 1290 * 30) / 1e6)


USAGE = {"input_tokens": 9, "output_tokens": 1}
GROUNDED = [{"groundingMetadata": {"webSearchQueries": ["private words"]}}]


@pytest.mark.parametrize(
    ("reply", "has_fees"),
    [
        ({"usage": USAGE | {"server_tool_use": {"web_search_requests": 2}}}, True),
        ({"usage": USAGE | {"server_tool_use": {"web_search_requests": 0}}}, False),
        ({"usage": USAGE | {"server_tool_use": {"web_fetch_requests": 2}}}, False),
        ({"usage": USAGE, "output": [{"type": "file_search_call"}]}, True),
        ({"usage": USAGE, "output": [{"type": "tool_search_call"}]}, False),
        ({"usage": USAGE | {"num_sources_used": 4}}, True),
        ({"usage": USAGE, "model": "gpt-5-search-api"}, True),
        ({"usageMetadata": {"promptTokenCount": 9}, "candidates": GROUNDED}, True),
    ],
)
def test_a_fee_is_seen_also_in_what_the_recorder_keeps(reply, has_fees):
    exchange = Exchange("", {}, b"")
    exchange.response = json.dumps(reply).encode()

    assert exchange_call(None, reply).clues.has_fees == has_fees
    assert exchange_call(None, exchange.outline()).clues.has_fees == has_fees
    assert "private" not in str(exchange.outline())


@pytest.mark.parametrize(
    "command",
    [
        "report LOG",
        "report LOG --format markdown",
        "report LOG --format html",
        "fix LOG",
        "plan LOG",
        "compare LOG LOG",
        "compare LOG LOG --format markdown",
    ],
)
def test_a_bill_says_what_it_leaves_out_before_any_finding(tmp_path, command):
    searched = USAGE | {"server_tool_use": {"web_search_requests": 2}}
    others = [{"model": "claude-opus-5-5", "usage": searched}, {"model": "acme", "usage": USAGE}]
    log = save(tmp_path / "log", *exchanges(agent_loop(4, timestamp="system")), *others)

    shown = CliRunner().invoke(app, command.replace("LOG", str(log)).split()).stdout

    words = "leave out 1 unpriced call, and the fees for searches or other tools in 1 call."
    assert words in " ".join(shown.split()).partition("Quality risk")[0]
