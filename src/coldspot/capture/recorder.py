"""Record what an Anthropic or OpenAI SDK client sends and receives.

Both SDKs, in all their cloud variants, make each attempt with one `send` on an httpx client.
Listening there gives the request's own bytes, and sees every retry.
"""

import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from coldspot.capture.exchange import Exchange, is_model_call
from coldspot.capture.logfile import LogFile

Client = TypeVar("Client")
Listener = Callable[[Exchange], object]


def record(client: Client, path: str | os.PathLike[str], *, content: bool = True) -> Client:
    """A copy of an Anthropic or OpenAI SDK client that appends each model call to a log.

    With `content=False`, keyed hashes stand in for the prompt's text. Requests are not changed,
    and a log that cannot be written gives one warning, never an exception.
    """
    log = LogFile(path, content=content)
    recorded = getattr(getattr(client, "_client", None), "_coldspot_logs", ())
    if isinstance(recorded, tuple) and log.path in recorded:  # Twice would double the bill.
        return client
    copy: Any = tap(client, on_sent=log.prepare, on_end=log.write)
    copy._client._coldspot_logs = (*recorded, log.path)
    return cast(Client, copy)


def tap(
    client: Client,
    *,
    on_start: Listener = lambda _: None,
    on_sent: Listener = lambda _: None,
    on_end: Listener = lambda _: None,
) -> Client:
    """A copy of the client that tells of each model call as it starts, and when it is over.

    `on_sent` runs while the provider works, so its time is mostly free. Only httpx's own transport
    tells of that moment.
    """
    sdk: Any = client
    http = getattr(sdk, "_client", None)
    if not any(base.__name__ in ("Client", "AsyncClient") for base in http.__class__.__mro__):
        raise TypeError(
            f"Expected a client of the anthropic or openai package, not {type(client).__name__}. "
            "Record other clients with `coldspot proxy`; in a test, use prompt_cache.add(body)."
        )
    tapped = _AsyncTap if hasattr(http, "aclose") else _Tap
    copy: Client = sdk.with_options(http_client=tapped(http, on_start, on_sent, on_end))
    return copy


class _Wrapper:
    """Passes for the object inside it, to `isinstance` too, be it of httpx or of httpx2."""

    _inner: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._inner.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _Listening(_Wrapper):
    def __init__(self, http: Any, on_start: Listener, on_sent: Listener, on_end: Listener) -> None:
        self._inner, self._on_start, self._on_sent, self._on_end = http, on_start, on_sent, on_end

    def _start(self, request: Any) -> Exchange | None:
        # A body that is a one-shot stream cannot be read here without being taken from the SDK.
        with suppress(RuntimeError):
            if is_model_call(request.method, url := str(request.url)):
                exchange = Exchange(url, request.headers, request.content)
                request.extensions.setdefault("trace", partial(self._trace, exchange))
                self._on_start(exchange)
                return exchange
        return None

    def _trace(self, exchange: Exchange, event: str, _: object) -> Any:
        if event.endswith("send_request_body.complete"):
            self._on_sent(exchange)

    def _follow(self, exchange: Exchange, response: Any) -> None:
        if response is None:
            self._on_end(exchange)
            return
        exchange.answered(response.status_code, response.headers)
        if hasattr(response, "_content"):  # It has been read.
            exchange.ended(response.content)
            self._on_end(exchange)
        else:
            response.stream = _Tee(response, exchange, self._on_end)


class _Tap(_Listening):
    def send(self, request: Any, **options: Any) -> Any:
        exchange, response = self._start(request), None
        try:
            response = self._inner.send(request, **options)
        finally:
            if exchange:
                self._follow(exchange, response)
        return response


class _AsyncTap(_Listening):
    async def _trace(self, exchange: Exchange, event: str, _: object) -> None:
        super()._trace(exchange, event, _)

    async def send(self, request: Any, **options: Any) -> Any:
        exchange, response = self._start(request), None
        try:
            response = await self._inner.send(request, **options)
        finally:
            if exchange:
                self._follow(exchange, response)
        return response


class _Tee(_Wrapper):
    """A response's stream. Its call ends once: when it is closed, dropped, or open at exit."""

    def __init__(self, response: Any, exchange: Exchange, on_end: Listener) -> None:
        self._inner = response.stream
        self._chunks = chunks = list[bytes]()
        response_type, headers = type(response), response.headers

        def end() -> None:
            pieces = chunks
            if "content-encoding" in headers:  # httpx can decode whatever it asked for.
                pieces = []
                with suppress(Exception):  # What came before a cut is kept.
                    pieces += response_type(200, headers=headers, content=chunks).iter_bytes()
            exchange.ended(b"".join(pieces))
            on_end(exchange)

        self._end = weakref.finalize(self, end)

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._inner:
            self._chunks.append(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._inner:
            self._chunks.append(chunk)
            yield chunk

    def close(self) -> None:
        self._end()
        self._inner.close()

    async def aclose(self) -> None:
        self._end()
        await self._inner.aclose()
