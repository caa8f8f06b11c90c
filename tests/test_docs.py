"""The README's and the manual's examples, run as they are printed."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest
from click.testing import CliRunner

import coldspot
from coldspot.causes import CAUSES
from coldspot.cli import app
from coldspot.logs import formats, pieces
from coldspot.model import report
from coldspot.providers.table import Table
from tests.support.traffic import agent_loop, exchanges, write_lines, write_log

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page, language):
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


[THE_LOOP] = (each.splitlines() for each in examples("README.md", "sh") if "--fix" in each)


def commands(page):
    """Those that need no other machine, and no program."""
    blocks = "".join(examples(page, "sh"))
    inline = re.findall(r"\| `(coldspot report[^`]*)` \|", (ROOT / page).read_text("utf-8"))
    found = re.findall(r"^coldspot .*", blocks, re.MULTILINE) + inline
    return [each for each in found if "://" not in each and each not in THE_LOOP]


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    """Every file that an example names, in a home folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    faulty, healthy = agent_loop(3, timestamp="system"), agent_loop(3)
    for folder in ("logs", "spend-logs", ".claude/projects", "tests/cassettes"):
        Path(folder).mkdir(parents=True)
        lines = (line | {"labels": {"team": "search"}} for line in exchanges(healthy))
        write_lines(Path(folder, "log.jsonl"), lines)
    write_log(Path("agent.jsonl"), faulty)
    for turn in (1, 2):
        Path(f"turn-{turn}.json").write_text(json.dumps(healthy[turn].body))


@pytest.mark.parametrize(
    "command",
    [c for page in ("README.md", "docs/finding.md", "docs/inputs.md") for c in commands(page)],
)
def test_a_command_runs(command):
    arguments = shlex.split(command, comments=True)[1:]

    result = CliRunner().invoke(app, arguments, catch_exceptions=False)

    assert (result.exit_code, re.sub("found: .*\n", "", result.stderr)) == (0, "")
    assert Path(arguments[-1]).read_bytes() if "--output" in arguments else result.stdout


APP = """
import time, anthropic
from tests.support.traffic import prose
client, history = anthropic.Anthropic(), []
for turn in range(4):
    history.append({"role": "user", "content": prose(turn, 200)})
    system = f"Current time: {time.time()}\\n{prose('rules', 5000)}"
    client.messages.create(
        model="claude-opus-5-5", max_tokens=9, system=system, messages=history,
        cache_control={"type": "ephemeral"},
    )
    history.append({"role": "assistant", "content": "Done."})
"""


def test_the_readmes_loop_lowers_the_bill(upstream):
    Path("app.py").write_text(APP)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT / 'src'}{os.pathsep}{ROOT}",
        "ANTHROPIC_BASE_URL": upstream.url,
        "ANTHROPIC_API_KEY": "unused",
        "no_proxy": "127.0.0.1",
    }

    reported, *_, compared = (
        subprocess.run(
            line, shell=True, env=environment, capture_output=True, text=True, check=True
        )
        for line in THE_LOOP
    )

    assert "Text built at app.py:7" in reported.stderr
    assert re.match(r"1 gone; [5-9]\d% less for each call", compared.stdout)


def test_the_readme_shows_the_demos_own_output():
    [shown], [change] = examples("README.md", "text"), examples("docs/finding.md", "text")

    printed = CliRunner().invoke(app, ["demo"]).stdout

    assert shown in printed
    assert change in printed


def test_the_python_examples(capsys):
    for example in examples("docs/commands.md", "python"):
        exec(example, {})

    finding, found = capsys.readouterr().out.splitlines()
    assert finding.startswith("volatile_text system[0] $0.0")
    assert found == "system[0] volatile_text It is Monday. It is Friday."


def test_the_contributors_format_is_read(monkeypatch):
    names = {}
    exec(examples("CONTRIBUTING.md", "python")[0], names)
    monkeypatch.setattr(pieces, "FORMATS", (names["FORMAT"], *formats.FORMATS))
    line = {"acme_model": "claude-opus-5-5", "at": "2026-12-01", "fresh": 5, "cached": 7, "out": 2}

    totals = coldspot.analyze(write_lines(Path("acme"), [line])).totals

    assert (totals.uncached_input, totals.cache_read, totals.output) == (5, 7, 2)


def test_the_contributors_cause_passes_its_test(tmp_path):
    names = {}
    for example in examples("CONTRIBUTING.md", "python")[1:]:
        exec(example, names)
    test = names["test_a_retry_on_another_account_is_named_and_priced"]
    with pytest.raises(AssertionError):
        test(tmp_path)
    rows = dict(CAUSES)
    before = list(rows).index("provider_miss")
    added = {"failover": names["CAUSE"]}

    with patch.dict(CAUSES, dict(list(rows.items())[:before]) | added | rows, clear=True):
        test(tmp_path)


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    named = re.findall(r"`(\w+/[\w/.]*)`", page.replace("`src/coldspot/`", ""))

    assert len(named) > 30
    assert [name for name in named if not (ROOT / "src/coldspot" / name).exists()] == []


def test_the_contributors_rows_fit_the_table():
    rules = (ROOT / "src/coldspot/providers/rules.toml").read_text("utf-8")
    [rows] = examples("CONTRIBUTING.md", "toml")

    table = msgspec.convert(tomllib.loads(rules + rows), Table)

    assert table.rule[-1].set == {"known": True, "minimum": 512}


def test_every_cause_is_described_with_its_risk():
    page = (ROOT / "docs/causes.md").read_text("utf-8")

    assert dict(re.findall(r"^\| `(\w+)` \|.*\| (none|low|review) \|$", page, re.MULTILINE)) == {
        name: cause.risk for name, cause in CAUSES.items()
    }


def test_every_json_key_is_described():
    documents = report.Report, report.FixList, report.Explanation, report.Plan
    _, records = msgspec.json.schema_components(documents)
    del records["Coverage"]  # The schema describes it.
    named = re.findall(r"`(\w+)`", (ROOT / "docs/json.md").read_text("utf-8"))

    assert {key for record in records.values() for key in record["properties"]} <= set(named)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text("utf-8"))

    for name, anchor in links:
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)
