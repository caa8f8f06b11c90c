"""What happens around each request. A fault in here must never fail the program's call."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial, wraps
from typing import Any
from urllib.parse import urlsplit

from .flight import Flight, Listener, Rewritten, is_success
from .sockets import InSight
from .transports import Arguments, Sending

MAY_GENERATE = (
    "messages|completions|responses|converse|invoke|generatecontent|rawpredict|api/(chat|generate)"
)
"""A word in the path of every request to a model, in any letter case."""
CREDENTIAL = "auth|key|token|secret|cookie"
"""A word in the name of every header that is kept from the listener."""

_may_generate = re.compile(MAY_GENERATE, re.IGNORECASE).search
_is_credential = re.compile(CREDENTIAL).search

process_rewriters: list[Listener] = []
"""Whichever interceptor meets a request first asks these, so that all hear of what is sent."""
_latest: ContextVar[Attempt | None] = ContextVar("latest", default=None)
"""The attempt that is under way, of any interceptor."""


class Interceptor:
    """Wraps a library's method that sends, so that the listener hears of its model calls."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.under_way: ContextVar[Attempt | None] = ContextVar("under_way", default=None)

    def wrap(self, kind: type[Sending], original: Any) -> Any:
        @wraps(original)
        def send(*args: Any, **kwargs: Any) -> Any:
            for attempt in self.attempts(kind, Arguments(args, kwargs)):
                with InSight(kind.is_on_the_wire), attempt:
                    response = original(*attempt.arguments.args, **attempt.arguments.kwargs)
                    if attempt.accepts(response):
                        return response
                    attempt.sending.discard(response)
            with InSight(kind.is_on_the_wire):
                return original(*args, **kwargs)

        return send

    def wrap_async(self, kind: type[Sending], original: Any) -> Any:
        @wraps(original)
        async def send(*args: Any, **kwargs: Any) -> Any:
            for attempt in await self._attempts_async(kind, Arguments(args, kwargs)):
                with InSight(kind.is_on_the_wire), attempt:
                    response = await original(*attempt.arguments.args, **attempt.arguments.kwargs)
                    if attempt.accepts(response):
                        return response
                    await attempt.sending.discard_async(response)
            with InSight(kind.is_on_the_wire):
                return await original(*args, **kwargs)

        return send

    def attempts(self, kind: type[Sending], given: Arguments) -> list[Attempt]:
        """The rewritten request, if there is one, and the original. None for other traffic."""
        original = self.as_given(kind, given)
        if not original:
            return []
        return original.after(original.rewrite() if original.rewriters else None)

    async def _attempts_async(self, kind: type[Sending], given: Arguments) -> list[Attempt]:
        original = self.as_given(kind, given)
        if not original:
            return []
        return original.after(await _off_the_loop(original.rewrite) if original.rewriters else None)

    def as_given(self, kind: type[Sending], given: Arguments) -> Attempt | None:
        """The request as the program made it, if it may be a model call that is new here."""
        with suppress(Exception):
            sending = kind(*given.args, **given.kwargs)
            if not is_candidate(sending.method, sending.url):
                if "upgrade" in map(str.lower, map(_text, sending.headers)):
                    self.listener.unseen(sending.url, "upgrade")
                return None
            above, outer = _if_for(sending, self.under_way.get()), _if_for(sending, _latest.get())
            if above and above.sending.is_on_the_wire:  # One library sits on another.
                return None
            body = _bytes_of(sending)
            if body is None:
                self.listener.unseen(sending.url, "stream")
                return None
            attempt = Attempt(self, sending, given, body)
            if outer:
                attempt.fixes = outer.fixes
            else:
                attempt.rewriters += process_rewriters
            if self.listener.has_fixes and not above:
                attempt.rewriters.append(self.listener)
            return attempt
        return None


class Attempt:
    """One body, from `begin` to `finish`. A `with` block does both."""

    def __init__(
        self, interceptor: Interceptor, sending: Sending, arguments: Arguments, body: bytes
    ) -> None:
        self._interceptor, self._listener = interceptor, interceptor.listener
        self.sending, self.arguments, self._body = sending, arguments, body
        self._headers = _readable(sending.headers)
        self.fixes: Sequence[str] = ()
        self.rewriters: list[Listener] = []
        """Those that may change it. The first that does is the only one."""
        self._rewriter = self._listener
        self.refusals: Sequence[int] = ()
        self.replaces: Attempt | None = None
        """The rewritten request, which has been refused if this one is sent."""
        self.status = 0
        self._flight: Flight | None = None
        self._is_followed = False

    def rewrite(self) -> Rewritten | None:
        for rewriter in self.rewriters:
            with suppress(Exception):
                if new := rewriter.rewrite(self.sending.url, self._headers, self._body):
                    self._rewriter = rewriter
                    return new
        return None

    def after(self, new: Rewritten | None) -> list[Attempt]:
        """The attempts to make: one with the new body, if there is any, and then this one."""
        with suppress(Exception):
            if new:
                arguments = self.sending.with_body(new.body)
                first = Attempt(self._interceptor, self.sending, arguments, new.body)
                first.fixes, first.refusals, self.replaces = new.fixes, new.refusals, first
                first._rewriter = self._rewriter
                return [first, self]
        return [self]

    def begin(self) -> None:
        if not self.sending.is_on_the_wire:
            return
        with suppress(Exception):
            self._flight = self._listener.started(self.sending.url, self._headers, self._body)
            if self._flight:
                self._flight.fixes = self.fixes
                self._flight.note_caller()
                if self._listener.wants_sent:
                    self.sending.when_sent(partial(self._listener.sent, self._flight))

    def accepts(self, response: Any) -> bool:
        """Whether the program is to get this response."""
        with suppress(Exception):
            self.status = self.sending.status(response)
            if self._flight:
                self._flight.answered(self.status, _readable(self.sending.headers_of(response)))
            if self.status in self.refusals:
                return False
            if self._flight:
                self.sending.follow(response, partial(_end, self._listener, self._flight))
                self._is_followed = True
            if self.refusals and is_success(self.status):
                self._rewriter.accepted(self.fixes)
            if (first := self.replaces) and is_success(self.status):
                request = self.sending.url, self._headers, self._body
                self._rewriter.refused(first.fixes, first.status, *request)
        return True

    def finish(self, error: BaseException | None) -> bool:
        """Whether this error only stands for a refusal, so that the program is not to get it."""
        self.status = self.status or _status_in(error)
        if self._flight and not self._is_followed:
            self._flight.status = self.status
            _end(self._listener, self._flight, b"")
        return isinstance(error, Exception) and self.status in self.refusals

    def __enter__(self) -> None:
        self._above, self._outer = self._interceptor.under_way.get(), _latest.get()
        self._interceptor.under_way.set(self)
        _latest.set(self)
        self.begin()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        self._interceptor.under_way.set(self._above)
        _latest.set(self._outer)
        return self.finish(error)


def is_candidate(method: str, url: str) -> bool:
    """Whether a request looks enough like a model call for the listener to hear of it."""
    return method.upper() == "POST" and bool(_may_generate(_path(url)))


def _if_for(sending: Sending, attempt: Attempt | None) -> Attempt | None:
    """The attempt, if it is this same request as a layer above holds it."""
    return attempt if attempt and _path(attempt.sending.url) == _path(sending.url) else None


async def _off_the_loop(work: Any) -> Any:
    """The result of the work. In the loop, a burst of rewrites would time other calls out."""
    try:
        loop = sys.modules["asyncio"].get_running_loop()
        result = loop.run_in_executor(_helper(os.getpid()), copy_context().run, work)
    except (KeyError, RuntimeError):  # The loop is not asyncio's, or Python is shutting down.
        return work()
    return await result


@lru_cache(maxsize=1)
def _helper(process: int) -> Any:
    """A thread for each process. In the loop's own pool, rewrites would hold up name look-ups."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, "coldspot")


def _end(listener: Listener, flight: Flight, response: bytes) -> None:
    with suppress(Exception):
        flight.ended(response)
        listener.ended(flight)


def _status_in(error: BaseException | None) -> int:
    """A client can be set to raise an error in place of returning a failed response."""
    response = getattr(error, "response", None)
    status = getattr(error, "status", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) else 0


def _path(url: str) -> str:
    return urlsplit(url).path


def _bytes_of(sending: Sending) -> bytes | None:
    """None for a one-shot stream, which cannot be read without taking it from the program."""
    with suppress(TypeError, RuntimeError):
        body = sending.body()
        if hasattr(body, "getvalue"):
            body = body.getvalue()
        if body is None or isinstance(body, bytes):
            return body or b""
        return body.encode() if isinstance(body, str) else bytes(memoryview(body))
    return None


def _readable(headers: Any) -> dict[str, str]:
    """As text, with names in lower case, and without those that carry credentials."""
    return {name: _text(value) for given, value in headers.items() if (name := _safe_name(given))}


@lru_cache(maxsize=1024)
def _safe_name(given: object) -> str:
    name = _text(given).lower()
    return "" if _is_credential(name) else name


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
