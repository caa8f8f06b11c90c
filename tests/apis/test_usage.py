import pytest

from coldspot.apis import read_usage
from coldspot.model.calls import InputError, Usage

CLAUDE = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
DETAILS = {"cached_tokens": 60, "cache_write_tokens": 30}
TWELVE_HOURS = {**DETAILS, "cache_write_tokens_details": {"ttl_12h_tokens": 20}}
CONVERSE = {"inputTokens": 10, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30}

SHAPES = {
    "Anthropic's cache is beside its input": (CLAUDE, Usage(10, 60, 30)),
    "one-hour writes are kept apart": (
        CLAUDE | {"cache_creation": {"ephemeral_1h_input_tokens": 20}},
        Usage(10, 60, 30, 20, lifetime_known=True),
    ),
    "a split with no long writes is still a split": (
        CLAUDE
        | {"cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 0}},
        Usage(10, 60, 30, lifetime_known=True),
    ),
    "one of zeros is not": (
        CLAUDE
        | {"cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0}},
        Usage(10, 60, 30),
    ),
    "Qwen has its own name for writes": (
        {
            "prompt_tokens": 100,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_creation_input_tokens": 30},
        },
        Usage(10, 60, 30),
    ),
    "Chat's is inside": (
        {"prompt_tokens": 100, "prompt_tokens_details": DETAILS},
        Usage(10, 60, 30),
    ),
    "so is that of Responses": (
        {"input_tokens": 100, "input_tokens_details": TWELVE_HOURS},
        Usage(10, 60, 30, 20, lifetime_known=True),
    ),
    "LiteLLM spells it twice": (
        {**CLAUDE, "prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}},
        Usage(10, 60, 30),
    ),
    "LiteLLM once left the writes out": ({**CLAUDE, "prompt_tokens": 70}, Usage(10, 60, 30)),
    "OpenRouter counts a new Gemini entry twice": (
        {"prompt_tokens": 70, "prompt_tokens_details": DETAILS | {"cache_write_tokens": 60}},
        Usage(10, 0, 60),
    ),
    "DeepSeek": ({"prompt_tokens": 70, "prompt_cache_hit_tokens": 60}, Usage(10, 60)),
    "xAI's reasoning is beside its output": (
        {
            "prompt_tokens": 10,
            "completion_tokens": 2,
            "completion_tokens_details": {"reasoning_tokens": 5},
            "total_tokens": 17,
        },
        Usage(10, output=7, cache_known=False),
    ),
    "Converse": (
        CONVERSE | {"cacheDetails": [{"ttl": "1h", "inputTokens": 20}]},
        Usage(10, 60, 30, 20, lifetime_known=True),
    ),
    "Gemini's reads are inside, and its thoughts beside": (
        {
            "promptTokenCount": 70,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 2,
            "thoughtsTokenCount": 5,
        },
        Usage(10, 60, output=7),
    ),
    "Gemini leaves zeros out": ({"prompt_token_count": 10}, Usage(10)),
    "a missing count is unknown": ({"input_tokens": 10}, Usage(10, cache_known=False)),
    "compaction is billed on top": (
        CLAUDE | {"iterations": [{"type": "compaction", **CLAUDE}, {"type": "message", **CLAUDE}]},
        Usage(20, 120, 60),
    ),
    "something else": ({"include": True}, None),
}


@pytest.mark.parametrize(("counts", "expected"), SHAPES.values(), ids=SHAPES)
def test_the_shape_tells_what_the_counts_include(counts, expected):
    assert read_usage(counts) == expected


@pytest.mark.parametrize(
    "counts",
    [
        *({"input_tokens": bad} for bad in (-1, 1.5, True, "many", [], 10**30, float("nan"))),
        {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 11}},
        {"promptTokenCount": 10, "cachedContentTokenCount": 11},
    ],
)
def test_impossible_counts_are_refused(counts):
    with pytest.raises(InputError):
        read_usage(counts)
