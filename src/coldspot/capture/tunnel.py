"""Pass on a connection that has stopped speaking HTTP, such as a WebSocket, byte for byte."""

import asyncio
from typing import Any

from aiohttp import ClientResponse, web


async def tunnel(request: web.BaseRequest, answer: ClientResponse) -> None:
    """Give the client the upstream's 101, and join the two until one of them closes."""
    connection = answer.connection
    client, upstream = request.transport, connection and connection.transport
    if not (connection and client and upstream):
        raise ConnectionResetError
    lines = [b"HTTP/1.1 101 Switching Protocols", *map(b": ".join, answer.raw_headers), b"", b""]
    # aiohttp has no public way to the bytes that came in one packet with the 101.
    client.write(b"\r\n".join(lines) + getattr(connection.protocol, "_tail", b""))
    closed = asyncio.Event()
    client.set_protocol(_Forwarder(client.get_protocol(), upstream, closed))
    upstream.set_protocol(_Forwarder(upstream.get_protocol(), client, closed))
    try:
        await closed.wait()
    finally:
        client.close()
        upstream.close()


class _Forwarder(asyncio.Protocol):
    """Takes a connection over from aiohttp, and writes what it reads to the other one."""

    def __init__(self, before: Any, other: asyncio.Transport, closed: asyncio.Event) -> None:
        self._before, self._other, self._closed = before, other, closed

    def data_received(self, data: bytes) -> None:
        self._other.write(data)

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._closed.set()
        self._before.connection_lost(error)
