"""The recipes of the frameworks that build their own prompts and history, in whole programs."""

import os
import re
import sysconfig
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.frameworks.pasting import (
    AS_PROMISED,
    Pasting,
    code_of,
    functions_of,
    in_the_providers_time,
    recorded,
    talking_to,
)
from tests.frameworks.scenes import AUTOMATIC, CLAUDE, TOOLS
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import prose, rotated, write_lines

FOLDER = Path(__file__).parent / "stories"
MESSAGES, CONVERSE = CLAUDE
GPT, _, GEMINI = AUTOMATIC


class Told(NamedTuple):
    name: str
    """Of a function in the client's file in `stories/`."""
    cause: str = "no_marker"
    route: tuple = MESSAGES
    pause: int = 20
    questions: int = 6
    tool_size: int = 60
    has_recipe: bool = True


STORIES = {
    "smolagents": [
        Told("loop"),
        Told("loop", route=CONVERSE),
        Told("loop", pause=900),
        Told("questions"),
        Told("shuffled", "tools_reordered", GPT),
    ],
    "dspy": [
        Told("chat"),
        Told("chat", pause=900),
        Told("questions"),
        Told("demos"),
        Told("context", has_recipe=False),
    ],
    "strands-agents": [
        Told("chat"),
        Told("chat", route=CONVERSE),
        Told("chat", pause=900),
        Told("window", "history_trimmed", questions=24),
        Told("questions"),
        Told("questions", route=CONVERSE, pause=900),
        Told("only_tools", tool_size=1200),
        Told("timed_questions", "volatile_text"),
        Told("timed_questions", "volatile_text", CONVERSE),
        Told("timed_questions", "volatile_text", GPT),
    ],
    "agno": [
        Told("chat"),
        Told("chat", pause=900),
        Told("clock", "volatile_text"),
        Told("clock", "volatile_text", GPT),
        Told("window", "history_trimmed", questions=24),
        Told("questions"),
        Told("questions", pause=900),
        Told("timed_questions", "volatile_text"),
    ],
    "llama-index": [
        Told("chat"),
        Told("chat", pause=900),
        Told("chats"),
        Told("shuffled", "tools_reordered"),
        Told("context"),
    ],
    "google-adk": [
        Told("chat"),
        Told("chat", pause=900),
        Told("chat_through_litellm"),
        Told("questions"),
        Told("timed_chat", "volatile_text", GEMINI),
        Told("timed_chat", "volatile_text", has_recipe=False),
        Told("timed_questions", "volatile_text", GEMINI),
    ],
}


@pytest.mark.parametrize("client", STORIES)
def test_every_recipe_does_what_it_says(client, request, environment, upstream, log, monkeypatch):
    python = request.getfixturevalue("older_python" if client == "llama-index" else "python")
    monkeypatch.setattr(os, "environ", environment)
    pasting = Pasting(client, upstream, log)

    with recorded([python, f"{client.replace('-', '_')}_stories.py"], FOLDER, log) as ask:
        for told in STORIES[client]:
            play = partial(_play, ask, told)
            pasting.attempt(told, play, told.cause, told.pause, has_recipe=told.has_recipe)

    pasting.finish()


def test_where_there_is_none_use_fixes_earns_the_saving(
    python, environment, upstream, log, project, monkeypatch
):
    monkeypatch.setattr(os, "environ", environment)
    command, told = [python, FOLDER / "dspy_stories.py"], Told("context")
    with recorded(command, Path.cwd(), log) as ask:
        _play(ask, told, [])
        logged = in_the_providers_time(log, upstream)
    before = bill(upstream.served)
    write_lines(Path("LOG"), logged)
    offer = coldspot_json("fix", "LOG", "--risk", "review")
    recipe = offer["fixes"][0]["recipe"]
    coldspot_json(*re.search(r"`coldspot (fix LOG .*?)`", recipe)[1].split())
    installing = f"    import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    upstream.reset()

    with talking_to(command, Path.cwd(), environment) as ask:
        _play(ask, told, [installing, recipe])

    assert before - bill(upstream.served) > AS_PROMISED * offer["saving_usd"] > 0


def _play(ask, told, recipes):
    turns = range(told.questions)
    story = {
        "name": told.name,
        "api": told.route[0],
        "model": told.route[1],
        "rules": prose("rules", 2400),
        "context": prose("context", 3000),
        "questions": [prose(("question", turn), 400) for turn in turns],
        "profiles": [prose(("profile", turn), 400) for turn in turns],
        "times": [f"Current time: 2026-12-14 09:{turn:02}:{turn * 2:02}" for turn in turns],
        "orders": [rotated(TOOLS, turn % len(TOOLS)) for turn in turns],
        "descriptions": {name: prose(name, told.tool_size).replace("\n", " ") for name in TOOLS},
    }
    ask(story | {"code": list(code_of(recipes).items()), "functions": functions_of(recipes)})
