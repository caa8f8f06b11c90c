"""Notice the connections that no tapped library makes. What passes over them cannot be seen."""

from __future__ import annotations

from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from .flight import Listener
from .patches import Patch, Patches

MOST_NAMES = 4096
_HTTPS_PORT = 443
_LITELLM = "litellm.rust_bridge._rust"

_is_in_sight = ContextVar("is_in_sight", default=False)
_names: dict[str, str] = {}
"""For each IP address, the name that last led to it."""


class InSight:
    """Inside such a `with` block, a tapped library is sending, so its connections are known."""

    def __init__(self, is_sending: bool = True) -> None:
        self._is_sending = is_sending

    def __enter__(self) -> None:
        self._before = _is_in_sight.get()
        _is_in_sight.set(self._before or self._is_sending)

    def __exit__(self, *_: object) -> None:
        _is_in_sight.set(self._before)


def is_in_sight() -> bool:
    return _is_in_sight.get()


def watch_sockets(listener: Listener) -> None:
    """From now on, tell the listener of each connection that is made out of sight."""

    def telling(way: str, addresses_in: Any, original: Any) -> Any:
        @wraps(original)
        def connect(*args: Any, **kwargs: Any) -> Any:
            if not is_in_sight():
                with suppress(Exception):  # It is no host and port, as of a Unix socket.
                    for address in addresses_in(*args, **kwargs):
                        listener.unseen(f"//{address}", way)
            return original(*args, **kwargs)

        return connect

    Patches(
        [
            Patch("socket", "", "getaddrinfo", _noting_names),
            Patch("socket", "socket", "connect", partial(telling, "socket", _of_socket)),
            Patch("socket", "socket", "connect_ex", partial(telling, "socket", _of_socket)),
            # Through an HTTP proxy's tunnel, only the handshake names the real host.
            Patch("ssl", "SSLContext", "wrap_socket", partial(telling, "socket", _of_handshake)),
            Patch("ssl", "SSLContext", "wrap_bio", partial(telling, "socket", _of_handshake)),
            # These connect from native code.
            Patch("uvloop", "Loop", "create_connection", partial(telling, "socket", _of_loop)),
            Patch("grpc", "", "secure_channel", partial(telling, "socket", _of_channel)),
            Patch("grpc.aio", "", "secure_channel", partial(telling, "socket", _of_channel)),
            Patch(_LITELLM, "", "messages", partial(telling, "native", _of_litellm)),
            Patch(_LITELLM, "", "amessages", partial(telling, "native", _of_litellm)),
        ]
    ).apply()


def _noting_names(getaddrinfo: Any) -> Any:
    @wraps(getaddrinfo)
    def resolve(host: Any, *args: Any, **kwargs: Any) -> Any:
        found = getaddrinfo(host, *args, **kwargs)
        with suppress(Exception):
            if len(_names) >= MOST_NAMES:
                _names.clear()
            name = host.decode() if isinstance(host, bytes) else host
            _names.update({each[4][0]: name for each in found if name})
        return found

    return resolve


def _authority(host: str, port: int) -> str:
    """A host and its port, as a URL spells them."""
    return f"[{host}]:{port:d}" if ":" in host else f"{host}:{port:d}"


def _of_socket(_: object, address: tuple[Any, ...]) -> list[str]:
    """By number and by name, since a model may be known by either."""
    host, port = address[:2]
    return [_authority(each, port) for each in (host, _names.get(host, host))]


def _of_handshake(*_: object, server_hostname: str, **__: object) -> list[str]:
    return [_authority(server_hostname, _HTTPS_PORT)]


def _of_loop(_: object, protocol_factory: object, host: str, port: int, **__: object) -> list[str]:
    return [_authority(host, port)]


def _of_channel(target: str, *_: object, **__: object) -> list[str]:
    return [target.rpartition("/")[2]]


def _of_litellm(*_: object, **__: object) -> list[str]:
    return ["LiteLLM"]
