"""A finding names the line that made the call, and the line that built the text."""

from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import coldspot
from coldspot.cli import app
from coldspot.views import sources
from tests.capture.commands import run
from tests.support.traffic import agent_loop, prose, with_fields, write_log

pytestmark = pytest.mark.usefixtures("project")

RULES = prose("rules", 2000)
CLOCK = 'import time\n\nSYSTEM = f"Current time: {time.ctime()}\\n{RULES}"\n'


def write(**files):
    for name, text in files.items():
        path = Path(name.replace("__", "/").replace("_dot_", "."))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def record(template="Current time: Mon Dec 14 09:00:{:02}\n", origin="agent.py:7"):
    traffic = with_fields(agent_loop(3), lambda turn: {"system": template.format(turn) + RULES})
    line = {"origin": origin} if origin else {}
    return write_log(Path("calls.jsonl"), [replace(each, line=line) for each in traffic])


def built_at(*arguments, **named):
    [finding] = coldspot.analyze(record(*arguments, **named)).findings
    return finding.text_origin


@pytest.mark.parametrize(
    ("sent", "source", "line"),
    [
        ("Current time: Mon Dec 14 09:00:{:02}\n", CLOCK, 3),
        ("Be kind. Time: 09:{:02}\n", 'A = "Be kind."\nB = f"{A} Time: {now}"', 2),
        ("Be kind. Time: 09:{:02}\n", '# Time: {now}\nB = (A +\n " Time: " + now)', 3),
        ("The time in Oslo is 09:{:02}\n", 'S = ("The time "\n     "in Oslo is %s" % now)', 2),
        ("Be kind.\nRequest id: 7f{:02}\n", '\nS = "Be kind.\\nRequest id: {}".format(id)', 2),
        ("09:{:02} is the time in the shop.\n", '\nS = f"{now} is the time in the shop."', 2),
        ("It is 09:{:02} in Oslo.\n", '\nS = f"It is {now} in {city}."', 2),
        ("Be kind. Mood: calm{}x\n", '\nS = f"Be kind. Mood: {mood}"', 2),
        ("Balance: ${}.50\n", '\nS = f"Balance: ${balance}"', 2),
        ("现在的时间是09:{:02}。", '\nS = f"现在的时间是{now}。"', 2),
        ("Be kind. Time: 09:{:02}\n", 'print("Time: up")', None),
        ("Current time: 09:{:02}\n", 'A = f"Current time: {a}"\nB = f"Current time: {b}"', None),
    ],
)
def test_the_fixed_words_are_found_however_the_string_is_built(sent, source, line):
    write(agent_dot_py=source)

    assert built_at(sent) == (line and f"agent.py:{line}")


def test_the_projects_other_files_are_searched_but_not_its_packages_tests_or_reports():
    write(pyproject_dot_toml="", app__agent_dot_py="", prompts__system_dot_j2="Current time: {{t}}")
    write(env__pyvenv_dot_cfg="", env__clock_dot_py=CLOCK, tests__test_clock_dot_py=CLOCK)
    run("report", record(origin="app/agent.py:7"), "--output", "report.md")

    assert built_at(origin="app/agent.py:7") == "prompts/system.j2:1"


@pytest.mark.parametrize(
    "sent",
    [
        "09:{:02} is the time in the shop.\n",
        "Current time: {{09:{:02}}} is the time in the shop.\n",
        "Ticket this time: $T{}\n",
    ],
)
def test_no_saved_output_of_coldspot_is_named(sent):
    write(agent_dot_py="", pyproject_dot_toml="")
    log = record(sent)
    commands = [
        *(("report", "--format", each) for each in ("text", "markdown", "json", "csv", "html")),
        *(("fix", "--risk", "review", "--format", each) for each in ("text", "markdown", "json")),
        ("fix", "--risk", "review", "--output", "-"),
        ("compare", str(log), "--format", "markdown"),
        ("check",),
    ]
    for command, *flags in commands:
        saved = CliRunner().invoke(app, [command, str(log), *flags]).stdout
        assert "volatile_text" in saved or "time" in saved
        write(saved_dot_md=saved)
        assert built_at(sent) is None, (command, flags)


def test_the_file_that_made_the_call_comes_first():
    write(agent_dot_py=CLOCK, another_dot_py=CLOCK)

    assert built_at() == "agent.py:3"


@pytest.mark.parametrize("origin", [None, "gone.py:7", "notes.txt:1", "\0.py:1", "x" * 999])
def test_without_the_programs_own_file_nothing_is_searched(origin):
    write(pyproject_dot_toml="", clock_dot_py=CLOCK, notes_dot_txt=CLOCK)

    assert built_at(origin=origin) is None


def test_no_folder_outside_the_current_one_is_searched(monkeypatch):
    write(app__agent_dot_py="", app__clock_dot_py=CLOCK, here__empty="")
    monkeypatch.chdir("here")

    assert built_at(origin="../app/agent.py:7") is None


def test_the_folders_in_a_home_are_not_searched(monkeypatch, tmp_path):
    write(agent_dot_py="", private__clock_dot_py=CLOCK)
    monkeypatch.setenv("HOME", str(tmp_path))

    assert built_at() is None


@pytest.mark.parametrize(("over", "found"), [(0, "lib/clock.py:3"), (1, None)])
@pytest.mark.parametrize(
    ("limit", "enough"),
    [("LARGEST_FILE", len(CLOCK)), ("MOST_BYTES", len(CLOCK)), ("MOST_ENTRIES", 4)],
)
def test_the_search_is_bounded(monkeypatch, limit, enough, over, found):
    write(agent_dot_py="", lib__clock_dot_py=CLOCK)
    monkeypatch.setattr(sources, limit, enough - over)

    assert built_at() == found


@pytest.mark.parametrize("format", ["text", "markdown", "csv", "json", "html"])
def test_every_format_names_both_lines_even_without_content(format):
    write(agent_dot_py="", clock_dot_py=CLOCK)

    shown = run("report", record(), "--format", format, "--no-content").stdout

    assert "agent.py:7" in shown
    assert "clock.py:3" in shown
    assert "Current time" not in shown


@pytest.mark.parametrize(
    ("files", "origin", "place"),
    [
        ({"agent_dot_py": "", "clock_dot_py": CLOCK}, "agent.py:7", "file=app/clock.py,line=3"),
        ({"package_dot_json": "", "clock_dot_js": CLOCK}, None, "file=app/clock.js,line=3"),
        ({"agent_dot_py": ""}, "agent.py:7", "file=app/agent.py,line=7"),
        ({"other_dot_py": ""}, "agent.py:7", "file=calls.jsonl,line=2"),
    ],
)
def test_on_github_check_annotates_the_source(monkeypatch, tmp_path, files, origin, place):
    Path("app").mkdir()
    monkeypatch.chdir("app")
    write(**files)

    done = run(
        "check", record(origin=origin), GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(tmp_path)
    )

    assert f"::error {place}," in done.stdout
