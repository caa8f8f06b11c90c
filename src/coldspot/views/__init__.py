"""What is asked of judged calls: the report, its charts, `explain`, `plan`, `fix` and `compare`.

`tabulate.py` turns a batch's verdicts into tables, `tables.py` loads them into DuckDB, and each
view is a few queries on them. So ten calls and ten million take the same road.
"""
