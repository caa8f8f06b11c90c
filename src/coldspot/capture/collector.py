"""`run`'s end of the tap: it takes the calls of every tapped process, and rewrites requests."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Condition, Event, Thread
from typing import Any

from coldspot.capture.exchange import Exchange, asks_a_model
from coldspot.capture.recording import Recording
from coldspot.capture.tap import messages
from coldspot.capture.tap.flight import Flight

GRACE_SECONDS = 1
"""For the last calls to be read, before a process that outlives the program is cut off."""


class Collector(ThreadingTCPServer):
    request_queue_size = 1024

    def __init__(self, recording: Recording) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.recording = recording
        self.port = self.server_address[1]
        self.token = secrets.token_hex(16)
        """Other users of the machine can reach the port."""
        self.is_drained = Event()
        self._open: set[socket.socket] = set()
        self._changed = Condition()

    @contextmanager
    def running(self) -> Iterator[None]:
        """At its end, every call that has been sent is in the log."""
        thread = Thread(target=self.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            # Connections are accepted in order, so none is left waiting behind this one's turn.
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as last:
                last.sendall(messages.encode({"token": self.token, "kind": "last"}))
                self.is_drained.wait(10 * GRACE_SECONDS)
            self.shutdown()
            with self._changed:
                self._changed.wait_for(lambda: not self._open, GRACE_SECONDS)
                for connection in self._open:
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
            self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._changed:
            self._open.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._changed:
            self._open.discard(request)
            self._changed.notify()
        super().shutdown_request(request)

    def handle_error(self, *_: Any) -> None:
        self.recording.warn("A call is missing from the log: it did not arrive whole.")


class _Handler(StreamRequestHandler):
    server: Collector
    disable_nagle_algorithm = True

    def handle(self) -> None:
        while fields := self._next_message():
            self._act(fields)

    def _next_message(self) -> dict[str, Any] | None:
        """None at the connection's end, and where it is no tap's."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            fields = messages.read_fields(self.rfile)
            if secrets.compare_digest(fields["token"], self.server.token):
                return fields
        return None

    def _act(self, fields: dict[str, Any]) -> None:
        bodies = messages.read_bodies(self.rfile, fields)
        if fields["kind"] == "call":
            self._record(fields["flight"], *bodies)
        elif fields["kind"] == "rewrite":
            self._rewrite(fields["url"], fields["headers"], fields["labels"], *bodies)
        elif fields["kind"] == "refused" and (fixer := self.server.recording.fixer):
            fixer.refused(
                fields["ids"], fields["status"], fields["url"], fields["headers"], *bodies
            )
        else:
            self.server.is_drained.set()

    def _record(self, fields: dict[str, Any], request: bytes, response: bytes) -> None:
        flight = Flight(fields["url"], fields["headers"], request)
        vars(flight).update(fields, response=response)
        exchange = Exchange.of(flight)
        exchange.inflate()
        if asks_a_model(exchange.url, exchange.request):
            self.server.recording.add(exchange)

    def _rewrite(
        self, url: str, headers: dict[str, str], labels: dict[str, str], body: bytes
    ) -> None:
        answer, recording = messages.encode({}), self.server.recording
        if asks_a_model(url, body) and (new := recording.rewrite(url, headers, body, labels)):
            answer = messages.encode({"fixes": new.fixes, "refusals": new.refusals}, new.body)
        with suppress(OSError):  # The program has stopped waiting, and sends the original.
            self.wfile.write(answer)
