"""What holds for every recipe: pasted into a faulty program, it does what it is said to do."""

import json
import re
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from select import select
from textwrap import dedent

import pytest

from coldspot.apis import exchange_call
from coldspot.apis.rewriting import Rewriter
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.run import listening
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.file import read_fixes
from coldspot.fixes.recipes import stands_for
from coldspot.fixes.recipes.rows import book
from coldspot.link.layout import lay_out
from coldspot.model.calls import Sent
from coldspot.providers import Catalog
from tests.capture.clients import lines
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.rendering import SHAPES, render
from tests.support.traffic import START, write_lines

AS_ITS_FIXES = 0.015
"""How far a recipe's bill may be from that of its fixes, as a share of the bill before."""
AS_PROMISED = 0.9
"""The promise is made with no tokenizer, and an automatic cache rounds down."""
PATIENCE_SECONDS = 300
MOVED = re.compile(r"(Current time: [\d: -]+\d|Session: [\w-]+)")
FUNCTIONS = ("changing_text", "system_tail", "opening_tail")


@contextmanager
def talking_to(command, folder, environment):
    """A function that gives a line of JSON to one process, and waits until that is done."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def ask(order):
        print(json.dumps(order), file=process.stdin, flush=True)
        if not select([process.stdout], [], [], PATIENCE_SECONDS)[0]:
            process.kill()
            pytest.fail(f"{command} does not answer")
        outcome = json.loads(process.stdout.readline())
        assert outcome == "done", outcome

    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        yield ask


@contextmanager
def recorded(command, folder, log):
    """The same, for a process that `coldspot run` records."""
    with (
        listening(Recording(LogFile(log), print)) as environment,
        talking_to(command, folder, environment) as ask,
    ):
        yield ask


def in_the_providers_time(log, upstream):
    """The log's lines, each with the time at which the provider takes its call to have come."""
    logged = sorted(lines(log, len(upstream.served)), key=lambda line: line["timestamp"])
    times = (START.timestamp() + request.time for request in upstream.served)
    return [line | {"timestamp": time} for line, time in zip(logged, times, strict=True)]


def code_of(recipes):
    """Each piece of code once, with the names that its recipe's words tell of."""
    pieces = {}
    for recipe in recipes:
        paragraphs = recipe.split("\n\n")
        names = re.findall(r"`(\w+)(?:\(\))?`", " ".join(p for p in paragraphs if p[0] != " "))
        pieces |= {dedent(each): sorted({*names}) for each in paragraphs if each[0] == " "}
    return pieces


def functions_of(recipes):
    """Those from which the reader is told to return text."""
    said = " ".join(recipes)
    return [name for name in FUNCTIONS if re.search(name.replace("_", "_?"), said, re.I)]


class Pasting:
    """`play(recipes)` runs a program of this client, with the recipes followed to the letter."""

    def __init__(self, client, upstream, log):
        self.client, self.upstream, self.log = client, upstream, log
        self.given, self.failures = [], []

    def attempt(self, name, *arguments, **options):
        try:
            self.check(*arguments, **options)
        except AssertionError as error:
            self.failures.append(f"{name}: {error}".partition("\n +")[0])

    def check(self, play, cause, pause=20, risk="review", has_recipe=True):
        first, logged = self._served(play, [], pause)
        assert {line["client"] for line in logged} == {self.client}
        log = write_lines(self.log.with_name("before.jsonl"), logged)
        file, repaired = log.with_name("fixes.toml"), log.with_name("repaired.jsonl")
        offer = coldspot_json("fix", log, "--risk", risk, "--output", file, "--requests", repaired)
        with_recipe = [f for f in offer["fixes"] if f["recipe"] and "use_fixes" not in f["recipe"]]
        recipes = [each["recipe"] for each in with_recipe]
        advice = str([(each["cause"], each["fix"]) for each in offer["fixes"]])
        assert cause in [each["cause"] for each in offer["fixes"]], advice
        assert (cause in [each["cause"] for each in with_recipe]) == has_recipe, advice
        if not has_recipe:
            return
        self.given += recipes

        sent, _ = self._served(play, recipes, pause)

        advised = {each["id"] for each in offer["fixes"] if each["recipe"]}
        bodies = _as_stood_for(logged, read_fixes(file), advised)
        bodies = bodies or [line["request"] for line in lines(repaired)]
        fixed = [replace(request, body=body) for request, body in zip(first, bodies, strict=True)]
        before, after = bill(first), bill(sent)
        assert after == pytest.approx(bill(fixed), abs=AS_ITS_FIXES * before), advice
        if "history_trimmed" not in advice:
            assert list(map(_places, sent)) == list(map(_places, fixed))
        share = 0 if "may save less" in " ".join(recipes) else AS_PROMISED
        assert before - after > share * offer["saving_usd"], advice

    def finish(self):
        rows = [row for row in book().recipe if self.client in row.clients]
        untried = [f"Not tried: {r.tasks} {r.apis}" for r in rows if not _is_in(r.text, self.given)]
        assert not (self.failures or untried), "\n".join(self.failures + untried)

    def _served(self, play, recipes, pause):
        """What the provider was sent, and the log by the provider's clock."""
        self.upstream.reset(pause)
        self.log.unlink(missing_ok=True)
        play(recipes)
        return self.upstream.served, in_the_providers_time(self.log, self.upstream)


def _as_stood_for(logged, entries, ids):
    """The bodies with the fixes that the recipes stand for. None where those need earlier calls."""
    fixes_of = {entry.id: entry.fixes for entry in entries}
    every, faults = sum(fixes_of.values(), ()), [fixes_of[id] for id in sorted(ids)]
    if any(fix.needs_history for own in faults for fix in own):
        return None
    catalog, requests = Catalog(), []
    for line in logged:
        sent = Sent(line["url"], {}, json.dumps(line["request"]).encode())
        call = exchange_call(sent.body, None, url=sent.url, headers={})
        call.framework = line["client"]
        requests.append((sent, lay_out(call, catalog.rules_for(call))))
    shown = requests[1][1]
    fixes = [fix for own in faults for fix in stands_for(own, every, shown)]
    bodies = []
    for sent, layout in requests:
        draft = Draft(layout)
        edit(draft, fixes)
        mark(draft, fixes)
        bodies.append(json.loads(Rewriter(catalog).apply(sent, draft.rewrites, layout.call).body))
    return bodies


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


def _is_in(text, recipes):
    pieces = ["".join(piece.split()) for piece in re.split(r"(?s)<<.*?>>|\$\w+|\$\{\w+\}", text)]
    return any(all(piece in "".join(each.split()) for piece in pieces) for each in recipes)
