"""The proxy as a process of its own, between real clients and a stand-in provider."""

import asyncio
import gzip
import json
import re
import signal
import socket
import subprocess
from contextlib import suppress

import aiohttp
import psutil
import pytest
from pytest import approx
from yarl import URL

import coldspot
from coldspot.capture.upstream import Upstream
from tests.capture.clients import (
    HELLO,
    KEY,
    arguments,
    connect,
    eventually,
    lines,
    resource,
    spelled,
)
from tests.capture.commands import COLDSPOT, STREAM, ask, run, started
from tests.capture.stand_in import COOKIE, StandIn
from tests.support.provider import GPT_5_6, OPUS, bill
from tests.support.traffic import agent_loop


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with StandIn() as upstream, started(upstream, tmp_path_factory.mktemp("proxy") / "log") as it:
        yield it


@pytest.fixture
def proxy(shared):
    """Each test starts with a log that was rotated away."""
    shared.upstream.reset()
    shared.log.unlink(missing_ok=True)
    return shared


def send(name, url, traffic):
    api = resource(name, connect(name, url))
    for number, request in enumerate(traffic):
        list(api.create(**arguments(request.body), stream=number % 2 == 1))


def faulty(name, seed):
    loops = (agent_loop(4, seed=seed, app=seed, tools=tools) for tools in ("shuffled", None))
    return [spelled(name, loop) for loop in loops]


def assert_findings(log, broken, fixed):
    report = coldspot.analyze(log)
    assert [(f.cause, f.path) for f in report.findings] == [("tools_reordered", "tools[0]")]
    assert report.totals.cost_usd == approx(bill(broken))
    assert report.totals.saving_usd == approx(bill(broken) - bill(fixed), rel=0.05)


@pytest.mark.parametrize("name", ["anthropic", "chat", "responses"])
def test_the_log_gives_the_findings_of_the_traffic(name, proxy):
    broken, fixed = faulty(name, seed=name)

    send(name, proxy.url, broken)

    assert len(lines(proxy.log, 4)) == 4
    assert_findings(proxy.log, broken, fixed)


def test_each_miss_is_printed_and_counted_without_content_too(upstream, tmp_path):
    broken, fixed = faulty("anthropic", seed=0)
    log = tmp_path / "calls.jsonl"

    with started(upstream, log, "--no-content") as proxy:
        send("anthropic", proxy.url, broken[:2])
        first = eventually(proxy.printed.read_text)
        send("anthropic", proxy.url, broken[2:])
        send("chat", proxy.url, spelled("chat", fixed))
        eventually(lambda: proxy.count("coldspot_calls_total") == 8)

        lost = bill(broken) - bill(fixed)
        fault = {"model": OPUS, "cause": "tools_reordered"}
        assert proxy.count("coldspot_misses_total") == 3
        assert proxy.count("coldspot_misses_total", **fault) == 3
        assert proxy.count("coldspot_miss_cost_usd_total", **fault) == approx(lost, rel=0.05)
        assert proxy.count("coldspot_cost_usd_total", model=OPUS) == approx(bill(broken))
        assert proxy.count("coldspot_tokens_total", model=GPT_5_6, kind="output") == 400

    cost = bill(broken[:2]) - bill(fixed[:2])
    assert first.endswith(f"Z  miss  ${cost:.3f}  tools_reordered at tools[0]  {OPUS}  reply_1\n")
    assert len(proxy.printed.read_text().splitlines()) == 3
    assert "warehouse" not in log.read_text()
    assert coldspot.analyze(log).totals.saving_usd == approx(lost, rel=0.05)


@pytest.mark.parametrize("encoding", ["identity", "gzip, deflate, zstd"])
def test_bytes_and_headers_pass_unchanged_and_no_credential_is_logged(encoding, proxy):
    body = json.dumps(HELLO | {"stream": True, "system": "Grüße"}, indent=2, ensure_ascii=False)
    secrets = {"Authorization": f"Bearer {KEY * 2000}", "x_api_key": KEY, "Cookie": KEY}
    path, replies, received = f"/v1/messages?key={KEY}&a=%2F+b", [], []

    for url in proxy.upstream.url, proxy.url:
        proxy.upstream.reset()
        with ask(url, path, body.encode(), Accept_Encoding=encoding, **secrets) as response:
            replies.append((response.read(), response.headers["Set-Cookie"]))
        received += proxy.upstream.received

    assert replies[0] == replies[1] == (replies[0][0], COOKIE)
    assert received[0] == received[1]
    [line] = lines(proxy.log, 1)
    assert line["request"] == json.loads(body)
    assert line["response"]["usage"]["output_tokens"] == 100
    assert "SECRET" not in proxy.log.read_text()
    assert proxy.log.stat().st_mode & 0o777 == 0o600


def test_a_compressed_request_is_logged_and_only_readable_replies_are_asked_for(proxy):
    packed = gzip.compress(STREAM.encode())

    with ask(proxy.url, body=packed, Content_Encoding="gzip", Accept_Encoding="br, gzip") as reply:
        reply.read()

    [received] = proxy.upstream.received
    assert (received.body, received.headers["accept-encoding"]) == (packed, "gzip")
    assert lines(proxy.log, 1)[0]["request"] == json.loads(STREAM)


def test_200_streams_at_once_are_unbuffered_whole_and_logged_once_despite_failures(proxy):
    troubles = ["hold"] * 200 + ["500", "drop", "cut", "hang up"] * 5
    begun = asyncio.Barrier(201)

    async def one(session, trouble):
        headers = {"x-trouble": trouble.replace("hang up", "hold")}
        async with session.post(f"{proxy.url}/v1/messages", data=STREAM, headers=headers) as reply:
            if reply.status != 200:
                return reply.status
            start = await reply.content.readuntil(b"\n\n")
            if trouble == "hang up":
                return reply.close()
            if trouble == "hold":
                await begun.wait()
            return start + await reply.content.read()

    async def all_at_once():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            every = asyncio.gather(*(one(session, t) for t in troubles), return_exceptions=True)
            await asyncio.wait_for(begun.wait(), 60)  # All have begun, and none has ended.
            proxy.upstream.release.set()
            return await every

    results = asyncio.run(all_at_once())

    streams = {re.search(rb"reply_\d+", body)[0].decode(): body for body in results[:200]}
    assert len(streams) == 200
    assert streams.items() <= proxy.upstream.sent.items()
    assert (results[200::4], results[201::4]) == ([500] * 5, [502] * 5)
    assert {type(result) for result in results[202::4]} == {aiohttp.ClientPayloadError}
    logged = lines(proxy.log, 220)
    assert sorted(line["status"] for line in logged) == [0] * 5 + [200] * 210 + [500] * 5
    answered = [line["response"]["id"] for line in logged if line["status"] == 200]
    assert sorted(answered) == sorted(proxy.upstream.sent)


def test_other_requests_are_forwarded_and_not_logged(proxy):
    client = connect("anthropic", proxy.url)

    counted = client.messages.count_tokens(model=OPUS, messages=HELLO["messages"])
    models = client.models.list().data
    client.messages.create(**HELLO)

    assert (counted.input_tokens, models) == (7, [])
    assert [line["url"] for line in lines(proxy.log, 1)] == [f"{proxy.upstream.url}/v1/messages"]


def test_it_listens_on_loopback_and_speaks_to_its_upstream_alone(proxy, upstream):
    other = upstream.url.removeprefix("http://")

    for target in f"http://{other}/v1/messages", f"//{other}/v1/messages", "/v1/messages":
        with ask(proxy.url, target, Host=other) as response:
            response.read()
    with ask(proxy.url, x_trouble="307", x_location=upstream.url) as response:
        assert response.status == 307

    assert (len(upstream.received), len(lines(proxy.log, 4))) == (0, 4)
    sockets = psutil.Process(proxy.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


def test_after_kill_the_log_opens_and_takes_new_lines_and_sigterm_ends_open_calls(
    upstream, tmp_path
):
    log = tmp_path / "calls.jsonl"
    with started(upstream, log) as proxy:
        send("anthropic", proxy.url, agent_loop(2))
        lines(log, 2)
        children = psutil.Process(proxy.process.pid).children()
        proxy.process.kill()
    eventually(lambda: not any(map(is_alive, children)))
    log.write_bytes(log.read_bytes()[:-100])  # as if killed in mid-line

    with started(upstream, log) as proxy, ask(proxy.url, x_trouble="hold") as response:
        start = response.read1()
        proxy.process.send_signal(signal.SIGTERM)
        eventually(lambda: not is_listening(proxy.process))
        upstream.release.set()
        assert start + response.read() == upstream.sent["reply_2"]
        assert proxy.process.wait(30) == 0

    totals = coldspot.analyze(log).totals
    assert (totals.calls, totals.skipped_records) == (2, 1)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def is_listening(process):
    return any(each.status == "LISTEN" for each in psutil.Process(process.pid).net_connections())


def test_bad_arguments_are_refused_with_advice(upstream, tmp_path):
    def refusal(url, log):
        result = run("proxy", "--upstream", url, "--log", log)
        assert result.exit_code == 2
        return result.stderr

    assert "--upstream is not a URL" in refusal("127.0.0.1:9", tmp_path / "log")
    assert "Choose another --log" in refusal(upstream.url, tmp_path)


def test_a_port_in_use_is_refused_with_advice(upstream, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [COLDSPOT, "proxy", "--upstream", upstream.url, "--port", port]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    assert result.returncode == 2
    assert "Choose another --port" in result.stderr


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("https://api.anthropic.com", "/messages", "/v1/messages"),
        ("https://api.anthropic.com", "/v1/messages", "/v1/messages"),
        ("https://api.anthropic.com/v1", "/messages", "/v1/messages"),
        ("https://gateway.example", "/messages", "/messages"),
    ],
)
def test_anthropics_base_url_serves_with_or_without_the_version(base, path, expected):
    assert Upstream(URL(base)).url_for(URL(path)).path == expected


def test_labels(upstream, tmp_path):
    with started(upstream, tmp_path / "log", "--label", "team = shop") as proxy:
        connect("anthropic", proxy.url).messages.create(**HELLO)
        [line] = lines(proxy.log, 1)

    assert (line["labels"], line["client"]) == ({"team": "shop"}, "anthropic")
