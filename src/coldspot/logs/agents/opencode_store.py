"""OpenCode's SQLite store. Only its sessions and messages are read: other tables hold logins."""

from functools import partial

from msgspec import convert

from coldspot.logs.agents.opencode import FORMAT as MESSAGES
from coldspot.logs.agents.opencode import OpenCodeRecord, add_message, record_of
from coldspot.logs.agents.stores import Row, Store, rows_of, store_format, tables_of
from coldspot.logs.reader import Source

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


def _read(store: Store, source: Source) -> None:
    tables = tables_of(store)
    if tables.isdisjoint(_MESSAGES) or tables.isdisjoint({"session", "session_v2"}):
        source.warn("not read: a SQLite database, but not OpenCode's")
        return
    sessions: dict[str, OpenCodeRecord] = {}

    def read_session(row: Row, source: Source) -> None:
        info = {key: row.get(column) for column, key in _SESSION_KEYS.items()}
        sessions[row["id"]] = convert(
            info | {"time": {"created": row.get("time_created")}}, OpenCodeRecord
        )

    for table in sorted(tables & {"session", "session_v2"}):
        source.each(read_session, rows_of(store, f"SELECT * FROM {table}"))

    def read_message(id: str, session: str, kind: str | None, data: bytes, source: Source) -> None:
        message = record_of(data)
        message.id, message.session, message.type = id, session, kind
        add_message(message, sessions.get(session) or OpenCodeRecord(), source)

    seen: set[str] = set()
    for query in (query for table, query in _MESSAGES.items() if table in tables):
        for source.line, id, session, kind, data in store.execute(query):
            if id not in seen:
                seen.add(id)
                raw = data.encode() if isinstance(data, str) else data
                source.attempt(partial(read_message, id, session, kind), raw)


FORMAT = store_format(
    MESSAGES.name, named="opencode", column=b"time_created", read=_read, finish=MESSAGES.finish
)
