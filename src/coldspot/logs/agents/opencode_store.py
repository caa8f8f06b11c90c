"""OpenCode's SQLite store. Only its sessions and messages are read: other tables hold logins."""

import os
import re
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import convert

from coldspot.logs.agents.opencode import FORMAT as MESSAGES
from coldspot.logs.agents.opencode import Record, add_message, record_of
from coldspot.logs.reader import Format, Source
from coldspot.logs.records import MAX_RECORD
from coldspot.model.calls import InputError

_MAGIC = b"SQLite format 3\0"
_JOURNAL_MODE = slice(18, 20)
"""The bytes of the header that say whether the database has a write-ahead log."""
_WAL, _NO_WAL = b"\2\2", b"\1\1"
_SIDE_FILE = re.compile(r"opencode[^/\\]*\.db-(wal|shm)$")
_SESSION_KEYS = {
    "id": "id",
    "parent_id": "parentID",
    "directory": "directory",
    "version": "version",
}
_MESSAGES = {
    "session_message": "SELECT rowid, id, session_id, type, data FROM session_message",
    "message": "SELECT rowid, id, session_id, NULL, data FROM message",
}
"""Version 2 first: it copies version 1's rows under the same ids, and leaves them to go stale."""


def claims(file: str, head: bytes) -> bool:
    """A young database has its tables only in its log, so that only its name can tell."""
    is_likely = b"time_created" in head or "opencode" in file.lower()
    return (head.startswith(_MAGIC) and is_likely) or bool(_SIDE_FILE.search(file))


def load(stream: BinaryIO, source: Source) -> None:
    if _SIDE_FILE.search(source.file):
        return  # SQLite reads it with its database.
    try:
        with closing(_open(source.path, stream) if source.path else _in_memory(stream)) as store:
            store.text_factory = lambda data: data.decode(errors="replace")
            store.execute("BEGIN")  # One snapshot, whatever the agent writes meanwhile.
            _read(store, source)
    except sqlite3.Error as error:
        reason = getattr(error, "sqlite_errorname", type(error).__name__)
        raise InputError(
            f"the database is damaged or locked ({reason}); the rest is not read"
        ) from None


def _open(path: Path, stream: BinaryIO) -> sqlite3.Connection:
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


def _in_memory(stream: BinaryIO) -> sqlite3.Connection:
    data = bytearray(stream.read(MAX_RECORD + 1))
    if len(data) > MAX_RECORD:
        raise InputError(f"the database is over {MAX_RECORD // 2**20} MB; unpack it on this disk")
    data[_JOURNAL_MODE] = _NO_WAL
    store = sqlite3.connect(":memory:")
    store.deserialize(data)
    return store


def _read(store: sqlite3.Connection, source: Source) -> None:
    tables = {
        name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    }
    if tables.isdisjoint(_MESSAGES) or tables.isdisjoint({"session", "session_v2"}):
        source.warn("not read: a SQLite database, but not OpenCode's")
        return
    sessions: dict[str, Record] = {}

    def read_session(row: dict[str, Any], source: Source) -> None:
        info = {key: row.get(column) for column, key in _SESSION_KEYS.items()}
        sessions[row["id"]] = convert(info | {"time": {"created": row.get("time_created")}}, Record)

    for table in sorted(tables & {"session", "session_v2"}):
        rows = store.execute(f"SELECT * FROM {table}")
        columns = [column[0] for column in rows.description]
        source.each(read_session, (dict(zip(columns, row, strict=True)) for row in rows))

    def read_message(id: str, session: str, kind: str | None, data: bytes, source: Source) -> None:
        message = record_of(data)
        message.id, message.session, message.type = id, session, kind
        add_message(message, sessions.get(session) or Record(), source)

    seen: set[str] = set()
    for query in (query for table, query in _MESSAGES.items() if table in tables):
        for source.line, id, session, kind, data in store.execute(query):
            if id not in seen:
                seen.add(id)
                raw = data.encode() if isinstance(data, str) else data
                source.attempt(partial(read_message, id, session, kind), raw)


FORMAT = Format(
    name=MESSAGES.name,
    claims=claims,
    load=load,
    finish=MESSAGES.finish,
    companions=("*-wal", "*-shm"),
)
