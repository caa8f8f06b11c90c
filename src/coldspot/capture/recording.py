"""What `run` and `proxy` do with the calls that pass: fix them if asked to, and log them."""

from collections.abc import Callable, Mapping
from threading import RLock

from coldspot.capture.exchange import Exchange
from coldspot.capture.logfile import LogFile
from coldspot.capture.safeguards import Fixer, SafeFixer
from coldspot.capture.tap.flight import REFUSALS, Rewritten, is_success


class Recording:
    def __init__(
        self,
        log: LogFile,
        on_warning: Callable[[str], None],
        *,
        fixer: Fixer | None = None,
        on_line: Callable[[bytes], None] | None = None,
    ) -> None:
        self.log = log
        self.fixer = SafeFixer(fixer, self.warn) if fixer else None
        self.calls = self.fixed_calls = 0
        self._on_warning, self._on_line = on_warning, on_line
        self._warned: set[str] = set()
        self._telling = RLock()

    def warn(self, message: str) -> None:
        """Each warning is given once."""
        with self._telling:
            if message not in self._warned:
                self._warned.add(message)
                self._on_warning(message)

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
        line = self.log.write(exchange)
        with self._telling:
            self.calls += 1
            self.fixed_calls += bool(exchange.fixes) and exchange.status not in REFUSALS
        if line and self._on_line:
            self._on_line(b"".join(line))
