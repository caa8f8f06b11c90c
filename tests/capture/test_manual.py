"""The examples of docs/recording.md and docs/testing.md, run as they are printed."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import coldspot
from tests.capture.clients import HELLO, KEY, connect, eventually, lines
from tests.capture.commands import ask, cassette, run, started
from tests.support.provider import Provider, Request
from tests.support.traffic import agent_loop, with_fields, write_lines, write_log

DOCS = Path(__file__).parents[2] / "docs"
RECORDING, TESTING = ((DOCS / f"{name}.md").read_text("utf-8") for name in ("recording", "testing"))


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def commands(page):
    return [line for block in examples(page, "sh") for line in block.splitlines()]


@pytest.fixture(autouse=True)
def environment(project, upstream, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for vendor, path in ("ANTHROPIC", ""), ("OPENAI", "/v1"):
        monkeypatch.setenv(f"{vendor}_BASE_URL", upstream.url + path)
        monkeypatch.setenv(f"{vendor}_API_KEY", KEY)


@pytest.mark.parametrize(("more", "has_content"), [("", True), (", content=False", False)])
def test_the_recorder(more, has_content):
    [example] = examples(RECORDING, "python")

    exec(example.replace('.jsonl"', f'.jsonl"{more}'), {})

    totals = coldspot.analyze("logs").totals
    assert (totals.calls, totals.output, totals.skipped_records) == (1, 100, 0)
    assert ("order 7" in Path("logs/agent.jsonl").read_text()) == has_content
    assert lines(Path("logs/agent.jsonl"))[0]["labels"] == {"feature": "search"}


def test_the_proxy_and_its_counters(upstream):
    *_, command = commands(RECORDING)
    flags = command.replace("https://api.anthropic.com", upstream.url).replace("8787", "0")

    with started(upstream, Path("unused"), *flags.split()[2:]) as proxy:
        connect("anthropic", proxy.url).messages.create(**HELLO)
        eventually(lambda: proxy.count("coldspot_calls_total"))
        with ask(proxy.url, "/metrics", None) as response:
            served = re.findall(r"# TYPE (\w+)", response.read().decode())

    assert len(lines(Path("logs/agent.jsonl"))) == 1
    assert served == re.findall(r"^\| `(coldspot_\w+)`", RECORDING, re.MULTILINE)


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_log_written_from_node():
    Path("agent.mjs").write_text(*examples(RECORDING, "js"))

    subprocess.run(["node", "agent.mjs"], check=True, timeout=60)

    report = coldspot.analyze("agent.jsonl")
    assert (report.totals.calls, report.totals.output, report.replay.matched) == (1, 100, 1)
    assert report.window.start is not None


def test_a_streamed_response_can_be_logged_as_its_text_or_its_events(upstream):
    with ask(upstream.url) as response:
        stream = response.read().decode()
    events = list(map(json.loads, re.findall("data: (.*)", stream)))
    write_lines(Path("log"), ({"request": HELLO, "response": each} for each in (stream, events)))

    totals = coldspot.analyze("log").totals

    usage = Provider().serve(Request(HELLO, 0))
    assert (totals.uncached_input, totals.output) == (2 * usage["input_tokens"], 200)


def test_the_fixture(pytester):
    failing, allowed, mocked, _ = examples(TESTING, "python")
    not_allowed = re.sub(r".*\.allow\(.*\n", "", allowed)
    lone = "def test_nothing(prompt_cache): pass"
    pytester.makepyfile(test_1=failing, test_2=allowed + mocked, test_3=not_allowed, test_4=lone)

    result = pytester.inline_run(*shlex.split(re.search("`(-W .*?)`", TESTING)[1]))

    passed, _, failed = result.listoutcomes()
    [printed] = examples(TESTING, "text")
    said = [re.sub(r"\d{4}-[\d :.-]+", "", each.longreprtext) for each in failed]
    assert [each.fspath for each in passed] == ["test_2.py"] * 2
    assert said[0].startswith(re.sub(r"\d{4}-[\d :.-]+", "", printed))
    assert "setting_changed at model" in said[1]
    assert "compared nothing" in said[2]


def test_an_order_that_differs_between_processes(pytester):
    *_, example = examples(TESTING, "python")
    pytester.makepyfile(test_1=example, test_2=example.replace("= sorted(", "= list("))

    [passed], _, [failed] = pytester.inline_run().listoutcomes()

    assert passed.fspath == "test_1.py"
    assert "tools_reordered" in failed.longreprtext


def test_the_gates():
    cassette(Path("tests/cassettes/test_agent.yaml"), agent_loop(3))
    Path("logs").mkdir()
    write_log(Path("logs/agent.jsonl"), agent_loop(3, timestamp="system"))

    codes = [run(*command.split()[1:]).exit_code for command in commands(TESTING)[1:]]

    assert codes == [0, 1, 0, 0]


def test_the_workflow_fails_until_the_exemptions_are_there():
    [workflow], [exemptions] = examples(TESTING, "yaml"), examples(TESTING, "toml")
    arguments = "check", yaml.safe_load(workflow)["jobs"]["check"]["steps"][-1]["with"]["paths"]
    forced = with_fields(agent_loop(3), lambda i: {"tool_choice": {"type": "any"}} if i else {})
    cassette(Path("tests/cassettes/test_answer.yaml"), forced)
    cassette(Path("tests/cassettes/search/test_tools.yaml"), agent_loop(6, tools="changing"))

    failed = run(*arguments, GITHUB_ACTIONS="true")
    Path("coldspot.toml").write_text(exemptions)
    passed = run(*arguments, GITHUB_ACTIONS="true")

    assert (failed.exit_code, failed.stdout.count("::error file=tests/cassettes/")) == (1, 2)
    assert (passed.exit_code, passed.stdout.count("Exempt: ")) == (0, 2)
