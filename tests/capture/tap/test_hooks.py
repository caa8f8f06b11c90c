"""The tap in this process, on each HTTP library, against a stand-in provider."""

import asyncio
import http.client
import json
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Event
from urllib.parse import urlsplit

import aiohttp
import boto3
import httpx2
import pytest
import requests
import urllib3
from botocore.config import Config

import coldspot
from coldspot.capture.exchange import Exchange
from coldspot.capture.tap.flight import Flight, Listener
from coldspot.capture.tap.hooks import Tap
from tests.capture.clients import HELLO, KEY, connect
from tests.capture.fixers import Instructing
from tests.capture.stand_in import ANSWER, REFUSED
from tests.support.provider import OPUS

HEADERS = {"x-api-key": KEY, "content-type": "application/json"}


class Heard(Listener):
    has_fixes = True

    def __init__(self):
        self.calls, self.refusals, self.missed = [], [], []

    def started(self, url, headers, body):
        return Flight(url, headers, body)

    def refused(self, ids, status, url, headers, body):
        self.refusals.append((list(ids), status, json.loads(body)))

    def unseen(self, url, way):
        self.missed.append(way)

    def ended(self, flight):
        self.calls.append(Exchange.of(flight))
        self.calls[-1].inflate()


@pytest.fixture
def heard(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    listener = Heard()
    tap = Tap(listener)
    tap.install()
    yield listener
    tap.remove()


def with_httpx(url, body):
    return httpx2.post(url, json=body, headers=HEADERS, verify=False).content


def with_httpx_streamed(url, body):
    with httpx2.stream("POST", url, json=body, headers=HEADERS, verify=False) as response:
        return b"".join(response.iter_bytes())


def with_httpx_async(url, body):
    async def send():
        async with httpx2.AsyncClient(verify=False) as client:
            return (await client.post(url, json=body, headers=HEADERS)).content

    return asyncio.run(send())


def with_httpx_over_requests(url, body):
    def forward(request):
        answer = requests.post(str(request.url), request.content)
        return httpx2.Response(answer.status_code, content=answer.content)

    return httpx2.Client(transport=httpx2.MockTransport(forward)).post(url, json=body).content


def with_aiohttp(url, body):
    async def send():
        async with (
            aiohttp.ClientSession(headers=HEADERS, raise_for_status=True) as session,
            session.post(url, json=body) as response,
        ):
            return await response.read()

    return asyncio.run(send())


def with_aiohttp_streamed(url, body):
    async def send():
        async with aiohttp.request("POST", url, data=json.dumps(body)) as response:
            return b"".join([line async for line in response.content])

    return asyncio.run(send())


def with_aiohttp_in_chunks(url, body):
    async def send():
        async with aiohttp.request("POST", url, json=body) as response:
            return b"".join([chunk async for chunk in response.content.iter_chunked(7)])

    return asyncio.run(send())


def with_requests(url, body):
    return requests.post(url, json=body, headers=HEADERS).content


def with_urllib3(url, body):
    return urllib3.request("POST", url, json=body).data


def with_urllib3_in_chunks(url, body):
    options = {"headers": {"accept-encoding": "gzip"}, "preload_content": False}
    response = urllib3.request("POST", url, json=body, **options)
    return b"".join(iter(lambda: response.read(7), b""))


def with_urllib(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), HEADERS)
    with urllib.request.urlopen(request) as response:
        return b"".join(response)


def with_http_client(url, body):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", urlsplit(url).path, json.dumps(body), HEADERS)
        response, buffer, received = connection.getresponse(), bytearray(7), b""
        while size := response.readinto(buffer):
            received += buffer[:size]
        return received


WAYS = [function for name, function in list(globals().items()) if name.startswith("with_")]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("send", WAYS)
def test_a_call_is_heard_once_and_reaches_the_program_whole(send, stream, heard, upstream):
    body = HELLO | {"stream": stream}

    received = send(f"{upstream.url}/v1/messages", body)

    [call] = heard.calls
    assert received == call.response == upstream.sent["reply_0"]
    assert call.request == upstream.received[0].body
    assert (call.url, call.status) == (f"{upstream.url}/v1/messages", 200)
    assert call.origin.startswith(f"{__file__}:")
    assert KEY not in str(call.headers)


@pytest.mark.parametrize("send", WAYS)
def test_a_rewritten_request_is_sent_in_place_of_the_original(send, heard, upstream):
    heard.rewrite, accepted = partial(Instructing().rewrite, labels={}), []
    heard.accepted = accepted.append

    send(f"{upstream.url}/v1/messages", HELLO)

    [call], [sent] = heard.calls, upstream.received
    assert json.loads(sent.body) == HELLO | {"system": "Be brief."}
    assert (call.request, call.fixes, accepted) == (sent.body, ["f1"], [["f1"]])


@pytest.mark.parametrize("send", WAYS)
def test_after_a_refusal_the_original_is_sent(send, heard, upstream):
    heard.rewrite = partial(Instructing(REFUSED).rewrite, labels={})

    received = send(f"{upstream.url}/v1/messages", HELLO)

    assert ANSWER.encode() in received
    assert json.loads(upstream.received[1].body) == HELLO
    assert [(call.status, list(call.fixes)) for call in heard.calls] == [(400, ["f1"]), (200, [])]
    assert heard.refusals == [(["f1"], 400, HELLO)]


@pytest.mark.parametrize(
    ("status", "attempts"), [(400, 2), (403, 2), (413, 2), (500, 2), (429, 1), (503, 1), (529, 1)]
)
def test_only_a_refusal_leads_to_a_second_attempt(status, attempts, heard, upstream):
    heard.rewrite = partial(Instructing().rewrite, labels={})
    trouble = {"x-trouble": str(status)}

    response = requests.post(f"{upstream.url}/v1/messages", json=HELLO, headers=trouble)

    assert (response.status_code, len(upstream.received)) == (status, attempts)
    assert (response.json()["type"], heard.refusals) == ("error", [])


def test_a_request_that_http_client_sends_in_pieces_is_heard_whole(heard, upstream):
    body = json.dumps(HELLO).encode()
    with closing(http.client.HTTPConnection(urlsplit(upstream.url).netloc)) as connection:
        connection.putrequest("POST", "/v1/messages")
        connection.putheader("Content-Length", len(body))
        connection.endheaders(body[:9])
        connection.send(body[9:])
        received = connection.getresponse().read()
        connection.request("GET", "/v1/models")
        connection.getresponse().read()

    assert [(call.request, call.response) for call in heard.calls] == [(body, received)]


def test_a_one_shot_body_reaches_the_provider_and_is_told_of(heard, upstream):
    body = json.dumps(HELLO).encode()
    length = {"content-length": str(len(body))}

    httpx2.post(f"{upstream.url}/v1/messages", content=iter([body]), headers=length, verify=False)

    assert (upstream.received[0].body, heard.calls, heard.missed) == (body, [], ["stream"])


def test_a_rewrite_does_not_hold_up_the_event_loop(heard, upstream):
    has_asked, has_ticked, waits = Event(), Event(), []
    heard.rewrite = lambda *_: has_asked.set() or waits.append(has_ticked.wait(10))

    async def send_and_tick():
        async with httpx2.AsyncClient(verify=False) as client:
            call = asyncio.create_task(client.post(f"{upstream.url}/v1/messages", json=HELLO))
            await asyncio.to_thread(has_asked.wait, 10)
            has_ticked.set()
            await call

    asyncio.run(send_and_tick())

    assert waits == [True]


@pytest.mark.parametrize("send", WAYS)
def test_a_listener_can_rewrite_without_following_any_call(send, heard, upstream):
    heard.rewrite, heard.started = partial(Instructing(REFUSED).rewrite, labels={}), lambda *_: None

    assert ANSWER.encode() in send(f"{upstream.url}/v1/messages", HELLO)
    assert (heard.calls, heard.refusals) == ([], [(["f1"], 400, HELLO)])


@pytest.mark.parametrize("sentence", ["Be brief.", REFUSED])
def test_boto3_is_rewritten_before_it_signs(sentence, heard, upstream):
    seen, fixer = [], Instructing(sentence)
    heard.rewrite = lambda *request: seen.append(request[1]) or fixer.rewrite(*request, {})
    client = boto3.Session("id", KEY, region_name="us-east-1").client(
        "bedrock-runtime", endpoint_url=upstream.url, config=Config(retries={"max_attempts": 0})
    )

    reply = client.converse_stream(
        modelId=OPUS, messages=[{"role": "user", "content": [{"text": "Hi"}]}]
    )

    assert ANSWER in str(list(reply["stream"]))
    assert [call.request for call in heard.calls] == [sent.body for sent in upstream.received]
    assert [list(call.fixes) for call in heard.calls] == [["f1"]] + [[]] * (sentence == REFUSED)
    assert heard.calls[-1].outline()["usage"]["outputTokens"] == 100
    assert ["x-amz-date" in headers for headers in seen] == [False]
    assert "x-amz-date" in upstream.received[0].headers


@pytest.mark.parametrize("method", ["rewrite", "started", "ended"])
@pytest.mark.parametrize("send", [with_httpx_streamed, with_aiohttp, with_urllib, with_http_client])
def test_a_fault_in_the_listener_costs_the_program_nothing(send, method, heard, upstream):
    setattr(heard, method, lambda *_: 1 / 0)

    assert send(f"{upstream.url}/v1/messages", HELLO) == upstream.sent["reply_0"]
    assert len(upstream.received) == 1


def test_a_call_with_no_answer_keeps_its_error(heard, upstream):
    with pytest.raises(requests.ConnectionError):
        requests.post(f"{upstream.url}/v1/messages", json=HELLO, headers={"x-trouble": "drop"})

    assert [call.status for call in heard.calls] == [0]


def test_a_chunk_is_not_held_back(heard, upstream):
    options = {"json": HELLO | {"stream": True}, "headers": {"x-trouble": "hold"}, "stream": True}

    with requests.post(f"{upstream.url}/v1/messages", **options) as response:
        assert b"message_start" in next(response.iter_content(None))
        assert heard.calls == []

    assert heard.calls[0].outline()["usage"]["output_tokens"] == 1


def next_line():
    return f"{__file__}:{sys._getframe(1).f_lineno + 1}"


def test_the_origin_of_a_task_or_a_job_is_the_line_that_started_it(heard, upstream):
    expected = []

    async def in_tasks():
        async with connect("anthropic", upstream.url, asynchronous=True) as client:
            expected.append(next_line())
            await asyncio.gather(client.messages.create(**HELLO))

    asyncio.run(in_tasks())
    with ThreadPoolExecutor() as pool:
        expected.append(next_line())
        pool.submit(connect("anthropic", upstream.url).messages.create, **HELLO)

    assert [call.origin for call in heard.calls] == expected
    assert {call.framework for call in heard.calls} == {"anthropic"}


def test_labels_nest_and_stay_with_their_task(heard, upstream):
    async def ask(client, feature):
        with coldspot.labels(feature=feature, user=None):
            await asyncio.sleep(0)
            await client.messages.create(**HELLO, metadata={"user_id": feature})

    async def both():
        async with connect("anthropic", upstream.url, asynchronous=True) as client:
            with coldspot.labels(feature="outer", release=7):
                await asyncio.gather(ask(client, "search"), ask(client, "chat"))
            await client.messages.create(**HELLO, metadata={"user_id": "none"})

    asyncio.run(both())

    assert {json.loads(c.request)["metadata"]["user_id"]: c.labels for c in heard.calls} == {
        "search": {"feature": "search", "release": "7"},
        "chat": {"feature": "chat", "release": "7"},
        "none": {},
    }


def test_a_removed_tap_leaves_nothing_behind():
    before = httpx2.Client.send, ThreadPoolExecutor.submit, list(sys.meta_path)
    tap = Tap(Heard())

    tap.install()
    assert httpx2.Client.send is not before[0]
    tap.remove()

    assert (httpx2.Client.send, ThreadPoolExecutor.submit, sys.meta_path) == before
