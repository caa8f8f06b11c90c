"""DuckDB, embedded: under a memory limit, spilling only into the private folder, and offline."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from coldspot.logs.embedded import connect, connect_in_memory
from coldspot.model.calls import InputError
from coldspot.scale.spill import no_room

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEGABYTES = 64
"""One join, sort or grouping at a time can spill in this.

So a query on all calls that needs several makes a table of each one's result.
"""
TEXT_MEGABYTES = 128
"""To sort a text for each call. No other process is at work then."""
MOST_MEGABYTES = 1_024
"""A statement that cannot spill enough after all gets twice the memory each time, up to this."""
LOADING_MEGABYTES = 20
"""While batches are being judged beside it. To take in rows needs less than to add them up."""
_BLOCK = 2**16
"""Bytes. A block of each column that is being filled must stay in memory."""
_ROWS_AT_A_TIME = 500
_ROW_GROUP = 2**14
"""Rows that are in memory together, on their way into a Parquet file."""
_WAITING_BYTES = 2**22
"""Of rows on their way into one table."""

Table = Mapping[str, NDArray[Any]]
"""Columns by their names. NaN and None are SQL's null."""


class Database:
    """Its tables must be temporary ones, since the small logs of a process share one instance."""

    def __init__(self, connection: "DuckDBPyConnection", megabytes: int | None = None) -> None:
        """`megabytes` is its limit, if it has one."""
        self._connection, self._megabytes = connection, megabytes
        self._allowed, self._is_loading = megabytes, False

    def run(self, statements: str, **values: object) -> None:
        for statement in self._connection.extract_statements(statements):
            self._execute(statement.query, values)

    def _execute(self, statement: str, values: Mapping[str, object]) -> "DuckDBPyConnection":
        import duckdb

        megabytes = LOADING_MEGABYTES if self._is_loading else self._megabytes
        while True:
            try:
                self._limit(megabytes)
                return self._connection.execute(statement, values or None)
            except duckdb.OutOfMemoryException:
                # A failed transaction cannot go on.
                if not megabytes or megabytes >= MOST_MEGABYTES or self._is_loading:
                    raise
                megabytes *= 2

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Inside, rows are taken in with less memory, and in one transaction.

        To commit each batch's rows would take five times as long.
        """
        self.run("begin")
        self._is_loading = True
        yield
        self._limit(self._megabytes)
        self._connection.commit()
        self._is_loading = False

    def _limit(self, megabytes: int | None) -> None:
        if self._allowed and megabytes != self._allowed:
            self._connection.execute(f"set memory_limit = '{megabytes}MB'")
            self._allowed = megabytes

    def insert(self, name: str, table: Table, select: str = "*") -> None:
        if len(next(iter(table.values()))):
            columns = dict(table)
            self._connection.register("incoming", columns)
            self.run(f"insert into {name} by name select {select} from incoming")
            self._connection.unregister("incoming")
            columns.clear()  # An open transaction holds on to what was registered.

    def rows(self, query: str, **values: object) -> list[tuple[Any, ...]]:
        return self._execute(query, values).fetchall()

    def stream(self, query: str, **values: object) -> Iterator[tuple[Any, ...]]:
        """The rows of a long result. No other query may run until the last has been taken."""
        result = self._execute(query, values)
        while rows := result.fetchmany(_ROWS_AT_A_TIME):
            yield from rows

    def write_parquet(self, path: Path, query: str, **values: object) -> None:
        import duckdb

        copy = f"copy ({query}) to $path (format parquet, row_group_size {_ROW_GROUP})"
        try:
            self.run(copy, path=str(path.absolute()), **values)
        except duckdb.IOException as error:
            reason = str(error).rpartition(": ")[2]
            raise InputError(
                f"Cannot write {path}: {reason}. Choose another place for it."
            ) from None

    def columns(self, query: str) -> list[NDArray[Any]]:
        return list(map(np.asarray, self._execute(query, {}).fetchnumpy().values()))


class Waiting:
    """Rows on their way into tables. An insert takes as long to start as many rows do."""

    def __init__(self, db: Database, **selected: str) -> None:
        """For some tables, what is `selected` of their rows."""
        self._db, self._selected = db, selected
        self._parts: dict[str, list[Table]] = defaultdict(list)
        self._bytes = Counter[str]()

    def add(self, name: str, table: Table) -> None:
        self._parts[name].append(table)
        self._bytes[name] += sum(map(_bytes_of, table.values()))
        if self._bytes[name] >= _WAITING_BYTES:
            self._insert(name)

    def insert_all(self) -> None:
        for name in list(self._parts):
            self._insert(name)

    def _insert(self, name: str) -> None:
        del self._bytes[name]
        self._db.insert(name, stacked(self._parts.pop(name)), self._selected.get(name, "*"))


def _bytes_of(column: NDArray[Any]) -> int:
    """Its first text stands for all."""
    first = column[0] if len(column) else None
    return column.nbytes + (len(first) * len(column) if isinstance(first, str) else 0)


def table_of(rows: Sequence[tuple[int, ...]], *names: str) -> Table:
    columns = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, len(names)).T.copy()
    return dict(zip(names, columns, strict=True))


def stacked(parts: Sequence[Table]) -> dict[str, NDArray[Any]]:
    """One table with the rows of all these."""
    return {column: np.concatenate([each[column] for each in parts]) for column in parts[0]}


@contextmanager
def database(folder: Path, megabytes: int = MEGABYTES, threads: int = 1) -> Iterator[Database]:
    """For a large log. Inside, a failure to spill is an InputError.

    With several threads, a sum of floats varies from run to run.
    """
    import duckdb

    try:
        settings = {"memory_limit": f"{megabytes}MB", "temp_directory": str(folder)}
        settings |= {"threads": str(threads), "default_block_size": str(_BLOCK)}
        with closing(connect(**settings)) as connection:
            yield Database(connection, megabytes)
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise no_room(str(error).splitlines()[0].rstrip(".")) from None


def small_database() -> Database:
    """For a log that is in memory anyway. It never touches the disk."""
    return Database(connect_in_memory())


def texts(values: list[str | None] | list[str]) -> NDArray[np.object_]:
    """A column of text. A lone surrogate, which DuckDB would refuse, is spelled as an escape."""
    spelt = [each if each is None or each.isascii() else as_utf8(each) for each in values]
    return np.array(spelt, np.object_)


def as_utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
