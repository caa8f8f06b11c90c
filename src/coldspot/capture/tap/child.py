"""The tap inside a program that `coldspot run` has started. All it learns goes to `run`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from time import monotonic
from typing import Any

from . import messages
from .connections import Connections
from .flight import Flight, Listener, Rewritten
from .hooks import Tap
from .labels import current_labels
from .patches import Patch, Patches

PAUSE_SECONDS = 60
"""After `run` has not answered, so that the program does not wait again with each call."""
_ARGUMENTS_BEFORE_ENV = 11


def start() -> None:
    settings = json.loads(os.environ[messages.VARIABLE])
    Tap(RunListener(settings)).install()
    _restore(settings["changed"])
    pass_on = partial(_passing_on, settings["changed"])
    Patches([Patch("subprocess", "Popen", "__init__", pass_on)]).apply()


def _restore(changed: dict[str, list[Any]]) -> None:
    """A tapped program needs no proxy, and some send other requests when a base URL is set."""
    for name, (before, after) in changed.items():
        if os.environ.get(name) == after:
            del os.environ[name]
            if before is not None:
                os.environ[name] = before


def _passing_on(changed: dict[str, list[Any]], init: Any) -> Any:
    """Its children may be in another language, so they get the proxy again."""

    @wraps(init)
    def start_child(*args: Any, **kwargs: Any) -> None:
        with suppress(Exception):
            given = os.environ if kwargs.get("env") is None else kwargs["env"]
            is_inherited = given.get(messages.VARIABLE) == os.environ[messages.VARIABLE]
            kept = {name: new for name, (old, new) in changed.items() if given.get(name) == old}
            if is_inherited and kept and len(args) <= _ARGUMENTS_BEFORE_ENV:
                kwargs["env"] = {**given, **kept}
        init(*args, **kwargs)

    return start_child


class RunListener(Listener):
    def __init__(self, settings: dict[str, Any]) -> None:
        self._connections, self._token = Connections(settings["port"]), settings["token"]
        self._has_fixes, self._proxies = settings["has_fixes"], tuple(settings["proxies"])
        self._paused_until = 0.0

    def rewrite(self, url: str, headers: Mapping[str, str], body: bytes) -> Rewritten | None:
        if not (self._has_fixes and self._wants(url)):
            return None
        question = {"kind": "rewrite", "url": url, "headers": headers, "labels": current_labels()}
        with self._sent(question, body) as connection, connection.makefile("rb") as file:
            answer = messages.read_fields(file)
            bodies = messages.read_bodies(file, answer)
        return Rewritten(bodies[0], answer["fixes"], answer["refusals"]) if bodies else None

    def refused(
        self, ids: Sequence[str], status: int, url: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        news = {"kind": "refused", "ids": ids, "status": status, "url": url, "headers": headers}
        with self._sent(news, body):
            pass

    def ended(self, flight: Flight) -> None:
        if self._wants(flight.url):
            fields = dict(vars(flight))
            bodies = fields.pop("request"), fields.pop("response")
            with self._sent({"kind": "call", "flight": fields}, *bodies):
                pass

    def _wants(self, url: str) -> bool:
        """A call to one of `run`'s proxies is recorded there."""
        return monotonic() >= self._paused_until and not url.startswith(self._proxies)

    @contextmanager
    def _sent(self, fields: dict[str, Any], *bodies: bytes) -> Iterator[Any]:
        message = messages.encode({"token": self._token, **fields}, *bodies)
        try:
            with self._connections.sent(message) as connection:
                yield connection
        except TimeoutError:
            self._paused_until = monotonic() + PAUSE_SECONDS
            os.write(2, b"warning: coldspot run does not answer, so some calls are not recorded.\n")
            raise
