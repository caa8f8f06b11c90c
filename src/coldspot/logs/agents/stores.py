"""An agent's SQLite store, read without disturbing the agent. Its other tables may hold logins."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from coldspot.logs.reader import Finish, Format, Source
from coldspot.logs.records import MAX_RECORD
from coldspot.model.calls import InputError

Store = sqlite3.Connection
Row = dict[str, Any]

_MAGIC = b"SQLite format 3\0"
_JOURNAL_MODE = slice(18, 20)
"""The bytes of the header that say whether the database has a write-ahead log."""
_WAL, _NO_WAL = b"\2\2", b"\1\1"
_SIDE_FILES = ("-wal", "-shm")


def store_format(
    name: str, *, named: str, column: bytes, read: Callable[[Store, Source], None], finish: Finish
) -> Format:
    """The format of a database that has this column, or whose path has the pattern `named`.

    A young database has its tables only in its log, so that only its name can tell.
    """
    return Format(
        name=name,
        claims=partial(_claims, named, column),
        load=partial(_load, read),
        finish=finish,
        companions=tuple(f"*{ending}" for ending in _SIDE_FILES),
    )


def tables_of(store: Store) -> set[str]:
    found = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name for (name,) in found}


def rows_of(store: Store, query: str) -> Iterator[Row]:
    """By their columns' names, since each version of an agent has other ones."""
    rows = store.execute(query)
    columns = [column[0] for column in rows.description]
    return (dict(zip(columns, row, strict=True)) for row in rows)


def _claims(named: str, column: bytes, file: str, head: bytes) -> bool:
    if file.endswith(_SIDE_FILES):
        return bool(re.search(rf"({named})[^/\\]*$", file))
    return head.startswith(_MAGIC) and (column in head or bool(re.search(named, file.lower())))


def _load(read: Callable[[Store, Source], None], stream: BinaryIO, source: Source) -> None:
    if source.file.endswith(_SIDE_FILES):
        return  # SQLite reads it with its database.
    try:
        with closing(_open(source.path, stream) if source.path else _in_memory(stream)) as store:
            store.text_factory = lambda data: data.decode(errors="replace")
            store.execute("BEGIN")  # One snapshot, whatever the agent writes meanwhile.
            read(store, source)
    except sqlite3.Error as error:
        reason = getattr(error, "sqlite_errorname", type(error).__name__)
        raise InputError(
            f"the database is damaged or locked ({reason}); the rest is not read"
        ) from None


def _open(path: Path, stream: BinaryIO) -> Store:
    """Without writing to the database or its log, and without leaving a file beside them."""
    path = path.resolve()
    has_log, is_open = (Path(f"{path}-{side}").exists() for side in ("wal", "shm"))
    uri = f"{path.as_uri()}?mode=ro"
    if has_log and not is_open:
        # A copy. With no locks, SQLite indexes the log in memory and not in a new -shm file.
        store = sqlite3.connect(
            f"{uri}&vfs={'win32' if os.name == 'nt' else 'unix'}-none", uri=True
        )
        store.execute("PRAGMA locking_mode = EXCLUSIVE")
        return store
    if not has_log and stream.read(_JOURNAL_MODE.stop)[_JOURNAL_MODE] == _WAL:
        uri += "&immutable=1"  # No agent is running, or there would be a log.
    return sqlite3.connect(uri, uri=True)


def _in_memory(stream: BinaryIO) -> Store:
    data = bytearray(stream.read(MAX_RECORD + 1))
    if len(data) > MAX_RECORD:
        raise InputError(f"the database is over {MAX_RECORD // 2**20} MB; unpack it on this disk")
    data[_JOURNAL_MODE] = _NO_WAL
    store = sqlite3.connect(":memory:")
    store.deserialize(data)
    return store
