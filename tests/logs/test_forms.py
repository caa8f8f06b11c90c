"""Every text format, in the forms in which people save it."""

import bz2
import csv
import gzip
import json
import lzma
import zlib
from datetime import UTC, datetime, timedelta, timezone

import pytest

from coldspot.logs.formats import FORMATS
from tests.logs.samples import CSV, JSON, TEXTS, TURNS, iso, lines, table, turns


def outcomes(log_of, contents):
    logs = {name: log_of(content) for name, content in contents.items()}
    return {name: (turns(log), log.warnings) for name, log in logs.items()}


def assert_all_clean(log_of, contents):
    assert outcomes(log_of, contents) == dict.fromkeys(contents, (TURNS, []))


def test_every_format_has_a_sample():
    def format_of(text):
        first = json.loads(text.splitlines()[0]) if text.startswith("{") else {}
        fields = {key: json.dumps(value).encode() for key, value in first.items()}
        for format in FORMATS:
            if (format.sniff and format.sniff(text.encode())) or (
                format.recognise and format.recognise(fields)
            ):
                return format.name
        return None

    no_text = {"Claude Code's raw bodies", "Copilot Chat"}  # Their own tests have their forms.
    no_text.add("trace of block hashes")  # It has no dates and no cache counts.
    assert set(map(format_of, TEXTS.values())) | no_text == {each.name for each in FORMATS}


ENCODINGS = {
    "plain": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "no last newline": str.rstrip,
    "empty lines around": lambda text: f"\n\n{text}\n\n",
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("form", ENCODINGS)
def test_any_encoding_reads_like_the_clean_file(log_of, form):
    assert_all_clean(log_of, {name: ENCODINGS[form](text) for name, text in TEXTS.items()})


def each(write):
    return lambda records: "".join(map(write, records))


LAYOUTS = {
    "empty lines": each(lambda r: f"{json.dumps(r)}\n\n \t\r\n"),
    "indented lines": each(lambda r: f"  {json.dumps(r)} \n"),
    "pretty": each(lambda r: f"{json.dumps(r, indent=2)}\n"),
    "pretty with no indent": each(lambda r: f"{json.dumps(r, indent=0)}\n"),
    "pretty and concatenated": each(lambda r: json.dumps(r, indent="\t")),
    "concatenated": each(json.dumps),
    "commas": each(lambda r: f"{json.dumps(r)},\n"),
    "array": json.dumps,
    "pretty array": lambda records: json.dumps(records, indent=4),
    "arrays on lines": each(lambda r: f"{json.dumps([r])}\n"),
    "files with BOMs joined": each(lambda r: f"\ufeff{json.dumps(r)}\n"),
    "logger's prefix": each(lambda r: f"2026-11-14 12:00:00 [INFO] {json.dumps(r)}\n"),
    "sorted keys": each(lambda r: f"{json.dumps(r, sort_keys=True)}\n"),
    "out of order": lambda records: lines(records[::-1]),
    "lone surrogate": each(lambda r: json.dumps(r | {"note": "\ud83d"}) + "\n"),
    "NaN": each(lambda r: json.dumps(r | {"note": [float("nan"), float("-inf")]}) + "\n"),
    "NaN in an array": lambda records: json.dumps([r | {"a": float("nan")} for r in records]),
}


@pytest.mark.parametrize("form", LAYOUTS)
def test_any_layout_of_json_reads_like_lines(log_of, form):
    assert_all_clean(log_of, {name: LAYOUTS[form](records) for name, records in JSON.items()})


@pytest.mark.parametrize("name", JSON)
def test_lines_out_of_order_give_the_same_calls(log_of, name):
    def calls(records):
        found = log_of(lines(records)).calls
        return sorted((c.time, c.model, c.session, c.parent, c.labels) for c in found)

    assert calls(JSON[name][::-1]) == calls(JSON[name])


@pytest.mark.parametrize("noise", ["Retrying in 2 s", "[12:00] {braces}", "\0\0\0", '{"cut": "of'])
@pytest.mark.parametrize("indent", [None, 2])
def test_noise_between_records_is_named_by_its_line(log_of, noise, indent):
    for name, records in JSON.items():
        log = log_of("".join(f"{noise}\n{json.dumps(r, indent=indent)}\n" for r in records))
        assert (turns(log), log.skipped_records) == (TURNS, len(records)), name
        assert "log:1: skipped" in log.warnings[0]


def test_a_file_still_being_written_keeps_its_whole_records(log_of):
    for name, text in TEXTS.items():
        log = log_of(text[: -len(text.splitlines()[-1]) // 2] if name != "yaml" else text[:-30])
        assert (turns(log), log.skipped_records) == (TURNS[:2], 1), name
        assert "cut" in log.warnings[0], name


def test_a_cut_off_gzip_keeps_its_whole_records_and_no_half_number(log_of):
    for name, text in TEXTS.items():
        packer = zlib.compressobj(wbits=31)
        log = log_of(packer.compress(text[:-3].encode()) + packer.flush(zlib.Z_FULL_FLUSH))
        assert (turns(log), log.skipped_records) == (TURNS[:2], 1), name
        assert "cut off or damaged" in log.warnings[-1]


def cells(change):
    return lambda rows: table([[change(cell) for cell in row] for row in rows], delimiter=";")


def numbers(spell):
    return cells(lambda cell: spell(cell) if isinstance(cell, int) else cell)


def header(spell):
    return lambda rows: table([map(spell, rows[0]), *rows[1:]])


TABLES = {
    "semicolons": lambda rows: table(rows, delimiter=";"),
    "tabs": lambda rows: table(rows, delimiter="\t"),
    "all quoted": lambda rows: table(rows, quoting=csv.QUOTE_ALL),
    "title": lambda rows: table([["Usage, November"], [], *rows]),
    "Excel's separator line": lambda rows: "sep=;\n" + table(rows, delimiter=";"),
    "empty rows": lambda rows: table(r for row in rows for r in (row, [], [""] * len(row))),
    "empty columns": lambda rows: table([["", *row, ""] for row in rows]),
    "header repeated": lambda rows: table(r for row in rows[1:] for r in (rows[0], row)),
    "out of order": lambda rows: table([row[::-1] for row in (rows[0], *rows[:0:-1])]),
    "upper-case header": header(str.upper),
    "header in words": header(lambda name: f" {name.replace('_', ' ')} "),
    "thousands with commas": numbers("{:,}".format),
    "thousands with points": numbers(lambda n: f"{n:,}".replace(",", ".")),
    "thousands with spaces": numbers(lambda n: f"{n:,}".replace(",", "\u202f")),
    "scientific": numbers("{:.12E}".format),
    "decimal points": numbers("{:.1f}".format),
    "decimal commas": numbers(lambda n: f"{n:,.2f}".translate(str.maketrans(",.", ".,"))),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_from_a_spreadsheet_reads_like_the_clean_one(log_of, form):
    assert_all_clean(log_of, {name: TABLES[form](rows) for name, rows in CSV.items()})


def respelled(text, spell):
    for turn in TURNS:
        text = text.replace(iso(turn.time), spell(datetime.fromtimestamp(turn.time, UTC)))
    return text


DATES = {
    "no zone": "{:%Y-%m-%d %H:%M:%S}".format,
    "offset": lambda time: time.astimezone(timezone(timedelta(hours=5.5))).isoformat(),
    "nanoseconds": "{:%Y-%m-%dT%H:%M:%S}.000000000Z".format,
    "zone's name": lambda time: f"{time - timedelta(hours=8):%Y-%m-%d %H:%M:%S} PST",
    "compact": "{:%Y%m%dT%H%M%SZ}".format,
    "digits only": "{:%Y%m%d%H%M%S}".format,
    "slashes": "{:%Y/%m/%d %H:%M:%S}".format,
    "American": "{:%m/%d/%Y %I:%M:%S %p}".format,
    "British": "{:%d/%m/%Y %H:%M:%S}".format,
    "German": "{:%d.%m.%y %H:%M:%S}".format,
    "month's name": "{:%d %b %Y %H:%M:%S} GMT".format,
    "epoch": lambda time: f"{time.timestamp():.0f}",
    "epoch ms": lambda time: f"{time.timestamp() * 1000:.0f}",
}


@pytest.mark.parametrize("form", DATES)
def test_any_spelling_of_a_date_gives_the_same_time(log_of, form):
    assert_all_clean(log_of, {name: respelled(text, DATES[form]) for name, text in TEXTS.items()})
