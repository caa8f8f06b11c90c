"""`run`'s end of the taps: it takes the calls of every tapped process, and rewrites requests."""

import json
import secrets
import selectors
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Condition, Event, Thread
from time import monotonic
from typing import Any
from weakref import WeakSet

from coldspot.capture.exchange import Exchange, asks_a_model
from coldspot.capture.recording import Recording
from coldspot.capture.tap import messages
from coldspot.capture.tap.flight import Flight
from coldspot.capture.unseen import HostPort, UnseenTraffic, host_port

GRACE_SECONDS = 1
"""For a process to end after the program, before it is cut off."""
LONGEST_DRAIN_SECONDS = 60
"""For the calls that have been sent to be read. Only a process that lives on sends for so long."""


class Collector(ThreadingTCPServer):
    request_queue_size = 1024

    def __init__(self, recording: Recording) -> None:
        super().__init__(("127.0.0.1", 0), _TapHandler)
        self.recording = recording
        self.port = self.server_address[1]
        self.token = secrets.token_hex(16)
        """Other users of the machine can reach the port."""
        self.unseen = UnseenTraffic()
        self.proxies: set[HostPort | None] = set()
        """`run`'s own. What a tapped process sends there is recorded there."""
        self.is_drained = Event()
        self.callers: WeakSet[socket.socket] = WeakSet()
        """The connections over which a model call has come."""
        self._open: set[socket.socket] = set()
        self._changed = Condition()

    @contextmanager
    def running(self) -> Iterator[None]:
        """At its end, every call that has been sent is in the log, and every gap is told of."""
        thread = Thread(target=self.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            # Connections are accepted in order, so none is left waiting behind this one's turn.
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as last:
                last.sendall(messages.encode({"token": self.token, "kind": "last"}))
                self.is_drained.wait(LONGEST_DRAIN_SECONDS)
            self.shutdown()
            self._drain()
            self.server_close()
            for warning in self.unseen.warnings():
                self.recording.warn_of_gap(warning)

    def _drain(self) -> None:
        """Read all that has been sent, and then cut off the processes that live on."""
        deadline = monotonic() + LONGEST_DRAIN_SECONDS
        with self._changed:
            while not self._changed.wait_for(lambda: not self._open, GRACE_SECONDS):
                if monotonic() > deadline or not any(map(_has_more, self._open)):
                    break
            for connection in self._open:
                if connection in self.callers:
                    self.recording.warn_of_gap(
                        "A process that calls a model has outlived the program. Its later calls "
                        "are not recorded."
                    )
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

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
        self.recording.warn_of_gap("A call is missing from the log: it did not arrive whole.")


def _has_more(connection: socket.socket) -> bool:
    """Whether there is something left to read, be it only the connection's end."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))


class _TapHandler(StreamRequestHandler):
    """One connection of a tap. `tap/messages.py` lists what it can say."""

    server: Collector
    disable_nagle_algorithm = True

    def handle(self) -> None:
        while fields := self._next_fields():
            bodies = [self.rfile.read(size) for size in fields["sizes"]]
            if [len(body) for body in bodies] != fields["sizes"]:
                raise EOFError("the message was cut off")
            getattr(self, f"_on_{fields['kind']}")(fields, *bodies)

    def _next_fields(self) -> dict[str, Any] | None:
        """None at the connection's end, and where it is no tap's."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            fields = dict(json.loads(self.rfile.readline(messages.LONGEST_LINE)))
            if secrets.compare_digest(fields["token"], self.server.token):
                return fields
        return None

    def _on_call(self, fields: dict[str, Any], request: bytes, response: bytes) -> None:
        told = fields["flight"]
        flight = Flight(told["url"], told["headers"], request)
        vars(flight).update(told, response=response)
        exchange = Exchange.of(flight)
        exchange.inflate()
        if self._is_to_a_model(exchange.url, exchange.request):
            self.server.callers.add(self.request)
            self.server.unseen.add_models([exchange.url])
            self.server.recording.add(exchange)

    def _on_rewrite(self, fields: dict[str, Any], body: bytes) -> None:
        url, recording = fields["url"], self.server.recording
        if self._is_to_a_model(url, body) and (
            new := recording.rewrite(url, fields["headers"], body, fields["labels"])
        ):
            self._answer(fields, {"fixes": new.fixes, "refusals": new.refusals}, new.body)
        else:
            self._answer(fields, {})

    def _on_refused(self, fields: dict[str, Any], body: bytes) -> None:
        if fixer := self.server.recording.fixer:
            fixer.refused(fields["ids"], fields["status"], fields["url"], fields["headers"], body)
        self._answer(fields, {})

    def _on_unseen(self, fields: dict[str, Any]) -> None:
        if host_port(fields["url"]) not in self.server.proxies:
            self.server.unseen.add_models(fields["base_urls"])
            self.server.unseen.add(fields["url"], fields["way"], fields["origin"])

    def _on_lost(self, _: dict[str, Any]) -> None:
        self.server.recording.warn_of_gap("Calls are missing from the time that `run` was stopped.")

    def _on_last(self, _: dict[str, Any]) -> None:
        self.server.is_drained.set()

    def _is_to_a_model(self, url: str, body: bytes) -> bool:
        return asks_a_model(url, body) and host_port(url) not in self.server.proxies

    def _answer(self, question: dict[str, Any], fields: dict[str, Any], *bodies: bytes) -> None:
        with suppress(OSError):  # The program has ended.
            self.wfile.write(messages.encode({**fields, "number": question["number"]}, *bodies))
