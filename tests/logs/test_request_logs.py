"""The logs that hold request bodies: exchange logs, captures, gateway logs and batch files."""

import csv
import gzip
import json
import uuid
from base64 import b64encode

import pytest
import yaml

import coldspot
from coldspot.logs import read
from coldspot.model.calls import InputError, Usage
from tests.logs.samples import save

URL = "https://api.anthropic.com/v1/messages"
REQUEST = {"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "hi"}]}
COUNTS = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
RESPONSE = {"id": "m1", "model": "claude-opus-5-5", "usage": COUNTS}
USAGE = Usage(10, 60, 30)
NOON = 1_793_707_200  # 2026-11-03T12:00:00Z
SECRET = "sk-live-0123456789"


@pytest.fixture
def log_of(tmp_path):
    return lambda *records: read([save(tmp_path / "log.jsonl", *records)])


def texts(call):
    return [block.text for part in call.prompt.parts for block in part.blocks]


def table(path):
    return list(csv.reader(path.read_text().splitlines(), delimiter="\t"))[1:]


def billed(line):
    """A recording's whole input, reads, writes and output, by its provider's own definitions."""
    usage = line["response"].get("usage") or line["response"]["usageMetadata"]
    n = lambda key, within=usage: within.get(key) or 0  # noqa: E731
    if "googleapis" in line["url"]:
        output = n("candidatesTokenCount") + n("thoughtsTokenCount")
        return n("promptTokenCount"), n("cachedContentTokenCount"), 0, output
    if "inputTokens" in usage:
        read, write = n("cacheReadInputTokenCount"), n("cacheWriteInputTokenCount")
        read, write = read or n("cacheReadInputTokens"), write or n("cacheWriteInputTokens")
        return n("totalTokens") - n("outputTokens"), read, write, n("outputTokens")
    if "total_tokens" not in usage:
        read, write = n("cache_read_input_tokens"), n("cache_creation_input_tokens")
        return n("input_tokens") + read + write, read, write, n("output_tokens")
    details = usage.get("prompt_tokens_details") or usage["input_tokens_details"]
    output = n("completion_tokens") + n("output_tokens")
    whole, read, write = (
        n("total_tokens") - output,
        *(n(key, details) for key in ("cached_tokens", "cache_write_tokens")),
    )
    # One line reports the same tokens as written and as read.
    return whole, 0 if read + write > whole else read, write, output


def test_every_recording_is_read_with_exact_counts(shared_data):
    paths = sorted(shared_data.glob("recordings/*/*.jsonl"))
    assert len(paths) == 106
    for path in paths:
        log = read([path])
        expected = [billed(json.loads(line)) for line in path.read_bytes().splitlines()]
        usages = [call.usage for call in log.calls]
        assert [(u.input, u.read, u.write, u.output) for u in usages] == expected, path
        assert all(call.prompt for call in log.calls)
        assert log.warnings == []


def test_every_cassette_gives_the_calls_of_its_recording(shared_data):
    rows = table(shared_data / "cassettes/SOURCES.tsv")
    assert len(rows) == 6
    for name, *_, recording in rows:
        log = read([shared_data / "cassettes" / name])
        calls = read([shared_data / "recordings" / recording]).calls
        assert [(c.usage, texts(c)) for c in log.calls] == [(c.usage, texts(c)) for c in calls]
        assert log.warnings == []


def test_an_exchange_line_tells_all_about_its_call(log_of):
    [call] = log_of(
        {
            "request": REQUEST,
            "response": RESPONSE,
            "timestamp": "2026-11-03T12:00:00Z",
            "first_byte_ms": 250,
            "id": 7,
            "session": "s",
            "scope": "w",
            "labels": {"team": "red", "release": 2},
            "content": False,
            "messages": "an unknown key",
        }
    ).calls
    assert (call.time, call.first_byte, call.id, call.session) == (NOON, 0.25, "7", "s")
    assert (call.route.scope, call.labels) == ("w", {"team": "red", "release": "2"})
    assert (call.usage, call.prompt.quotable) == (USAGE, False)


def test_bodies_may_be_bare_and_no_id_is_dropped_for_repeating(log_of):
    calls = log_of(REQUEST, RESPONSE, RESPONSE).calls
    assert [(bool(c.prompt), c.usage) for c in calls] == [(True, None), *[(False, USAGE)] * 2]


def test_the_other_spellings_are_read(log_of):
    reply = {"model": "gpt-5.6", "created": NOON, "usage": {"prompt_tokens": 40}}
    first, second = log_of(
        {
            "response": reply,
            "ts": NOON + 5,
            "tag": "a",
            "request_id": "r",
            "cache_write_tokens": 30,
        },
        {"response": reply, "request": {"user": "b"}},
    ).calls
    assert (first.time, first.id, first.usage) == (NOON + 5, "r", Usage(10, 0, 30))
    assert (second.time, first.labels, second.labels) == (NOON, {"tag": "a"}, {"tag": "b"})


def test_failed_calls_and_other_requests_are_passed_over(log_of):
    log = log_of(
        {"request": REQUEST, "status": 429},
        {"request": {"messages": 1}, "status": 400},
        {"request": REQUEST, "status": 0},
        {"request": REQUEST, "url": f"{URL}/count_tokens"},
        {"request": REQUEST, "status": 200},
    )
    assert ([call.line for call in log.calls], log.skipped_records) == ([5], 0)


def test_a_bad_line_costs_only_itself(log_of):
    odd = {**REQUEST, "system": "cut \ud83d", "temperature": float("nan")}
    log = log_of({"v": 2, "request": []}, {"response": {"usage": {"input_tokens": -1}}}, {}, odd)
    assert ([call.line for call in log.calls], log.skipped_records) == ([4], 3)
    assert "upgrade" in log.warnings[0]


def test_chains_are_followed_across_files(tmp_path):
    save(tmp_path / "1.jsonl", {"request": {"input": "two", "previous_response_id": "r1"}})
    save(tmp_path / "2.jsonl", {"id": "own", "request": {"input": "one"}, "response": {"id": "r1"}})
    assert texts(read([tmp_path]).calls[0]) == ["one", "[response r1]", "two"]


def har_entry(url=URL, body=None, content=None, status=200):
    headers = [{"name": "x-api-key", "value": SECRET}]
    text = json.dumps(REQUEST) if body is None else body
    return {
        "startedDateTime": "2026-11-03T12:00:00Z",
        "time": 900,
        "timings": {"receive": 600},
        "request": {"method": "POST", "url": url, "headers": headers, "postData": {"text": text}},
        "response": {"status": status, "content": content or {"text": json.dumps(RESPONSE)}},
    }


def test_a_har_gives_its_model_calls_and_none_of_its_credentials(log_of):
    packed = gzip.compress(json.dumps(RESPONSE).encode())
    chunks = json.dumps([b64encode(chunk).decode() for chunk in (packed[:10], packed[10:])])
    entries = [
        har_entry(f"https://me:{SECRET}@llm.example/{SECRET}/v1/messages?key={SECRET}"),
        har_entry(content={"encoding": "base64", "text": chunks}),
        har_entry(status=529),
        har_entry("https://chat.example/api/messages", f"token={SECRET}", {"text": "ok"}),
        har_entry("https://example.com/login", f"password={SECRET}"),
        har_entry(body=f'{{"messages": {SECRET}'),
    ]
    log = log_of({"log": {"entries": entries}})
    assert [(c.usage, c.time, c.first_byte) for c in log.calls] == [(USAGE, NOON, 0.3)] * 2
    assert log.skipped_records == 1
    assert SECRET not in repr(log)


def test_an_unreadable_response_leaves_its_request_and_a_warning(log_of):
    log = log_of({"log": {"entries": [har_entry(content={"encoding": "base64", "text": "G/8A"})]}})
    assert [(call.usage, texts(call)) for call in log.calls] == [(None, ["hi"])]
    assert "estimated" in log.warnings[0]


def cassette():
    request = {"method": "POST", "uri": f"{URL}?key={SECRET}", "body": json.dumps(REQUEST)}
    request["headers"] = {"Authorization": [SECRET]}
    response = {"status": {"code": 200}, "body": {"string": json.dumps(RESPONSE)}}
    return {"interactions": [{"request": request, "response": response}]}


def test_each_cassette_is_its_own_world(tmp_path):
    shared = cassette()["interactions"] * 2
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"interactions": shared}))
    save(tmp_path / "b.json", cassette())
    log = read([tmp_path])
    assert [call.usage for call in log.calls] == [USAGE] * 3
    assert len({call.route.recording for call in log.calls}) == 2


LAUGHS = "".join(f"  a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (f'- request: {{key: "{SECRET}', "cut-off YAML"),
        (f"- a0: &a0 x\n{LAUGHS}", "aliases"),
        ("- a: &a [*a]", "broken"),
        ("- a: " + "[" * 500, "nested"),
        ("- request: !!python/object/apply:os.mkdir [{made}]", "not a valid"),
    ],
    ids=["cut off", "aliases", "loop", "deep", "code"],
)
def test_a_bad_cassette_runs_nothing_and_keeps_its_good_calls(tmp_path, tail, reason):
    path, made = tmp_path / "a.yaml", tmp_path / "made"
    path.write_text(yaml.safe_dump(cassette()) + tail.replace("{made}", str(made)))
    log = read([path])
    assert (len(log.calls), log.skipped_records, made.exists()) == (1, 1, False)
    assert reason in log.warnings[0]
    assert SECRET not in repr(log)


def spend(**fields):
    cache = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
    return {
        "request_id": "r1",
        "call_type": "acompletion",
        "spend": 1,
        "startTime": "2026-11-03 12:00:00",
        "model": "claude-opus-5-5",
        "model_id": "deployment-1",
        "team_id": "red",
        "prompt_tokens": 100,
        "metadata": json.dumps({"additional_usage_values": cache}),
        **fields,
    }


def test_litellm_counts_only_what_a_provider_billed(log_of):
    others = [{"cache_hit": "True"}, {"status": "failure"}, {"call_type": "aembedding"}]
    others.append({"call_type": "aget_responses"})
    rows = [spend(request_id=f"x{n}", **fields) for n, fields in enumerate(others)]
    log = log_of({"data": [spend(), spend(), *rows]})
    [call] = log.calls
    assert (call.usage, call.time, log.skipped_records) == (USAGE, NOON, 0)
    assert (call.route.scope, call.labels) == ("deployment-1", {"team": "red"})


def test_litellm_rows_may_be_csv(tmp_path):
    row = spend(proxy_server_request=json.dumps(REQUEST))
    with (tmp_path / "spend.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    [call] = read([tmp_path]).calls
    assert (call.usage, texts(call), call.prompt.faithful) == (USAGE, ["hi"], True)


@pytest.mark.parametrize("text", ["a... (litellm_truncated 9 chars)", "redacted-by-litellm"])
def test_text_that_litellm_cut_is_not_faithful(log_of, text):
    [call] = log_of(spend(messages=[{"role": "user", "content": text}])).calls
    assert not call.prompt.faithful


def test_sessions_that_litellm_made_up_are_dropped(log_of):
    names = [str(uuid.UUID(int=n, version=4)) for n in (1, 2, 3, 4, 4)]
    calls = log_of(*(spend(request_id=str(n), session_id=s) for n, s in enumerate(names))).calls
    assert [call.session for call in calls] == [None, None, None, *names[3:]]


def invocation(**sent):
    counts = {
        "inputTokenCount": 10,
        "cacheReadInputTokenCount": 60,
        "cacheWriteInputTokenCount": 30,
    }
    return {
        "schemaType": "ModelInvocationLog",
        "modelId": "us.anthropic.claude-opus-5-5",
        "operation": "InvokeModelWithResponseStream",
        "input": counts | sent,
    }


def test_a_stored_body_is_joined_to_its_record_and_counted_once(tmp_path):
    record = invocation(inputBodyS3Path="s3://logs/12/data/r1_input.json.gz")
    record["output"] = {"outputBodyS3Path": "s3://logs/12/data/r1_output.json"}
    save(tmp_path / "log.json", record)
    events = [{"message": RESPONSE}, {"usage": {"output_tokens": 9}}]
    save(tmp_path / "data/r1_output.json", events)
    (tmp_path / "data/r1_input.json.gz").write_bytes(gzip.compress(json.dumps(REQUEST).encode()))
    log = read([tmp_path])
    [call] = log.calls
    assert (call.model, texts(call)) == ("us.anthropic.claude-opus-5-5", ["hi"])
    assert (call.usage, log.warnings) == (Usage(10, 60, 30, output=9), [])


@pytest.mark.parametrize("path", ["s3://logs/../outside.json", "s3://logs/link.json", "{outside}"])
def test_no_body_is_read_from_outside_the_logs_folder(tmp_path, path):
    outside = save(tmp_path / "outside.json", REQUEST)
    file = save(tmp_path / "logs/a.json", invocation(inputBodyS3Path=path.format(outside=outside)))
    (tmp_path / "logs/link.json").symlink_to(outside)
    log = read([file])
    assert [(call.prompt, call.usage) for call in log.calls] == [(None, USAGE)]
    assert "data/" in log.warnings[0]


def test_cloudwatch_events_are_unwrapped(log_of):
    records = [invocation(), invocation() | {"errorCode": "ThrottlingException"}]
    log = log_of({"events": [{"message": json.dumps(record)} for record in records]})
    assert ([call.usage for call in log.calls], log.skipped_records) == ([USAGE], 0)


def test_batch_results_get_the_requests_of_their_own_folder(tmp_path):
    for name in "ab":
        body = {"model": "gpt-5", "input": name}
        save(tmp_path / name / "in.jsonl", *({"custom_id": n, "body": body} for n in "12"))
        failure = {"custom_id": "2", "response": {"status_code": 500}}
        success = {"custom_id": "1", "response": {"status_code": 200, "body": RESPONSE}}
        save(tmp_path / name / "out.jsonl", failure, success)
    calls = read([tmp_path]).calls
    assert [(texts(c), c.usage, c.route.tier) for c in calls] == [
        ([n], USAGE, "batch") for n in "ab"
    ]


def test_anthropic_batches_are_read_too(log_of):
    result = {"custom_id": "1", "result": {"type": "succeeded", "message": RESPONSE}}
    [call] = log_of({"custom_id": "1", "params": REQUEST}, result).calls
    assert (texts(call), call.usage) == (["hi"], USAGE)


def test_other_json_with_messages_is_no_log(log_of):
    with pytest.raises(InputError, match="not a known log format"):
        log_of({"messages": [{"from": "Ann", "text": "hi"}]})


def test_an_exchange_line_can_carry_a_prefix_hash_in_place_of_its_request(tmp_path):
    usage = {"input_tokens": 2000, "cache_read_input_tokens": 0, "output_tokens": 5}
    line = {"prefix_hash": "abc", "response": {"model": "claude-sonnet-5", "usage": usage}}
    (tmp_path / "log").write_text(f"{json.dumps(line)}\n" * 30)

    [finding] = coldspot.analyze(tmp_path / "log").findings

    assert (finding.cause, finding.evidence) == ("missing_cache", "hash")
