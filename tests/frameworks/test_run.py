"""Each framework, unchanged, under `coldspot run`."""

import json
import subprocess
from pathlib import Path

import pytest

import coldspot
from tests.capture.clients import KEY, lines
from tests.capture.commands import COLDSPOT

PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize("program", sorted(path.stem for path in PROGRAMS.glob("with_*.py")))
def test_every_call_is_logged_once_with_its_line(program, python, environment, upstream, log):
    command = [COLDSPOT, "run", "--log", log, "--", python, f"{program}.py"]

    done = subprocess.run(
        command, cwd=PROGRAMS, env=environment, capture_output=True, text=True, timeout=200
    )

    assert done.returncode == 0, done.stderr
    logged = sorted(lines(log), key=lambda line: line["timestamp"])
    sent = [json.loads(each.body) for each in upstream.received]
    assert [line["request"] for line in logged] == sent
    assert [line.get("origin") for line in logged] == done.stdout.split()
    assert {line["client"] for line in logged} == {program.removeprefix("with_").replace("_", "-")}
    totals = coldspot.analyze(log).totals
    assert (totals.calls, totals.output) == (len(sent), 100 * len(sent))
    assert KEY not in log.read_text()
