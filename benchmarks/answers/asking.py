"""Put questions to a checkout, in one process of its own."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.checkouts import importing_from

SIDE = Path(__file__).with_name("side.py")


class Question(NamedTuple):
    command: str
    log: Path


def ask(checkout, questions):
    """Each question with its answer. If one ends the process, a new process takes the rest."""
    waiting = list(questions)
    while waiting:
        with TemporaryDirectory() as home:  # Neither side may find a coldspot.toml.
            done = subprocess.run(
                [sys.executable, "-P", SIDE],
                input=json.dumps(waiting, default=str),
                cwd=home,
                env=importing_from(checkout) | {"HOME": home},
                capture_output=True,
                text=True,
            )
        lines = done.stdout.splitlines()
        if not lines:
            sys.exit(f"The coldspot in {checkout} does not start:\n{done.stderr}")
        for line in lines[1:]:
            yield waiting.pop(0), json.loads(line)
        if waiting:
            why = done.stderr.partition("\n")[0]
            yield waiting.pop(0), {"crashed": f"exit status {done.returncode} {why}".strip()}


def ask_once(checkout, questions, folder):
    """The answers by question. Those that an earlier run left in `folder` are not asked again."""
    today = datetime.now(UTC).date()  # A call with no time has today's price.
    source = _stamp(checkout / "src/coldspot"), SIDE.read_text(), version("genai-prices"), today
    file = folder / f"{sha256(repr(source).encode()).hexdigest()[:16]}.json"
    known = json.loads(file.read_text()) if file.exists() else {}
    keys = {question: f"{question.command} {_stamp(question.log)}" for question in questions}
    answers = {question: known[key] for question, key in keys.items() if key in known}
    if new := [question for question in questions if question not in answers]:
        answers |= ask(checkout, new)
        known |= {keys[each]: answers[each] for each in new if "crashed" not in answers[each]}
        folder.mkdir(parents=True, exist_ok=True)
        file.with_suffix(".partial").write_text(json.dumps(known))
        file.with_suffix(".partial").replace(file)
    return answers


def _stamp(path):
    """A text that changes when this file does, or any file in this folder."""
    files = [each for each in (path, *sorted(path.rglob("*"))) if each.is_file()]
    facts = [(f, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.suffix != ".pyc"]
    return sha256(repr(facts).encode()).hexdigest()
