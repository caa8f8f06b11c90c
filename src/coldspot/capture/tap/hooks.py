"""What happens around each request. A fault in here must never fail the program's call."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any
from urllib.parse import urlsplit

from .flight import Flight, Listener, is_success
from .origins import noting_jobs, noting_tasks
from .patches import Patch, Patches
from .transports import Aiohttp, Arguments, Botocore, Httpx, Sending, Urllib, Urllib3

_MAY_GENERATE = re.compile(
    "messages|completions|responses|converse|invoke|generatecontent|rawpredict", re.IGNORECASE
)
_CREDENTIAL = re.compile("auth|key|token|secret|cookie")


class Tap:
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.under_way: ContextVar[_Attempt | None] = ContextVar("under_way", default=None)
        self._patches = Patches(
            [
                Patch("httpx", "Client", "send", partial(self._sync, Httpx)),
                Patch("httpx", "AsyncClient", "send", partial(self._async, Httpx)),
                Patch("httpx2", "Client", "send", partial(self._sync, Httpx)),
                Patch("httpx2", "AsyncClient", "send", partial(self._async, Httpx)),
                Patch("aiohttp", "ClientSession", "_request", partial(self._async, Aiohttp)),
                Patch("urllib3", "HTTPConnectionPool", "urlopen", partial(self._sync, Urllib3)),
                Patch(
                    "urllib.request", "AbstractHTTPHandler", "do_open", partial(self._sync, Urllib)
                ),
                Patch(
                    "botocore.endpoint", "Endpoint", "make_request", partial(self._sync, Botocore)
                ),
                Patch("asyncio.base_events", "BaseEventLoop", "create_task", noting_tasks),
                Patch("concurrent.futures.thread", "ThreadPoolExecutor", "submit", noting_jobs),
            ]
        )

    def install(self) -> None:
        self._patches.apply()

    def remove(self) -> None:
        self.listener = Listener()
        self._patches.undo()

    def _sync(self, kind: type[Sending], original: Any) -> Any:
        @wraps(original)
        def send(*args: Any, **kwargs: Any) -> Any:
            for attempt in self._attempts(kind, Arguments(args, kwargs)):
                with attempt:
                    response = original(*attempt.arguments.args, **attempt.arguments.kwargs)
                    if attempt.accepts(response):
                        return response
                    attempt.sending.discard(response)
            return original(*args, **kwargs)

        return send

    def _async(self, kind: type[Sending], original: Any) -> Any:
        @wraps(original)
        async def send(*args: Any, **kwargs: Any) -> Any:
            for attempt in self._attempts(kind, Arguments(args, kwargs)):
                with attempt:
                    response = await original(*attempt.arguments.args, **attempt.arguments.kwargs)
                    if attempt.accepts(response):
                        return response
                    await attempt.sending.discard_async(response)
            return await original(*args, **kwargs)

        return send

    def _attempts(self, kind: type[Sending], given: Arguments) -> list[_Attempt]:
        """The rewritten request, if there is one, and the original. None for other traffic."""
        with suppress(Exception):
            sending = kind(*given.args, **given.kwargs)
            if sending.method.upper() == "POST" and _MAY_GENERATE.search(_path(sending)):
                return self._planned(sending, given)
        return []

    def _planned(self, sending: Sending, given: Arguments) -> list[_Attempt]:
        body = _as_bytes(sending.body())
        original = _Attempt(self, sending, given, body)
        above = self.under_way.get()
        if above and _path(above.sending) == _path(sending):  # One library sits on another.
            original.fixes = above.fixes
            return [] if above.sending.is_on_the_wire else [original]
        with suppress(Exception):
            if new := self.listener.rewrite(sending.url, _readable(sending.headers), body):
                rewritten = _Attempt(self, sending, sending.with_body(new.body), new.body)
                rewritten.fixes, rewritten.refusals = new.fixes, new.refusals
                original.replaces = rewritten
                return [rewritten, original]
        return [original]


class _Attempt:
    """One body, sent inside a `with` block."""

    def __init__(self, tap: Tap, sending: Sending, arguments: Arguments, body: bytes) -> None:
        self._tap, self.sending, self.arguments, self._body = tap, sending, arguments, body
        self.fixes: Sequence[str] = ()
        self.refusals: Sequence[int] = ()
        self.replaces: _Attempt | None = None
        """The rewritten request, which has been refused if this one is sent."""
        self.status = 0
        self._flight: Flight | None = None
        self._is_followed = False

    def __enter__(self) -> None:
        self._above = self._tap.under_way.get()
        self._tap.under_way.set(self)
        if self.sending.is_on_the_wire:
            with suppress(Exception):
                self._flight = Flight(self.sending.url, _readable(self.sending.headers), self._body)
                self._flight.fixes = self.fixes
                self._flight.note_caller()
                self._tap.listener.started(self._flight)

    def accepts(self, response: Any) -> bool:
        """Whether the program is to get this response."""
        with suppress(Exception):
            status = self.status = self.sending.status(response)
            if self._flight:
                self._flight.answered(status, _readable(response.headers))
            if status in self.refusals:
                return False
            if self._flight:
                self.sending.follow(response, partial(_end, self._tap.listener, self._flight))
                self._is_followed = True
            if (first := self.replaces) and is_success(status):
                request = self.sending.url, _readable(self.sending.headers), self._body
                self._tap.listener.refused(first.fixes, first.status, *request)
        return True

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        self._tap.under_way.set(self._above)
        self.status = self.status or _status_in(error)
        if self._flight and not self._is_followed:
            self._flight.status = self.status
            _end(self._tap.listener, self._flight, b"")
        return isinstance(error, Exception) and self.status in self.refusals


def _end(listener: Listener, flight: Flight, response: bytes) -> None:
    with suppress(Exception):
        flight.ended(response)
        listener.ended(flight)


def _status_in(error: BaseException | None) -> int:
    """A client can be set to raise an error in place of returning a failed response."""
    response = getattr(error, "response", None)
    status = getattr(error, "status", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) else 0


def _path(sending: Sending) -> str:
    return urlsplit(sending.url).path


def _as_bytes(body: Any) -> bytes:
    """It raises for a one-shot stream, which cannot be read without taking it from the program."""
    if hasattr(body, "getvalue"):
        body = body.getvalue()
    if isinstance(body, bytes):
        return body
    return body.encode() if isinstance(body, str) else bytes(memoryview(body))


def _readable(headers: Any) -> dict[str, str]:
    """As text, with names in lower case, and without those that carry credentials."""
    pairs = ((_text(name).lower(), _text(value)) for name, value in headers.items())
    return {name: value for name, value in pairs if not _CREDENTIAL.search(name)}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
