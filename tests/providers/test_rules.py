import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldspot.apis import exchange_call
from coldspot.model.calls import Call, Route
from coldspot.providers import Catalog, Rules
from coldspot.providers.names import find_platform
from coldspot.providers.table import table

CATALOG = Catalog()


def rules(model, provider="", api=""):
    return CATALOG.rules(model, Route(provider, api))


@pytest.mark.parametrize(
    ("spelled", "model", "provider"),
    [
        ("Claude-Opus-5-5", "claude-opus-5-5", "anthropic"),
        ("claude-opus-5-5[1m]", "claude-opus-5-5", "anthropic"),
        ("anthropic/claude-opus-5.5", "claude-opus-5-5", "anthropic"),
        ("claude-sonnet-4-0", "claude-sonnet-4", "anthropic"),
        ("litellm_proxy/claude-sonnet-4-20250514", "claude-sonnet-4", "anthropic"),
        ("claude-3-7-sonnet-latest", "claude-3-7-sonnet", "anthropic"),
        ("openrouter/anthropic/claude-4.6-sonnet-20260217", "claude-sonnet-4-6", "openrouter"),
        ("anthropic.claude-opus-4-6-v1", "claude-opus-4-6", "bedrock"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1%3A0", "claude-haiku-4-5", "bedrock"),
        ("bedrock/converse/apac.amazon.nova-pro-v1:0:300k", "nova-pro", "bedrock"),
        (
            "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5",
            "claude-opus-5",
            "bedrock",
        ),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet", "vertex"),
        ("publishers/anthropic/models/claude-opus-5-5", "claude-opus-5-5", "vertex"),
        ("azure_ai/claude-opus-5-5", "claude-opus-5-5", "azure"),
        ("gpt-5.6", "gpt-5.6-sol", "openai"),
        ("openai/gpt-5-6-sol-2026-07-09", "gpt-5.6-sol", "openai"),
        ("gpt-5-2025-08-07", "gpt-5", "openai"),
        ("models/gemini-2.0-flash-001", "gemini-2.0-flash", "gemini"),
    ],
)
def test_every_id_of_a_model_has_one_name(spelled, model, provider):
    found = rules(spelled)
    assert (found.model, found.provider, found.known) == (model, provider, True)


@pytest.mark.parametrize(
    ("platform", "spellings"),
    {
        "anthropic": "Anthropic anthropic.messages api.anthropic.com",
        "bedrock": "aws.bedrock AWS amazon-bedrock bedrock_converse",
        "vertex": "vertex_ai gcp.vertex_ai google-vertex google_vertexai",
        "gemini": "gcp.gemini google google_genai gemini gcp.gen_ai google.generative-ai",
        "azure": "azure.ai.openai az.ai.openai Azure azure_openai microsoft-foundry",
        "openai": "OpenAI openai-codex openai.chat openai.responses chatgpt.com",
        "openrouter": "OpenRouter openrouter.ai",
        "xai": "xai x_ai x-ai",
        "mistral": "mistral_ai mistralai",
        "anthropic-proxy.example.com": "Anthropic-Proxy.example.com",
    }.items(),
)
def test_every_spelling_of_a_provider_gives_the_same_rules(platform, spellings):
    [found] = {rules("claude-opus-5-5", provider) for provider in spellings.split()}
    assert found.provider == platform


def test_calls_that_share_a_cache_get_one_object():
    named = Route("anthropic", "messages", scope="team", tier="batch")
    assert CATALOG.rules("claude-haiku-4-5-20251001", named) is rules("claude-haiku-4-5")


@pytest.mark.parametrize(
    ("minimum", "models"),
    {
        512: "claude-fable-5 claude-mythos-5-2 claude-opus-5 claude-sonnet-5-5 claude-haiku-5-5",
        1024: "claude-opus-4-8 claude-opus-4-1 claude-sonnet-5 claude-sonnet-4-6 gpt-5.6 gpt-4o",
        2048: "claude-opus-4-7 claude-mythos-preview claude-3-5-haiku gemini-2.5-pro gpt-5.5",
        4096: "claude-opus-4-6 claude-haiku-4-5 anthropic.claude-opus-4-7 gemini-4-argon",
        64: "mistral-large-2512",
    }.items(),
)
def test_minimums(minimum, models):
    assert {model: rules(model).minimum for model in models.split()} == dict.fromkeys(
        models.split(), minimum
    )


@pytest.mark.parametrize(
    ("model", "provider", "api", "cache", "short", "long"),
    [
        ("claude-opus-5-5", "openrouter", "chat", "markers", 300, 3600),
        ("claude-3-7-sonnet", "bedrock", "converse", "markers", 300, None),
        ("amazon.nova-pro-v1:0", "", "converse", "markers", 300, None),
        ("gpt-5.6", "openai", "responses", "markers", 1800, 43_200),
        ("gpt-5.6", "openai", "chat", "markers", 1800, None),
        ("gpt-6-sol", "bedrock", "responses", "markers", 1800, None),
        ("gpt-5.4", "openai", "chat", "automatic", 1800, None),
        ("gpt-5.4", "azure", "chat", "automatic", 300, 1800),
        ("gpt-4o", "", "chat", "automatic", 300, None),
        ("gpt-3.5-turbo", "", "chat", "none", 300, None),
    ],
)
def test_caches_and_lifetimes(model, provider, api, cache, short, long):
    found = rules(model, provider, api)
    assert (found.cache, found.short.seconds) == (cache, short)
    assert (found.long and found.long.seconds) == long
    assert found.implicit == (model in ("gpt-5.6", "gpt-6-sol"))


@pytest.mark.parametrize(
    ("model", "provider", "api", "cache"),
    [
        ("claude-opus-9", "", "chat", "markers"),
        ("gpt-7-nova", "", "chat", "markers"),
        ("gemini-9-pro", "", "chat", "automatic"),
        ("my-model", "", "messages", "markers"),
        ("my-model", "bedrock", "converse", "markers"),
        ("my-deployment", "azure", "chat", "automatic"),
        ("my-model", "llm.example.com", "chat", "automatic"),
        ("my-model", "api.z.ai", "messages", "automatic"),
        ("meta.llama3-70b-instruct-v1:0", "bedrock", "converse", "automatic"),
        ("", "", "", "automatic"),
    ],
)
def test_an_unknown_model_gets_its_familys_rules_or_its_apis(model, provider, api, cache):
    found = rules(model, provider, api)
    assert (found.known, found.cache) == (False, cache)


PLAIN = [{"role": "user", "content": "Hi"}]
MARKED = [
    {
        "role": "user",
        "content": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}],
    }
]
ALIBABA = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1/chat/completions"
MINIMAX = "https://api.minimax.io/anthropic/v1/messages"


@pytest.mark.parametrize(
    ("model", "url", "plain", "marked"),
    [
        ("qwen3.7-plus", ALIBABA, "automatic", "markers"),
        ("qwen3.6-35b", "http://localhost:8080/v1/chat/completions", "server", "server"),
        ("ollama/qwen3-coder", "", "server", "server"),
        ("MiniMax-M2.5", MINIMAX, "automatic", "markers"),
        ("MiniMax-M3", MINIMAX, "automatic", "automatic"),
        ("kimi-k3", "https://api.moonshot.ai/anthropic/v1/messages", "automatic", "automatic"),
        ("glm-5.3", "https://api.z.ai/api/anthropic/v1/messages", "automatic", "automatic"),
        (
            "openai/gpt-oss-120b",
            "https://api.groq.com/openai/v1/chat/completions",
            "automatic",
            "automatic",
        ),
        ("llama-3.3-70b", "https://api.groq.com/openai/v1/chat/completions", "none", "none"),
    ],
)
def test_an_open_models_cache_depends_on_its_host_and_its_markers(model, url, plain, marked):
    calls = [exchange_call({"model": model, "messages": m}, None, url=url) for m in (PLAIN, MARKED)]
    assert [CATALOG.rules_for(call).cache for call in calls] == [plain, marked]


def test_the_usage_alone_can_show_that_qwen_was_marked():
    details = {"cached_tokens": 5, "cache_type": "ephemeral"}
    reply = {"model": "qwen-max", "usage": {"prompt_tokens": 9, "prompt_tokens_details": details}}
    assert CATALOG.rules_for(exchange_call(None, reply)).cache == "markers"


@pytest.mark.parametrize(
    ("model", "host", "fields", "seconds"),
    [
        ("gpt-5.4", "api.openai.com", {}, 1800),
        ("gpt-5.4", "api.openai.com", {"prompt_cache_retention": "in_memory"}, 300),
        ("gpt-5.4", "api.openai.com", {"prompt_cache_retention": "24h"}, 1800),
        ("gpt-5.4", "a.openai.azure.com", {}, 300),
        ("gpt-5.4", "a.openai.azure.com", {"prompt_cache_retention": "24h"}, 1800),
        ("gpt-4o", "api.openai.com", {"prompt_cache_retention": "24h"}, 300),
        ("kimi-k3", "api.moonshot.ai", {}, 300),
        ("kimi-k3", "api.moonshot.ai", {"prompt_cache_options": {"ttl": "1h"}}, 3600),
    ],
)
def test_a_request_can_choose_an_automatic_caches_lifetime(model, host, fields, seconds):
    request = {"model": model, "messages": PLAIN, **fields}
    call = exchange_call(request, None, url=f"https://{host}/v1/chat/completions")
    settings = {setting.name: setting.value for setting in call.prompt.settings}
    lifetime = CATALOG.rules_for(call).automatic_lifetime(settings, call.prompt.automatic_long)
    assert lifetime.seconds == seconds


@pytest.mark.parametrize(
    ("provider", "api", "stripped"),
    [
        ("anthropic", "messages", True),
        ("", "messages", True),
        ("", "chat", False),
        ("bedrock", "messages", False),
        ("llm.example.com", "messages", False),
    ],
)
def test_only_the_claude_api_strips_the_billing_line(provider, api, stripped):
    assert rules("claude-opus-5-5", provider, api).strips_billing_line == stripped


@pytest.mark.parametrize(
    ("model", "strips", "binds"),
    [
        ("claude-haiku-4-5", True, False),
        ("claude-sonnet-4-5", True, False),
        ("claude-opus-4-5", False, False),
        ("claude-fable-5", False, False),
        ("claude-fable-5-1", False, True),
        ("claude-opus-5-6", False, True),
    ],
)
def test_thinking(model, strips, binds):
    assert (rules(model).strips_thinking, rules(model).binds_thinking) == (strips, binds)


def test_a_platform_changes_some_settings_and_keeps_the_rest():
    direct, bedrock = rules("claude-opus-5-5"), rules("claude-opus-5-5", "bedrock")
    assert (direct.settings["effort"], bedrock.settings["effort"]) == ("messages", "tools")
    assert direct.settings["tool_choice"] == bedrock.settings["tool_choice"] == "messages"
    assert (direct.root_marker, bedrock.root_marker) == (True, False)


@pytest.mark.parametrize(
    ("model", "effort"), [("claude-opus-5-5", "medium"), ("claude-opus-5", "high")]
)
def test_the_default_effort_is_spelled_as_a_request_is_read(model, effort):
    messages = [{"role": "user", "content": "Hi"}]
    request = {"model": model, "messages": messages, "output_config": {"effort": effort}}
    [setting] = exchange_call(request, None).prompt.settings
    assert rules(model).defaults[setting.name] == setting.value


def test_every_row_is_well_formed():
    data = table()
    families = {"", *(family.name for family in data.family)}
    platforms = {"gateway", *(platform.name for platform in data.platform)}
    for row in *data.rule, *data.price, *data.tier, *data.speed, *data.region, *data.peak:
        re.compile(row.models)
        assert set(row.family.split("|")) <= families
        assert set(row.platforms) <= platforms
    for platform in data.platform:
        assert find_platform(platform.name) is platform
    for row in data.rule:
        assert {*row.set, *row.unset} <= set(Rules.__struct_fields__)


def test_every_listed_model_has_rules_and_a_price():
    for model in table().shown:
        assert rules(model).known, model
        assert CATALOG.rates(Call("log", 1, model, Route()), 1), model


FRAGMENTS = ["claude-", "gpt-", "us.", "anthropic.", "arn:aws:bedrock:", "bedrock", *"/@:.-5%[( "]
NAMES = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=6).map("".join)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(NAMES, NAMES, st.sampled_from(["", "messages", "chat", "responses", "converse", "gemini"]))
def test_no_name_is_an_error(model, provider, api):
    found = CATALOG.rates(Call("log", 1, model, Route(provider, api)), 1)
    assert found is None or found.input > 0
    assert rules(model, provider, api).minimum > 0
    assert CATALOG.unpriced_hint(model).startswith("[models.")


def test_every_recorded_call_is_priced_and_under_the_right_kind_of_cache(shared_data):
    for path in (shared_data / "recordings").glob("*/*.jsonl"):
        for line in map(json.loads, path.read_text().splitlines()):
            call = exchange_call(line["request"], line["response"], url=line["url"])
            found, rates = CATALOG.rules(call.model, call.route), CATALOG.rates(call, 1)
            assert 0 < rates.read <= rates.input <= rates.write <= rates.write_long, call.model
            assert found.known or re.match("qwen|glm", found.model), call.model
            if call.usage.write and "gemini" not in call.model:
                assert found.cache == "markers", call.model
            if found.cache == "automatic" and call.route.provider in ("openai", "deepseek"):
                assert call.usage.read % found.step == 0, path.name
