"""Each recipe, pasted into a faulty app in the real framework, earns what its finding promised."""

import json
import os
import re
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

import coldspot
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from coldspot.fixes.recipes import book
from tests.capture.clients import lines
from tests.frameworks.scenes import APIS, CALLS, SCENES, habit_code
from tests.support.provider import bill
from tests.support.traffic import START, write_lines

APPS = Path(__file__).parent / "apps"
TOLERANCE = 0.05
THOUGHT = {
    "messages": {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
    "converse": {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
}


class App:
    """One process of a framework, as `coldspot run` records it."""

    def __init__(self, client, process, upstream, log):
        self.client, self.process, self.upstream, self.log = client, process, upstream, log

    def play(self, scene, route, recipe=""):
        """The provider's bill, and the log."""
        self.upstream.reset(scene.pause)
        self.log.unlink(missing_ok=True)
        paragraphs = dict.fromkeys(dedent(p) for p in recipe.split("\n\n") if p.startswith(" "))
        on_question = [code for code in paragraphs if re.search(r"\bquestion\b", code)]
        # What the recipe's words tell its reader to do:
        is_stamped = scene.is_stamped and "Take the text that changes out" not in recipe
        is_replaced = "take the place of the markers" in recipe or "Leave out `Anth" in recipe
        habit = "" if is_replaced else habit_code(scene, self.client, route)
        code = [habit, *(each for each in paragraphs if each not in on_question)]

        for call in scene.calls(is_stamped):
            call |= {"api": route[0], "model": route[1], "code": "\n".join(code)}
            call["code_on_the_question"] = "\n".join(on_question)
            print(json.dumps(call), file=self.process.stdin, flush=True)
            outcome = json.loads(self.process.stdout.readline())
            assert outcome == "done", f"{scene.name}, {route}\n{recipe}\n{outcome}"
        return bill(self.upstream.served), lines(self.log, CALLS)


def as_it_happened(logged, scene, api):
    """With the provider's clock, and with the thinking that a real model would have added."""
    for number, line in enumerate(sorted(logged, key=lambda line: line["timestamp"])):
        if scene.thinks and number:
            reply = line["request"]["messages"][1]
            said = reply["content"]
            blocks = [{"type": "text", "text": said}] if isinstance(said, str) else said
            reply["content"] = [THOUGHT[api], *blocks]
        yield line | {"timestamp": START.timestamp() + number * scene.pause}


@pytest.fixture
def app(client, python, environment, upstream, log, monkeypatch):
    if client == "ai":  # It takes the version for a part of the base URL.
        environment["ANTHROPIC_BASE_URL"] += "/v1"
    monkeypatch.setattr(os, "environ", environment)
    command = ["node", "ai_app.js"] if client == "ai" else [python, f"{client}_app.py"]
    command[1] = command[1].replace("-", "_")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        listening(Recording(LogFile(log), print)) as setup,
        subprocess.Popen(command, cwd=APPS, env=setup.environment, **pipes) as process,
    ):
        yield App(client, process, upstream, log)


@pytest.mark.parametrize("client", APIS)
def test_every_recipe_earns_its_saving(client, app, tmp_path):
    failures, given = [], []
    for scene, route in _cases(client):
        before, logged = app.play(scene, route)
        path = write_lines(tmp_path / "before.jsonl", as_it_happened(logged, scene, route[0]))
        findings = [each for each in coldspot.analyze(path).findings if each.saving_usd > 0]
        recipes = {each.cause: each.recipe for each in findings}
        if scene.cause not in recipes or None in recipes.values():
            failures.append(f"{scene.name}, {route}: {[(f.cause, f.fix) for f in findings]}")
            continue
        given += recipes.values()

        after, _ = app.play(scene, route, "\n\n".join(recipes.values()))

        promised = sum(each.saving_usd for each in findings)
        if before - after < (1 - TOLERANCE) * promised:
            failures.append(f"{scene.name}, {route}: {before - after:.4f} of {promised:.4f}")
    untried = [(row.task, row.apis) for row in _rows(client) if not _is_in(row.text, given)]
    assert not (failures or untried), "\n".join(map(str, failures + untried))


def _cases(client):
    scenes = [scene for scene in SCENES if not scene.style or client == "langchain"]
    return [(each, route) for each in scenes for route in each.routes if route[0] in APIS[client]]


def _rows(client):
    return [row for row in book().recipe if client in row.clients]


def _is_in(text, recipes):
    pieces = ["".join(piece.split()) for piece in re.split(r"\$\w+", text)]
    return any(all(piece in "".join(each.split()) for piece in pieces) for each in recipes)
