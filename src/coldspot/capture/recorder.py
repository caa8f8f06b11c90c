"""Record what an Anthropic or OpenAI SDK client sends and receives.

Both SDKs, in all their cloud variants, make each attempt with one `send` on an httpx client.
Listening there gives the request's own bytes, and sees every retry.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from coldspot.capture.exchange import Exchange, is_model_call
from coldspot.capture.logfile import LogFile
from coldspot.capture.tap import messages
from coldspot.capture.tap.replies import Wrapper, follow_httpx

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
    if str(log.path) == json.loads(os.environ.get(messages.VARIABLE, "{}")).get("log"):
        return client  # `coldspot run` writes its calls there.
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
            "For a framework or another SDK, leave the code as it is and start it with "
            "`coldspot run -- python app.py`. In a test, call prompt_cache.watch() with no client."
        )
    tapped = _AsyncTap if hasattr(http, "aclose") else _Tap
    copy: Client = sdk.with_options(http_client=tapped(http, on_start, on_sent, on_end))
    return copy


class _Listening(Wrapper):
    def __init__(self, http: Any, on_start: Listener, on_sent: Listener, on_end: Listener) -> None:
        self._inner, self._on_start, self._on_sent, self._on_end = http, on_start, on_sent, on_end

    def _start(self, request: Any) -> Exchange | None:
        # A body that is a one-shot stream cannot be read here without being taken from the SDK.
        with suppress(RuntimeError):
            if is_model_call(request.method, url := str(request.url)):
                exchange = Exchange(url, request.headers, request.content)
                exchange.note_caller()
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
        follow_httpx(response, partial(_end, exchange, self._on_end))


def _end(exchange: Exchange, on_end: Listener, response: bytes) -> None:
    exchange.ended(response)
    on_end(exchange)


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
