"""What the readers of captured HTTP traffic share."""

import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from coldspot.apis import Body, NotACall, exchange_call, is_generation
from coldspot.apis.streams import read_response
from coldspot.apis.urls import endpoint
from coldspot.logs.reader import Source
from coldspot.logs.records import MAX_RECORD, TOO_LARGE
from coldspot.model.calls import Call, InputError, Route

_NO_BODY = ("GET", "HEAD", "OPTIONS", "DELETE")
_GZIP_OR_ZLIB = (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


@lru_cache(maxsize=4096)
def rerouted(route: Route, **changes: str) -> Route:
    """The route with these fields changed, as one object for all the calls that have it."""
    return replace(route, **changes)


def asks_for_generation(method: str, url: str, status: int) -> bool:
    """Status 0: no response came."""
    return method.upper() not in _NO_BODY and 200 <= status < 400 and is_generation(url)


def captured_call(
    source: Source, url: str, request: Body, response: Body, headers: Mapping[str, Any]
) -> Call | None:
    """None for a failed call, and for traffic whose path only looks like a model's."""
    request, response = inflate(request), inflate(response)
    try:
        response = read_response(response)
    except InputError:
        response = None
    try:
        call = exchange_call(
            request,
            response,
            url=url,
            headers=headers,
            accepted=True,
            file=source.file,
            line=source.line,
        )
    except InputError as error:
        if isinstance(error, NotACall) or not endpoint(url).api:
            return None
        raise
    source.keep(call, request, url, headers)
    if not call.usage:
        source.warn(
            "some responses have no usage that can be read (left out, or compressed with "
            "brotli or zstd), so their tokens are estimated"
        )
    return call


def inflate(body: Body) -> Body:
    """Recorders keep a body as it travelled, or decompressed, whatever its headers say."""
    if not isinstance(body, bytes) or not body.startswith(_GZIP_OR_ZLIB):
        return body
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = inflater.decompress(body, MAX_RECORD)
    if inflater.unconsumed_tail:
        raise InputError(TOO_LARGE)
    return body
