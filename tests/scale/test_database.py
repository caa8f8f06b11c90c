"""DuckDB neither gives up on a query that needs more room, nor writes into a report."""

import subprocess
import sys

from coldspot.scale.database import database

# A list is not spilled, and this one takes 160 MB.
HUNGRY = "select len(list(number)) from range(20_000_000) as numbers(number)"


def test_a_query_that_cannot_spill_gets_more_memory_and_the_next_does_not(tmp_path):
    with database(tmp_path) as db:
        assert db.rows(HUNGRY) == [(20_000_000,)]
        assert db.rows("select current_setting('memory_limit')") == [("61.0 MiB",)]  # 64 MB


def test_no_query_draws_its_progress():
    """DuckDB turns its bar on in what it takes for an interactive session, such as `python -c`."""
    program = (
        "from coldspot.logs.embedded import connect, connect_in_memory\n"
        "for each in connect(), connect_in_memory():\n"
        "    print(each.execute(\"select current_setting('enable_progress_bar')\").fetchone())"
    )

    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert printed.stdout.split() == ["(False,)", "(False,)"]
