"""A private folder for what does not fit in memory. It is removed however the process ends."""

import os
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from errno import EDQUOT, EFBIG, ENOSPC
from pathlib import Path
from tempfile import gettempdir, mkstemp
from typing import Any, BinaryIO

from coldspot.logs.scratch import scratch_folder
from coldspot.model.calls import InputError

_NOWHERE = Path(os.devnull, "coldspot")
"""Stands in for a folder that cannot be made. A small log never finds out."""
_NO_ROOM = (ENOSPC, EDQUOT, EFBIG)
_SQLITE_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


@contextmanager
def spill_folder() -> Iterator[Path]:
    """Only this user can enter it. Inside, a failure to use it is an InputError."""
    with ExitStack() as stack:
        try:
            folder, refusal = stack.enter_context(scratch_folder()), None
        except OSError as error:
            folder, refusal = _NOWHERE, error.strerror
        try:
            with sorting():
                yield folder
        except OSError as error:
            if error.errno in _NO_ROOM or str(error.filename).startswith(str(folder)):
                raise _no_room(refusal or f"{error.strerror} in {gettempdir()}") from None
            raise


@contextmanager
def sorting() -> Iterator[None]:
    """Around work in SQLite, whose own temporary files are private and have no name."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF in _SQLITE_NO_ROOM:
            raise _no_room(f"{error} in the temporary folder") from None
        raise


def _no_room(reason: str) -> InputError:
    return InputError(
        f"A log this large is sorted on disk, and that failed: {reason}. "
        "Free some space, or set TMPDIR to a folder that has more."
    )


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, so a task may die, or run twice."""
    descriptor, name = mkstemp(dir=path.parent, prefix=".")
    with os.fdopen(descriptor, "wb") as file:
        yield file
    Path(name).replace(path)


def save(path: Path, value: object) -> None:
    with writing(path) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)
