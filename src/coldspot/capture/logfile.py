"""An exchange log on disk: private to its owner, and shared by threads and processes."""

import errno
import logging
import os
import secrets
import stat
import sys
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from coldspot.capture.clean import CleanRequests
from coldspot.capture.exchange import Exchange, Line
from coldspot.capture.redact import Redactor

KEY_FILE = ".coldspot-key"
KEY_LENGTH = 64
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Written(NamedTuple):
    line: Line
    inode: int
    """Of the file that it went to. A log can be rotated."""
    end: int


class LogFile:
    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        content: bool = True,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        self._content, self.labels = content, labels or {}
        self._warned, self._clean = Lock(), CleanRequests()

    def prepare(self, exchange: Exchange) -> None:
        """Do the request's part of `write` ahead of time. A failure comes up again there."""
        with suppress(Exception):
            exchange.logged_request(self._redactor, self._clean)

    def write(self, exchange: Exchange) -> Written:
        exchange.labels = {**self.labels, **exchange.labels}
        return self.append(*exchange.line(self._redactor, self._clean))

    def write_or_warn(self, exchange: Exchange) -> None:
        """Never raises: the first failure is a warning."""
        try:
            self.write(exchange)
        except Exception as error:
            if self._warned.acquire(blocking=False):
                _warn(f"coldspot could not record a call in {self.path}: {error}")

    def append(self, *line: bytes) -> Written:
        # Opened anew each time, so that the log survives a fork and can be rotated at any moment.
        # With a bare descriptor, since this is on the path of each of the application's calls.
        file = _open(self.path)
        try:
            _lock(file)
            status = os.fstat(file)
            if status.st_mode & 0o077 and stat.S_ISREG(status.st_mode):
                with suppress(PermissionError):
                    self.path.chmod(0o600)
            pieces = line
            if status.st_size:
                os.lseek(file, -1, os.SEEK_END)
                if os.read(file, 1) != b"\n":  # A writer was killed in mid-line.
                    pieces = (b"\n", *pieces)
            if _write(file, pieces) < sum(map(len, pieces)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            end = os.lseek(file, 0, os.SEEK_CUR) if stat.S_ISREG(status.st_mode) else 0
            return Written(line, status.st_ino, end)
        finally:
            _close(file)

    @cached_property
    def _redactor(self) -> Redactor | None:
        """A folder's logs are read together, so they share a key. The first one appended wins."""
        if self._content:
            return None
        path = self.path.with_name(KEY_FILE)
        if not path.exists() or path.stat().st_size < KEY_LENGTH:
            with open(_open(path), "ab") as file:
                file.write(secrets.token_hex(KEY_LENGTH // 2).encode())
        return Redactor(path.read_bytes()[:KEY_LENGTH])


def _open(path: Path) -> int:
    try:
        return os.open(path, _FLAGS, 0o600)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, _FLAGS, 0o600)


def _lock(file: int) -> None:
    """Wait for other writers, but briefly: a stopped process must not stop the application."""
    for _ in range(1000):
        try:
            return _set_lock(file, is_held=True)
        except (BlockingIOError, PermissionError):  # The second is how Windows says it.
            time.sleep(0.001)
        except OSError:  # A file system without locks still appends.
            break
    return None


def _close(file: int) -> None:
    with suppress(OSError):  # Closing alone would leave the lock with a child forked meanwhile.
        _set_lock(file, is_held=False)
    os.close(file)


if sys.platform == "win32":
    import msvcrt

    _LOCKED_BYTE = 1 << 40
    """Far past the end, since nobody else can read a locked byte."""

    def _set_lock(file: int, *, is_held: bool) -> None:
        """An append is a seek and then a write here, so only the lock keeps lines apart."""
        os.lseek(file, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if is_held else msvcrt.LK_UNLCK, 1)

    def _write(file: int, pieces: Line) -> int:
        return os.write(file, b"".join(pieces))

else:
    import fcntl

    _write = os.writev  # One system call, which no other writer's can split.

    def _set_lock(file: int, *, is_held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if is_held else fcntl.LOCK_UN)


def _warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    except RuntimeWarning:  # The application has turned warnings into errors.
        logging.getLogger("coldspot").warning(message)
