import csv
import json

import pytest

from coldspot.logs import read
from tests.support.spans import counts, read_lines

EXCLUSIVE = {"input": 5000, "input_cache_read": 3000, "output": 70, "total": 8070}


def generation(usage=EXCLUSIVE, **fields):
    return {
        "id": "g1",
        "traceId": "t1",
        "type": "GENERATION",
        "startTime": "2026-11-03T09:00:00Z",
        "model": "claude-sonnet-5",
        "usageDetails": usage,
        **fields,
    }


@pytest.mark.parametrize(
    "record",
    [
        generation(),
        generation(
            {
                "input": 5000,
                "input_cached_tokens": 3000,
                "output": 20,
                "output_reasoning_tokens": 50,
            }
        ),
        generation({"input": 8000, "cache_read_input_tokens": 3000, "output": 70, "total": 8070}),
        generation(
            {"input": 8000, "input_cached_tokens": 3000, "output": 70, "total": 11_070},
            metadata=json.dumps({"attributes": {"gen_ai.usage.input_tokens": "8000"}}),
        ),
        {"data": [generation()], "meta": {"page": 1}},
        {
            "id": "g1",
            "trace_id": "t1",
            "type": "GENERATION",
            "start_time": "2026-11-03 09:00:00.000",
            "provided_model_name": "claude-sonnet-5",
            "usage_details": json.dumps(EXCLUSIVE),
        },
    ],
    ids=["exclusive", "reasoning", "inclusive", "inclusive as traced", "page", "bulk export"],
)
def test_cached_tokens_count_once(tmp_path, record):
    log = read_lines(tmp_path, record)

    assert counts(log) == [(5000, 3000, 0, 70)]
    assert log.calls[0].model == "claude-sonnet-5"


def test_writes_by_lifetime_are_on_top_of_other_writes(tmp_path):
    writes = {
        "input_cache_creation": 1,
        "input_cache_creation_5m": 20,
        "input_cache_creation_1h": 300,
    }

    [call] = read_lines(tmp_path, generation({"input": 5, **writes})).calls

    assert (call.usage.uncached, call.usage.write, call.usage.write_long) == (5, 321, 300)


def test_nested_generations_are_one_call_in_their_traces_session(tmp_path):
    inner = generation(id="g2", parentObservationId="g1")
    trace = {"id": "t1", "sessionId": "s1", "tags": ["beta"], "observations": [generation(), inner]}

    [call] = read_lines(tmp_path, trace).calls

    assert (call.session, call.labels) == ("s1", {"tag": "beta"})


def test_a_csv_export_reads_like_json(tmp_path):
    row = generation(json.dumps(EXCLUSIVE), input='[{"role": "user", "content": "Hi"}]', endTime="")
    with (tmp_path / "export.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row.keys(), row.values()])

    log = read([tmp_path])

    assert counts(log) == [(5000, 3000, 0, 70)]
    assert log.calls[0].prompt.parts[0].blocks[0].text == "Hi"


def test_a_bad_observation_costs_only_itself(tmp_path):
    log = read_lines(tmp_path, {"data": [generation({"input": -1}, id="g0"), generation()]})

    assert (len(log.calls), log.skipped_records) == (1, 1)


def test_a_bulk_exports_file_of_traces_gives_the_session(tmp_path):
    trace = {
        "id": "t1",
        "timestamp": "2026-11-03 09:00:00",
        "bookmarked": False,
        "session_id": "s1",
    }
    (tmp_path / "all-traces.jsonl").write_text(json.dumps(trace))
    (tmp_path / "observations.jsonl").write_text(json.dumps(generation()))

    assert [call.session for call in read([tmp_path]).calls] == ["s1"]
