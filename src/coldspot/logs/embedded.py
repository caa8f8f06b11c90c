"""Start DuckDB in this process, so that it never fetches anything."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(**settings: str) -> "DuckDBPyConnection":
    import duckdb  # Here, since the pytest fixture loads this module and must stay quick.

    connection = duckdb.connect(
        config={
            "threads": 1,  # Sums of floats vary with the number of threads.
            "async_threads": 0,  # They would wait for a core, and this thread for them.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,  # One path names each range of a CSV in turn.
            **settings,
        }
    )
    return _quiet(connection)


def connect_in_memory() -> "DuckDBPyConnection":
    """A connection that never spills. All share one instance, which takes long to start."""
    return _quiet(_instance().cursor())


@cache
def _instance() -> "DuckDBPyConnection":
    return connect(temp_directory="")


def _quiet(connection: "DuckDBPyConnection") -> "DuckDBPyConnection":
    """A slow query would else draw its progress on stdout, amid a report."""
    return connection.execute("set enable_progress_bar = false")
