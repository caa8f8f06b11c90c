"""aider's recipe, followed in the real program. It runs only where it can reach nothing else."""

import os
import subprocess
from pathlib import Path

import pytest

from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from tests.frameworks.pasting import Pasting, code_of
from tests.support.provider import OPUS
from tests.support.traffic import prose

QUIET = [
    "--no-analytics",
    "--no-check-update",
    "--no-show-release-notes",
    "--no-show-model-warnings",
    "--no-gitignore",
    "--no-pretty",
    "--no-stream",  # When its LiteLLM leaves a stream to be collected, httpcore can deadlock.
    "--no-fancy-input",
]


def has_a_way_out():
    """Of a new network's interfaces only `lo` is up, and it has no route."""
    routes = Path("/proc/net/route")
    if not routes.exists():
        return True
    ipv6 = Path("/proc/net/ipv6_route")
    others = {line.split()[-1] for line in ipv6.read_text().splitlines()} if ipv6.exists() else ()
    return len(routes.read_text().splitlines()) > 1 or bool({*others} - {"lo"})


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "shop"
    folder.mkdir()
    (folder / "policy.md").write_text(prose("policy", 3000))
    (folder / "orders.py").write_text("def refund(order):\n    return order.total\n")
    git = ["git", "-c", "user.name=Shop", "-c", "user.email=shop@example.com"]
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Start"]:
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder


def test_its_flag_does_what_the_recipe_says(
    older_python, environment, upstream, log, repository, monkeypatch
):
    if has_a_way_out():
        pytest.skip("aider needs a network of loopback alone, as `make test-frameworks` makes one")
    monkeypatch.setattr(os, "environ", environment)
    questions = "".join(prose(turn, 100).replace("\n", " ") + "\n" for turn in range(6))

    def play(recipes):
        command = [older_python, "-m", "aider", *QUIET, "--model", f"anthropic/{OPUS}", "policy.md"]
        for code in code_of(recipes):
            if code.startswith("aider "):
                command += code.split()[1:]
            else:
                (repository / ".aider.model.settings.yml").write_text(code)
        with listening(Recording(LogFile(log), print)) as recorded:
            options = {"cwd": repository, "env": recorded, "text": True, "timeout": 300}
            subprocess.run(command, input=questions, check=True, **options)

    pasting = Pasting("aider", upstream, log)
    pasting.check(play, "no_marker")
    pasting.finish()
