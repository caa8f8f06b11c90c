"""What `run` and `proxy` do with the calls that pass: fix them if asked to, and log them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Lock, RLock
from typing import Protocol

from coldspot.capture.exchange import Exchange
from coldspot.capture.logfile import LogFile
from coldspot.capture.tap.flight import REFUSALS, Rewritten

# The names of headers that come with a signature or a checksum of the body.
_SEALED = re.compile("x-amz-date|signature|digest|sha256|md5")


class Fixer(Protocol):
    """Applies fixes to live requests. Its methods are called one at a time, from any thread."""

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        """What to send in place of this body, or None to leave it alone."""

    def drop(self, fixes: Sequence[str]) -> None:
        """The provider has refused a request with these fixes. Apply them no more."""

    def news(self) -> Sequence[str]:
        """The warnings that have come up since it was last asked."""


class Recording:
    def __init__(
        self,
        log: LogFile,
        on_warning: Callable[[str], None],
        *,
        fixer: Fixer | None = None,
        on_line: Callable[[bytes], None] | None = None,
    ) -> None:
        self.log, self.fixer = log, fixer
        self.calls = self.fixed_calls = 0
        self._on_warning, self._on_line = on_warning, on_line
        self._warned: set[str] = set()
        self._fixing, self._telling = Lock(), RLock()

    def warn(self, message: str) -> None:
        """Each warning is given once."""
        with self._telling:
            if message not in self._warned:
                self._warned.add(message)
                self._on_warning(message)

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        """It never raises: on any doubt, the original is sent."""
        if not self.fixer:
            return None
        headers = {name.lower(): value for name, value in headers.items()}
        labels = {**self.log.labels, **labels}
        if "content-encoding" in headers:
            self.warn("Compressed requests were sent without fixes.")
        elif any(map(_SEALED.search, headers)):
            self.warn("Signed requests were sent without fixes, which would break the signature.")
        else:
            try:
                with self._turn_of(self.fixer) as fixer:
                    rewritten = fixer.rewrite(url, headers, body, labels)
                return rewritten if rewritten and rewritten.body != body else None
            except Exception as error:  # Its text could quote the prompt.
                self.warn(f"Requests were sent without fixes, after a {type(error).__name__}.")
        return None

    def note_refusal(self, exchange: Exchange) -> bool:
        """If the provider has refused a rewritten request, drop its fixes and say so."""
        if not (self.fixer and exchange.fixes and exchange.status in REFUSALS):
            return False
        self.warn(
            f"The provider refused a rewritten request (status {exchange.status}), so the original "
            f"was sent. No longer applied: {', '.join(exchange.fixes)}."
        )
        with self._turn_of(self.fixer) as fixer:
            fixer.drop(exchange.fixes)
        return True

    @contextmanager
    def _turn_of(self, fixer: Fixer) -> Iterator[Fixer]:
        with self._fixing:
            yield fixer
            for message in fixer.news():
                self.warn(message)

    def add(self, exchange: Exchange) -> None:
        line = self.log.write(exchange)
        with self._telling:
            self.calls += 1
            self.fixed_calls += bool(exchange.fixes) and exchange.status not in REFUSALS
        if line and self._on_line:
            self._on_line(b"".join(line))
