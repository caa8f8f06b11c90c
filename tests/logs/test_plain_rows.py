"""DuckDB reads a large CSV's plain rows. Calls and messages are those of the usual reader."""

import gzip
import tempfile
from itertools import product
from random import Random

import pytest

from coldspot.logs import pieces, read
from coldspot.logs.tables import plain_rows
from tests.support.batches import in_batches

USUAL = {
    "request_id": lambda n: f"req_{n}",
    "ts": lambda n: f"2026-11-03T09:{n % 60:02}:07.25Z",
    "model": lambda n: ("claude-opus-5-5", "gpt-5.4")[n % 2],
    "prompt_tokens": lambda n: str(5000 + n),
    "cached_tokens": lambda n: str(n * 7),
    "cache_write_tokens": lambda n: str(n % 3),
    "completion_tokens": lambda n: str(1 + n),
    "audio_input_tokens": lambda n: "0",
    "session_id": lambda n: f"s{n // 9}",
    "team": lambda n: ("search", "docs")[n // 30 % 2],
    "status": lambda n: "200",
    "latency_ms": lambda n: str(n * 13),
}
ODD = {
    "request_id": ["", "é1", "a b", '"a,b"'],
    "ts": [
        *("", "2026-11-03 09:00:07", "2026-11-03T09:00:07+05:30", "2026-11-03T09:00:07-08:00"),
        *("1793696407", "1793696407.5", "1793696407123", "2026-11-03", "2026-02-30T09:00:07Z"),
        *("2026-11-03T24:00:00Z", "2026-11-03T09:00:07.123456789Z", "soon", "N/A"),
    ],
    "model": [" gpt-5.4", '"gpt-5.4"'],
    "prompt_tokens": ["", " 9000", '"9,000"', "9000.0", "-1", "9e3", "x", "2000000000", "٩٠٠٠"],
    "cached_tokens": ["", "NULL", "007"],
    "cache_write_tokens": ["", "-"],
    "completion_tokens": ["", "0"],
    "audio_input_tokens": ["", "40"],
    "session_id": ["", "null", " s1"],
    "team": ["", "Süd", '"a ""b"", c"', "sk-" + "a1" * 20],
    "status": ["500", "error", ""],
}


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Gives the log read whole, the log read in ranges, and how many rows DuckDB read."""

    def read_both_ways(lines):
        path, sizes = tmp_path / "usage.csv", []
        path.write_text("".join(lines), "utf-8", newline="")
        whole, make_calls = read([path]), plain_rows._calls

        def counting(alike, *others):
            sizes.append(len(alike))
            return make_calls(alike, *others)

        monkeypatch.setattr(pieces, "PIECE_BYTES", pieces.TABLE_PIECES * 4_000)
        monkeypatch.setattr(plain_rows, "_calls", counting)
        return whole, read([path]), sum(sizes)

    return read_both_ways


def table(count, seed=0, oddness=0.0, end="\n"):
    random, rows = Random(seed), [list(USUAL)]
    for n in range(count):
        rows.append(
            [
                random.choice(ODD[name]) if name in ODD and random.random() < oddness else usual(n)
                for name, usual in USUAL.items()
            ]
        )
    return [",".join(row) + end for row in rows]


def test_plain_rows_are_read_by_duckdb(both_ways):
    whole, ranged, by_duckdb = both_ways(table(100))

    assert ranged == whole
    assert by_duckdb == 100
    call = ranged.calls[10]
    assert (call.line, call.id, call.session, call.labels) == (
        12,
        "req_10",
        "s1",
        {"team": "search"},
    )
    assert call.time == 1793697007.25
    assert (call.usage.uncached, call.usage.read, call.usage.write) == (4939, 70, 1)


@pytest.mark.parametrize("seed", range(8))
def test_odd_cells_give_the_same_calls_and_messages(seed, both_ways):
    whole, ranged, by_duckdb = both_ways(table(200, seed, 0.04, "\r\n" if seed % 2 else "\n"))

    assert ranged == whole
    assert whole.skipped_records
    assert by_duckdb > 50


@pytest.mark.parametrize(
    "row",
    [
        "\n",
        ",,,,,,,,,,,\n",
        "Total,,x,9000,0,0,50,0,,,,\n",
        "req,2026-11-03T09:00:07Z,gpt-5.4,9000\n",
        "req,2026-11-03T09:00:07Z,gpt-5.4,9000,0,0,5,0,s,t,200,1,more\n",
        'req,2026-11-03T09:00:07Z,gpt-5.4,9000,0,0,5,0,s, "t,u",200\n',
        "req,2026-11-03T09:00:07Z,gpt-5.4,9000,0,0,5,0,s,t\ru,200,1\n",
    ],
)
def test_a_row_of_another_shape_leaves_its_range_to_the_usual_reader(row, both_ways):
    lines = table(100)
    whole, ranged, by_duckdb = both_ways([*lines[:-5], row, *lines[-5:]])

    assert ranged == whole
    assert 0 < by_duckdb < 100


def test_an_input_that_leaves_out_its_cached_tokens_is_still_recognised(both_ways):
    rows = (f"gpt-5.4,{100 + n % 2 * 9000},5000,7\n" for n in range(400))
    whole, ranged, _ = both_ways(["model,prompt_tokens,cached_tokens,completion_tokens\n", *rows])

    assert ranged == whole
    assert [call.usage.uncached for call in ranged.calls[:2]] == [100, 9100]


def test_rows_that_differ_in_two_digits_keep_their_own_session_and_label(both_ways):
    """DuckDB's `hash` often gives one number for texts that differ at every eighth byte."""
    pairs = [(f"s00000{a}", f"user-0{b}") for a, b in product(range(10), repeat=2)]
    rows = (f"gpt-5.4,9000,7,{session},{user},eu-west-1\n" for session, user in pairs)
    header = "model,prompt_tokens,completion_tokens,session,user,site\n"
    _, ranged, by_duckdb = both_ways([header, *rows])

    assert [(call.session, call.labels["user"]) for call in ranged.calls] == pairs
    assert by_duckdb == 100


def test_the_name_of_the_temporary_folder_is_no_column(both_ways, tmp_path, monkeypatch):
    (folder := tmp_path / "c2=x").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    whole, ranged, by_duckdb = both_ways(table(100))

    assert ranged == whole
    assert by_duckdb == 100


def test_a_byte_order_mark_at_the_start_of_a_range_stays_in_its_cell(both_ways):
    header, first, *rows = table(100)
    whole, ranged, _ = both_ways([header, "\ufeff", first, *rows])

    assert ranged == whole


def test_each_row_of_a_large_file_keeps_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", pieces.TABLE_PIECES * 4_000)
    monkeypatch.setattr("coldspot.logs.tables.usage_rows._TIMES_SHOWN", 5)
    (path := tmp_path / "usage.csv").write_text("".join(table(300, oddness=0.01)), "utf-8")

    explained = in_batches("explain", path, batch_bytes=200_000)["calls"]

    monkeypatch.undo()
    expected = sorted((call.source, call.id or "") for call in read([path]).calls)
    found = [(call["source"], call["id"].partition("call-")[0]) for call in explained]
    assert sorted(found) == expected


@pytest.mark.parametrize("name", ["usage.csv", "usage.csv.gz"])
@pytest.mark.parametrize("shown_from", [0, 2_000])
def test_a_stretch_that_counts_its_cached_tokens_apart_shows_that_all_rows_do(
    name, shown_from, tmp_path, monkeypatch
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", pieces.TABLE_PIECES * 20_000)
    monkeypatch.setattr("coldspot.logs.tables.table.ROWS_HELD", 1_000)
    inputs = [50 if shown_from <= at < shown_from + 10_000 else 9_000 for at in range(12_000)]
    rows = "".join(f"claude-opus-5-5,{tokens},7,4000\n" for tokens in inputs)
    text = f"model,prompt_tokens,completion_tokens,cached_tokens\n{rows}".encode()
    (path := tmp_path / name).write_bytes(gzip.compress(text) if "gz" in name else text)

    totals = in_batches("report", path, batch_bytes=8_000_000)["totals"]

    assert totals["uncached_input"] == sum(inputs)
    assert [call.usage.uncached for call in read([path]).calls] == inputs
