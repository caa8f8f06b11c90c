"""Calls that go past the tap are told of, and other connections are not."""

import json
import socket
from pathlib import Path

import pytest

from coldspot.capture.unseen import UnseenTraffic
from tests.capture.programs import ASK, line_of, recorded, under_run
from tests.support.traffic import agent_loop

pytestmark = pytest.mark.usefixtures("aimed_at_upstream")

RAW = """
import asyncio, http.client, socket
PORT = int(os.environ["ANTHROPIC_BASE_URL"].rpartition(":")[2])
"""


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("socket.create_connection(('localhost', PORT)).close()", "connected to"),
        ("with socket.socket() as s: s.connect_ex(('127.0.0.1', PORT))", "connected to"),
        ("asyncio.run(asyncio.open_connection('127.0.0.1', PORT))", "connected to"),
        (
            "c = http.client.HTTPConnection('127.0.0.1', PORT); "
            "c.request('GET', '/v1/realtime', headers={'Upgrade': 'websocket'})",
            "opened a WebSocket to",
        ),
    ],
)
def test_a_connection_to_a_model_is_named_once_by_its_line(code, words, python, upstream):
    _, [warning] = recorded([python], f"{RAW}for _ in 1, 2:\n    {code}  # here")

    assert warning.startswith(f"{line_of('# here')} {words} 127.0.0.1:{upstream.server_port}")


def test_other_connections_and_the_tapped_ones_are_not(python):
    with socket.create_server(("127.0.0.1", 0)) as database:
        code = f"""
ask()
socket.create_connection({database.getsockname()}).close()
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/models").read()
early = http.client.HTTPConnection("127.0.0.1", PORT)
early.connect()
early.request("GET", "/v1/models")
"""
        assert recorded([python], RAW + code) == ("", [])


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        ("", "", 0),
        ("os.environ['AZURE_OPENAI_ENDPOINT'] = URL", "", 1),
        ("", "urllib.request.urlopen(URL + '/v1/messages', json.dumps(HELLO).encode()).read()", 1),
    ],
)
def test_a_variable_or_a_later_call_shows_that_it_is_a_model(
    before, after, count, python, upstream, monkeypatch
):
    for name in "ANTHROPIC", "OPENAI", "GOOGLE_GEMINI":
        monkeypatch.delenv(f"{name}_BASE_URL")
    connect = f"socket.create_connection({upstream.server_address}).close()"

    _, warnings = recorded(
        [python], f"import socket\nURL = {upstream.url!r}\n{before}\n{connect}\n{after}"
    )

    assert len(warnings) == count


@pytest.mark.parametrize(
    ("host", "is_a_model"),
    [
        ("api.anthropic.com", True),
        ("API.OPENAI.COM.", True),
        ("bedrock-runtime.eu-west-1.amazonaws.com", True),
        ("us-central1-aiplatform.googleapis.com", True),
        ("shop.openai.azure.com", True),
        ("api.groq.com", True),
        ("shop.postgres.database.azure.com", False),
        ("storage.googleapis.com", False),
        ("[2001:db8::1]", False),
        ("localhost", False),
    ],
)
def test_known_hosts(host, is_a_model):
    traffic = UnseenTraffic()

    traffic.add(f"//{host}:443", "socket", None)

    assert len(traffic.warnings()) == is_a_model


def test_a_warning_has_no_credential_of_the_url():
    traffic = UnseenTraffic()

    traffic.add("wss://me:SECRET@api.openai.com/v1/realtime?key=SECRET", "upgrade", "/app/a.py:3")

    assert traffic.warnings() == [
        "/app/a.py:3 opened a WebSocket to api.openai.com. Those calls are not recorded."
    ]


@pytest.mark.parametrize("is_whole", [True, False])
def test_only_a_whole_recording_gets_an_all_clear(is_whole, python):
    bodies = json.dumps([request.body for request in agent_loop(3)])
    past = "" if is_whole else "socket.create_connection(('127.0.0.1', PORT)).close()"
    Path("app.py").write_text(f"{ASK}{RAW}for body in json.load(sys.stdin): ask(body)\n{past}")

    said = under_run(python, "app.py", input=bodies).stderr

    assert ("No cache fault found" in said, "no all-clear" in said) == (is_whole, not is_whole)
