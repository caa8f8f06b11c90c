import random
from functools import partial

import pytest

from coldspot import analyze
from coldspot.apis import exchange_call
from coldspot.apis.recount import recount

GATEWAY = "https://gateway.example/v1/messages"


def calls_with(rows, url=GATEWAY):
    """Each row has a prompt's true tokens, then `input_tokens` and the read as reported."""
    return [
        exchange_call(
            {"model": "m", "messages": [{"role": "user", "content": "word" * size}]},
            {"usage": {"input_tokens": told, "cache_read_input_tokens": read}},
            url=url,
        )
        for size, told, read in rows
    ]


TWICE = [(1000, 1000, 0), (1500, 1500, 990), (2000, 2000, 1490), (2500, 2500, 1990)]


def test_reads_that_the_input_holds_too_are_counted_once():
    calls = calls_with(TWICE)
    assert len(recount(calls)) == 1
    assert [call.usage.input for call in calls] == [1000, 1500, 2000, 2500]


@pytest.mark.parametrize(
    ("rows", "url"),
    [
        pytest.param(TWICE, "https://api.anthropic.com/v1/messages", id="Anthropic itself"),
        pytest.param(TWICE[:3], GATEWAY, id="two sizes of read"),
        pytest.param([*TWICE, (3000, 510, 2490)], GATEWAY, id="a read above the input"),
        pytest.param([(n, n - 500, 500) for n in (1000, 3000, 9000)], GATEWAY, id="long tails"),
        pytest.param([(3 * n, 2 * n, n) for n in (500, 900, 2000)], GATEWAY, id="either fits"),
        pytest.param([(n, n, 800) for n in (1000, 3000, 9000)], GATEWAY, id="a hidden prefix"),
    ],
)
def test_counts_stand_unless_the_sizes_contradict_them(rows, url):
    calls = calls_with(rows, url)
    assert recount(calls) == []
    assert [call.usage.uncached for call in calls] == [told for _, told, _ in rows]


@pytest.mark.parametrize(("noise", "is_corrected"), [(100, True), (250, False)])
def test_the_other_reading_must_fit_far_better(noise, is_corrected):
    rows = [(1000, 1000 + noise, 0), *TWICE[1:]]
    assert bool(recount(calls_with(rows))) == is_corrected


def text(seed, tokens):
    return f"{seed:04}" * tokens


def messages_shape(system, turns, uncached, read, write):
    usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    blocks = [[{"type": "text", "text": each}] for each in (system, *turns)]
    blocks[-1 if len(turns) > 1 else 0][0]["cache_control"] = {"type": "ephemeral"}
    request = {
        "system": blocks[0],
        "messages": [{"role": "user", "content": b} for b in blocks[1:]],
    }
    return request, {"usage": usage | {"input_tokens": uncached}}, GATEWAY


def chat_shape(system, turns, uncached, read, write):
    usage = {"prompt_tokens": uncached + read + write}
    usage["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": write}
    request = {"messages": [{"role": "user", "content": each} for each in (system, *turns)]}
    return request, {"usage": usage}, "https://gateway.example/v1/chat/completions"


def responses_shape(system, turns, uncached, read, write):
    usage = {"input_tokens": uncached + read + write}
    usage["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": write}
    request = {"instructions": system, "input": [{"role": "user", "content": t} for t in turns]}
    return request, {"usage": usage}, "https://gateway.example/v1/responses"


def converse_shape(system, turns, uncached, read, write, action="converse-stream"):
    usage = {"inputTokens": uncached, "cacheReadInputTokens": read, "cacheWriteInputTokens": write}
    messages = [{"role": "user", "content": [{"text": each}]} for each in turns]
    url = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/m/{action}"
    return {"system": [{"text": system}], "messages": messages}, {"usage": usage}, url


def gemini_shape(system, turns, uncached, read, write):
    usage = {"promptTokenCount": uncached + read + write, "cachedContentTokenCount": read}
    request = {"contents": [{"role": "user", "parts": [{"text": t}]} for t in (system, *turns)]}
    return request, {"usageMetadata": usage}, "https://gateway.example/models/m:generateContent"


SHAPES = [messages_shape, chat_shape, responses_shape, converse_shape, gemini_shape]
FAULTS = {
    "none": lambda uncached, read, write: (uncached, read, write),
    "both": lambda uncached, read, write: (uncached + read + write, read, write),
    "reads": lambda uncached, read, write: (uncached + read, read, write),
    "writes": lambda uncached, read, write: (uncached + write, read, write),
    "reads as writes": lambda uncached, read, write: (uncached, read, read + write),
}


def conversation(seed, writes=True):
    """Each call's texts and true counts. A turn's tokens are up to 15% off its size."""
    chance = random.Random(seed)
    system, turns, held = text(seed, 3000), [text(1, 10)], 0
    whole = 3010
    for turn in range(2, 10):
        size = chance.randrange(200, 900)
        turns = [*turns, text(turn, size)]
        whole += round(size * chance.uniform(0.85, 1.15))
        yield system, turns, (3, held, whole - held) if writes else (whole - held + 3, held, 0)
        held = whole


def recounted(shape, rows, fault):
    exchanges = [shape(system, turns, *FAULTS[fault](*counts)) for system, turns, counts in rows]
    calls = [exchange_call(request, reply, url=url) for request, reply, url in exchanges]
    return calls, recount(calls)


def counts_of(calls):
    return [(call.usage.uncached, call.usage.read, call.usage.write) for call in calls]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_any_doubling_is_undone_in_every_shape(shape, fault):
    for seed in range(10):
        writes = shape is not gemini_shape
        rows = list(conversation(seed, writes))
        if writes or "writes" not in fault:
            calls, warnings = recounted(shape, rows, fault)

            assert counts_of(calls) == [counts for _, _, counts in rows]
            assert len(warnings) == (fault != "none")


@pytest.mark.parametrize("shape", SHAPES)
def test_a_constant_read_is_doubled_if_the_rest_is_too_short_for_its_count(shape):
    rows = [(text(0, 3000), [text(n, 20 + n)], (20 + n, 3000, 0)) for n in range(1, 9)]

    calls, _ = recounted(shape, rows, "reads")

    assert counts_of(calls) == [counts for _, _, counts in rows]


@pytest.mark.parametrize("shape", SHAPES)
def test_dense_documents_behind_a_cached_prompt_are_left_alone(shape):
    for seed in range(40):
        chance = random.Random(seed)
        density, prompts = chance.uniform(0.7, 4), chance.choice([1, 5])
        sizes = [(1000 + 300 * (n % prompts), chance.randrange(2500, 3000)) for n in range(20)]
        rows = [
            (text(0, system), [text(n, size)], (round(size * density), system * (n >= prompts), 0))
            for n, (system, size) in enumerate(sizes)
        ]

        assert recounted(shape, rows, "none")[1] == [], seed


def test_streams_are_judged_apart():
    rows = list(conversation(1))
    plain, _ = recounted(partial(converse_shape, action="converse"), rows, "none")
    streamed = [converse_shape(system, turns, *FAULTS["both"](*n)) for system, turns, n in rows]
    calls = plain + [exchange_call(request, reply, url=url) for request, reply, url in streamed]

    recount(calls)

    assert counts_of(calls) == [counts for _, _, counts in rows] * 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("converse-stream-doubles", [30, 29_024, 5_449, 600]),
        ("ollama-counts", [7_043, 35_200, 0, 600]),
    ],
)
def test_public_reports_give_their_totals(shared_data, name, expected):
    totals = analyze(shared_data.parent / f"cases/reports/{name}.jsonl.gz").totals

    assert [totals.uncached_input, totals.cache_read, totals.cache_write, totals.output] == expected
