import json

import pytest

from tests.support.spans import batch, chat, counts, read_lines, span

ANTHROPIC = {
    "input_tokens": 5000,
    "output_tokens": 1,
    "cache_read_input_tokens": 3000,
    "cache_creation_input_tokens": 500,
    "cache_creation": {"ephemeral_1h_input_tokens": 500},
}
CONVENTIONS = {
    "GenAI": {
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 8500,
        "gen_ai.usage.output_tokens": 70,
        "gen_ai.usage.cache_read.input_tokens": 3000,
        "gen_ai.usage.cache_write.input_tokens": 500,
    },
    "OpenLLMetry": {
        "llm.request.type": "chat",
        "gen_ai.response.model": "m",
        "gen_ai.usage.prompt_tokens": 8500.0,
        "gen_ai.usage.completion_tokens": "70",
        "gen_ai.usage.cache_read_input_tokens": 3000,
        "gen_ai.usage.cache_creation_input_tokens": 500,
    },
    "OpenInference": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "m",
        "llm.token_count.prompt": 8500,
        "llm.token_count.completion": 70,
        "llm.token_count.prompt_details.cache_read": 3000,
        "llm.token_count.prompt_details.cache_write": 500,
    },
    "Vercel 6": {
        "ai.operationId": "ai.streamText.doStream",
        "ai.model.id": "m",
        "ai.usage.inputTokens": 8500,
        "ai.usage.outputTokens": 70,
        "ai.usage.inputTokenDetails.cacheReadTokens": 3000,
        "ai.usage.inputTokenDetails.cacheWriteTokens": 500,
    },
    "Vercel 5": {
        "ai.operationId": "ai.streamText.doStream",
        "ai.request.headers.user-agent": "ai/5.0.80",
        "ai.model.provider": "anthropic.messages",
        "ai.model.id": "m",
        "ai.usage.inputTokens": 5000,
        "ai.usage.outputTokens": 70,
        "ai.usage.cachedInputTokens": 3000,
        "ai.response.providerMetadata": '{"anthropic": {"cacheCreationInputTokens": 500}}',
    },
    "Vercel 4": {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.model.id": "m",
        "ai.usage.promptTokens": 5000,
        "ai.usage.completionTokens": 70,
        "ai.response.providerMetadata": json.dumps(
            {"anthropic": {"cacheCreationInputTokens": 500, "cacheReadInputTokens": 3000}}
        ),
    },
    "early Strands, whose total shows an exclusive input": {
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 5000,
        "gen_ai.usage.output_tokens": 70,
        "gen_ai.usage.total_tokens": 8570,
        "gen_ai.usage.cache_read_input_tokens": 3000,
        "gen_ai.usage.cache_write_input_tokens": 500,
    },
    "home-made": {
        "model": "m",
        "input_tokens": 8500,
        "output_tokens": 70,
        "uncached_tokens": 5000,
        "cached_tokens_cost": 0.1,
        "app.cached_input_tokens": 3000,
        "app.cacheCreationTokens": 500,
    },
    "early Logfire": {
        "request_data": json.dumps({"model": "m"}),
        "response_data": json.dumps({"usage": ANTHROPIC | {"output_tokens": 70}}),
    },
    "Logfire": {
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 5000,
        "gen_ai.usage.output_tokens": 70,
        "gen_ai.usage.raw": json.dumps(ANTHROPIC),
    },
}


@pytest.mark.parametrize("attributes", CONVENTIONS.values(), ids=CONVENTIONS)
def test_every_convention_gives_the_same_exclusive_counts(tmp_path, attributes):
    log = read_lines(tmp_path, batch(span(attributes)))

    assert counts(log) == [(5000, 3000, 500, 70)]
    assert log.calls[0].model == "m"


def test_the_providers_own_usage_tells_the_lifetime(tmp_path):
    response = json.dumps({"id": "msg_1", "usage": ANTHROPIC})
    [call] = read_lines(tmp_path, batch(chat(8500, more={"output.value": response}))).calls

    assert (call.id, call.usage.write_long) == ("msg_1", 500)


@pytest.mark.parametrize(
    ("scope", "version", "uncached"),
    [
        ("opentelemetry.instrumentation.bedrock", "0.62.4", 5000),
        ("opentelemetry.instrumentation.anthropic", "0.62.4", 2000),
        ("logfire.anthropic", "4.30.1", 5000),
        ("logfire.anthropic", "4.31.0", 2000),
    ],
)
def test_known_emitters_settle_counts_that_could_be_either(tmp_path, scope, version, uncached):
    log = read_lines(tmp_path, batch(chat(5000, read=3000), scope=scope, version=version))

    assert counts(log) == [(uncached, 3000, 0, 200)]


def test_geminis_read_and_thinking_are_taken_from_adks_response(tmp_path):
    usage = {
        "prompt_token_count": 5000,
        "cached_content_token_count": 4000,
        "total_token_count": 5300,
    }
    more = {
        "gen_ai.provider.name": "gcp.vertex.agent",
        "gcp.vertex.agent.llm_response": json.dumps({"usage_metadata": usage}),
    }
    log = read_lines(tmp_path, batch(chat(5000, 200, more=more)))

    assert counts(log) == [(1000, 4000, 0, 300)]
    assert log.calls[0].route.provider == ""


def test_labels_come_from_the_resource_and_the_span(tmp_path):
    more = {"tag.tags": ["a", "b"], "traceloop.association.properties.customer": "acme"}
    more["ai.telemetry.metadata.apiKey"] = "sk-not-a-label"
    resource = {"service.name": "shop", "deployment.environment.name": "prod", "session.id": "s1"}

    [call] = read_lines(tmp_path, batch(chat(more=more), resource=resource)).calls

    assert call.session == "s1"
    assert call.labels == {
        "service": "shop",
        "environment": "prod",
        "tag": "a,b",
        "customer": "acme",
    }
