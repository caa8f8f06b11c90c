"""A tapped process's connections to `run`. They are kept, since a new one is slow."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

PATIENCE_SECONDS = 2
"""`run` answers in milliseconds, unless it has been stopped."""


class Connections:
    """Each serves one thread at a time."""

    def __init__(self, port: int) -> None:
        self._address = "127.0.0.1", port
        self._idle: list[Any] = []
        atexit.register(self._close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._close)

    @contextmanager
    def sent(self, message: bytes) -> Iterator[Any]:
        """Gives the connection, for the answer. It raises TimeoutError if `run` is too slow."""
        import socket  # Not at start-up, which every Python process pays for.

        connection = self._take()
        try:
            if connection is None:
                connection = socket.socket()
                connection.settimeout(PATIENCE_SECONDS)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                connection.connect(self._address)
            connection.sendall(message, getattr(socket, "MSG_NOSIGNAL", 0))
            yield connection
        except BaseException as error:
            if connection is not None:
                connection.close()
            if isinstance(error, socket.timeout):  # The two differ before Python 3.10.
                raise TimeoutError from error
            raise
        self._idle.append(connection)

    def _take(self) -> Any:
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                with suppress(OSError):
                    if connection.getpeername() == self._address:
                        return connection
                # The program has closed its descriptors, and the number may be in use again.
                connection.detach()
        return None

    def _close(self) -> None:
        while connection := self._take():
            connection.close()
