"""Copy a response's body as the program reads it. No chunk is read ahead, or held back.

A call ends once: when its body is read through, closed or dropped, or is still open at exit.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any


class Disguise:
    """Passes for the object inside it, to `isinstance` too, be it of httpx or of httpx2."""

    _inner: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._inner.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


def _ending(owner: object, chunks: list[bytes], end: Callable[[bytes], None]) -> Callable[[], Any]:
    process = os.getpid()

    def finish() -> None:
        if os.getpid() == process:  # A forked child inherits the streams that were open.
            end(b"".join(chunks))

    return weakref.finalize(owner, finish)


def follow_httpx(response: Any, end: Callable[[bytes], None]) -> None:
    if hasattr(response, "_content"):  # It has been read.
        end(response.content)
        return
    response_type, headers = type(response), response.headers

    def end_decoded(body: bytes) -> None:
        """httpx can decode whatever it asked for."""
        pieces: list[bytes] = []
        with suppress(Exception):  # What came before a cut is kept.
            pieces += response_type(200, headers=headers, content=[body]).iter_bytes()
        end(b"".join(pieces))

    is_encoded = "content-encoding" in headers
    response.stream = _CopiedStream(response.stream, end_decoded if is_encoded else end)


def follow_lm15(response: Any, end: Callable[[bytes], None]) -> None:
    release = response._release
    response._chunks = chunks = _CopiedStream(response._chunks, end)

    def end_and_release(is_read: bool) -> Any:
        chunks._end()
        return release(is_read)

    response._release = end_and_release


class _CopiedStream(Disguise):
    """Stands in for what gives a response's chunks, be it sync or async."""

    def __init__(self, stream: Any, end: Callable[[bytes], None]) -> None:
        self._inner = stream
        self._chunks: list[bytes] = []
        self._end = _ending(self, self._chunks, end)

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


class FileReply:
    """Follows a response of urllib3 or http.client, whose ways to read call one another."""

    def __init__(self, response: Any, end: Callable[[bytes], None]) -> None:
        self._response = response
        self._chunks: list[bytes] = []
        self._end = _ending(self, self._chunks, end)
        self._is_reading = False
        for name in "read", "read1", "readline", "close":
            if hasattr(response, name):
                setattr(response, name, partial(self._read, getattr(response, name)))
        if hasattr(response, "stream"):
            response.stream = partial(self._stream, response.stream)
        else:  # Only urllib3's goes through `read`.
            response.readinto = partial(self._read_into, response.readinto)

    def _read(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_reading:
            return read(*args, **kwargs)
        chunk = self._copied(read, *args, **kwargs)
        # A decoder can hold more of a body whose last byte has arrived.
        is_decoding = chunk and len(getattr(self._response, "_decoded_buffer", ()))
        if self._response.isclosed() and not is_decoding:
            self._end()
        return chunk

    def _read_into(self, read_into: Any, buffer: Any) -> Any:
        if self._is_reading:
            return read_into(buffer)
        return len(self._read(lambda: bytes(memoryview(buffer).cast("B")[: read_into(buffer)])))

    def _stream(self, stream: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        chunks = stream(*args, **kwargs)
        while (chunk := self._copied(next, chunks, None)) is not None:
            yield chunk
        self._end()

    def _copied(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        self._is_reading = True
        try:
            chunk = read(*args, **kwargs)
        finally:
            self._is_reading = False
        self._chunks.append(chunk or b"")
        return chunk


class AiohttpContent(Disguise):
    """Stands in for a response's `content`, through which aiohttp itself reads too."""

    def __init__(self, content: Any, end: Callable[[bytes], None]) -> None:
        self._inner = content
        self._chunks: list[bytes] = []
        self._end = _ending(self, self._chunks, end)

    def __getattr__(self, name: str) -> Any:
        if name in ("read", "readany", "readchunk", "readexactly", "readline", "readuntil"):
            return partial(self._read, getattr(self._inner, name))
        if name in ("iter_any", "iter_chunked", "iter_chunks"):
            return partial(getattr(type(self._inner), name), self)
        return getattr(self._inner, name)

    def __aiter__(self) -> Any:
        return type(self._inner).__aiter__(self)

    async def _read(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        result = await read(*args, **kwargs)
        self._chunks.append(result[0] if isinstance(result, tuple) else result)
        if self._inner.at_eof():
            self._end()
        return result
