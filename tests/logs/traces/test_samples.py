import json
import random

import pytest

from coldspot.logs import read
from coldspot.model.calls import InputError
from tests.support.spans import counts


def test_a_span_that_adds_up_a_turn_is_billed_but_is_no_prompt(shared_data):
    log = read([shared_data / "logs/otel/otlp-exclusive-turn-total.json"])

    assert counts(log) == [(16_003, 8_504_783, 355_193, 113_556)]
    assert log.calls[0].clues.summed
    assert log.calls[0].prompt is None


@pytest.mark.parametrize("file", ["console-adk", "jaeger-openllmetry-adk", "tempo-openllmetry-adk"])
def test_a_real_agents_second_prompt_extends_its_first(shared_data, file):
    calls = read([shared_data / f"logs/otel/{file}.json"]).calls

    first, second = (
        [block for part in call.prompt.parts for block in part.blocks]
        for call in sorted(calls, key=lambda call: call.time)
    )
    assert second[: len(first)] == first
    assert [block.kind for block in second[len(first) :]] == ["tool_use", "tool_result"]


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize(
    "file",
    [
        "otel/console-adk",
        "otel/flat-vercel-ai-sdk",
        "otel/otlp-exclusive-turn-total",
        "langfuse/trace-1",
        "langsmith/ingest-openai",
    ],
)
def test_damaged_traces_give_sound_calls_or_a_message(shared_data, tmp_path, file):
    chance, path = random.Random(file), tmp_path / "damaged.json"
    junk = [None, [], {}, "x", "", -1, 0, 1e300, True, [1], {"a": 1}, "NaN", 10**30]
    for _ in range(25):
        document = json.loads((shared_data / f"logs/{file}.json").read_text())
        for holder, key in chance.sample(list(slots(document)), 6):
            holder[key] = chance.choice(junk)
        path.write_text(json.dumps(document))
        try:
            log = read([path])
        except InputError as error:
            assert str(error).startswith("No call could be read")
            continue
        assert min(map(min, counts(log))) >= 0
        for call in log.calls:
            assert all(isinstance(text, str) for text in (call.model, *call.labels.values()))
