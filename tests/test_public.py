"""What is public stays for good. A failure here is a broken promise, or a new one."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

import coldspot
from coldspot.cli import app
from coldspot.model.report import Group
from coldspot.render.json import as_json
from tests.render.samples import FINDING, TOTALS, report
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, write_log

DOCS = Path(__file__).parents[1] / "docs"
SHARED = "--since --until --where --no-content --config --jobs --scheduler"
FLAGS = {
    "report": f"--format --output --by {SHARED}",
    "fix": f"--risk --only --output --requests --format {SHARED}",
    "compare": "--format --no-content --config",
    "demo": "--format --output",
    "explain": f"--format --output {SHARED}",
    "diff": "--strict",
    "plan": f"--replicas --format {SHARED}",
    "check": f"--max-waste --baseline --regressions {SHARED}",
    "run": "--log --label --no-content --fix --config --risk --proxy",
    "proxy": "--upstream --port --log --label --no-content --fix --config --risk",
    "rules": "--config",
}


def test_the_public_names():
    names = ["Break", "Finding", "InputError", "Report", "analyze", "first_break"]
    names += ["labels", "record", "use_fixes"]

    assert coldspot.__all__ == names
    assert [getattr(coldspot, name).__name__ for name in names] == names


def test_the_commands_and_their_flags():
    flags = {
        name: {flag for param in command.params for flag in param.opts if flag.startswith("-")}
        for name, command in app.commands.items()
    }

    assert flags == {name: set(listed.split()) for name, listed in FLAGS.items()}


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_an_example_in_its_help_and_its_flags_in_the_manual(command):
    manual = (DOCS / "commands.md").read_text("utf-8")

    assert f"  coldspot {command}" in CliRunner().invoke(app, [command, "--help"]).stdout
    assert [flag for flag in FLAGS[command].split() if f"`{flag}" not in manual] == []


@pytest.mark.parametrize("args", [["--help"], ["report", "--help"]])
def test_help_loads_neither_the_engine_nor_a_heavy_package(args):
    script = (
        "import sys; from coldspot.cli import app;"
        f"app({args}, standalone_mode=False); print(*sys.modules)"
    )

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    heavy = {"genai_prices", "jinja2", "dask", "distributed", "aiohttp", "rich", "duckdb"}
    heavy |= {"coldspot.providers", "coldspot.views", "coldspot.logs", "coldspot.render.html"}
    assert "click" in loaded
    assert heavy.isdisjoint(loaded)


def test_the_fixture_the_recorder_and_the_proxy_load_no_database():
    modules = "guard.fixture", "capture.recorder", "capture.proxy", "capture.window"
    script = f"import sys, {', '.join(f'coldspot.{each}' for each in modules)}; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "coldspot.engine" in loaded
    assert "duckdb" not in loaded


def test_the_fixture_loads_no_reader_of_logs():
    script = "import sys, coldspot.guard.fixture; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "coldspot.logs" not in loaded


def test_the_json_report_has_the_keys_of_its_schema_and_no_others():
    schema = json.loads((DOCS / "report.schema.json").read_text("utf-8"))
    for definition in schema, *schema["$defs"].values():
        definition["additionalProperties"] = False

    document = as_json(report(FINDING, groups=[Group(None, TOTALS, None)]))

    jsonschema.validate(json.loads(document), schema)


def test_the_json_of_real_runs(tmp_path):
    log = write_log(tmp_path / "log.jsonl", agent_loop(6, markers="none"))
    schema = json.loads((DOCS / "report.schema.json").read_text("utf-8"))
    explained, plan = coldspot_json("explain", log), coldspot_json("plan", log)
    call, planned = explained["calls"][1], plan["calls"][0]
    keys = {
        "schema calls warnings": explained,
        "id source time model conversation pause_seconds observed predicted repaired cost_usd "
        "lost_usd breaks provider_reason": call,
        "uncached_input cache_read cache_write output": call["observed"],
        "cause path": call["breaks"][0],
        "schema current_usd floor_usd best policies calls steps notes warnings "
        "unpriced_calls calls_with_fees capacity replicas": plan,
        "name description cost_usd": plan["policies"][0],
        "id markers": planned,
        "path ttl": planned["markers"][0],
    }

    jsonschema.validate(coldspot_json("report", log, "--by", "day"), schema)
    assert [" ".join(document) for document in keys.values()] == list(keys)
    assert explained["schema"] == plan["schema"] == 1
