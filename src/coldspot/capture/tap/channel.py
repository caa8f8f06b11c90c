"""A tapped process's connection to `run`. Threads take turns on it, however many there are."""

from __future__ import annotations

import atexit
import os
from collections import deque
from contextlib import suppress
from threading import RLock
from typing import Any

from . import messages

PATIENCE_SECONDS = 10
"""Of silence. `run` answers in milliseconds, unless it has been stopped."""
MOST_WAITING_BYTES = 64 << 20
"""Of messages that are kept for a stopped `run`."""
_TICKS = 10
"""A wait is cut into so many, so that a pause of the program itself uses up only one."""


class Channel:
    def __init__(self, port: int, token: str) -> None:
        self._address, self._token = ("127.0.0.1", port), token
        self.is_gone = False
        """`run` has ended. Its port may soon be another program's."""
        self._socket: Any = None
        self._sent = 0
        """Of the first message in the outbox."""
        self._inbox = b""
        self._asked = 0
        self._start_afresh()
        atexit.register(self._finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def tell(self, fields: dict[str, Any], *bodies: bytes) -> None:
        """Send a message. If `run` is stopped, it is kept, and goes with a later one."""
        with self._lock:
            if self._is_stalled and sum(map(len, self._outbox)) > MOST_WAITING_BYTES:
                fields, bodies = {"kind": "lost"}, ()
            self._post(fields, bodies)
            # A finalizer or a signal handler can come here while its own thread is sending.
            if not self._is_busy:
                self._converse(wants_answer=False)

    def ask(self, fields: dict[str, Any], *bodies: bytes) -> messages.TapMessage | None:
        """`run`'s answer, or None if it is stopped or gone."""
        with self._lock:
            if self._is_stalled and not self._is_busy:
                self._converse(wants_answer=True)  # A late answer shows that it is back.
            if self._is_stalled or self._is_busy:
                return None
            self._asked += 1
            self._post({**fields, "number": self._asked}, bodies)
            return self._converse(wants_answer=True)

    def _post(self, fields: dict[str, Any], bodies: tuple[bytes, ...]) -> None:
        if not self.is_gone:
            self._outbox.append(messages.encode({"token": self._token, **fields}, *bodies))

    def _converse(self, *, wants_answer: bool) -> messages.TapMessage | None:
        if self.is_gone:
            return None
        self._is_busy = True
        try:
            self._connect()
            while self._outbox:
                unsent = memoryview(self._outbox[0])[self._sent :]
                self._sent += self._patiently(self._socket.send, unsent, self._no_signal)
                if self._sent == len(self._outbox[0]):
                    self._outbox.popleft()
                    self._sent = 0
            answer = self._receive() if wants_answer else None
            self._is_stalled = False
            return answer
        except _Silence:
            if not self._is_stalled:
                self._is_stalled = True
                os.write(2, b"warning: coldspot run does not answer, so the program goes on.\n")
        except (ConnectionError, EOFError):
            self.is_gone = True
            self._start_afresh()
        except BaseException:  # As from Ctrl-C. How much has been sent is then unknown.
            self._disconnect()
            self._is_stalled = False
            raise
        finally:
            self._is_busy = False
        return None

    def _receive(self) -> messages.TapMessage:
        """The answer to the last question. One to an interrupted question may come before it."""
        while True:
            message, self._inbox = messages.decode(self._inbox)
            if message is None:
                chunk = self._patiently(self._socket.recv, 1 << 18)
                if not chunk:
                    raise EOFError
                self._inbox += chunk
            elif message.fields["number"] == self._asked:
                return message

    def _patiently(self, action: Any, *args: Any) -> Any:
        """A stopped `run` is waited for only once."""
        self._socket.settimeout(0 if self._is_stalled else PATIENCE_SECONDS / _TICKS)
        for _ in range(_TICKS):
            with suppress(self._timeout, BlockingIOError):
                return action(*args)
        raise _Silence

    def _connect(self) -> None:
        # Beneath `socket`, which the tap itself, gevent and test plugins all patch.
        import _socket

        if not self._is_connected():
            self._disconnect()
            self._timeout: type[Exception] = _socket.timeout
            self._no_signal = getattr(_socket, "MSG_NOSIGNAL", 0)
            self._socket = _socket.socket()
            self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, True)
            self._socket.settimeout(PATIENCE_SECONDS)
            self._socket.connect(self._address)

    def _is_connected(self) -> bool:
        """The program may have closed its descriptors, and the number may be in use again."""
        with suppress(OSError, AttributeError):
            return bool(self._socket.getpeername() == self._address)
        return False

    def _disconnect(self) -> None:
        if self._is_connected():
            self._socket.close()
        elif self._socket:
            self._socket.detach()
        self._socket, self._sent, self._inbox = None, 0, b""

    def _start_afresh(self) -> None:
        self._disconnect()
        self._lock = RLock()
        self._outbox: deque[bytes] = deque()
        self._is_busy = self._is_stalled = False

    def _finish(self) -> None:
        with self._lock, suppress(OSError):
            if self._outbox:
                self._is_stalled = False
                self._converse(wants_answer=False)
            self._disconnect()


class _Silence(Exception):
    """`run` has taken and sent nothing for too long."""
