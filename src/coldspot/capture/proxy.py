"""A reverse proxy on loopback that logs the model calls it forwards to its one upstream."""

import asyncio
import io
import signal
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from multidict import CIMultiDict, CIMultiDictProxy
from xopen import xopen
from yarl import URL

from coldspot.capture.exchange import Exchange, is_model_call
from coldspot.capture.logfile import LogFile
from coldspot.capture.watch import Watch
from coldspot.model.calls import InputError

HOST = "127.0.0.1"
MAX_BODY_BYTES = 128 << 20
MAX_HEADER_BYTES = 64 << 10
SHUTDOWN_SECONDS = 3
"""aiohttp waits this long twice, which stays within the ten seconds that `docker stop` allows."""

_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
}
_READABLE_ENCODINGS = ("gzip", "deflate", "zstd", "identity")


def parse_upstream(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError("--upstream is not a URL. Write it as in https://api.anthropic.com.")


async def serve(
    upstream: URL, port: int, log: LogFile, watch: Watch, on_ready: Callable[[str], None]
) -> None:
    """Run until SIGTERM or SIGINT. Calls that are still open then are logged as far as they got."""
    stop = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    session = ClientSession(
        connector=TCPConnector(limit=0),
        timeout=ClientTimeout(sock_connect=30),
        cookie_jar=DummyCookieJar(),
        auto_decompress=False,
        max_field_size=MAX_HEADER_BYTES,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )
    async with session:
        with watch.running(), ThreadPoolExecutor(1) as writer:
            proxy = _Proxy(upstream, session, log, writer, watch)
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
                await web.TCPSite(runner, HOST, port, backlog=1024).start()
            except OSError as error:
                raise InputError(
                    f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
                ) from error
            on_ready(f"http://{HOST}:{runner.addresses[0][1]}")
            await stop.wait()
            await runner.cleanup()


@dataclass
class _Proxy:
    upstream: URL
    session: ClientSession
    log: LogFile
    writer: ThreadPoolExecutor
    watch: Watch

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (request.method, request.path) == ("GET", "/metrics"):
            return web.Response(body=self.watch.metrics(), content_type="text/plain")
        if request.method == "CONNECT" or not request.path.startswith("/"):
            return web.Response(status=400, text="Use this address as the base URL, not a tunnel.")
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        url = self._target(request.rel_url)
        if not is_model_call(request.method, str(url)):
            return await self._forward(request, url, None)

        body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        exchange = Exchange(str(url), request.headers, body)
        try:
            return await self._forward(request, url, exchange)
        finally:
            # Awaited, so that a slow disk holds this connection back instead of filling memory.
            await asyncio.shield(asyncio.wrap_future(self.writer.submit(self._record, exchange)))

    def _target(self, asked: URL) -> URL:
        """Of what the client asked for, only the path and query count, so the host is ours."""
        base = self.upstream
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=base.raw_path.rstrip("/") + asked.raw_path,
            query_string="&".join(filter(None, (base.raw_query_string, asked.raw_query_string))),
            encoded=True,
        )

    async def _forward(
        self, request: web.BaseRequest, url: URL, exchange: Exchange | None
    ) -> web.StreamResponse:
        headers = _end_to_end(request.headers)
        if exchange and "Accept-Encoding" in headers:
            offered = headers["Accept-Encoding"].split(",")
            readable = (name for name in offered if name.strip().startswith(_READABLE_ENCODINGS))
            headers["Accept-Encoding"] = ",".join(readable).strip() or "identity"
        if "Authorization" in headers:
            url = url.with_user(None)
        body = exchange.request if exchange else request.content if request.body_exists else None

        response, received = web.StreamResponse(), bytearray()
        try:
            async with self.session.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            ) as answer:
                if exchange:
                    exchange.answered(answer.status, answer.headers)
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
                message = f"coldspot proxy: no answer from {url.host} ({type(error).__name__})"
                failure = {"type": "error", "error": {"type": "api_error", "message": message}}
                return web.json_response(failure, status=502)
            if request.transport:
                request.transport.close()  # A proper ending would pass half a reply off as whole.
        finally:
            if exchange:
                exchange.ended(bytes(received))
        return response

    def _record(self, exchange: Exchange) -> None:
        exchange.request = _inflate(exchange.request, exchange.headers.get("content-encoding"))
        encoding = exchange.response_headers.get("content-encoding")
        exchange.response = _inflate(exchange.response, encoding)
        if line := self.log.write(exchange):
            self.watch.add(b"".join(line))


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    dropped = _HOP_BY_HOP | set(headers.get("Connection", "").lower().replace(",", " ").split())
    return CIMultiDict(item for item in headers.items() if item[0].lower() not in dropped)


def _inflate(body: bytes, encoding: str | None) -> bytes:
    """As much as can be read of a body that may be compressed, and may have been cut off."""
    if encoding not in ("gzip", "deflate", "zstd"):
        return body
    inflated = bytearray()
    with suppress(Exception):
        if encoding != "zstd":
            return zlib.decompressobj(wbits=47).decompress(body, MAX_BODY_BYTES)
        with xopen(io.BytesIO(body), "rb", threads=0) as file:
            while len(inflated) < MAX_BODY_BYTES and (piece := file.read(512)):
                inflated += piece
    return bytes(inflated)
