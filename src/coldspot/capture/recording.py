"""What `run` and `proxy` do with the calls that pass: fix them if asked to, and log them."""

from collections.abc import Callable, Mapping
from threading import RLock

from coldspot.capture.exchange import Exchange
from coldspot.capture.logfile import LogFile, Written
from coldspot.capture.safeguards import Fixer, SafeFixer
from coldspot.capture.tap.flight import REFUSALS, Rewritten, is_success


class Recording:
    def __init__(
        self,
        log: LogFile,
        on_warning: Callable[[str], None],
        *,
        fixer: Fixer | None = None,
        on_line: Callable[[Written], None] | None = None,
    ) -> None:
        self.log = log
        self.fixer = SafeFixer(fixer, self.warn) if fixer else None
        self.calls = self.fixed_calls = 0
        """Of the calls that are in the log."""
        self.has_gaps = False
        self._on_warning, self._on_line = on_warning, on_line
        self._warned: set[str] = set()
        self._telling = RLock()

    def warn(self, message: str) -> None:
        """Each warning is given once."""
        with self._telling:
            if message not in self._warned:
                self._warned.add(message)
                self._on_warning(message)

    def warn_of_gap(self, message: str) -> None:
        """Say why calls are missing from the log."""
        self.has_gaps = True
        self.warn(message)

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        """What to send in place of this body, if anything."""
        if not self.fixer:
            return None
        return self.fixer.rewrite(url, headers, body, {**self.log.labels, **labels})

    def add(self, exchange: Exchange) -> None:
        if self.fixer and is_success(exchange.status):
            self.fixer.accepted(exchange.fixes)
        try:
            written = self.log.write(exchange)
        except Exception as error:  # Only the system's own words are sure to quote no prompt.
            reason = error.strerror or error if isinstance(error, OSError) else type(error).__name__
            self.warn_of_gap(f"Calls could not be written to {self.log.path}: {reason}.")
            return
        with self._telling:
            self.calls += 1
            self.fixed_calls += bool(exchange.fixes) and exchange.status not in REFUSALS
        if self._on_line:
            self._on_line(written)
