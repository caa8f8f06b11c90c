"""An exchange log on disk: private to its owner, and shared by threads and processes."""

import logging
import os
import secrets
import stat
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from io import FileIO
from pathlib import Path
from threading import Lock

from coldspot.capture.exchange import Exchange, Line
from coldspot.capture.redact import Redactor

KEY_FILE = ".coldspot-key"
KEY_LENGTH = 64


class LogFile:
    def __init__(self, path: str | os.PathLike[str], *, content: bool = True) -> None:
        self.path = Path(path).expanduser().absolute()
        self._content = content
        self._warned = Lock()

    def write(self, exchange: Exchange) -> Line:
        """Append the exchange and return its line. Never raises: a failure is one warning."""
        line: Line = ()
        try:
            line = exchange.line(None if self._content else self._redactor)
            self.append(*line)
        except Exception as error:
            if self._warned.acquire(blocking=False):
                _warn(f"coldspot could not record a call in {self.path}: {error}")
        return line

    def append(self, *pieces: bytes) -> None:
        # Opened anew each time, so that the log survives a fork and can be rotated at any moment.
        with _open(self.path) as file, _locked(file):
            status = os.fstat(file.fileno())
            if status.st_mode & 0o077 and stat.S_ISREG(status.st_mode):
                with suppress(PermissionError):
                    self.path.chmod(0o600)
            if status.st_size:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A writer was killed in mid-line.
                    file.write(b"\n")
            if _write(file, pieces) < sum(map(len, pieces)):
                raise OSError("the disk is full")

    @cached_property
    def _redactor(self) -> Redactor:
        """A folder's logs are read together, so they share a key. The first one appended wins."""
        path = self.path.with_name(KEY_FILE)
        if not path.exists() or path.stat().st_size < KEY_LENGTH:
            with _open(path) as file:
                file.write(secrets.token_hex(KEY_LENGTH // 2).encode())
        return Redactor(path.read_bytes()[:KEY_LENGTH])


def _open(path: Path) -> FileIO:
    try:
        return FileIO(path, "a+", opener=_private)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileIO(path, "a+", opener=_private)


def _write(file: FileIO, pieces: Line) -> int:
    """In one system call, which no other writer's can split."""
    if sys.platform == "win32":
        return file.write(b"".join(pieces))
    return os.writev(file.fileno(), pieces)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def _locked(file: FileIO) -> Iterator[None]:
    """Wait for other writers, but briefly: a stopped process must not stop the application."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with suppress(OSError):  # A file system without locks still appends.
        for _ in range(1000):
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.001)
    try:
        yield
    finally:
        with suppress(OSError):  # Closing would leave the lock with a child forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)


def _warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    except RuntimeWarning:  # The application has turned warnings into errors.
        logging.getLogger("coldspot").warning(message)
