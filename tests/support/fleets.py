"""Fleets of apps with planted faults. Each app has a twin whose client was fixed by hand."""

import json
import random
import re
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from tests.support.provider import GPT_5_4, OPUS, Request
from tests.support.traffic import (
    START,
    agent_loop,
    message,
    prose,
    questions,
    rotated,
    text,
)
from tests.support.wire import convert

WAYS = {
    "messages": ("messages", None),
    "converse": ("converse", None),
    "gateway": ("chat", f"anthropic/{OPUS}"),
    "chat": ("chat", None),
    "responses": ("responses", None),
    "automatic": ("chat", GPT_5_4),
    "gemini": ("gemini", None),
}
CLAUDE = ("messages", "converse", "gateway")
MARKED = (*CLAUDE, "chat", "responses")


class App(NamedTuple):
    name: str
    faults: tuple[str, ...]
    way: str
    faulty: list[Request]
    by_hand: list[Request]


def _stamp(request):
    return f"Current time: {(START + timedelta(seconds=request.time)).isoformat(' ', 'seconds')}"


def _ticket(request):
    return f"Your ticket is {_draw(request).getrandbits(64):x}, so quote it."


def _results(request):
    return f"Search results:\n{prose(('found', request.time), 150)}"


def _draw(request):
    return random.Random(request.time)


def _environment(request):
    branch, free = f"fix/{_draw(request).getrandbits(16)}", _draw(request).randint(1, 999)
    return f"<env>\nPlatform: linux\nBranch: {branch}\nShell: bash\nFree disk: {free} GB\n</env>"


def _profile(request):
    facts = {"plan": "team", "credits": _draw(request).randint(1, 10**5), "locale": "en-GB"}
    return json.dumps(facts | {"seen": request.time}, indent=2)


def _memories(request):
    facts = (f"- {prose(('memory', n), 10)}" for n in range(2 + int(request.time) // 20))
    return "## What you remember\n" + "\n".join(facts)


def _mood(request):
    return f"The customer sounds {_draw(request).choice(['calm', 'upset', 'rushed', 'glad'])} now."


def _warning(request):
    return "Warning: the queue is long, so be brief." if _draw(request).random() < 0.5 else ""


def _chinese(request):
    return f"当前时间是{int(request.time) // 60}分{int(request.time) % 60}秒。"


def _uuid(request):
    return str(UUID(int=_draw(request).getrandbits(128)))


def _one_line(words, added):
    return _within(re.sub(r"\.\s", " ", words), 0.3, f"{added} ", " ")


def _within(words, share, added, before="\n"):
    at = words.index(before, int(share * len(words))) + len(before)
    return words[:at] + added + words[at:]


def _system(change):
    def plant(body, *added):
        *before, last = body["system"]
        return body | {"system": [*before, last | {"text": change(last["text"], *added)}]}

    return plant


def _opening(body, added):
    first, *rest = body["messages"]
    task, *more = first["content"]
    task = task | {"text": f"{added}\n{task['text']}"}
    return body | {"messages": [message("user", task, *more), *rest]}


def _tool(body, added):
    first, *rest = body["tools"]
    return body | {"tools": [first | {"description": f"{first['description']} {added}"}, *rest]}


CHANGING = {
    "start": (_system(lambda words, a: f"{a}\n{words}"), _stamp),
    "middle": (_system(lambda words, a: _within(words, 0.4, f"{a}\n")), _stamp),
    "end": (_system(lambda words, a: f"{words}\n\n{a}"), _stamp),
    "in a line": (_system(lambda words, a: _within(words, 0.2, f"{a} ", ". ")), _ticket),
    "twice": (
        _system(lambda words, a, b: f"{a}\n" + _within(words, 0.6, f"{b}\n")),
        _stamp,
        _ticket,
    ),
    "passage": (_system(lambda words, a: _within(words, 0.3, f"{a}\n")), _results),
    "tags": (_system(lambda words, a: _within(words, 0.5, f"{a}\n")), _environment),
    "json": (_system(lambda words, a: _within(words, 0.1, f"{a}\n")), _profile),
    "growing list": (_system(lambda words, a: _within(words, 0.7, f"{a}\n")), _memories),
    "a word": (_system(lambda words, a: _within(words, 0.15, f"{a} ", ". ")), _mood),
    "now and then": (_system(lambda words, a: _within(words, 0.25, a and f"{a}\n")), _warning),
    "no spaces": (_system(lambda words, a: _within(words, 0.35, a, ". ")), _chinese),
    "no label": (_system(lambda words, a: f"{a}\r\n{words}"), _uuid),
    "no sentences": (_system(_one_line), _uuid),
    "own block": (lambda body, a: body | {"system": [text(a), *body["system"]]}, _stamp),
    "first message": (_opening, _stamp),
    "tool": (_tool, _stamp),
}
"""How a text that changes is put into a body, and what makes each such text."""


def _skills(body, turn):
    skills = [f"- {name}: {prose(name, 10)}" for name in ("pdf", "sql", "mail", "maps", "chart")]
    listed = "Skills:\n" + "\n".join(rotated(skills, turn)) + "\n\n"
    return _system(lambda words: listed + words)(body)


SWITCHES = {
    "no markers": ({"markers": "none"}, {"markers": "system+auto"}),
    "system marker": ({"markers": "system"}, {"markers": "system+auto"}),
    "pauses": ({"pause": 420}, {"pause": 420, "ttl": "1h"}),
    "long lifetime": ({"ttl": "1h"}, {}),
    "long turns": ({"notes": 25}, {"notes": 25, "markers": "system+previous+last"}),
    "status": ({"status": "head"}, {"status": "last"}),
    "reminder": ({"reminder": "deleted"}, {"reminder": "kept"}),
    "thinking": ({"thinking": "dropped"}, {"thinking": "kept"}),
    "tool order": ({"tools": "shuffled"}, {}),
    "tools change": ({"tools": "changing"}, {"tools": "all"}),
    "schemas": ({"keys": "schemas"}, {}),
    "arguments": ({"keys": "arguments"}, {}),
    "ids": ({"ids": "regenerated"}, {}),
    "edited": ({"history": "edited"}, {}),
    "window": ({"history": "window", "turns": 18}, {"turns": 18}),
    "effort": ({"effort": "changing"}, {}),
}
"""The arguments of `agent_loop` with each fault, and without."""
LOOP_FAULTS = (*CHANGING, "skills", *SWITCHES)
QUESTION_FAULTS = ("late marker", "one string", "race")
_ONLY_ON = {
    **dict.fromkeys(("no markers", "system marker", *QUESTION_FAULTS[:2]), MARKED),
    **dict.fromkeys(("pauses", "long lifetime", "long turns"), CLAUDE),
    "thinking": ("messages",),
    **dict.fromkeys(("ids", "effort"), (*MARKED, "automatic")),
}


def can_have(way, fault):
    return way in _ONLY_ON.get(fault, WAYS)


def app(name, faults, way="messages", markers="auto", conversations=2, start=0):
    """A few conversations of one client. `markers` is as for `agent_loop`."""
    make = _questions if set(faults) & set(QUESTION_FAULTS) else _loops
    twins = []
    for is_fixed in False, True:
        traffic = make(name, faults, is_fixed, markers, conversations, start)
        line = {"labels": {"team": name}}
        twins.append([replace(r, line=line) for r in convert(traffic, *WAYS[way])])
    return App(name, tuple(faults), way, *twins)


def _loops(name, faults, is_fixed, markers, conversations, start):
    options = {"turns": 9, "markers": markers, "result_tokens": 400, "user_every": 4, "app": name}
    for fault in faults:
        options |= SWITCHES.get(fault, ({}, {}))[is_fixed]
    changing = [CHANGING[fault] for fault in faults if fault in CHANGING]
    if is_fixed and (changing or "status" in faults):
        places = options["markers"].replace("auto", "last").split("+")
        options["markers"] = "+".join({*places, "previous", "last"})
    traffic = []
    for number in range(conversations):
        loop = agent_loop(seed=(name, number), start=start + 7 * number, **options)
        for turn, request in enumerate(loop):
            body = _renamed(request.body, name)
            if "skills" in faults:
                body = _skills(body, 0 if is_fixed else turn + number)
            for plant, *makers in changing:
                added = [make(request) for make in makers]
                body = _last(body, added) if is_fixed else plant(body, *added)
            traffic.append(replace(request, body=body))
    return traffic


def _renamed(body, name):
    """Apps that share their tools would share a cache too."""
    tools = [each | {"description": f"For {name}. {each['description']}"} for each in body["tools"]]
    return body | {"tools": tools}


def _last(body, added):
    *earlier, last = body["messages"]
    return body | {"messages": [*earlier, message("user", *last["content"], *filter(None, added))]}


def _questions(name, faults, is_fixed, markers, conversations, start):
    options = {"count": 8, "tokens": 5000, "seed": name, "start": start, "markers": "shared"}
    if not is_fixed and {"late marker", "one string"} & set(faults):
        options |= {"markers": "auto", "joined": "one string" in faults}
    return questions(pause=0 if "race" in faults and not is_fixed else 20, **options)


def fleet(seed):
    """Three apps, each on its own API with up to three faults."""
    draw, apps = random.Random(seed), []
    for number, name in enumerate(("search", "billing", "support")):
        way = draw.choice(list(WAYS))
        kinds = draw.choice([LOOP_FAULTS] * 4 + [QUESTION_FAULTS])
        possible = [fault for fault in kinds if can_have(way, fault)]
        faults = draw.sample(possible, min(len(possible), draw.randint(0, 3)))
        markers = draw.choice(["auto", "system+auto", "last", "tools+system+previous+last"])
        apps.append(app(name, _without_rivals(faults), way, markers, start=number))
    return apps


def _without_rivals(faults):
    """Two faults may not set one argument, and most texts need sentences to stand between."""
    kept, used = [], set()
    for fault in faults:
        names = {name for side in SWITCHES.get(fault, ()) for name in side}
        if fault == "no sentences" and set(faults) & set(CHANGING) != {fault}:
            continue
        if used.isdisjoint(names):
            kept.append(fault)
            used |= names
    return kept


def repaired(path, traffic):
    """The traffic with the bodies and times that `fix --requests` wrote."""
    lines = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    ordered = sorted(traffic, key=lambda request: request.time)
    return [
        replace(
            request,
            body=line["request"],
            time=(datetime.fromisoformat(line["timestamp"]) - START).total_seconds(),
        )
        for request, line in zip(ordered, lines, strict=True)
    ]
