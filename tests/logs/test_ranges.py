"""A large table is read in ranges, unless a row needs those above it. The calls are the same."""

import pytest

from coldspot.logs import pieces, read
from coldspot.logs.files import find_files
from coldspot.logs.found import Notes

HEADER = "ts,model,prompt_tokens,completion_tokens,team"
ROWS = [f"2026-11-03T09:{n:02}:07Z,claude-opus-5-5,{1000 + n},7,search" for n in range(60)]
OTHER_ORDER = ["model,ts,Completion Tokens,Prompt Tokens", *["gpt-5.4,2026-11-04,9,5000"] * 20]
DAY_FIRST = [f"{1 + n // 3}/11/2026 09:00:07,claude-opus-5-5,1000,7,search" for n in range(60)]
TABLES = {
    "plain": ([HEADER, *ROWS], True),
    "bad and empty rows": ([HEADER, *ROWS[:30], "", "x,y,z,7,a", ",,,,", *ROWS[30:]], True),
    "quotes": ([HEADER, *(row.replace("search", '"a, b"') for row in ROWS)], True),
    "a title": (["November", HEADER, *ROWS], False),
    "cells of two lines": ([HEADER, *(row.replace("search", '"a\nb"') for row in ROWS)], False),
    "two exports": ([HEADER, *ROWS, *OTHER_ORDER], False),
    "days first": ([HEADER, *DAY_FIRST], False),
}


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize("name", TABLES)
def test_ranges_give_the_calls_of_the_whole_file(name, start, end, tmp_path, monkeypatch):
    rows, is_cut = TABLES[name]
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    paths[0].write_text(f"{HEADER}\n2026-10-01,gpt-5.4,5,5,docs\n")
    paths[1].write_bytes((start + end.join(rows)).encode())
    whole = read(paths)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1_000)

    ranged = read(paths)

    def summary(log):
        return [(call.line, call.time, call.usage, call.labels) for call in log.calls], log.warnings

    assert summary(ranged) == summary(whole)
    assert len(ranged.calls) > 60
    assert (len(pieces.split(find_files(paths, Notes())[1])) > 1) == is_cut
