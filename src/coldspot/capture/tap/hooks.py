"""The tap: which method of each HTTP library it wraps."""

from __future__ import annotations

from functools import partial

from .attempts import Interceptor
from .flight import Listener
from .http_client import http_client_patches
from .origins import noting_jobs, noting_tasks
from .patches import Patch, Patches
from .transports import Aiohttp, Botocore, Httpx, Lm15, Urllib, Urllib3

_SYNC = (
    ("httpx", "Client", "send", Httpx),
    ("httpx2", "Client", "send", Httpx),
    ("urllib3", "HTTPConnectionPool", "urlopen", Urllib3),
    ("urllib.request", "AbstractHTTPHandler", "do_open", Urllib),
    ("botocore.endpoint", "Endpoint", "_send_request", Botocore),
    ("dspy._vendor.lm15.transports._sync", "StdlibTransport", "stream", Lm15),
)
_ASYNC = (
    ("httpx", "AsyncClient", "send", Httpx),
    ("httpx2", "AsyncClient", "send", Httpx),
    ("aiohttp", "ClientSession", "_request", Aiohttp),
    ("aiobotocore.endpoint", "AioEndpoint", "_send_request", Botocore),
    ("dspy._vendor.lm15.transports._async", "StdlibAsyncTransport", "_do_stream", Lm15),
)
_ORIGINS = (
    Patch("asyncio.base_events", "BaseEventLoop", "create_task", noting_tasks),
    Patch("concurrent.futures.thread", "ThreadPoolExecutor", "submit", noting_jobs),
)


class Tap:
    """While it is installed, the listener hears of the model calls of every client."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._interceptor = hooks = Interceptor(listener)
        self._patches = Patches(
            [
                *(Patch(*row[:3], partial(hooks.wrap, row[3])) for row in _SYNC),
                *(Patch(*row[:3], partial(hooks.wrap_async, row[3])) for row in _ASYNC),
                *http_client_patches(hooks),
                *(_ORIGINS if listener.wants_origins else ()),
            ]
        )

    def install(self) -> None:
        self._interceptor.listener = self._listener
        self._patches.apply()

    def remove(self) -> None:
        self._interceptor.listener = Listener()  # For a wrapper that has been wrapped since.
        self._patches.undo()
