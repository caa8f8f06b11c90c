"""How each HTTP library holds a request and its response. One class for each library.

An instance is made from the arguments of the method that sends.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, NamedTuple

from .replies import AiohttpContent, FileReply, follow_httpx, follow_lm15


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

    def headers_of(self, response: Any) -> Any:
        return response.headers

    def when_sent(self, then: Callable[[], None]) -> None:
        """See to it that this is called once the request is on its way, if the library tells."""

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

    def when_sent(self, then: Callable[[], None]) -> None:
        def trace(event: str, _: object) -> None:
            if event.endswith("send_request_body.complete"):
                then()

        async def trace_async(event: str, _: object) -> None:
            trace(event, _)

        is_async = hasattr(self._client, "aclose")
        self._request.extensions.setdefault("trace", trace_async if is_async else trace)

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
        self.url = _url(pool.scheme, pool.host, pool.port, url)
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


class HttpClient(Sending):
    def __init__(
        self,
        connection: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        **options: Any,
    ) -> None:
        self._before, self._body, self._options = (connection, method, url), body, options
        scheme = "https" if connection.default_port == 443 else "http"
        if connection._tunnel_host:
            self.url = _url(scheme, connection._tunnel_host, connection._tunnel_port, url)
        else:
            self.url = _url(scheme, connection.host, connection.port, url)
        self.method, self.headers = method, headers or {}

    def body(self) -> Any:
        return self._body

    def with_body(self, body: bytes) -> Arguments:
        return Arguments((*self._before, body, _without_length(self.headers)), self._options)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        FileReply(response, end)


class Lm15(Sending):
    """DSPy's own HTTP client."""

    def __init__(self, transport: Any, request: Any) -> None:
        self._transport, self._request = transport, request
        self.method, self.url, self.headers = request.method, request.url, dict(request.headers)

    def body(self) -> Any:
        return self._request.body

    def with_body(self, body: bytes) -> Arguments:
        request = copy(self._request)
        request.body, request.headers = body, list(_without_length(self.headers).items())
        return Arguments((self._transport, request), {})

    def headers_of(self, response: Any) -> Any:
        return dict(response.headers)

    def follow(self, response: Any, end: Callable[[bytes], None]) -> None:
        follow_lm15(response, end)

    def discard(self, response: Any) -> None:
        response.read()  # Closing it unread would keep its place in the pool.

    async def discard_async(self, response: Any) -> None:
        await response.read()


class Botocore(Sending):
    """The last place where a request is not yet signed."""

    is_on_the_wire = False

    def __init__(self, endpoint: Any, request_dict: Any, operation_model: Any) -> None:
        self._endpoint, self._request, self._operation = endpoint, request_dict, operation_model
        self.method, self.url = request_dict["method"], request_dict["url"]
        self.headers = request_dict["headers"]

    def body(self) -> Any:
        return self._request["body"]

    def with_body(self, body: bytes) -> Arguments:
        request = {**self._request, "body": body, "headers": _without_length(self.headers)}
        return Arguments((self._endpoint, request, self._operation), {})

    def status(self, response: Any) -> int:
        return int(response[0].status_code)

    def discard(self, response: Any) -> None:
        """botocore has read an error's body already."""


def _url(scheme: str, host: str, port: int | None, target: str) -> str:
    """A request's URL. Its target is one already if it goes to an HTTP proxy."""
    host = f"[{host}]" if ":" in host else host
    host += "" if port in (None, 80, 443) else f":{port}"
    return f"{scheme}://{host}{target}" if target.startswith("/") else target


def _without_length(headers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in headers.items() if name.lower() != "content-length"}
