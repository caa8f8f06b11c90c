"""A call as it was sent and as it arrived, with what is true of the app that made it.

Whoever writes an app knows its *spots*: the texts that it changes from request to request. Only
those are any business of a fix. Take them out of both prompts, and the *rest* must be the same.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tests.fixes.guarantees.oracle.reading import Text, lines, read


class Spot(NamedTuple):
    name: str
    """The same in each call of a conversation."""
    text: str
    """With its tags, fence or heading."""
    kind: str
    """A bare "time", "date", "number" or "id"; or "text", "list", "json" or "reminder"."""
    within: bool
    """It changes within a conversation, and not only between them."""

    @property
    def lines(self):
        return [line.rstrip() for line in self.text.split("\n") if line.strip()]

    def is_same(self, texts):
        """Whether these lines are this spot, perhaps with its keys or its items in order."""
        if self.kind == "list":
            return texts[:1] == self.lines[:1] and sorted(texts) == sorted(self.lines)
        if self.kind == "json":
            return list(map(meaning, texts)) == list(map(meaning, self.lines))
        return texts == self.lines


class Facts(NamedTuple):
    """What holds for a whole conversation."""

    takes_closing_system: bool = False
    binds_thinking: bool = False
    needs_markers: bool = False
    is_chained: bool = False
    """The provider keeps each request's `input`, for `previous_response_id`."""
    varies: frozenset[str] = frozenset()
    """Beside the spots: "tool order", "schema keys", "padding" and "effort"."""
    loose_tool: str = ""
    """The tool whose schema has its top-level keys in any order."""


class Found(NamedTuple):
    """A spot, where it stands in one prompt."""

    spot: Spot
    lines: list[Text]
    position: int
    """How many lines of the rest are before it."""

    @property
    def role(self):
        return self.lines[0].role

    @property
    def message(self):
        return self.lines[0].message

    @property
    def place(self):
        return self.spot.name, self.role, self.message, self.position

    @property
    def text(self):
        return "\n".join(line.text for line in self.lines)

    def __str__(self):
        return f"{self.role}, message {self.message}: {self.text}"


class Side:
    """One of a call's two requests."""

    def __init__(self, body, spots, sent=None):
        self.body, self.prompt = body, read(body)
        self.lines = lines(self.prompt, sent)
        self.found, self.rest = [], []
        at = 0
        while at < len(self.lines):
            if found := self._spot_at(at, spots):
                self.found.append(found)
                at += len(found.lines)
            else:
                self.rest.append(self.lines[at])
                at += 1

    def _spot_at(self, at, spots):
        for spot in spots:
            if spot.text[0] != self.lines[at].text[0]:  # Only for speed.
                continue
            run = self.lines[at : at + len(spot.lines)]
            is_together = len({(line.role, line.message) for line in run}) == 1
            if is_together and spot.is_same([line.text for line in run]):
                return Found(spot, run, len(self.rest))
        return None

    def named(self, name):
        return next((each for each in self.found if each.spot.name == name), None)


@dataclass
class Call:
    facts: Facts
    sent: Side
    arrived: Side
    earlier: list["Call"]
    """Those of its own conversation."""

    @property
    def moved(self):
        """The spots that arrive where the app did not put them in this request."""
        places = {each.place for each in self.sent.found}
        return [each for each in self.arrived.found if each.place not in places]

    def is_resent(self, found):
        """Whether an earlier call had the same text at the same place."""
        sides = [side for call in self.earlier for side in (call.sent, call.arrived)]
        seen = {(each.place, each.text) for side in sides for each in side.found}
        return (found.place, found.text) in seen


def conversation(facts, requests):
    """The calls, from each one's body as sent, its spots, and its body as it arrived."""
    calls, known = [], []
    for body, spots, arrived in requests:
        known = [*spots, *(each for each in known if each not in spots)]
        sent = Side(body, spots)
        calls.append(Call(facts, sent, Side(arrived, known, sent.prompt), calls.copy()))
    return calls


def meaning(line):
    """A line of JSON in one spelling and order. Any other line as it is."""
    with suppress(ValueError):
        return json.dumps(json.loads(line), sort_keys=True) if line.startswith("{") else line
    return line
