"""Small programs that use only the standard library, and the ways to run them under `run`."""

import subprocess
from pathlib import Path

from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from tests.capture.clients import HELLO
from tests.capture.commands import COLDSPOT

ASK = f"""
import json, os, subprocess, sys, urllib.request
HELLO = {HELLO!r}

def ask(body=HELLO, path="/v1/messages", **headers):
    url = os.environ["ANTHROPIC_BASE_URL"] + path
    headers = {{name.replace("_", "-"): value for name, value in headers.items()}}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)
"""
ASK_LINE = 9
LOG = Path("coldspot.jsonl")


def under_run(*command, **options):
    return subprocess.run(
        [COLDSPOT, "run", *command], capture_output=True, text=True, timeout=120, **options
    )


def recorded(command, code, fixer=None, *, proxy=False):
    """Runs Python code that can call `ask`. It gives stdout and the warnings."""
    Path("app.py").write_text(ASK + code)
    return listened_to([*command, "app.py"], fixer, proxy=proxy)


def listened_to(command, fixer=None, *, proxy=False):
    """Without the command line's start-up and report. It gives stdout and the warnings."""
    warnings = []
    recording = Recording(LogFile(LOG), warnings.append, fixer=fixer)
    with listening(recording, ["anthropic"] * proxy) as environment:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout, warnings


def line_of(words, file="app.py"):
    """The origin of the one line of this file that has these words."""
    [number] = [n for n, text in enumerate(Path(file).read_text().split("\n"), 1) if words in text]
    return f"{file}:{number}"
