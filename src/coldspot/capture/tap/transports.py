"""How each HTTP library holds a request and its response. One class for each library.

An instance is made from the arguments of the method that sends.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, NamedTuple

from .replies import AiohttpContent, FileReply, follow_httpx


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Sending:
    method: str
    url: str
    headers: Any
    is_on_the_wire = True
    """False for a layer above the one that sends: the request is rewritten there, not recorded."""

    def body(self) -> Any:
        raise NotImplementedError

    def with_body(self, body: bytes) -> Arguments:
        """The same request with another body. The original stays whole, to be sent if need be."""
        raise NotImplementedError

    def status(self, response: Any) -> int:
        return int(response.status)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        """See to it that `end` gets the response's body."""
        raise NotImplementedError

    def discard(self, response: Any) -> None:
        response.close()

    async def discard_async(self, response: Any) -> None:
        self.discard(response)


class Httpx(Sending):
    def __init__(self, client: Any, request: Any, **options: Any) -> None:
        self._client, self._request, self._options = client, request, options
        self.method, self.url, self.headers = request.method, str(request.url), request.headers

    def body(self) -> Any:
        return self._request.content

    def with_body(self, body: bytes) -> Arguments:
        old = self._request
        headers = _without_length(old.headers)
        new = type(old)("POST", old.url, headers=headers, content=body, extensions=old.extensions)
        return Arguments((self._client, new), self._options)

    def status(self, response: Any) -> int:
        return int(response.status_code)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        follow_httpx(response, end)

    async def discard_async(self, response: Any) -> None:
        await response.aclose()


class Aiohttp(Sending):
    def __init__(self, session: Any, method: str, str_or_url: Any, **options: Any) -> None:
        self._session, self._target, self._options = session, str_or_url, options
        self.method, self.url = method, str(session._build_url(str_or_url))
        self.headers = {**session.headers, **dict(options.get("headers") or ())}

    def body(self) -> Any:
        if self._options.get("json") is not None:
            return self._session.json_serialize(self._options["json"])
        return self._options.get("data")

    def with_body(self, body: bytes) -> Arguments:
        headers = _without_length(self.headers)
        if self._options.get("json") is not None and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        options = {**self._options, "data": body, "json": None, "headers": headers}
        return Arguments((self._session, "POST", self._target), options)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        if response._body is None:
            response.content = AiohttpContent(response.content, end)
        else:
            end(response._body)


class Urllib3(Sending):
    """botocore and requests send through it."""

    def __init__(
        self,
        pool: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        **options: Any,
    ) -> None:
        self._pool, self._target, self._body, self._options = pool, url, body, options
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        port = "" if pool.port in (None, 80, 443) else f":{pool.port}"
        self.url = f"{pool.scheme}://{host}{port}{url}" if url.startswith("/") else url
        self.method, self.headers = method, pool.headers if headers is None else headers

    def body(self) -> Any:
        return self._body

    def with_body(self, body: bytes) -> Arguments:
        headers = _without_length(self.headers)
        return Arguments((self._pool, "POST", self._target, body, headers), self._options)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        if self._options.get("preload_content", True):
            end(response.data)
        else:
            FileReply(response, end)


class Urllib(Sending):
    def __init__(self, handler: Any, http_class: Any, req: Any, **options: Any) -> None:
        self._before, self._request, self._options = (handler, http_class), req, options
        self.method, self.url, self.headers = (
            req.get_method(),
            req.full_url,
            dict(req.header_items()),
        )

    def body(self) -> Any:
        return self._request.data

    def with_body(self, body: bytes) -> Arguments:
        request = copy(self._request)
        request.headers, request.unredirected_hdrs = _without_length(self.headers), {}
        request.data = body
        return Arguments((*self._before, request), self._options)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        FileReply(response, end)


class Botocore(Sending):
    """The last place where a request is not yet signed."""

    is_on_the_wire = False

    def __init__(self, endpoint: Any, operation_model: Any, request_dict: Any) -> None:
        self._before, self._request = (endpoint, operation_model), request_dict
        self.method, self.url = request_dict["method"], request_dict["url"]
        self.headers = request_dict["headers"]

    def body(self) -> Any:
        return self._request["body"]

    def with_body(self, body: bytes) -> Arguments:
        request = {**self._request, "body": body, "headers": _without_length(self.headers)}
        return Arguments((*self._before, request), {})

    def status(self, response: Any) -> int:
        return int(response[0].status_code)

    def discard(self, response: Any) -> None:
        """botocore has read an error's body already."""


def _without_length(headers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in headers.items() if name.lower() != "content-length"}
