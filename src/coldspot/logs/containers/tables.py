"""Parquet files and Excel workbooks, unpacked as the CSV that they would be saved as."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from itertools import chain, islice
from typing import IO, Any

import msgspec

from coldspot.logs.containers.folder import Folder
from coldspot.model.calls import InputError

_BATCH_ROWS = 256
"""Few, because a row can hold a whole prompt."""
_SHEET_ROWS = 2**20
"""As many as Excel has."""


def _extra(module: str, what: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"to read {what}, run: pip install 'coldspot[tables]'") from None


def unpack_parquet(stream: IO[bytes], folder: Folder) -> None:
    """A table with lists or objects in its cells has no CSV, and is unpacked as JSON Lines."""
    arrow, parquet = _extra("pyarrow", "Parquet"), _extra("pyarrow.parquet", "Parquet")
    table = parquet.ParquetFile(stream, page_checksum_verification=True)
    footer = table.metadata
    folder.room.require(
        sum(footer.row_group(n).total_byte_size for n in range(footer.num_row_groups))
    )
    names = table.schema_arrow.names

    def values(column: Any) -> Any:
        if arrow.types.is_timestamp(column.type):  # In UTC, and no finer than Python's times.
            column = column.cast(arrow.timestamp("us"), safe=False)
        return column.to_pylist(maps_as_pydicts="lossy")

    batches = table.iter_batches(_BATCH_ROWS, use_threads=False)
    rows = (row for batch in batches for row in zip(*map(values, batch.columns), strict=True))
    is_nested = any(map(arrow.types.is_nested, table.schema_arrow.types))
    as_text = partial(_json_lines, names) if is_nested else _csv

    # Equal cells take no room in the file, so only the count of rows shows what they expand to.
    first = list(islice(rows, _BATCH_ROWS))
    shortest = min((len(b"".join(as_text([row]))) for row in first), default=0)
    folder.room.require(footer.num_rows * shortest)
    folder.add("", as_text(chain([] if is_nested else [names], first, rows)))


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def unpack_workbook(stream: IO[bytes], folder: Folder) -> None:
    load = _extra("openpyxl", "a workbook").load_workbook
    # It warns of styles and extensions that it leaves out.
    with (
        warnings.catch_warnings(action="ignore"),
        closing(load(stream, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        for sheet in book.worksheets:
            folder.room.take_file()
            # As in a saved CSV, a header is as wide as the notes beside the rows below it.
            width = sheet.max_column or 0
            sheet.reset_dimensions()  # Some programs state them wrongly.
            if any(map(any, _rows(sheet, 0))):
                folder.add(sheet.title, _csv(_rows(sheet, width)))


def _rows(sheet: Any, width: int) -> Iterator[Sequence[object]]:
    for row in islice(sheet.values, _SHEET_ROWS):
        yield (*row, *[None] * (width - len(row))) if any(row) else ()


def _csv(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    rows = iter(rows)
    while batch := list(islice(rows, _BATCH_ROWS)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in batch)
        yield text.getvalue().encode("utf-8", "replace")


def _json_lines(names: list[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    for row in rows:
        cells = zip(names, map(_cell, row), strict=True)
        yield msgspec.json.encode({name: cell for name, cell in cells if cell is not None}) + b"\n"


def _cell(value: object) -> object:
    """A data frame stores a column of whole numbers as floats if it has a blank, which is NaN."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value if value == value else None
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
