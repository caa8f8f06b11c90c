"""The recipes of the frameworks that send whatever history they are given, in every scene."""

import os
from functools import partial
from pathlib import Path

import pytest

from tests.frameworks.pasting import Pasting, code_of, functions_of, recorded
from tests.frameworks.scenes import APIS, SCENES, habit_code

APPS = Path(__file__).parent / "apps"
HABIT_NAMES = ["request", "options", "agent", "model", "model_settings", "middleware"]


@pytest.mark.parametrize("client", APIS)
def test_every_recipe_does_what_it_says(client, python, environment, upstream, log, monkeypatch):
    if client == "ai":  # It takes the version for a part of the base URL.
        environment["ANTHROPIC_BASE_URL"] += "/v1"
    monkeypatch.setattr(os, "environ", environment)
    program = f"{client.replace('-', '_')}_app"
    command = ["node", f"{program}.js"] if client == "ai" else [python, f"{program}.py"]
    pasting = Pasting(client, upstream, log)

    with recorded(command, APPS, log) as ask:
        for scene, route in _cases(client):
            play = partial(_play, ask, client, scene, route)
            terms = scene.cause, scene.pause, scene.risk, client not in scene.lacks
            pasting.attempt(f"{scene.name}, {route}", play, *terms)

    pasting.finish()


def _cases(client):
    scenes = [scene for scene in SCENES if not scene.style or client == "langchain"]
    return [(each, route) for each in scenes for route in each.routes if route[0] in APIS[client]]


def _play(ask, client, scene, route, recipes):
    said, pieces = " ".join(recipes), code_of(recipes).items()
    code = [piece for piece in pieces if "question" not in piece[0]]
    on_opening = [piece for piece in pieces if "question" in piece[0]]
    on_opening.sort(key=lambda piece: "context" in piece[0])
    if not ("take the place of the markers" in said or "Leave out `Anth" in said):
        habit = habit_code(scene, client, route), [*HABIT_NAMES, "system", "turn"]
        code.insert(int("history before" in said), habit)

    pasted = {"code": code, "code_on_the_opening": on_opening}
    for call in scene.calls(functions_of(recipes)):
        ask(call | pasted | {"api": route[0], "model": route[1]})
