"""A call in flight, as it is seen on the wire, and what listens for such calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import perf_counter, time
from typing import NamedTuple

from .labels import current_labels
from .origins import caller

SERVER_ERROR = 500
REFUSALS = (400, 401, 403, 404, 406, 409, 412, 413, 415, 422, 424, SERVER_ERROR, 501)
"""The statuses that can blame the body. After any other, the original would fare no better.

Bedrock refuses a cache point with 403, and passes on a model's refusal as 424. A router with no
route for a field gives 404, a gateway that signs bodies 401, and a chat template that raises 500.
"""


def is_success(status: int) -> bool:
    return 200 <= status < 300


class Rewritten(NamedTuple):
    body: bytes
    fixes: Sequence[str]
    """The ids of the fixes that were applied."""
    refusals: Sequence[int] = REFUSALS
    """After an answer with one of these statuses, the original is sent."""


class Flight:
    """Made as the request is sent. Its status stays 0 if no response comes."""

    def __init__(self, url: str, headers: Mapping[str, str], request: bytes) -> None:
        self.url = url
        self.headers = headers
        self.request = request
        self.fixes: Sequence[str] = ()
        self.labels: Mapping[str, str] = {}
        self.origin: str | None = None
        self.packages: Sequence[str] = ()
        self.status = 0
        self.response_headers: Mapping[str, str] = {}
        self.response = b""
        self.started, self._start = time(), perf_counter()
        self.first_byte_ms: float | None = None
        self.duration_ms: float | None = None

    def note_caller(self) -> None:
        """To be called in the thread or task that sends the request."""
        self.origin, self.packages = caller()
        self.labels = current_labels()

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.response_headers, self.first_byte_ms = status, headers, self._elapsed()

    def ended(self, response: bytes) -> None:
        self.response, self.duration_ms = response, self._elapsed()

    def _elapsed(self) -> float:
        return round(1000 * (perf_counter() - self._start), 3)


class Listener:
    """Hears of requests, also of those that only look like model calls. This one does nothing."""

    has_fixes = False
    """Whether `rewrite` is to be called."""
    wants_origins = True
    """Whether tasks and jobs are to note who started them, which takes a look at the stack."""
    wants_sent = False
    """Whether `sent` is to be called."""

    def rewrite(self, url: str, headers: Mapping[str, str], body: bytes) -> Rewritten | None:
        """Another body to send. If that is refused, the original is sent once."""
        return None

    def accepted(self, ids: Sequence[str]) -> None:
        """The request with these fixes has succeeded."""

    def refused(
        self, ids: Sequence[str], status: int, url: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        """The request with these fixes got this status, and then this original succeeded."""

    def started(self, url: str, headers: Mapping[str, str], body: bytes) -> Flight | None:
        """The flight to fill in for a request that is about to be sent, or None to leave it be."""
        return None

    def sent(self, flight: Flight) -> None:
        """The provider is at work, so time is mostly free. Only httpx tells of this moment."""

    def ended(self, flight: Flight) -> None:
        """The response is complete, or all that will come of it."""

    def unseen(self, url: str, way: str) -> None:
        """Something goes there that the tap cannot read. `capture/unseen.py` lists the ways."""
