"""A reverse proxy on loopback that logs the model calls it forwards to its one upstream."""

import asyncio
import secrets
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from threading import Thread

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from coldspot.capture.base_urls import LOOPBACK
from coldspot.capture.clients import changed_by_proxy
from coldspot.capture.exchange import MAX_BODY_BYTES, Exchange, is_model_call
from coldspot.capture.recording import Recording
from coldspot.capture.tap.flight import is_success
from coldspot.capture.tunnel import tunnel
from coldspot.capture.upstream import Upstream, trusting_context
from coldspot.model.calls import InputError

MAX_HEADER_BYTES = 64 << 10
SHUTDOWN_SECONDS = 3
"""aiohttp waits this long twice, which stays within the ten seconds that `docker stop` allows."""

_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
}
_READABLE_ENCODINGS = ("gzip", "deflate", "zstd", "identity")
_OnStatus = Callable[[int], Awaitable[None]] | None
"""Hears of the upstream's status before the client does."""


async def serve(
    upstream: Upstream,
    port: int,
    recording: Recording,
    metrics: Callable[[], bytes],
    on_ready: Callable[[str], None],
) -> None:
    """Run until SIGTERM or SIGINT. Calls that are still open then are logged as far as they got."""
    stop = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with _listening(upstream, port, recording, metrics) as address:
        on_ready(address)
        await stop.wait()


@contextmanager
def in_background(upstreams: Sequence[Upstream], recording: Recording) -> Iterator[list[str]]:
    """A proxy for each upstream, all in one thread. It gives their addresses.

    Each address ends in a secret, without which the proxy serves nobody: other users of the machine
    can reach the port, and the upstream's URL can hold a password.
    """
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start() -> list[str]:
        secret = f"/sk-{secrets.token_hex(16)}"  # Shaped like a key, so that `safe_url` drops it.
        servers = (_listening(each, 0, recording, secret=secret) for each in upstreams)
        return [await stack.enter_async_context(server) + secret for server in servers]

    try:
        yield asyncio.run_coroutine_threadsafe(start(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@asynccontextmanager
async def _listening(
    upstream: Upstream,
    port: int,
    recording: Recording,
    metrics: Callable[[], bytes] | None = None,
    secret: str = "",
) -> AsyncIterator[str]:
    session = ClientSession(
        connector=TCPConnector(limit=0, ssl=trusting_context()),
        timeout=ClientTimeout(sock_connect=30),
        cookie_jar=DummyCookieJar(),
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )
    async with session:
        with ThreadPoolExecutor(1) as writer:
            proxy = _Proxy(upstream, session, recording, writer, metrics, secret)
            server = web.Server(
                proxy.handle,
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                max_field_size=MAX_HEADER_BYTES,
            )
            runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
            await runner.setup()
            try:
                await web.TCPSite(runner, LOOPBACK, port, backlog=1024).start()
            except OSError as error:
                raise InputError(
                    f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
                ) from error
            try:
                yield f"http://{LOOPBACK}:{runner.addresses[0][1]}"
            finally:
                await runner.cleanup()


@dataclass
class _Proxy:
    upstream: Upstream
    session: ClientSession
    recording: Recording
    writer: ThreadPoolExecutor
    metrics: Callable[[], bytes] | None
    secret: str
    """How the path of every request starts."""

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.metrics and (request.method, request.path) == ("GET", "/metrics"):
            return web.Response(body=self.metrics(), content_type="text/plain")
        if request.method == "CONNECT" or not request.path.startswith("/"):
            return web.Response(status=400, text="Use this address as the base URL, not a tunnel.")
        start, rest = request.raw_path[: len(self.secret)], request.rel_url.raw_path
        if not secrets.compare_digest(start.encode(errors="replace"), self.secret.encode()):
            return _failure(403, "this proxy serves only the program that `coldspot run` started")
        path = rest.removeprefix(self.secret) or "/"
        if not path.startswith("/"):
            return _failure(404, "there is no such path")
        if vendor := self.upstream.other_vendor(path, request.headers):
            reason = f"a request that is meant for {vendor} was not sent to {self.upstream}"
            self.recording.warn(f"At the proxy, {reason}. Set that client's own address.")
            return _failure(400, reason)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        query = request.rel_url.raw_query_string
        url = self.upstream.url_for(URL.build(path=path, query_string=query, encoded=True))
        if not is_model_call(request.method, str(url)):
            return await self._forward(request, url, None)
        return await self._fix_and_call(request, url)

    async def _fix_and_call(self, request: web.BaseRequest, url: URL) -> web.StreamResponse:
        """The answer to the rewritten request, or else to the original."""
        body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        rewrite = partial(self.recording.rewrite, str(url), request.headers, body, {})
        fixer = self.recording.fixer
        if not (fixer and (new := await asyncio.to_thread(rewrite))):
            return await self._call(request, url, Exchange(str(url), request.headers, body))

        rewritten = Exchange(str(url), request.headers, new.body)
        rewritten.fixes = new.fixes

        async def check(status: int) -> None:
            if status in new.refusals:
                raise _Refused

        async def tell(status: int) -> None:
            if is_success(status):
                news = new.fixes, rewritten.status, str(url), request.headers, body
                await asyncio.to_thread(fixer.refused, *news)

        with suppress(_Refused):
            return await self._call(request, url, rewritten, check)
        return await self._call(request, url, Exchange(str(url), request.headers, body), tell)

    async def _call(
        self, request: web.BaseRequest, url: URL, exchange: Exchange, on_status: _OnStatus = None
    ) -> web.StreamResponse:
        try:
            return await self._forward(request, url, exchange, on_status)
        finally:
            # Awaited, so that a slow disk holds this connection back instead of filling memory.
            await asyncio.shield(asyncio.wrap_future(self.writer.submit(self._record, exchange)))

    async def _forward(
        self,
        request: web.BaseRequest,
        url: URL,
        exchange: Exchange | None,
        on_status: _OnStatus = None,
    ) -> web.StreamResponse:
        headers = _end_to_end(request.headers)
        if exchange and "Accept-Encoding" in headers:
            offered = headers["Accept-Encoding"].split(",")
            readable = (name for name in offered if name.strip().startswith(_READABLE_ENCODINGS))
            headers["Accept-Encoding"] = ",".join(readable).strip() or "identity"
        if request.method == "GET" and "Upgrade" in request.headers:
            headers.update({"Connection": "Upgrade", "Upgrade": request.headers["Upgrade"]})
        if exchange and exchange.fixes:
            headers.popall("Content-Length", None)
        if "Authorization" in headers:
            url = url.with_user(None)
        body = exchange.request if exchange else request.content if request.body_exists else None

        response, received = web.StreamResponse(), bytearray()
        try:
            async with self.session.request(
                request.method,
                url,
                headers=headers,
                data=body,
                allow_redirects=False,
                proxy=self.upstream.via,
            ) as answer:
                if answer.status == HTTPStatus.SWITCHING_PROTOCOLS:
                    self.recording.warn_of_gap(
                        f"A WebSocket to {url.host} was passed on. Its calls are not recorded."
                    )
                    await tunnel(request, answer)
                    return response
                if exchange:
                    exchange.answered(answer.status, answer.headers)
                if on_status:
                    await on_status(answer.status)
                response.set_status(answer.status, answer.reason)
                response.headers.extend(_end_to_end(answer.headers))
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    if exchange and len(received) < MAX_BODY_BYTES:
                        received += chunk
                    await response.write(chunk)
                await response.write_eof()
        except (ClientError, OSError) as error:
            if not response.prepared:
                return _failure(502, f"no answer from {url.host} ({type(error).__name__})")
            if request.transport:
                request.transport.close()  # A proper ending would pass half a reply off as whole.
        finally:
            if exchange:
                exchange.ended(bytes(received))
        return response

    def _record(self, exchange: Exchange) -> None:
        exchange.inflate()
        if warning := changed_by_proxy(exchange.headers.get("user-agent", ""), exchange.request):
            self.recording.warn(warning)
        self.recording.add(exchange)


class _Refused(Exception):
    """The provider has refused a rewritten request. The client has been told nothing yet."""


def _failure(status: int, reason: str) -> web.Response:
    """An error in a shape that every vendor's client shows."""
    error = {"type": "api_error", "message": f"coldspot proxy: {reason}"}
    return web.json_response({"type": "error", "error": error}, status=status)


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    dropped = _HOP_BY_HOP | set(headers.get("Connection", "").lower().replace(",", " ").split())
    return CIMultiDict(item for item in headers.items() if item[0].lower() not in dropped)
