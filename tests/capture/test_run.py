"""`coldspot run`, around small programs that use only the standard library."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import venv
from contextlib import contextmanager
from pathlib import Path

import pytest

import coldspot
from coldspot.capture import base_urls
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from coldspot.capture.tap import connections, messages
from coldspot.capture.tap.child import RunListener
from tests.capture.clients import HELLO, KEY, lines
from tests.capture.commands import COLDSPOT, run
from tests.capture.fixers import Instructing
from tests.capture.stand_in import REFUSED
from tests.support.traffic import agent_loop

ASK = f"""
import json, os, subprocess, sys, urllib.request
HELLO = {HELLO!r}

def ask(body=HELLO, path="/v1/messages", **headers):
    url = os.environ["ANTHROPIC_BASE_URL"] + path
    headers = {{name.replace("_", "-"): value for name, value in headers.items()}}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)
"""
ASK_LINE = 9
LOG = Path("coldspot.jsonl")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """In an environment that has no coldspot."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


@pytest.fixture(autouse=True)
def environment(project, upstream, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("ENABLE_TOOL_SEARCH", raising=False)
    for name in base_urls.DEFAULTS:
        monkeypatch.setenv(name, upstream.url)


def under_run(*command, **options):
    return subprocess.run(
        [COLDSPOT, "run", *command], capture_output=True, text=True, timeout=120, **options
    )


def recorded(command, code, fixer=None):
    """Without the command line's start-up and report. It gives stdout and the warnings."""
    Path("app.py").write_text(ASK + code)
    warnings = []
    with listening(Recording(LogFile(LOG), warnings.append, fixer=fixer)) as setup:
        done = subprocess.run(
            [*command, "app.py"], env=setup.environment, capture_output=True, text=True, timeout=60
        )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, warnings


def test_a_program_keeps_its_streams_and_status_and_gets_a_report(python):
    bodies = [request.body for request in agent_loop(4, timestamp="system")]
    code = f"for body in json.load(sys.stdin): ask(body, x_api_key={KEY!r})\nprint('Done')\nexit(3)"
    Path("app.py").write_text(ASK + code)

    done = under_run("--label", "team=shop", "--", python, "app.py", input=json.dumps(bodies))

    assert (done.returncode, done.stdout) == (3, "Done\n")
    assert "4 calls recorded in coldspot.jsonl" in done.stderr
    assert "volatile_text" in done.stderr
    logged = sorted(lines(LOG), key=lambda line: line["timestamp"])
    assert [line["request"] for line in logged] == bodies
    assert {line["origin"] for line in logged} == {f"app.py:{ASK_LINE}"}
    assert all(line["labels"] == {"team": "shop"} for line in logged)
    assert KEY not in LOG.read_text()

    again = under_run("--no-content", python, "app.py", input=json.dumps([HELLO]))

    assert "1 call recorded" in again.stderr
    assert "volatile_text" not in again.stderr
    assert [line.get("content") for line in lines(LOG)] == [None] * 4 + [False]


def test_threads_and_child_processes_are_recorded_once_each(python):
    code = """
import multiprocessing, threading
def work(_=None): ask()
if __name__ == "__main__":
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.map(work, [1])
    subprocess.run([sys.executable, "-c", "import app; app.ask()"], check=True)
"""
    recorded([python], code)

    assert [line["origin"] for line in lines(LOG)] == [f"app.py:{ASK_LINE}"] * 4


def test_python_sees_its_own_sitecustomize_path_and_base_url(python, upstream, monkeypatch):
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("print('Mine')")
    monkeypatch.setenv("PYTHONPATH", "own")
    code = """
import sitecustomize
print(sitecustomize.__file__, sys.path, os.environ["ANTHROPIC_BASE_URL"], ask()["role"])
"""
    stdout, _ = recorded([python], code)

    assert stdout == subprocess.check_output([python, "app.py"], text=True)
    assert stdout.count("Mine") == len(lines(LOG)) == 1


def test_what_the_tap_cannot_reach_goes_through_the_proxy(python, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{upstream.url}/gateway")
    code = """
ask()
if not sys.flags.isolated:
    subprocess.run([sys.executable, "-I", "app.py"], check=True)
"""
    recorded([python], code)

    assert {line.get("origin") for line in lines(LOG)} == {f"app.py:{ASK_LINE}", None}
    assert [line["url"] for line in lines(LOG)] == [f"{upstream.url}/gateway/v1/messages"] * 2


def test_a_tapped_call_to_the_proxy_is_logged_once(python):
    shell = ["sh", "-c", f'COPY=$ANTHROPIC_BASE_URL exec {python} "$0"']

    recorded(shell, "os.environ['ANTHROPIC_BASE_URL'] = os.environ['COPY']\nask()")

    assert len(lines(LOG)) == 1


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_node():
    code = f"""fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {{
        method: "POST", headers: {{"user-agent": "ai/7.0"}}, body: JSON.stringify({HELLO})
    }}).then(reply => reply.json()).then(reply => console.log(reply.id))"""

    stdout, _ = recorded(["node", "-e", code], "")

    [line] = lines(LOG)
    assert (stdout, line["response"]["id"], line["client"]) == ("reply_0\n", "reply_0", "ai")


def test_other_traffic_is_left_out(python):
    code = """
for path, body in (
    ("/channels/7/messages", {"content": "Hi"}),
    ("/v1/messages", {"to": "Ada", "text": "Hi"}),
    ("/chain/invoke", {"input": "Hi"}),
    ("/v1/messages/count_tokens", HELLO),
):
    try: ask(body, path, x_trouble="202")
    except OSError: pass
"""
    recorded([python], code, Instructing())

    assert not LOG.exists()


def test_a_program_with_its_own_coldspot_is_labelled_and_logged_once():
    code = """
import anthropic, coldspot
client = coldspot.record(anthropic.Anthropic(api_key="unused"), "coldspot.jsonl")
with coldspot.labels(feature="search"):
    client.messages.create(**HELLO)
"""
    recorded([sys.executable], code)

    [line] = lines(LOG)
    assert (line["labels"], line["client"]) == ({"feature": "search"}, "anthropic")


@pytest.mark.parametrize("flags", [[], ["-I"]], ids=["tap", "proxy"])
class TestFixes:
    def test_the_log_has_what_was_sent(self, python, flags, upstream):
        recorded([python, *flags], "ask()", Instructing())

        [line], [sent] = lines(LOG), upstream.received
        assert line["request"] == json.loads(sent.body) == HELLO | {"system": "Be brief."}
        assert line["fixes"] == ["f1"]

    @pytest.mark.parametrize("status", ["400", "403"])
    def test_a_refused_fix_is_dropped(self, status, python, flags, upstream):
        fixer = Instructing(REFUSED)

        _, warnings = recorded([python, *flags], f"ask(x_refusal={status!r}); ask()", fixer)

        assert [json.loads(sent.body) for sent in upstream.received[1:]] == [HELLO] * 2
        assert (fixer.dropped, len(warnings)) == (["f1"], 1)
        assert coldspot.analyze(LOG).totals.calls == 2

    def test_a_request_that_is_bad_in_itself_drops_no_fix(self, python, flags, upstream):
        fixer = Instructing()
        code = "try: ask(x_trouble='400')\nexcept OSError as error: print(error.code)\nask()"

        assert recorded([python, *flags], code, fixer) == ("400\n", [])
        assert [b"Be brief." in sent.body for sent in upstream.received] == [True, False, True]

    def test_a_signed_request_is_left_alone(self, python, flags, upstream):
        _, warnings = recorded([python, *flags], "ask(x_amz_date='now')", Instructing())

        assert json.loads(upstream.received[0].body) == HELLO
        assert "signature" in warnings[0]

    def test_a_fault_in_the_fixer_sends_the_original(self, python, flags, upstream):
        _, warnings = recorded([python, *flags], "ask(); ask()", Instructing(object()))

        assert [json.loads(sent.body) for sent in upstream.received] == [HELLO] * 2
        assert warnings == ["Requests were sent without fixes, after a TypeError."]


def test_a_program_that_closes_its_descriptors_keeps_its_files_to_itself(python):
    code = """
ask()
os.closerange(3, 50)
files = [open("notes", "a") for _ in range(9)]
ask()
for file in files: print(end="x", file=file, flush=True)
"""
    recorded([python], code)

    assert (len(lines(LOG)), Path("notes").read_text()) == (2, "x" * 9)


def test_a_stopped_run_is_waited_for_only_once(monkeypatch, capfd):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        settings = {"port": deaf.getsockname()[1], "token": "", "has_fixes": True, "proxies": []}
        listener = RunListener(settings)

        with pytest.raises(TimeoutError):
            listener.rewrite("/v1/messages", {}, b"{}")
        assert listener.rewrite("/v1/messages", {}, b"{}") is None

    assert capfd.readouterr().err.count("not recorded") == 1


def test_a_stranger_on_the_port_is_not_heard():
    flight = {"url": "/v1/messages", "headers": {}}
    with listening(Recording(LogFile(LOG), pytest.fail)) as setup:
        settings = json.loads(setup.environment[messages.VARIABLE])
        for token in "wrong", settings["token"]:
            with socket.create_connection(("127.0.0.1", settings["port"])) as connection:
                fields = {"token": token, "kind": "call", "flight": flight}
                connection.sendall(messages.encode(fields, json.dumps(HELLO).encode(), b""))

    assert len(lines(LOG)) == 1


def test_an_order_that_differs_between_processes_fails_check(python):
    body = agent_loop(1)[0].body
    code = f"""
body = {body!r}
tools = {{tool["name"]: tool for tool in body["tools"]}}
ask(body | {{"tools": [tools[name] for name in set(tools)]}})
"""
    [loop] = re.findall(
        r"sh -c '(.*)'", (Path(__file__).parents[2] / "docs/testing.md").read_text()
    )

    recorded(["sh", "-c", loop.replace("python", python)], code)

    result = run("check", LOG)
    assert (result.exit_code, "tools_reordered" in result.stdout) == (1, True)


def test_a_process_can_outlive_run(python):
    code = """
import signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
while sys.stdin.readline(): print(ask()["id"], flush=True)
"""
    with listening(Recording(LogFile(LOG), pytest.fail)) as setup:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen([python, "-c", ASK + code], 0, env=setup.environment, **pipes)
        process.stdin.write(b"\n")
        process.stdout.readline()

    assert process.communicate(b"\n\n\n", 60) == (b"reply_1\nreply_2\nreply_3\n", b"")
    assert (process.returncode, len(lines(LOG))) == (0, 1)


@contextmanager
def waiting(python, code):
    command = [COLDSPOT, "run", python, "-uc", code]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def test_each_signal_arrives_once_and_a_fatal_one_shows_in_the_status(python):
    code = """
import os, signal, time
for number in signal.SIGINT, signal.SIGHUP:
    signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
print("ready")
for _ in range(2000): time.sleep(0.01)
"""
    with waiting(python, code) as process:
        for send, number in (os.kill, 2), (os.killpg, 2), (os.kill, 1):
            send(process.pid, number)
            assert process.stdout.readline() == f"{number}\n"
        process.terminate()

        assert (process.stdout.read(), process.wait()) == ("", -signal.SIGTERM)
        assert "No model call was recorded" in process.stderr.read()
    assert not LOG.exists()


def test_a_command_that_cannot_be_run():
    Path("notes").touch()

    missing, plain = run("run", "./missing"), run("run", "./notes")

    assert (missing.exit_code, plain.exit_code) == (127, 126)
    assert "Cannot run ./missing" in missing.stderr


@pytest.mark.parametrize(
    "flags", ["--label team", "--label a=1 --label a=2", "--log .", "--config missing.toml"]
)
def test_bad_options_stop_it_before_the_program_starts(flags):
    result = run("run", *flags.split(), "--", "touch", "started")

    assert (result.exit_code, Path("started").exists()) == (2, False)


@pytest.mark.parametrize(
    ("variables", "dotenv", "reason"),
    [
        ({}, "\ufeffexport OPENAI_BASE_URL = https://gateway.example", ".env sets it"),
        ({"OPENAI_BASE_URL": "gateway.example"}, "", "not a URL"),
        ({"https_proxy": "http://127.0.0.1:1"}, "", "HTTPS_PROXY"),
        ({}, "# OPENAI_BASE_URL=https://gateway.example", None),
    ],
)
def test_a_base_url_is_left_alone_where_calls_would_go_astray(
    variables, dotenv, reason, monkeypatch
):
    for name in "OPENAI_BASE_URL", "https_proxy", "HTTPS_PROXY":
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Path(".env").write_text(dotenv, "utf-8")

    with listening(Recording(LogFile(LOG), print)) as setup:
        is_changed = setup.environment.get("OPENAI_BASE_URL") != os.environ.get("OPENAI_BASE_URL")

    assert is_changed == (reason is None)
    assert [reason in gap for gap in setup.gaps] == [True] * (not is_changed)


@pytest.mark.parametrize(("has_own_url", "expected"), [(False, "true"), (True, None)])
def test_claude_code_keeps_the_tool_search_that_it_had(has_own_url, expected, monkeypatch):
    for name in ["https_proxy", "HTTPS_PROXY"] + ["ANTHROPIC_BASE_URL"] * (not has_own_url):
        monkeypatch.delenv(name, raising=False)

    with listening(Recording(LogFile(LOG), print)) as setup:
        assert setup.environment.get("ENABLE_TOOL_SEARCH") == expected


@pytest.mark.parametrize(("names", "count"), [(["mcp__wiki"], 1), (["mcp__wiki", "ToolSearch"], 0)])
def test_the_proxy_says_once_that_tool_search_is_off(names, count, python):
    body = HELLO | {"tools": [{"name": name, "input_schema": {}} for name in names]}

    _, warnings = recorded([python, "-I"], f"ask({body}, user_agent='claude-cli/2.1')\n" * 2)

    assert ["ENABLE_TOOL_SEARCH=true" in warning for warning in warnings] == [True] * count
