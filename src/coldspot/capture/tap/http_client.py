"""The tap on `http.client`, which sends a request in one call and reads its answer in another.

`request` gives the whole body at once, so that can be rewritten. What is sent piece by piece,
from `putrequest` on, is only recorded.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .attempts import Attempt, Interceptor, is_candidate
from .patches import Patch
from .sockets import InSight, is_in_sight
from .transports import Arguments, HttpClient


class _Pieces(NamedTuple):
    target: str
    sent: list[Any]
    """The request's head, and then its body."""


def http_client_patches(interceptor: Interceptor) -> list[Patch]:
    hooks = _HttpClientHooks(interceptor)
    return [
        Patch("http.client", "HTTPSConnection", "connect", partial(_hooked, _unchanged)),
        Patch("http.client", "HTTPConnection", "connect", partial(_hooked, _unchanged)),
        Patch("http.client", "HTTPConnection", "request", partial(_hooked, hooks.request)),
        Patch("http.client", "HTTPConnection", "putrequest", partial(_hooked, hooks.putrequest)),
        Patch("http.client", "HTTPConnection", "send", partial(_hooked, hooks.send)),
        Patch("http.client", "HTTPConnection", "getresponse", partial(_hooked, hooks.getresponse)),
    ]


def _hooked(hook: Callable[..., Any], original: Any) -> Any:
    """The hook gets only the program's own calls, and not those of a library on top."""

    @wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        if is_in_sight():
            return original(*args, **kwargs)
        with InSight():
            return hook(original, *args, **kwargs)

    return method


def _unchanged(original: Any, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs)


class _HttpClientHooks:
    def __init__(self, interceptor: Interceptor) -> None:
        self._interceptor = interceptor
        self._pieces: WeakKeyDictionary[Any, _Pieces] = WeakKeyDictionary()

    def request(self, original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> None:
        given = Arguments((connection, *args), kwargs)
        attempts = self._interceptor.attempts(HttpClient, given)
        if not attempts:
            original(connection, *args, **kwargs)
            return
        _send(original, attempts[0])
        # On the connection itself, since the attempts refer to it.
        vars(connection)[self._name] = original, attempts

    def putrequest(
        self, original: Any, connection: Any, /, method: str, url: str, *args: Any, **kwargs: Any
    ) -> None:
        original(connection, method, url, *args, **kwargs)
        with suppress(Exception):
            vars(connection).pop(self._name, None)
            self._pieces.pop(connection, None)
            if is_candidate(method, url):
                self._pieces[connection] = _Pieces(url, [])

    def send(self, original: Any, connection: Any, /, data: Any) -> None:
        original(connection, data)
        with suppress(Exception):
            self._pieces[connection].sent.append(data)

    def getresponse(self, original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        request, attempts = vars(connection).pop(self._name, (None, None))
        for attempt in attempts or self._assembled(connection):
            if attempt.replaces:
                _send(request, attempt)
            try:
                response = original(connection, *args, **kwargs)
            except BaseException as error:
                attempt.finish(error)
                raise
            is_accepted = attempt.accepts(response)
            attempt.finish(None)
            if is_accepted:
                return response
            response.read()  # Only then can the connection be used again.
        return original(connection, *args, **kwargs)

    @property
    def _name(self) -> str:
        """A process can have two taps: `run`'s, and a test's own."""
        return f"_coldspot_{id(self)}"

    def _assembled(self, connection: Any) -> list[Attempt]:
        """The attempt that has been sent in pieces, if there is one."""
        from http.client import parse_headers

        with suppress(Exception):
            target, (head, *pieces) = self._pieces.pop(connection)
            headers = parse_headers(io.BytesIO(head.partition(b"\r\n")[2]))
            is_plain = "transfer-encoding" not in headers
            is_plain &= all(isinstance(each, (bytes, bytearray, memoryview)) for each in pieces)
            body = b"".join(pieces) if is_plain else iter(pieces)
            given = Arguments((connection, "POST", target, body, headers), {})
            if attempt := self._interceptor.as_given(HttpClient, given):
                attempt.begin()
                return [attempt]
        return []


def _send(request: Any, attempt: Attempt) -> None:
    attempt.begin()
    try:
        request(*attempt.arguments.args, **attempt.arguments.kwargs)
    except BaseException as error:
        attempt.finish(error)
        raise
