"""The real SDKs, recorded against a stand-in provider."""

import asyncio
import gc
import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from pytest import approx

import coldspot
from coldspot.capture.recorder import tapped
from coldspot.capture.tap.flight import Flight, Listener
from coldspot.logs.captures.exchange import read_line
from tests.capture.clients import CLIENTS, HELLO, KEY, arguments, connect, lines, resource, spelled
from tests.capture.stand_in import ANSWER
from tests.support.provider import Provider, bill
from tests.support.traffic import agent_loop, lone_calls

ROOT = Path(__file__).parents[2]


def plain(api, given):
    return api.create(**given)


def streamed(api, given):
    return list(api.create(**given, stream=True))


def stream_helper(api, given):
    with api.stream(**given) as stream:
        return list(stream)


def parsed(api, given):
    return api.parse(**given)


def raw(api, given):
    return api.with_raw_response.create(**given).parse()


def raw_stream(api, given):
    with api.with_streaming_response.create(**given) as response:
        return response.parse()


async def all_ways_async(api, given):
    replies = [await api.create(**given)]
    replies.append([event async for event in await api.create(**given, stream=True)])
    async with api.stream(**given) as stream:
        replies.append([event async for event in stream])
    async with api.with_streaming_response.create(**given) as response:
        replies.append(await response.parse())
    return replies


def served(request, times):
    provider = Provider()
    again = (type(request)(request.body, 20 * i, request.api) for i in range(times))
    return [provider.serve(each) for each in again]


@pytest.mark.parametrize("name", CLIENTS)
def test_each_way_to_call_is_logged_and_sends_what_it_would_have_sent(name, upstream, log):
    ways = [plain, streamed, stream_helper, parsed, raw, raw_stream]
    [request] = spelled(name, lone_calls(1, tokens=1200))
    client = connect(name, upstream.url)
    unrecorded = [way(resource(name, client), arguments(request.body)) for way in ways]
    sent = upstream.received
    upstream.reset()

    recorded = coldspot.record(client, log)
    replies = [way(resource(name, recorded), arguments(request.body)) for way in ways]

    assert type(recorded) is type(client)
    assert replies == unrecorded
    assert list(map(unsigned, upstream.received)) == list(map(unsigned, sent))
    assert [line["request"] for line in lines(log)] == [json.loads(each.body) for each in sent]
    assert [line["response"]["usage"] for line in lines(log)] == served(request, len(ways))
    assert "SECRET" not in log.read_text()
    assert ANSWER not in log.read_text()


def unsigned(received):
    """Without what differs between any two requests."""
    vary = ("x-amz-date", "authorization" * ("x-amz-date" in received.headers), "cookie")
    return received._replace(headers={k: v for k, v in received.headers.items() if k not in vary})


@pytest.mark.parametrize("name", CLIENTS)
def test_each_way_to_call_an_async_client_is_logged(name, upstream, log):
    [request] = spelled(name, lone_calls(1, tokens=1200))

    async def run():
        async with coldspot.record(connect(name, upstream.url, asynchronous=True), log) as client:
            return await all_ways_async(resource(name, client), arguments(request.body))

    replies = asyncio.run(run())

    assert [ANSWER in repr(reply) for reply in replies] == [True] * 4
    assert [line["response"]["usage"] for line in lines(log)] == served(request, 4)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_copy_records_too_and_the_original_does_not(name, upstream, log):
    [request] = spelled(name, lone_calls(1, tokens=10))
    client = connect(name, upstream.url)
    copy = coldspot.record(client, log).with_options(timeout=20)

    for each in client, copy:
        plain(resource(name, each), arguments(request.body))

    assert [line["response"]["id"] for line in lines(log)] == ["reply_1"]


def test_a_client_recorded_twice_logs_a_call_once_in_each_file(upstream, log):
    other = log.with_name("other.jsonl")
    client = connect("anthropic", upstream.url)
    for path in log, other, log:
        client = coldspot.record(client, path)

    client.messages.create(**HELLO)

    assert (len(lines(log)), len(lines(other))) == (1, 1)


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("name", CLIENTS)
def test_the_log_gives_the_findings_of_the_traffic(name, content, upstream, log):
    broken, fixed = (spelled(name, agent_loop(5, tools=tools)) for tools in ("shuffled", None))
    client = coldspot.record(connect(name, upstream.url), log, content=content)

    for request, way in zip(broken, [plain, streamed] * 3, strict=False):
        way(resource(name, client), arguments(request.body))

    report = coldspot.analyze(log)
    assert [(f.cause, f.path, f.calls) for f in report.findings] == [
        ("tools_reordered", "tools[0]", 4)
    ]
    assert report.totals.cost_usd == approx(bill(broken))
    assert report.totals.saving_usd == approx(bill(broken) - bill(fixed), rel=0.05)
    assert ("warehouse" in log.read_text()) == content


def test_a_call_is_timed_from_its_start_to_its_first_byte_and_its_end(upstream, log):
    client = coldspot.record(connect("anthropic", upstream.url), log)

    before = datetime.now(UTC)
    stream = client.messages.create(**HELLO, stream=True, extra_headers={"x-trouble": "hold"})
    answered = datetime.now(UTC)
    next(stream)  # It arrives while the provider holds the rest back.
    released = datetime.now(UTC)
    upstream.release.set()
    list(stream)

    [line] = lines(log)
    start = datetime.fromisoformat(line["timestamp"])
    assert before <= start
    assert 0 < line["first_byte_ms"] <= (answered - start).total_seconds() * 1000
    assert line["duration_ms"] >= (released - start).total_seconds() * 1000 - 1


@pytest.mark.parametrize("ending", ["closed", "dropped", "cut"])
def test_an_unfinished_stream_is_logged_with_the_usage_that_came(ending, upstream, log):
    client = coldspot.record(connect("anthropic", upstream.url), log)
    trouble = {"x-trouble": "cut" if ending == "cut" else "hold"}

    stream = client.messages.create(**HELLO, stream=True, extra_headers=trouble)
    usage = next(stream).message.usage
    if ending == "closed":
        stream.close()
    elif ending == "cut":
        with pytest.raises(anthropic.APIConnectionError):
            list(stream)
    else:
        del stream
        gc.collect()

    [line] = lines(log)
    assert line["response"]["usage"] == usage.model_dump(exclude_unset=True)


@pytest.mark.parametrize("name", ["anthropic", "chat"])
def test_a_cancelled_stream_is_logged(name, upstream, log):
    client = coldspot.record(connect(name, upstream.url, asynchronous=True), log)

    async def listen():
        held = {"stream": True, "extra_headers": {"x-trouble": "hold"}}
        async for _ in await resource(name, client).create(**HELLO, **held):
            asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(listen())

    assert [line["response"]["id"] for line in lines(log)] == ["reply_0"]


@pytest.mark.parametrize("name", ["anthropic", "chat"])
def test_every_attempt_is_a_line_and_only_the_answered_one_is_billed(name, upstream, log):
    client = coldspot.record(connect(name, upstream.url, max_retries=1), log)
    sdk = {"anthropic": anthropic, "chat": openai}[name]

    resource(name, client).create(**HELLO, extra_headers={"x-trouble": "flaky"})
    for trouble, error in ("401", sdk.AuthenticationError), ("drop", sdk.APIConnectionError):
        with pytest.raises(error):
            once = client.with_options(max_retries=0)
            resource(name, once).create(**HELLO, extra_headers={"x-trouble": trouble})

    assert [line["status"] for line in lines(log)] == [529, 200, 401, 0]
    assert "SECRET" not in log.read_text()
    totals = coldspot.analyze(log).totals
    assert (totals.calls, totals.skipped_records) == (1, 0)


def test_requests_that_generate_nothing_are_not_logged(upstream, log):
    client = coldspot.record(connect("anthropic", upstream.url), log)

    client.models.list()
    counted = client.messages.count_tokens(model=HELLO["model"], messages=HELLO["messages"])

    assert counted.input_tokens == 7
    assert not log.exists()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_there_is_a_moment_for_work_between_the_request_and_its_answer(asynchronous, upstream):
    statuses = []

    class Working(Listener):
        wants_sent, started = True, Flight

        def sent(self, flight):
            statuses.append(flight.status)

    client = tapped(connect("anthropic", upstream.url, asynchronous=asynchronous), Working())

    async def run():
        async with client:
            await client.messages.create(**HELLO)

    asyncio.run(run()) if asynchronous else client.messages.create(**HELLO)

    assert statuses == [0]


def test_the_clients_own_transport_stays(log):
    reply = {"id": "mocked", "content": [], "usage": {"input_tokens": 3, "output_tokens": 1}}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply))
    client = coldspot.record(connect("anthropic", "http://127.0.0.1", transport=transport), log)

    assert client.messages.create(**HELLO).id == "mocked"
    assert lines(log)[0]["response"]["usage"] == reply["usage"]


@pytest.mark.parametrize("content", [True, False])
def test_no_credential_is_logged_and_the_files_are_private(content, upstream, log):
    url = upstream.url.replace("//", f"//user:{KEY}@")
    client = connect("anthropic", url, default_query={"key": KEY}, default_headers={"Cookie": KEY})
    remote = {"type": "mcp", "server_label": "crm", "authorization": KEY, "headers": {"x": KEY}}
    in_body = {
        "api_key": KEY,
        "mcp_servers": [{"name": "crm", "authorization_token": KEY}],
        "tools": [remote | {"server_url": f"{upstream.url}/{KEY}"}],
    }
    log.parent.mkdir()
    log.touch(0o644)

    recorded = coldspot.record(client, log, content=content)
    recorded.beta.messages.create(**HELLO, betas=["long-2026"], extra_body=in_body)

    [line] = lines(log)
    assert upstream.received[0].body.count(KEY.encode()) == 5
    assert "SECRET" not in log.read_text()
    assert line["url"] == f"{upstream.url}/v1/messages"
    assert line["headers"] == {"anthropic-beta": "long-2026"}
    assert {file.stat().st_mode & 0o777 for file in log.parent.iterdir()} == {0o600}


@pytest.mark.parametrize("content", [True, False])
def test_a_log_that_cannot_be_written_is_one_warning(content, upstream, log):
    log.mkdir(parents=True)
    client = coldspot.record(connect("anthropic", upstream.url), log, content=content)

    with pytest.warns(RuntimeWarning, match="could not record") as caught:
        replies = [client.messages.create(**HELLO).content[0].text for _ in range(3)]

    assert replies == [ANSWER] * 3
    assert [each.category for each in caught].count(RuntimeWarning) == 1


def test_the_warning_is_no_exception_even_where_warnings_are(upstream, log, caplog):
    log.mkdir(parents=True)
    client = coldspot.record(connect("anthropic", upstream.url), log)

    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        client.messages.create(**HELLO)

    assert "could not record" in caplog.text


WRITERS = """
import os, resource, signal, sys
import coldspot
from tests.capture.clients import HELLO, connect

url, path = sys.argv[1:]
long = HELLO | {"metadata": {"user_id": "long " * 20_000}}
children = 3
while children and os.fork():
    children -= 1
client = coldspot.record(connect("anthropic", url), path, content=False)
if children:
    for _ in range(10):
        client.messages.create(**long)
    os._exit(0)
for _ in range(3):
    os.wait()

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path) + 500, -1))
for _ in range(3):
    client.messages.create(**long)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
still_open = client.messages.create(**HELLO, stream=True)
next(still_open)
"""


def test_processes_share_a_log_and_its_key_and_go_on_after_a_full_disk(upstream, log):
    command = [sys.executable, "-W", "always::RuntimeWarning", "-c", WRITERS, upstream.url, log]

    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)

    *whole, torn, open_at_exit = log.read_bytes().splitlines()
    logged = list(map(json.loads, [*whole, open_at_exit]))
    assert len({line["response"]["id"] for line in logged}) == len(logged) == 31
    assert len({line["request"]["messages"][0]["content"] for line in logged}) == 1
    assert len(torn) == 500
    assert run.stderr.count("could not record") == 1


def test_threads_share_a_log(upstream, log):
    client = coldspot.record(connect("anthropic", upstream.url), log)
    long = HELLO | {"metadata": {"user_id": "long " * 20_000}}

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: client.messages.create(**long).id, range(48)))

    assert sorted(line["response"]["id"] for line in lines(log)) == sorted(replies)


def test_another_kind_of_client_is_refused_with_advice(log):
    with pytest.raises(TypeError, match="coldspot run"):
        coldspot.record(object(), log)


def test_a_call_is_read_back_with_its_labels_origin_and_client(upstream, log, monkeypatch):
    monkeypatch.chdir(ROOT)
    client = coldspot.record(connect("anthropic", upstream.url), log)

    with coldspot.labels(feature="search"):
        client.messages.create(**HELLO)
    line = sys._getframe().f_lineno - 1

    call = read_line(log.read_bytes())
    assert call.origin == f"tests/capture/test_recorder.py:{line}"
    assert (call.labels, call.framework) == ({"feature": "search"}, "anthropic")
