"""Each framework, unchanged, under `coldspot run`."""

import json
import os
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest

import coldspot
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from tests.capture.clients import KEY, lines
from tests.capture.commands import COLDSPOT
from tests.capture.fixers import Instructing
from tests.capture.programs import line_of
from tests.capture.stand_in import REFUSED

PROGRAMS = Path(__file__).parent / "programs"


def starter(program, python):
    return python if program.endswith(".py") else "node"


@pytest.mark.parametrize("program", sorted(path.name for path in PROGRAMS.glob("with_*")))
def test_every_call_is_logged_once_with_its_line(program, python, environment, upstream, log):
    command = [COLDSPOT, "run", "--log", log, "--", starter(program, python), program]

    done = subprocess.run(
        command, cwd=PROGRAMS, env=environment, capture_output=True, text=True, timeout=200
    )

    assert done.returncode == 0, done.stderr
    logged = sorted(lines(log), key=lambda line: line["timestamp"])
    sent = [json.loads(each.body) for each in upstream.received]
    assert [line["request"] for line in logged] == sent
    assert [line.get("origin") for line in logged] == done.stdout.split()
    client = Path(program).stem.removeprefix("with_").replace("_", "-")
    assert {line["client"] for line in logged} == {client}
    assert "not recorded" not in done.stderr
    totals = coldspot.analyze(log).totals
    assert (totals.calls, totals.output) == (len(sent), 100 * len(sent))
    assert KEY not in log.read_text()


def listened_to(program, python, environment, log, fixer=None):
    """The warnings of a run without the command line."""
    warnings = []
    recording = Recording(LogFile(log), warnings.append, fixer=fixer)
    with patch.dict(os.environ, environment, clear=True), listening(recording) as tapped:
        command = [starter(program, python), program]
        subprocess.run(command, cwd=PROGRAMS, env=tapped, check=True, timeout=200)
    return warnings


@pytest.mark.parametrize("sentence", ["Be brief.", REFUSED])
@pytest.mark.parametrize(
    "program", ["with_dspy.py", "with_anthropic.mjs", "with_openai.cjs", "with_ai.mjs"]
)
def test_every_call_is_rewritten_and_outlasts_a_refusal(
    program, sentence, python, environment, upstream, log
):
    fixer, refusals = Instructing(sentence), []
    fixer.refused = lambda ids, *_: refusals.append(ids)

    listened_to(program, python, environment, log, fixer)

    is_fixed = [sentence.encode() in each.body for each in upstream.received]
    assert is_fixed == ([True, False] * len(refusals) or [True] * len(lines(log)))
    assert bool(refusals) == (sentence == REFUSED)


@pytest.mark.parametrize("program", ["past_litellm.py", "past_websocket.mjs"])
def test_a_call_that_cannot_be_recorded_is_named_by_its_line(
    program, python, environment, log, monkeypatch
):
    monkeypatch.chdir(PROGRAMS)

    [warning] = listened_to(program, python, environment, log)

    assert warning.startswith(line_of(" sends", program))
    assert not log.exists()
