"""The `prompt_cache` fixture, in a user's own test run."""

import subprocess
import sys

import pytest

from coldspot import InputError
from tests.capture.clients import HELLO

TESTS = """
from unittest.mock import MagicMock, Mock
import anthropic
import httpx2
import pytest
from tests.capture.clients import HELLO, arguments, connect, resource, spelled
from tests.support.traffic import agent_loop, questions

def add(prompt_cache, traffic):
    for request in traffic:
        prompt_cache.add(request.body)

def test_healthy(prompt_cache):
    add(prompt_cache, agent_loop(3, timestamp="last") + questions(3, markers="shared"))

def test_a_time(prompt_cache):
    add(prompt_cache, agent_loop(3, timestamp="system"))

def test_too_short_to_cache(prompt_cache):
    messages = [{"role": "user", "content": "Hi"}]
    body = {"model": "any", "messages": messages}
    for day in "Monday", "Tuesday":  # One dict, changed in place.
        body["system"] = f"Today is {day}."
        prompt_cache.add(body)
        messages += [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": day}]

def test_one_question_on_two_days(prompt_cache):
    for day in 1, 2:
        prompt_cache.add(HELLO | {"system": f"Today is 2026-01-0{day}."})

@pytest.mark.parametrize("reply", [Mock(), MagicMock()])
def test_a_mocks_reply_in_the_history(prompt_cache, reply):
    messages = HELLO["messages"] + [{"role": "assistant", "content": reply.content}]
    for turns in range(3):
        prompt_cache.add(HELLO | {"messages": messages * turns + HELLO["messages"]})

def test_extra_body(prompt_cache):
    for request in agent_loop(2, tools="shuffled"):
        prompt_cache.add(arguments(request.body))

def test_a_refused_request(prompt_cache):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(400, json={}))
    client = prompt_cache.watch(connect("anthropic", "http://127.0.0.1", transport=transport))
    with pytest.raises(anthropic.BadRequestError):
        client.messages.create(**HELLO | {"messages": 7})
    add(prompt_cache, agent_loop(2))

def test_allowed(prompt_cache):
    add(prompt_cache, agent_loop(5, tools="changing"))
    prompt_cache.allow("tools_changed", reason="tool search")

def test_another_behind_the_allowed(prompt_cache):
    prompt_cache.allow("tools_changed", reason="tool search")
    add(prompt_cache, agent_loop(5, tools="changing", timestamp="system"))

@pytest.mark.parametrize("name", ["anthropic", "bedrock", "chat", "responses"])
@pytest.mark.parametrize("tools", [None, "shuffled"])
def test_watched(prompt_cache, name, tools):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={}))
    client = prompt_cache.watch(connect(name, "http://127.0.0.1", transport=transport))
    for request in spelled(name, agent_loop(2, tools=tools)):
        resource(name, client).create(**arguments(request.body))

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
async def test_async(prompt_cache):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={}))
    client = connect("anthropic", "http://127.0.0.1", transport=transport, asynchronous=True)
    client = prompt_cache.watch(client)
    for request in agent_loop(2, timestamp="system"):
        await client.messages.create(**arguments(request.body), stream=True)

def test_own_failure(prompt_cache):
    add(prompt_cache, agent_loop(3, timestamp="system"))
    raise ValueError("its own")

def test_one_request(prompt_cache):
    prompt_cache.add(HELLO)
"""


def test_a_break_fails_its_test_and_says_where_what_and_how_to_fix(pytester):
    pytester.makepyfile(test_agent=TESTS)

    run = pytester.inline_run()

    reports = run.getreports("pytest_runtest_logreport")
    failed = {report.head_line: report for report in reports if report.failed}
    assert {report.when for report in failed.values()} == {"call"}
    assert run.countoutcomes()[0] == 10
    headlines = {name: report.longreprtext.partition("\n")[0] for name, report in failed.items()}
    assert "its own" in failed["test_own_failure"].longreprtext
    assert "Prompt cache" not in failed["test_own_failure"].longreprtext
    del headlines["test_own_failure"]
    time = "Prompt cache broken: volatile_text at system[0]"
    assert headlines == {
        "test_a_time": f"{time} (2 calls)",
        "test_too_short_to_cache": f"{time} (1 call)",
        "test_another_behind_the_allowed": f"{time} (4 calls)",
        "test_one_question_on_two_days": f"{time} (1 call)",
        "test_extra_body": "Prompt cache broken: tools_reordered at tools[0] (1 call)",
        "test_async": f"{time} (1 call)",
        **{
            f"test_watched[shuffled-{name}]": (
                "Prompt cache broken: tools_reordered at tools[0] (1 call)"
            )
            for name in ("anthropic", "bedrock", "chat", "responses")
        },
    }
    pytest.LineMatcher(failed["test_a_time"].longreprtext.splitlines()).fnmatch_lines(
        ["  was *09:00:00*", "  now *09:00:20*", "  fix  Move *", '*allow("volatile_text"*']
    )
    [warned] = [
        call
        for call in run.getcalls("pytest_warning_recorded")
        if "compared nothing" in str(call.warning_message.message)
    ]
    assert warned.nodeid.endswith("test_one_request")


EVERY_CLIENT = """
import httpx2, pytest
from tests.capture.clients import arguments, connect
from tests.support.traffic import agent_loop

transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={}))
client, send = connect("anthropic", "http://127.0.0.1", transport=transport), httpx2.Client.send

@pytest.mark.parametrize("timestamp", [None, "system"])
@pytest.mark.parametrize("twice", [False, True])
def test_agent(prompt_cache, timestamp, twice):
    prompt_cache.watch()
    used = prompt_cache.watch(client) if twice else client
    for request in agent_loop(2, timestamp=timestamp):
        used.messages.create(**arguments(request.body))
        client.post("/channels/7/messages", body={"content": "Hi"}, cast_to=object)

def test_afterwards():
    assert httpx2.Client.send is send
"""


def test_watch_with_no_client_sees_every_client_until_the_test_ends(pytester):
    pytester.makepyfile(test_agent=EVERY_CLIENT)

    run = pytester.inline_run("-W", "error:prompt_cache compared nothing")

    passed, _, failed = run.listoutcomes()
    assert len(passed) == 3
    assert [report.longreprtext.partition("\n")[0] for report in failed] == [
        "Prompt cache broken: volatile_text at system[0] (1 call)"
    ] * 2


def test_an_exemption_needs_a_known_cause_and_a_reason(prompt_cache):
    with pytest.raises(InputError, match="Did you mean 'tools_changed'"):
        prompt_cache.allow("tool_changed", reason="tool search")
    with pytest.raises(InputError, match="Give the reason"):
        prompt_cache.allow("tools_changed", reason=" ")
    for _ in range(2):
        prompt_cache.add('{"model": "any", "messages": [{"role": "user", "content": "Hi"}]}')


@pytest.mark.filterwarnings("ignore:prompt_cache compared nothing")
def test_what_is_no_request_is_refused_with_advice(prompt_cache):
    with pytest.raises(InputError, match="a whole request body"):
        prompt_cache.add(HELLO["messages"])


def test_the_plugin_loads_nothing_that_pytest_has_not():
    script = (
        "import sys, pytest; before = set(sys.modules);"
        "import coldspot.guard.plugin; print(*sorted(set(sys.modules) - before))"
    )

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert loaded == ["coldspot", "coldspot.guard", "coldspot.guard.plugin"]
