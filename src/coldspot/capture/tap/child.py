"""The tap inside a program that `coldspot run` has started. All it learns goes to `run`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from . import messages
from .channel import Channel
from .flight import Flight, Listener, Rewritten
from .hooks import Tap
from .labels import current_labels
from .origins import caller
from .sockets import watch_sockets

MOST_REMEMBERED = 4096
"""Of the connections that `run` has been told of, so that it need not be told again."""


def start() -> None:
    listener = RunListener(json.loads(os.environ[messages.VARIABLE]))
    Tap(listener).install()
    watch_sockets(listener)


class RunListener(Listener):
    def __init__(self, settings: dict[str, Any]) -> None:
        # Two, so that an event loop that hands a call over never waits for another's rewrite.
        self._news = Channel(settings["port"], settings["token"])
        self._questions = Channel(settings["port"], settings["token"])
        self.has_fixes, self._variables = settings["has_fixes"], settings["variables"]
        self._told: set[tuple[str, str, str | None]] = set()

    def rewrite(self, url: str, headers: Mapping[str, str], body: bytes) -> Rewritten | None:
        question = {"kind": "rewrite", "url": url, "headers": headers, "labels": current_labels()}
        answer = self._questions.ask(question, body)
        if not (answer and answer.bodies):
            return None
        return Rewritten(answer.bodies[0], answer.fields["fixes"], answer.fields["refusals"])

    def refused(
        self, ids: Sequence[str], status: int, url: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        news = {"kind": "refused", "ids": ids, "status": status, "url": url, "headers": headers}
        self._questions.ask(news, body)

    def started(self, url: str, headers: Mapping[str, str], body: bytes) -> Flight | None:
        return None if self._news.is_gone else Flight(url, headers, body)

    def ended(self, flight: Flight) -> None:
        fields = dict(vars(flight))
        bodies = fields.pop("request"), fields.pop("response")
        self._news.tell({"kind": "call", "flight": fields}, *bodies)

    def unseen(self, url: str, way: str) -> None:
        origin = caller().origin
        if (url, way, origin) in self._told:
            return
        if len(self._told) >= MOST_REMEMBERED:
            self._told.clear()
        self._told.add((url, way, origin))
        # The program may have set them itself, as from a .env file.
        base_urls = [os.environ[name] for name in os.environ if re.fullmatch(self._variables, name)]
        news = {"kind": "unseen", "url": url, "way": way, "origin": origin, "base_urls": base_urls}
        self._news.tell(news)
