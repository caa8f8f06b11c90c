"""Record what an Anthropic or OpenAI SDK client sends and receives.

Both SDKs, in all their cloud variants, make each attempt with one `send` on an httpx client.
Listening there gives the request's own bytes, and sees every retry.
"""

import json
import os
from collections.abc import Mapping
from types import MethodType
from typing import Any, TypeVar, cast

from coldspot.apis import is_generation
from coldspot.capture.exchange import Exchange
from coldspot.capture.logfile import LogFile
from coldspot.capture.tap import messages
from coldspot.capture.tap.attempts import Interceptor
from coldspot.capture.tap.flight import Flight, Listener
from coldspot.capture.tap.replies import Disguise
from coldspot.capture.tap.transports import Httpx

Client = TypeVar("Client")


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
    copy: Any = tapped(client, _LogWriter(log))
    copy._client._coldspot_logs = (*recorded, log.path)
    return cast(Client, copy)


def tapped(client: Client, listener: Listener) -> Client:
    """A copy of the client whose calls the listener hears of, as it would from the tap."""
    sdk: Any = client
    http = getattr(sdk, "_client", None)
    if not any(base.__name__ in ("Client", "AsyncClient") for base in http.__class__.__mro__):
        raise TypeError(
            f"Expected a client of the anthropic or openai package, not {type(client).__name__}. "
            "For a framework or another SDK, leave the code as it is and start it with "
            "`coldspot run -- python app.py`. In a test, call prompt_cache.watch() with no client."
        )
    copy: Client = sdk.with_options(http_client=_TappedHttp(http, Interceptor(listener)))
    return copy


class _TappedHttp(Disguise):
    def __init__(self, http: Any, interceptor: Interceptor) -> None:
        self._inner = http
        wrap = interceptor.wrap_async if hasattr(http, "aclose") else interceptor.wrap
        # The client's own `send` is looked up at each call, since a test may patch it later.
        self.send = MethodType(wrap(Httpx, lambda it, *a, **k: it.send(*a, **k)), http)


class _LogWriter(Listener):
    wants_sent = True

    def __init__(self, log: LogFile) -> None:
        self._log = log

    def started(self, url: str, headers: Mapping[str, str], body: bytes) -> Flight | None:
        return Exchange(url, headers, body) if is_generation(url) else None

    def sent(self, flight: Flight) -> None:
        self._log.prepare(cast(Exchange, flight))

    def ended(self, flight: Flight) -> None:
        self._log.write_or_warn(cast(Exchange, flight))
