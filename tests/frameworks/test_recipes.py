"""Each recipe, pasted into a faulty app in the real framework, earns what `fix` promised, and puts
any text that it moves where the fix does."""

import json
import os
import re
import subprocess
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from textwrap import dedent

import pytest

from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from coldspot.fixes.recipes.rows import book
from tests.capture.clients import lines
from tests.frameworks.scenes import APIS, CALLS, SCENES, habit_code
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.rendering import SHAPES, render
from tests.support.traffic import START, write_lines

APPS = Path(__file__).parent / "apps"
AS_THE_FIX = 0.97
AS_PROMISED = 0.9
"""The promise is made with no tokenizer, and an automatic cache rounds down."""
MOVED = re.compile(r"(Current time: [\d: -]+\d|Session: [\w-]+)")
FUNCTIONS = ("changing_text", "system_tail", "opening_tail")
HABIT_NAMES = ["request", "options", "agent", "model", "model_settings", "middleware"]


class App:
    """One process of a framework, as `coldspot run` records it."""

    def __init__(self, client, process, upstream, log):
        self.client, self.process, self.upstream, self.log = client, process, upstream, log

    def play(self, scene, route, recipes=()):
        """What the provider was sent, with the recipes followed to the letter."""
        self.upstream.reset(scene.pause)
        self.log.unlink(missing_ok=True)
        said = " ".join(recipes)
        functions = [name for name in FUNCTIONS if re.search(name.replace("_", "_?"), said, re.I)]
        pieces = dict(piece for recipe in recipes for piece in _code(recipe))
        on_opening = {code: pieces.pop(code) for code in [*pieces] if "question" in code}
        code = list(pieces.items())
        if not ("take the place of the markers" in said or "Leave out `Anth" in said):
            habit = habit_code(scene, self.client, route), [*HABIT_NAMES, "system", "turn"]
            code.insert(sum("history before" in recipe for recipe in recipes), habit)

        for call in scene.calls(functions):
            call |= {"api": route[0], "model": route[1], "code": code}
            call["code_on_the_opening"] = sorted(
                on_opening.items(), key=lambda p: "context" in p[0]
            )
            print(json.dumps(call), file=self.process.stdin, flush=True)
            outcome = json.loads(self.process.stdout.readline())
            assert outcome == "done", outcome
        lines(self.log, CALLS)
        return self.upstream.served

    def logged(self):
        """The last play's calls, by the provider's clock."""
        in_order = sorted(lines(self.log, CALLS), key=lambda line: line["timestamp"])
        for number, line in enumerate(in_order):
            yield line | {"timestamp": START.timestamp() + number * self.upstream.pause}


def _code(recipe):
    """Each piece, with the names that the words tell of."""
    paragraphs = recipe.split("\n\n")
    names = re.findall(r"`(\w+)(?:\(\))?`", " ".join(p for p in paragraphs if p[0] != " "))
    return [(dedent(each), sorted({*names})) for each in paragraphs if each[0] == " "]


@pytest.fixture
def app(client, python, environment, upstream, log, monkeypatch):
    if client == "ai":  # It takes the version for a part of the base URL.
        environment["ANTHROPIC_BASE_URL"] += "/v1"
    monkeypatch.setattr(os, "environ", environment)
    command = ["node", "ai_app.js"] if client == "ai" else [python, f"{client}_app.py"]
    command[1] = command[1].replace("-", "_")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        listening(Recording(LogFile(log), print)) as recorded,
        subprocess.Popen(command, cwd=APPS, env=recorded, **pipes) as process,
    ):
        yield App(client, process, upstream, log)


@pytest.mark.parametrize("client", APIS)
def test_every_recipe_does_what_its_fix_does(client, app, tmp_path):
    failures, given = [], []
    for scene, route in _cases(client):
        try:
            given += _try(app, scene, route, tmp_path)
        except AssertionError as error:
            failures.append(f"{scene.name}, {route}: {error}".partition("\n +")[0])
    untried = [(row.tasks, row.apis) for row in _rows(client) if not _is_in(row.text, given)]
    assert not (failures or untried), "\n".join(map(str, failures + untried))


def _try(app, scene, route, folder):
    """The recipes that `fix` gives for the scene, once they are seen to work."""
    before = bill(app.play(scene, route))
    log, repaired = write_lines(folder / "before.jsonl", app.logged()), folder / "repaired.jsonl"
    offer = coldspot_json("fix", log, "--risk", scene.risk, "--requests", repaired)
    recipes = [each["recipe"] for each in offer["fixes"]]
    advice = [(each["cause"], each["fix"], bool(each["recipe"])) for each in offer["fixes"]]
    assert scene.cause in [cause for cause, *_ in advice], str(advice)
    assert (None in recipes) == (app.client in scene.lacks), str(advice)
    if None in recipes:
        return []

    sent = app.play(scene, route, recipes)

    bodies = [line["request"] for line in lines(repaired, CALLS)]
    fixed = [replace(request, body=body) for request, body in zip(sent, bodies, strict=True)]
    assert list(map(_places, sent)) == list(map(_places, fixed))
    assert before - bill(sent) >= AS_THE_FIX * (before - bill(fixed)), str(advice)
    assert before - bill(sent) >= AS_PROMISED * offer["saving_usd"], str(advice)
    return recipes


def _places(request):
    """How many messages are not the system's, and each turn's role with the order of its moved
    lines and its other text."""
    body, api, turns = request.body, request.api, []
    for role, pieces in groupby(render(body, api), lambda piece: piece.role):
        parts = MOVED.split("\n".join(piece.text for piece in pieces))
        is_text = [bool(re.search(r"[a-z]+ [a-z]+", part)) for part in parts]
        order = [p if n % 2 else "…" for n, p in enumerate(parts) if n % 2 or is_text[n]]
        turns.append((role, *order))
    return sum(role not in ("system", "developer") for role, _ in SHAPES[api](body)[1]), turns


def _cases(client):
    scenes = [scene for scene in SCENES if not scene.style or client == "langchain"]
    return [(each, route) for each in scenes for route in each.routes if route[0] in APIS[client]]


def _rows(client):
    return [row for row in book().recipe if client in row.clients]


def _is_in(text, recipes):
    pieces = ["".join(piece.split()) for piece in re.split(r"\$\w+|\$\{\w+\}", text)]
    return any(all(piece in "".join(each.split()) for piece in pieces) for each in recipes)
