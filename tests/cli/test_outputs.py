"""No output overwrites a file that the command reads, and a log's text stays text on stderr."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from coldspot.cli.options import FILE
from coldspot.render.escape import shell_word
from tests.logs.samples import TURNS, bedrock, cline, exchange, request, save
from tests.support.months import Team, month, write_csv
from tests.support.traffic import agent_loop, exchanges, write_log

WRITERS = [
    (name, flag)
    for name, command in app.commands.items()
    if any(parameter.name == "paths" for parameter in command.params)
    for parameter in command.params
    for flag in parameter.opts
    if parameter.type is FILE and flag not in ("--config", "--baseline")
]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def logs(project, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_HOME", "_DIR", "_DB"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    Path("logs").mkdir()
    return write_log(Path("logs/agent.jsonl"), agent_loop(3, timestamp="system"))


def assert_refused(target, *arguments):
    before = Path(target).read_bytes()

    result = run(*arguments, target)

    assert (result.exit_code, Path(target).read_bytes()) == (2, before)
    assert "would overwrite" in result.stderr


@pytest.mark.parametrize(("command", "flag"), WRITERS)
def test_an_input_is_not_overwritten_however_it_was_found(logs, command, flag):
    Path("soft").symlink_to(logs)
    Path("hard").hardlink_to(logs)
    Path("linked").symlink_to("logs")
    for path in (logs, "logs", "linked", "**/*.jsonl", "~/logs", "soft", logs.absolute().as_uri()):
        for target in (logs, "soft", "hard", "linked/agent.jsonl"):
            assert_refused(target, command, path, flag)

    archive = shutil.make_archive("packed/logs", "zip", "logs")
    assert_refused(archive, command, "packed", flag)

    for config in ("coldspot.toml", "mine.toml"):
        Path(config).write_text("discount = 0.1")
    assert_refused("coldspot.toml", command, logs, flag)
    assert_refused("mine.toml", command, logs, "--config", "mine.toml", flag)


def test_a_log_that_was_found_with_no_path_is_not_overwritten():
    assert_refused(save(Path(".claude/projects/a.jsonl"), exchange(TURNS[0])), "report", "--output")


def test_a_file_that_is_read_beside_a_log_is_not_overwritten():
    record = bedrock(TURNS[0]) | {"operation": "InvokeModel"}
    record["input"]["inputBodyS3Path"] = "s3://bucket/data/1.json"
    body = save(Path("day/data/1.json"), request(TURNS[0]))
    assert_refused(body, "report", save(Path("day/log"), record), "--output")

    messages = save(Path("task/ui_messages.json"), cline(TURNS[0]))
    assert_refused(save(Path("task/task_metadata.json"), {}), "report", messages, "--output")


def test_the_file_behind_stdin_is_not_overwritten(logs):
    before = logs.read_bytes()
    command = [Path(sys.executable).with_name("coldspot"), "report", "-", "--output", logs]
    with logs.open() as stdin:
        status = subprocess.run(command, stdin=stdin, capture_output=True, check=False).returncode

    assert (status, logs.read_bytes()) == (2, before)


@pytest.mark.parametrize("name", ["fixes.toml", "coldspot.toml"])
def test_no_call_is_recorded_into_the_fixes_or_the_config(logs, name):
    run("fix", logs, "--output", "fixes.toml")
    Path("coldspot.toml").write_text("")

    result = run("run", "--fix", "fixes.toml", "--log", name, "--", "no-such-program")

    assert (result.exit_code, "would overwrite" in result.stderr) == (2, True)


def test_two_outputs_cannot_be_one_file(logs):
    Path("one").write_text("")
    Path("two").hardlink_to("one")

    assert run("fix", logs, "--output", "one", "--requests", "two").exit_code == 2


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"report logs --output logs/report.{end}"
            for end in ("html", "json", "md", "txt", "csv")
        ),
        "fix . --output fixes.toml",
        "report logs/agent.jsonl --output logs/data/report.json",
    ],
)
def test_an_earlier_output_among_the_logs_is_replaced(command):
    Path("logs/data").mkdir()

    assert [run(*command.split()).exit_code for _ in range(2)] == [0, 0]


FORGED = "x\nFORGED\n::error::FORGED\r##[error]FORGED"


@pytest.mark.parametrize(
    "command",
    [
        *("report DIR", "fix DIR", "plan DIR", "explain DIR", "check DIR", "compare DIR logs"),
        *("report DIR --by nothing", "report DIR --where team=nobody", "report EMPTY"),
    ],
)
def test_no_text_of_a_log_starts_a_line_on_stderr(command):
    line = exchange(TURNS[0]) | {"labels": {"team": FORGED, FORGED: "1"}, "session": FORGED}
    line["response"] |= {"model": FORGED, "service_tier": FORGED}
    save(Path("DIR", FORGED), line, {"response": {"usage": {"input_tokens": FORGED}}})
    save(Path("EMPTY", FORGED), {"other": 1})

    said = run(*command.split()).stderr

    assert "FORGED" in said
    assert not [line for line in said.splitlines() if line.strip().startswith(("FORGED", "::"))]
    assert "##[" not in said


@pytest.mark.parametrize("command", ["report", "fix", "plan", "explain", "check", "compare logs"])
def test_no_content_quotes_no_prompt_on_either_stream(command):
    lines = [
        *exchanges(agent_loop(4, timestamp="system")),
        *exchanges(agent_loop(3, markers="none")),
    ]
    for line in lines[:4]:
        block = line["request"]["system"][0]
        block["text"] = f"PRIVATE words. {block['text']}"
    broken = {"request": {"model": "m", "messages": "PRIVATE"}, "response": "PRIVATE"}
    log = save(Path("private"), *lines, broken)

    result = run(*command.split(), log, "--no-content")

    assert "PRIVATE" in run("report", log).output
    assert "PRIVATE" not in result.output


@pytest.fixture
def site(monkeypatch):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory="logs")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("command", ["report", "explain", "check", "compare logs", "diff logs/a"])
@pytest.mark.parametrize("name", ["agent.jsonl", "absent.jsonl"])
def test_no_message_has_a_urls_query_or_password(site, command, name):
    save(Path("logs/a"), request(TURNS[0]))

    result = run(*command.split(), f"http://me:SECRET@{site}/{name}?X-Amz-Signature=SECRET")

    assert "SECRET" not in result.output
    assert f"http://{site}/{name}" in result.output or command.startswith("compare")


def test_urls_that_differ_only_in_their_queries_are_different_files(site):
    urls = [f"http://{site}/agent.jsonl?page={page}" for page in (1, 2)]

    report = json.loads(run("report", *urls, "--format", "json").stdout)

    assert report["totals"]["calls"] == 3
    assert "agent.jsonl (2)" in report["warnings"][0]


@pytest.mark.parametrize(
    ("system", "path", "word"),
    [
        ("win32", r"out\fixes.toml", r"out\fixes.toml"),
        ("win32", r"R&D files\fixes.toml", r'"R&D files\fixes.toml"'),
        ("linux", "my fixes.toml", "'my fixes.toml'"),
    ],
)
def test_a_path_is_quoted_for_the_systems_shell(monkeypatch, system, path, word):
    monkeypatch.setattr(sys, "platform", system)

    assert shell_word(path) == word


def test_the_command_to_look_closer_reports_on_the_same_calls(tmp_path):
    log = write_csv(tmp_path / "a log.csv", month([Team("docs", 9, broken=(0, 9))], days=6))
    flags = "--where", "team=docs", "--since", "2026-10-02", "--until", "2026-10-05", "--no-content"

    said = run("report", str(log), *flags).stdout

    _, *words, _, page = shlex.split(said.partition("Look closer:")[2].splitlines()[0])
    assert (run(*words).stdout, page) == (said, "report.html")
    assert "--no-content" in words
