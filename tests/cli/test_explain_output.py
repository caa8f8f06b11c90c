"""`explain --output`: one flat row for each call, for a warehouse."""

import csv
import json
from dataclasses import replace

import pyarrow.parquet
import pytest
from click.testing import CliRunner
from pytest import approx

from coldspot.cli import app
from tests.support.batches import in_batches
from tests.support.provider import bill
from tests.support.traffic import START, agent_loop, write_log

LABELS = {"team": "=cmd()", "app": "search", 'a "b"; drop': "ü"}


def explain(*arguments):
    return CliRunner().invoke(app, ["explain", *map(str, arguments)], catch_exceptions=False)


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def traffic():
    slow = [replace(each, line={"labels": LABELS}) for each in agent_loop(3, pause=7_200)]
    return slow + agent_loop(2, app=1, start=30_000)


@pytest.fixture
def log(traffic, tmp_path):
    return write_log(tmp_path / "log.jsonl", traffic)


def test_parquet_has_each_call_with_its_dollars_app_cause_and_labels(log, traffic, tmp_path):
    assert explain(log, "--output", tmp_path / "calls.parquet").stdout == ""

    rows = pyarrow.parquet.read_table(tmp_path / "calls.parquet").to_pylist()

    assert [row["cause"] for row in rows] == [None, "expired", "expired", None, None]
    assert [row["lost_usd"] > 0 for row in rows] == [False, True, True, False, False]
    assert sum(row["cost_usd"] for row in rows) == approx(bill(traffic))
    assert [row["conversation"] for row in rows] == [1, 1, 1, 2, 2]
    first = rows[0]
    assert (first["time"], first["source"], first["app"]) == (START, f"{log}:1", "search / =cmd()")
    assert (first["team"], first["label_app"], first['a "b"; drop']) == tuple(LABELS.values())
    assert rows[-1]["team"] is None


def test_csv_has_the_same_columns_and_no_formula(log, tmp_path):
    for name in "calls.parquet", "calls.CSV":
        explain(log, "--output", tmp_path / name)

    rows = read_csv(tmp_path / "calls.CSV")

    assert list(rows[0]) == pyarrow.parquet.read_schema(tmp_path / "calls.parquet").names
    assert [row["team"] for row in rows] == ["'=cmd()"] * 3 + [""] * 2
    assert rows[1]["time"] == "2026-12-14T11:00:00Z"
    assert explain(log, "--format", "csv").stdout == (tmp_path / "calls.CSV").read_text("utf-8")


def test_a_log_in_batches_has_the_same_rows(log):
    def rows():
        return explain(log, "--format", "csv").stdout

    assert in_batches(batch_bytes=40_000, fewest=2, run=rows) == rows()


def test_json_and_text_go_to_a_file_too(log, tmp_path):
    explain(log, "--output", tmp_path / "calls.json")
    explain(log, "--output", tmp_path / "calls.txt")

    assert len(json.loads((tmp_path / "calls.json").read_bytes())["calls"]) == 5
    assert (tmp_path / "calls.txt").read_text("utf-8") == explain(log).stdout


def test_what_cannot_be_written_is_named(log, tmp_path):
    (loop := tmp_path / "loop.parquet").symlink_to(tmp_path / "absent" / "calls.parquet")
    before = log.read_bytes()
    refusals = {
        "Add --output calls.parquet": explain(log, "--format", "parquet"),
        "would overwrite the log": explain(log, "--output", log),
        f"Cannot write {loop}: ": explain(log, "--output", loop),
    }

    for words, result in refusals.items():
        assert (result.exit_code, words in result.stderr) == (2, True), result.stderr
    assert log.read_bytes() == before
