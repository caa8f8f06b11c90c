"""The commands, end to end, on the demo's log."""

import gzip
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from contextlib import chdir

import pytest
from click.testing import CliRunner

from coldspot.cli import app, output
from coldspot.cli.demo_log import write_demo_log

COLDSPOT = [sys.executable, "-c", "from coldspot.cli import main; main()"]


def run(*args, **kwargs):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False, **kwargs)


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "week.jsonl"
    write_demo_log(path)
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def log(week, tmp_path):
    """Three calls a day, 2 to 6 November. From the 4th on, a timestamp breaks them."""
    days = [[line for line in week if f"11-0{day}T" in line["timestamp"]] for day in range(2, 7)]
    with chdir(tmp_path):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for day in days for line in day[:3]))
        yield path


def test_the_demo_finds_its_planted_faults_and_bills_its_own_usage(week):
    result = run("demo", "--format", "json")

    report = json.loads(result.stdout)
    prices = {
        "input_tokens": 4,
        "cache_creation_input_tokens": 5,
        "cache_read_input_tokens": 0.2,
        "output_tokens": 20,
    }
    bill = sum(line["response"]["usage"][key] * prices[key] for line in week for key in prices)
    causes = [finding["cause"] for finding in report["findings"]]
    assert sorted(causes) == ["expired", "tools_reordered", "volatile_text"]
    assert report["totals"]["cost_usd"] == pytest.approx(bill / 1e6)
    assert report["replay"]["matched"] == report["replay"]["compared"] > 0
    assert "generated" in result.stderr


def test_the_demo_says_first_that_it_is_generated(tmp_path):
    with chdir(tmp_path):
        run("demo", "--output", "demo.txt")

    text = (tmp_path / "demo.txt").read_text("utf-8")
    assert "generated" in text.splitlines()[0]
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("flags", "calls"),
    [
        (["--until", "2026-11-03"], 6),
        (["--until", "2026-11-03T00:00"], 3),
        (["--until", "Nov 2026"], 15),
        (["--since", "5 November 2026"], 6),
        (["--since", "2026/11/04", "--until", "Nov 4, 2026"], 3),
        (["--since", "20261106", "--until", "30.11.2026"], 3),
        (["--since", "2026-11-06 09:00+02:00"], 3),
        (["--where", "agent = support"], 15),
    ],
)
def test_filters_choose_the_calls(log, flags, calls):
    report = json.loads(run("report", log, "--format", "JSON", *flags).stdout)

    assert report["totals"]["calls"] == calls


@pytest.mark.parametrize("format", ["text", "json", "markdown", "csv", "html"])
def test_no_content_quotes_nothing(log, format):
    assert "Current time" in run("report", log, "--format", format).stdout
    assert "Current time" not in run("report", log, "--format", format, "--no-content").stdout


@pytest.mark.parametrize(
    ("args", "start"),
    [("r.JSON", "{"), ("r.md", "# Prompt"), ("r.txt", "15 calls"), ("r.json --format csv", "id,")],
)
def test_the_name_of_the_output_chooses_the_format_unless_one_is_given(log, args, start):
    run("report", log, "--output", *args.split())

    assert log.with_name(args.split()[0]).read_text("utf-8").startswith(start)


def test_by_gives_a_row_for_each_group(log):
    rows = run("report", log, "--by", "day", "--format", "csv").stdout.splitlines()

    assert [row.split(",")[:2] for row in rows[1:]] == [[f"2026-11-0{d}", "3"] for d in range(2, 7)]


def test_explain_and_plan_read_the_same_log(log):
    calls = json.loads(run("explain", log, "--format", "json").stdout)["calls"]
    plan = json.loads(run("plan", log, "--format", "json").stdout)

    assert calls[-1]["breaks"] == [{"cause": "volatile_text", "path": "system[0]"}]
    assert "^ volatile_text at system[0]" in run("explain", log).stdout
    assert plan["best"] in run("plan", log).stdout


def test_a_bad_line_is_a_warning_beside_the_result(log):
    result = run("report", log, "--format", "json")
    with log.open("a") as file:
        file.write('{"request": {"model"\n')
    damaged = run("report", log, "--format", "json")

    assert result.stderr == ""
    assert "log.jsonl:16" in damaged.stderr
    assert json.loads(damaged.stdout)["totals"]["calls"] == 15


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ("report absent.jsonl", "absent.jsonl"),
        ("report log.jsonl --since 3/11/2026", "Either number could be the month"),
        ("report log.jsonl --since 2026-13-01", "Write it as 2026-11-03"),
        ("report log.jsonl --since 2h", "names no month"),
        ("report log.jsonl --until soon", "Write it as 2026-11-03"),
        ("report log.jsonl --since 2026-11-05 --until 2026-11-04", "Swap"),
        ("report log.jsonl --where agent", "team=search"),
        ("report log.jsonl --where a=1 --where a=2", "--by"),
        ("report log.jsonl --output absent/report.txt", "Create it first"),
        (f"report log.jsonl --output {'x' * 300}", "Choose another place"),
        ("report log.jsonl --output ./log.jsonl", "overwrite the log"),
        ("diff log.jsonl log.jsonl", "coldspot explain"),
        ("diff - -", "Give a file for the other"),
        ("diff absent.json log.jsonl", "absent.json: cannot be read"),
    ],
)
def test_bad_usage_exits_2_and_says_what_to_do(log, args, advice):
    result = run(*args.split())

    assert (result.exit_code, result.stdout) == (2, "")
    assert advice in result.stderr


def test_html_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)

    result = run("demo", "--format", "html")

    assert result.exit_code == 2
    assert "pip install 'coldspot[html]'" in result.stderr


def test_diff_reads_bodies_and_exchange_lines_as_they_are_saved(log):
    lines = log.read_text().splitlines()
    a, b = log.with_name("a.json"), log.with_name("b.json.gz")

    def diff(first, second):
        a.write_text(json.dumps(json.loads(lines[first])["request"], indent=2), "utf-8-sig")
        b.write_bytes(gzip.compress(lines[second].encode()))
        return run("diff", a, b)

    healthy, broken = diff(0, 1), diff(13, 14)
    assert (healthy.exit_code, broken.exit_code) == (0, 1)
    assert "system[0]: volatile_text" in broken.stdout
    assert "Move the text that changes" in broken.stdout


def test_strict_diff_counts_what_lies_behind_the_last_marker(tmp_path):
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    files = [tmp_path / "a", tmp_path / "b"]
    for file in files:
        messages = [{"role": "user", "content": f"Question {file.name}"}]
        file.write_text(json.dumps({"model": "m", "system": system, "messages": messages}))

    assert run("diff", *files).exit_code == 0
    assert run("diff", *files, "--strict").exit_code == 1


def test_a_closed_pipe_is_no_error(log):
    reading, writing = os.pipe()
    os.close(reading)

    done = subprocess.run([*COLDSPOT, "report", log], stdout=writing, stderr=subprocess.PIPE)

    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_closed_streams_are_no_error(log):
    done = subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *COLDSPOT, "report", log])

    assert done.returncode == 0


def test_a_terminal_without_unicode_gets_ascii_bars(log):
    result = CliRunner(charset="ascii").invoke(app, ["report", str(log)])

    assert re.search(r"Spent +\$[\d.]+ +#+ ", result.stdout)


def test_ctrl_c_stops_without_a_traceback(log):
    process = subprocess.Popen(
        [*COLDSPOT, "report", "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdin.write(log.read_bytes())  # more than a pipe holds, so it is reading by now

    process.send_signal(signal.SIGINT)

    assert process.communicate()[1].strip() == b""
    assert process.returncode == 130


def test_progress_is_drawn_only_on_a_terminal(monkeypatch):
    monkeypatch.setattr(output, "PROGRESS_AFTER_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with output.progress_bar() as advance:
        assert advance is None

    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        with output.progress_bar() as advance:
            advance("Reading", 100, 100)
            advance("Sorting", 25, 100)
        seen = b""
        while b"25%" not in seen and select.select([shown], [], [], 5)[0]:
            seen += shown.read(4096)
        monkeypatch.undo()
    assert re.search(rb"Sorting[^\r]*25%", seen)
