"""`coldspot run`, around small programs that use only the standard library."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import coldspot
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from coldspot.capture.tap import messages
from tests.capture.clients import HELLO, KEY, lines
from tests.capture.commands import COLDSPOT, run
from tests.capture.fixers import Instructing
from tests.capture.programs import ASK, ASK_LINE, LOG, recorded, under_run
from tests.capture.stand_in import REFUSED
from tests.support.traffic import agent_loop

pytestmark = pytest.mark.usefixtures("aimed_at_upstream")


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
    assert "coldspot.jsonl:2" in done.stderr

    again = under_run("--no-content", python, "app.py", input=json.dumps([HELLO]))

    assert "1 call recorded" in again.stderr
    assert "volatile_text" not in again.stderr
    assert [line.get("content") for line in lines(LOG)] == [None] * 4 + [False]


def test_a_run_reports_on_its_own_calls_alone(python):
    """Lines of others stand before and between them, and one is no JSON."""
    LOG.write_text("not a call\n")
    bodies = [request.body for request in agent_loop(3, timestamp="system")]
    code = """
for body in json.load(sys.stdin):
    ask(body)
    with open("coldspot.jsonl", "a") as log: log.write(json.dumps({"request": HELLO}) + "\\n")
"""
    Path("app.py").write_text(ASK + code)

    said = under_run(python, "app.py", input=json.dumps(bodies)).stderr

    assert "3 calls recorded" in said and "\n3 calls · " in said
    assert "call 2 of this run" in said and "warning" not in said


def test_only_the_calls_that_were_written_are_counted(python):
    Path("app.py").write_text(ASK + "for _ in range(5): ask(HELLO | {'system': 'word ' * 2000})")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))

    said = under_run(python, "app.py", preexec_fn=fill_the_disk).stderr

    assert LOG.read_text().count("\n") == 2
    assert "2 calls recorded" in said and "could not be written" in said


def test_a_log_that_is_rotated_meanwhile_gives_no_report_on_half_of_it(python):
    code = """
import time
ask()
while not os.path.getsize("coldspot.jsonl"): time.sleep(0.01)
os.rename("coldspot.jsonl", "old.jsonl")
ask()
"""
    Path("app.py").write_text(ASK + code)

    assert "no report: coldspot.jsonl was moved" in under_run(python, "app.py").stderr


def test_no_base_url_is_set_unless_asked_for(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")

    with listening(Recording(LogFile(LOG), pytest.fail)) as environment:
        changed = {name for name, _ in environment.items() ^ os.environ.items()}

    assert changed == {"COLDSPOT_RUN", "NODE_OPTIONS", "PYTHONPATH"}


BURSTS = {
    "threads": """
import threading
gate = threading.Barrier(500)
def call(n): gate.wait(); ask(HELLO | {"metadata": {"user_id": str(n), "notes": "word " * 4000}})
for n in range(500): threading.Thread(target=call, args=[n]).start()
""",
    "processes": """
for process in range(10):
    if not os.fork():
        for n in range(50): ask(HELLO | {"metadata": {"user_id": str(50 * process + n)}})
        os._exit(0)
for _ in range(10): os.wait()
""",
}


@pytest.mark.parametrize("name", BURSTS)
def test_500_calls_at_once_are_all_fixed_and_logged(name, python):
    recorded([python], BURSTS[name], Instructing())

    logged = [line["request"] for line in lines(LOG) if line["fixes"]]
    assert sorted(int(each["metadata"]["user_id"]) for each in logged) == list(range(500))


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
        recorded([python, *flags], "ask()", Instructing(), proxy=bool(flags))

        [line], [sent] = lines(LOG), upstream.received
        assert line["request"] == json.loads(sent.body) == HELLO | {"system": "Be brief."}
        assert line["fixes"] == ["f1"]

    @pytest.mark.parametrize("status", ["400", "403"])
    def test_a_refused_fix_is_dropped(self, status, python, flags, upstream):
        fixer = Instructing(REFUSED)

        _, warnings = recorded(
            [python, *flags], f"ask(x_refusal={status!r}); ask()", fixer, proxy=bool(flags)
        )

        assert [json.loads(sent.body) for sent in upstream.received[1:]] == [HELLO] * 2
        assert (fixer.dropped, len(warnings)) == (["f1"], 1)
        assert coldspot.analyze(LOG).totals.calls == 2

    def test_a_request_that_is_bad_in_itself_drops_no_fix(self, python, flags, upstream):
        fixer = Instructing()
        code = "try: ask(x_trouble='400')\nexcept OSError as error: print(error.code)\nask()"

        assert recorded([python, *flags], code, fixer, proxy=bool(flags)) == ("400\n", [])
        assert [b"Be brief." in sent.body for sent in upstream.received] == [True, False, True]

    def test_a_signed_request_is_left_alone(self, python, flags, upstream):
        _, warnings = recorded(
            [python, *flags], "ask(x_amz_date='now')", Instructing(), proxy=bool(flags)
        )

        assert json.loads(upstream.received[0].body) == HELLO
        assert "signature" in warnings[0]

    def test_a_fault_in_the_fixer_sends_the_original(self, python, flags, upstream):
        _, warnings = recorded(
            [python, *flags], "ask(); ask()", Instructing(object()), proxy=bool(flags)
        )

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


def test_a_stranger_on_the_port_is_not_heard():
    flight = {"url": "/v1/messages", "headers": {}}
    with listening(Recording(LogFile(LOG), pytest.fail)) as environment:
        settings = json.loads(environment[messages.VARIABLE])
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
    warnings = []
    with listening(Recording(LogFile(LOG), warnings.append)) as environment:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen([python, "-c", ASK + code], 0, env=environment, **pipes)
        process.stdin.write(b"\n")
        process.stdout.readline()

    assert process.communicate(b"\n\n\n", 60) == (b"reply_1\nreply_2\nreply_3\n", b"")
    assert (process.returncode, len(lines(LOG))) == (0, 1)
    assert ["outlived" in warning for warning in warnings] == [True]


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
