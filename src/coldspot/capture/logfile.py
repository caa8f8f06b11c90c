"""An exchange log on disk: private to its owner, and shared by threads and processes."""

import logging
import os
import secrets
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from coldspot.capture.exchange import Exchange
from coldspot.capture.redact import Redactor

KEY_FILE = ".coldspot-key"


class LogFile:
    def __init__(self, path: str | os.PathLike[str], *, content: bool = True) -> None:
        self.path = Path(path).expanduser().absolute()
        self._content = content
        self._warned = False

    def write(self, exchange: Exchange) -> bytes | None:
        """Append the exchange and return its line. Never raises: a failure is one warning."""
        line = None
        try:
            line = exchange.line(None if self._content else self._redactor)
            self._append(line)
        except Exception as error:
            self._warn(f"coldspot could not record a call in {self.path}: {error}")
        return line

    def create(self) -> None:
        """Raise OSError now if the log cannot be written."""
        self._append(b"")

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(_folder_key(self.path.parent))

    def _append(self, line: bytes) -> None:
        # Opened anew each time, so that the log survives a fork and can be rotated at any moment.
        try:
            file = open(self.path, "a+b", buffering=0, opener=_private)  # noqa: SIM115
        except FileNotFoundError:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = open(self.path, "a+b", buffering=0, opener=_private)  # noqa: SIM115
        with file:
            _lock(file.fileno())
            status = os.fstat(file.fileno())
            if status.st_mode & 0o077 and self.path.is_file():
                with suppress(PermissionError):
                    self.path.chmod(0o600)
            if status.st_size:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A writer was killed in mid-line.
                    file.write(b"\n")
            if file.write(line) < len(line):
                raise OSError("the disk is full")

    def _warn(self, message: str) -> None:
        if self._warned:
            return
        self._warned = True
        try:
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        except RuntimeWarning:  # The application has turned warnings into errors.
            logging.getLogger("coldspot").warning(message)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _lock(descriptor: int) -> None:
    """Wait for other writers, but briefly: a stopped process must not stop the application."""
    if sys.platform != "win32":
        import fcntl

        for _ in range(500):
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.001)
            except OSError:  # A file system without locks still appends.
                break
    return None


def _folder_key(folder: Path) -> bytes:
    """One key for a folder's logs, which are read together. The first process to link it wins."""
    path = folder / KEY_FILE
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=KEY_FILE, buffering=0) as draft:
            draft.write(secrets.token_hex(32).encode())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    key = path.read_bytes().strip()
    if len(key) < 32:
        raise OSError(f"{path} holds fewer than 32 characters; delete it to get a new key")
    return key
