"""`coldspot run --proxy`. Python with -I stands for a program that no tap can reach."""

import json
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import pytest
from yarl import URL

from coldspot.capture import base_urls
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from coldspot.capture.upstream import Upstream
from tests.capture.clients import HELLO, KEY, lines
from tests.capture.commands import ask, run
from tests.capture.programs import ASK, LOG, recorded, under_run
from tests.capture.stand_in import StandIn

pytestmark = pytest.mark.usefixtures("aimed_at_upstream")


@contextmanager
def proxied(vendor="anthropic"):
    """Gives the proxy's address, the path in its base URL, and the warnings."""
    warnings = []
    with listening(Recording(LogFile(LOG), warnings.append), [vendor]) as environment:
        url = urlsplit(environment[base_urls.VARIABLES[vendor]])
        yield url.netloc, url.path, warnings


def test_it_says_where_it_forwards_and_logs_no_secret(python, upstream, monkeypatch):
    gateway = upstream.url.replace("//", f"//team:{KEY}@")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{gateway}/gateway/")
    code = "ask(); print(os.environ['ANTHROPIC_BASE_URL'], os.environ['OPENAI_BASE_URL'])"
    Path("app.py").write_text(ASK + code)

    done = under_run("--proxy", "anthropic", "--", python, "-I", "app.py")

    given, other = done.stdout.split()
    assert f"forwards to {upstream.url}." in done.stderr.splitlines()[0]
    assert [line["url"] for line in lines(LOG)] == [f"{upstream.url}/gateway/v1/messages"]
    assert upstream.received[0].headers["authorization"].startswith("Basic ")
    for secret in KEY, given.split("/")[3]:
        assert secret not in done.stderr + LOG.read_text() + str(upstream.received[0].path)
    assert (KEY in given, other) == (False, upstream.url)


def test_nobody_is_served_without_the_secret(upstream):
    with proxied() as (address, secret, _):
        for start, status in ("", 403), (secret[:-1] + "x", 403), (f"{secret}x", 404):
            with ask(address, f"{start}/v1/messages") as response:
                assert response.status == status

    assert (upstream.received, LOG.exists()) == ([], False)


def test_a_tapped_call_to_the_proxy_is_logged_once_and_is_no_gap(python):
    code = """
import socket
ask()
socket.create_connection(("127.0.0.1", int(os.environ["ANTHROPIC_BASE_URL"].split("/")[2][10:])))
"""
    assert recorded([python], code, proxy=True) == ("", [])
    assert len(lines(LOG)) == 1


@pytest.mark.parametrize("spelling", ["no_proxy", "NO_PROXY"])
def test_no_key_passes_an_http_proxy_on_its_way_to_loopback(spelling, python, monkeypatch):
    with StandIn() as corporate:
        monkeypatch.setenv("http_proxy", corporate.url)
        monkeypatch.setenv(spelling, "wiki.example")

        code = "ask(); print(os.environ['no_proxy'])"
        stdout, _ = recorded([python, "-I"], code, proxy=True)

    assert (corporate.received, len(lines(LOG)), stdout) == ([], 1, "wiki.example,127.0.0.1\n")


def test_the_upstream_is_reached_through_the_programs_http_proxy(python, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://gateway.invalid")
    monkeypatch.setenv("http_proxy", upstream.url)

    recorded([python, "-I"], "ask()", proxy=True)

    assert upstream.received[0].path == "http://gateway.invalid/v1/messages"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_it_trusts_the_authorities_that_the_environment_names(monkeypatch):
    subject = "-subj /CN=gateway -addext subjectAltName=IP:127.0.0.1"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out ca {subject}"
    subprocess.run(command.split(), check=True, capture_output=True)
    context, statuses = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain("ca", "key")

    with StandIn(context) as gateway:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", gateway.url)
        for file in "missing", "ca":
            monkeypatch.setenv("NODE_EXTRA_CA_CERTS", file)
            with proxied() as (address, path, _), ask(address, f"{path}/v1/messages") as response:
                statuses.append(response.status)

    assert statuses == [502, 200]


def test_a_websocket_passes_byte_for_byte_and_is_told_of(monkeypatch):
    head, large = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", 4 << 20
    asked = []

    def greet_and_echo(server):
        with server.accept()[0] as connection:
            asked.append(connection.recv(9999))
            connection.sendall(head + b"hello")
            while data := connection.recv(1 << 16):
                connection.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=greet_and_echo, args=[server], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}/v1")
        with (
            proxied("openai") as (address, path, warnings),
            socket.create_connection(address.split(":"), 30) as client,
            client.makefile("rb") as file,
        ):
            upgrade = "Host: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            client.sendall(f"GET {path}/realtime?a=1 HTTP/1.1\r\n{upgrade}".encode())
            assert b" 101 " in file.readline()
            assert b"Upgrade: websocket\r\n" in list(iter(file.readline, b"\r\n"))
            Thread(target=client.sendall, args=[bytes(large)]).start()
            assert file.read(5 + large) == b"hello" + bytes(large)

    assert asked[0].startswith(b"GET /v1/realtime?a=1 ")
    assert ["WebSocket" in warning for warning in warnings] == [True]


def test_another_vendors_request_is_not_forwarded(upstream, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setitem(base_urls.DEFAULTS, "OPENAI_BASE_URL", f"{upstream.url}/v1")

    with proxied("openai") as (address, path, warnings):
        with ask(address, f"{path}/chat/completions", api_key=KEY) as response:
            assert "azure" in json.load(response)["error"]["message"]
        with ask(address, f"{path}/chat/completions", authorization=KEY) as response:
            assert response.status == 200

    assert (len(upstream.received), len(warnings)) == (1, 1)


@pytest.mark.parametrize(
    ("host", "path", "headers", "vendor"),
    [
        ("api.openai.com", "/v1/deployments/mine/chat/completions", {}, "azure"),
        ("api.openai.com", "/v1/responses", {"Authorization": "Bearer sk-or-v1-1"}, "openrouter"),
        ("api.openai.com", "/v1/responses", {"Authorization": "Bearer sk-proj-1"}, None),
        ("api.anthropic.com", "/v1/messages", {"X-Api-Key": "sk-proj-1"}, "openai"),
        ("api.anthropic.com", "/v1/messages", {"X-Api-Key": "sk-ant-1"}, None),
        ("api.anthropic.com", "/v1/deployments/7", {"X-Api-Key": "sk-ant-1"}, None),
        ("generativelanguage.googleapis.com", "/v1/m", {"x-api-key": "sk-ant-1"}, "anthropic"),
        ("gateway.example", "/deployments/mine/chat/completions", {"api-key": "1"}, None),
    ],
)
def test_whose_request_it_plainly_is(host, path, headers, vendor):
    assert Upstream(URL(f"https://{host}")).other_vendor(path, headers) == vendor


@pytest.mark.parametrize(
    ("url", "proxy", "words"),
    [
        ("gateway.example", "", "OPENAI_BASE_URL is not a URL"),
        ("https://gateway.invalid", "socks5://127.0.0.1:1", "socks5 proxy"),
    ],
)
def test_an_upstream_that_is_out_of_reach_stops_it_before_the_program(url, proxy, words):
    variables = {"OPENAI_BASE_URL": url, "https_proxy": proxy}

    result = run("run", "--proxy", "openai", "--", "touch", "started", **variables)

    assert (result.exit_code, words in result.stderr) == (2, True)
    assert not Path("started").exists()


@pytest.mark.parametrize(("own", "expected"), [({}, "true"), ({"ANTHROPIC_BASE_URL": "x"}, None)])
def test_claude_code_keeps_the_tool_search_that_it_had(own, expected):
    changes = base_urls.side_variables({"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}, own)

    assert changes.get("ENABLE_TOOL_SEARCH") == expected


@pytest.mark.parametrize(("names", "count"), [(["mcp__wiki"], 1), (["mcp__wiki", "ToolSearch"], 0)])
def test_the_proxy_says_once_that_tool_search_is_off(names, count, python):
    body = HELLO | {"tools": [{"name": name, "input_schema": {}} for name in names]}
    code = f"ask({body}, user_agent='claude-cli/2.1')\n" * 2

    _, warnings = recorded([python, "-I"], code, proxy=True)

    assert ["ENABLE_TOOL_SEARCH=true" in warning for warning in warnings] == [True] * count
