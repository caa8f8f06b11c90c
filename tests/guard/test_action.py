"""The GitHub Action: its own scripts, run as a runner would run them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.traffic import agent_loop, exchanges, write_lines, write_log
from tests.test_docs import ROOT, examples

ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
_, INSTALL, CHECK = ACTION["runs"]["steps"]

pytestmark = pytest.mark.usefixtures("project")


def run_step(step, **inputs):
    values = {f"inputs.{name}": inputs.get(name, "") for name in ACTION["inputs"]}
    values["steps.python.outputs.python-path"] = sys.executable
    own = {name: values[text.strip("${ }")] for name, text in step["env"].items()}
    runner = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_WORKSPACE": str(Path.cwd()),
        "GITHUB_STEP_SUMMARY": "summary.md",
        "RUNNER_TEMP": str(Path.cwd() / "runner temp"),
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=os.environ | runner | own, capture_output=True, text=True)


@pytest.fixture
def logs(project):
    Path("my logs").mkdir()
    write_log(Path("my logs/good.jsonl"), agent_loop(3))
    faulty = exchanges(agent_loop(3, timestamp="system", app=1, start=500))
    write_lines(Path("bad.jsonl"), (each | {"labels": {"team": "web search"}} for each in faulty))


@pytest.fixture
def installed(logs):
    """This environment stands in for the one that the action makes."""
    Path("runner temp").mkdir()
    Path("runner temp/coldspot").symlink_to(sys.prefix)


@pytest.mark.parametrize(
    ("paths", "args", "status"),
    [
        ("my logs", "", 0),
        ("my logs/*.jsonl\nbad.jsonl\n", "", 1),
        ("bad.jsonl", "--max-waste 99\n--where 'team=web search'", 0),
        ("my logs", "--where 'team=web", 1),
        ("missing", "", 2),
        ("\n", "", 2),
    ],
)
def test_the_step_ends_as_the_check_does(installed, paths, args, status):
    assert run_step(CHECK, paths=paths, args=args).returncode == status


def test_no_input_is_run_as_code(installed):
    run_step(CHECK, paths="$(touch ran)", args="--where `touch ran`; touch ran")

    assert not Path("ran").exists()


@pytest.mark.heavy
def test_it_installs_its_own_checkout_and_writes_the_summary(logs):
    installing = run_step(INSTALL, extras="html")
    assert installing.returncode == 0, installing.stderr

    done = run_step(CHECK, paths="bad.jsonl")

    assert done.returncode == 1
    assert re.search(r"^::error file=bad\.jsonl", done.stdout, re.MULTILINE)
    assert "system" in Path("summary.md").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_passes_the_action_and_the_manuals_workflow():
    """It reads only workflows, so the action's steps are also given to it as one."""
    [manual] = examples("docs/testing.md", "yaml")
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    for folder in ".git", ".github/workflows", "action":
        Path(folder).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", "action")
    Path(".github/workflows/manual.yml").write_text(re.sub(r"OWNER/\S+", "./action", manual))
    Path(".github/workflows/steps.yml").write_text(yaml.safe_dump(steps))

    done = subprocess.run(["actionlint"], capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")
