"""Start DuckDB in this process, so that it never fetches anything."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(**settings: str) -> "DuckDBPyConnection":
    import duckdb  # Here, since the pytest fixture loads this module and must stay quick.

    return duckdb.connect(
        config={
            "threads": 1,  # Sums of floats vary with the number of threads.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            **settings,
        }
    )


def connect_in_memory() -> "DuckDBPyConnection":
    """A connection that never spills. All share one instance, which takes long to start."""
    return _instance().cursor()


@cache
def _instance() -> "DuckDBPyConnection":
    return connect(temp_directory="")
