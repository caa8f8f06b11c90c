"""What an app is like, and what it does wrong. A seed draws one."""

import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from tests.fixes.guarantees.made_up.routes import ROUTES
from tests.fixes.guarantees.made_up.texts import FENCES, KINDS, LANGUAGES

MACHINE_KINDS = KINDS[:4]
QUIRKS = ("reminder", "padding", "effort")
TOOL_QUIRKS = ("tool order", "schema keys", "result keys")


class Change(NamedTuple):
    """A text in the app's own prompt that is not always the same."""

    kind: str
    pace: str = "call"
    """It changes with each "call", each "second call" or each "conversation"."""
    role: str = "system"
    wrap: str = ""
    """A style of FENCES, "heading", or "sentences" for a line that says more."""
    slot: int = 0
    """How many of the prompt's sections come before it."""


@dataclass(frozen=True)
class App:
    seed: int
    route: str
    language: str = "English"
    calls: int = 4
    """In each conversation."""
    markers: str = "last"
    """On the "last" block, on the "system" prompt, or "none"."""
    changes: tuple[Change, ...] = ()
    quirks: frozenset[str] = frozenset()
    has_tools: bool = False
    calls_tools: bool = False
    thinks: bool = False
    prefills: bool = False
    logs_sessions: bool = False
    greets: bool = False
    """Every conversation opens with the same two messages."""
    sends_strings: bool = False
    """A lone text is sent as a string, and not as a list of one block."""

    @property
    def may_think(self):
        """An app that edits what came before a bound thought would be refused."""
        route = ROUTES[self.route]
        edits = self.quirks or any(each.pace != "conversation" for each in self.changes)
        return (
            route.api == "messages" and not self.prefills and not (route.binds_thinking and edits)
        )


_OPUS, _SONNET = "Messages, Opus", "Messages, Sonnet"
_LOOP = {"has_tools": True, "calls_tools": True}
# Each needs several traits at once, so a seed seldom draws it.
RARE_APPS = {
    "users who open alike": App(1, _SONNET, quirks=frozenset({"reminder"}), greets=True),
    "thinking behind an id": App(2, _OPUS, changes=(Change("id", "conversation"),)),
    "a slow clock where thinking is bound": App(
        3, _OPUS, "Spanish", changes=(Change("time", "second call"),), greets=True
    ),
    "a clock in a chain": App(4, "Responses, chained", changes=(Change("time"),)),
    "a clock before a prefill": App(5, _SONNET, changes=(Change("time"),), prefills=True),
    "results in any order": App(6, _SONNET, quirks=frozenset({"result keys"}), **_LOOP),
}


def draw_app(seed):
    """Seeds in a row take the routes in turn, so that any eleven cover them all."""
    draw = random.Random(seed)
    name = list(ROUTES)[seed % len(ROUTES)]
    route, has_tools = ROUTES[name], draw.random() < 0.5
    changes = tuple(_draw_change(draw, kind) for kind in _draw_kinds(draw))
    possible = [*(() if route.is_chained else QUIRKS), *(TOOL_QUIRKS if has_tools else ())]
    app = App(
        seed,
        name,
        language=draw.choice(list(LANGUAGES)),
        calls=draw.choice([4, 4, 4, 1]),
        markers=draw.choice(["last", "last", "system", "none"]),
        changes=changes,
        quirks=frozenset(quirk for quirk in possible if draw.random() < 0.25),
        has_tools=has_tools,
        calls_tools=has_tools and draw.random() < 0.7,
        prefills=route.is_claude and draw.random() < 0.2,
        logs_sessions=draw.random() < 0.4,
        greets=all(each.role == "system" for each in changes) and draw.random() < 0.4,
        sends_strings=draw.random() < 0.4,
    )
    return replace(app, thinks=app.may_think and draw.random() < 0.7)


def _draw_kinds(draw):
    kinds = draw.sample(KINDS, draw.choice([0, 1, 1, 1, 2, 3]))
    return kinds if kinds or draw.random() < 0.5 else ["time"]


def _draw_change(draw, kind):
    wrap = draw.choice(["", "", "heading", draw.choice(list(FENCES)), draw.choice(list(FENCES))])
    if kind in MACHINE_KINDS and not wrap and draw.random() < 0.2:
        wrap = "sentences"
    # Under a heading of the prompt's own, free text has no clear bounds to be judged by.
    has_bounds = wrap in FENCES or (kind in MACHINE_KINDS and wrap != "heading")
    return Change(
        kind,
        pace=draw.choice(["call", "call", "second call", "conversation", "conversation"]),
        role=draw.choice(["system", "system", "system", "user"]),
        wrap=wrap,
        slot=draw.choice([0, 0, 1, 3]) if has_bounds else 0,
    )
