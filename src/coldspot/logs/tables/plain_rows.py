"""DuckDB reads the plain rows of a usage CSV, many times as fast as Python can.

A row is plain if its counts are bare digits, and its time and ids have a usual form. Rows that
differ in nothing else are alike. The usual reader reads one of each such set, and every odd row. So
it alone decides what a cell means, and words every message.
"""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import count
from operator import attrgetter
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import duckdb
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from coldspot.logs.embedded import connect_in_memory
from coldspot.logs.reader import Source
from coldspot.logs.tables.table import TOTALS, RowReader
from coldspot.model.columns import Counts, Groups, Ids, joined
from coldspot.model.table import CallTable

_COUNTS = "prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens"
_IDS = "request_id", "response_id", "id"
_PLAIN_COUNTS = r"\d{1,8},[1-9]\d{0,7},\d{0,8},\d{0,8}"
"""A call with no output may have failed, which is for its status to say."""
_PLAIN_ID = r"[!#-+\--~]{0,200}"
_ISO = r"20\d\d-\d\d-\d\d[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_ZONE = r"Z|[+-](?:0\d|1[0-4]):[0-5]\d"
_TIME = f"""case
    when regexp_full_match(ts, '{_ISO}(?:{_ZONE})') then epoch_us(try_cast(ts as timestamptz)) / 1e6
    when regexp_full_match(ts, '{_ISO}') then epoch_us(try_cast(ts as timestamp)) / 1e6
    when regexp_full_match(ts, '1\\d{{9}}(?:\\.\\d{{1,6}})?') then try_cast(ts as double)
    when regexp_full_match(ts, '1\\d{{12}}') then try_cast(ts as double) / 1e3
end"""
_SPACE_AROUND_QUOTES = re.compile(rb'(?:^|[,;\t|]) +"|" +(?:[,;\t|\r]|$)', re.MULTILINE)

Columns = dict[str, NDArray[Any]]


class RowShape(NamedTuple):
    """Where a table has its cells, counted from 0."""

    separator: str
    width: int
    places: Mapping[str, int]
    """Of the columns with a known meaning, by their usual names."""
    labels: Sequence[int]
    media: Sequence[int]
    is_exclusive: bool
    """Its input leaves the cached tokens out."""


def read_plain_rows(
    rows: bytes, shape: RowShape, read: RowReader, source: Source
) -> CallTable | None:
    """The plain ones of these rows, which start at line 2. The odd ones are read into the source.

    None, and nothing is read, unless each line is one whole row.
    """
    lines = rows.splitlines()
    columns = _parsed(rows, shape)
    if not columns or len(columns["alike"]) != len(lines) or columns["may_be_no_call"].any():
        return None

    def read_line(at: int, into: Source) -> None:
        [cells] = csv.reader([lines[at].decode()], delimiter=shape.separator, skipinitialspace=True)
        into.line = at + 2
        into.attempt(read, cells)

    plain = np.flatnonzero(columns["is_plain"])
    sets, examples = Groups(columns.pop("alike")[plain]), source.on_trial()
    firsts = plain[sets.firsts]
    for at in firsts.tolist():
        read_line(at, examples)
    if len(examples.calls) < len(firsts):
        return None

    for at in np.flatnonzero(~columns["is_plain"]).tolist():
        read_line(at, source)
    source.notes.tally.good += len(plain)
    own = {name: each[plain] for name, each in columns.items()}
    return _calls(CallTable.of(examples.calls)[sets.numbers], plain + 2, own)


def close_range(
    plain: CallTable, source: Source, shown: int, close: Callable[[Source], None]
) -> None:
    """Hand over the odd calls with the plain ones, of which `close` is shown only so many.

    Unless it is shown all, it must leave those as they are.
    """
    first = plain.tolist(np.arange(len(plain))[:shown])
    source.calls = sorted(source.calls + first, key=attrgetter("line"))
    source.extras = [None] * len(source.calls)
    close(source)
    if shown >= len(plain):
        return
    lines = {call.line for call in first}
    if odd := [call for call in source.calls if call.line not in lines]:
        both = joined([plain, CallTable.of(odd)])
        plain = both[np.argsort(both.line)]
    source.hand_over_table(plain)


def _parsed(rows: bytes, shape: RowShape) -> Columns | None:
    """None where DuckDB cannot read the rows, or might cut them otherwise than Python does."""
    if rows.startswith(BOM_UTF8):
        return None
    if (b' "' in rows or b'" ' in rows) and _SPACE_AROUND_QUOTES.search(rows):
        return None
    types = {f"c{at}": "text" for at in range(shape.width)}
    try:
        # The file has no name, so no exit leaves it behind.
        with TemporaryFile() as file, closing(connect_in_memory()) as connection:
            file.write(rows)
            file.seek(0)
            path = f"/dev/fd/{file.fileno()}"
            values = {"path": path, "separator": shape.separator, "types": types}
            columns = connection.execute(_query(shape), values).fetchnumpy()
    except (duckdb.Error, OSError):
        return None
    firsts: dict[str, int] = {}
    columns["alike"] = np.fromiter(map(firsts.setdefault, columns["alike"], count()), np.intp)
    return {name: np.asarray(column) for name, column in columns.items()}


def _query(shape: RowShape) -> str:
    def cell(name: str) -> str:
        return f"coalesce(c{shape.places[name]}, '')" if name in shape.places else "''"

    def in_one(places: Iterable[int]) -> str:
        return " || chr(31) || ".join(["''", *(f"coalesce(c{at}, '')" for at in places)])

    others = {n: at for n, at in shape.places.items() if n not in (*_COUNTS, *_IDS, "ts")}
    rare_counts = [*shape.media, *(at for name, at in others.items() if name.endswith("_tokens"))]
    prompt, output, read, write = (f"coalesce(try_cast({cell(n)} as int), 0)" for n in _COUNTS)
    request_id, response_id, id = map(cell, _IDS)
    return f"""
        select
            {prompt} - if({shape.is_exclusive}, 0, {read} + {write}) as uncached,
            {read} as read, {write} as write, {output} as output,
            {cell("cached_tokens")} || {cell("cache_write_tokens")} != '' as cache_known,
            coalesce(seconds, -1) as time,
            {"".join(f"{cell(name)} as {name}, " for name in _IDS if name in shape.places)}
            {in_one([*others.values(), *shape.labels])} as alike,
            regexp_full_match(concat_ws(',', {", ".join(map(cell, _COUNTS))}), '{_PLAIN_COUNTS}')
                and regexp_full_match({request_id} || {response_id} || {id}, '{_PLAIN_ID}')
                and regexp_full_match({in_one(rare_counts)}, '[0\\x1f]*')
                and (seconds is not null or ts = '') and uncached >= 0 as is_plain,
            trim({cell("model")}) = '' or coalesce(trim(c0), '') in {tuple(TOTALS)}
                as may_be_no_call
        from (
            select *, {cell("ts")} as ts, {_TIME} as seconds
            from read_csv(
                $path, columns = $types, delim = $separator, header = false, auto_detect = false,
                quote = '"', escape = '"', strict_mode = true, hive_partitioning = false,
                buffer_size = 262_144, max_line_size = 65_536
            )
        )
    """


def _calls(alike: CallTable, lines: Counts, own: Columns) -> CallTable:
    """Each row's call: the one that it is like, with its own line, counts, time and ids."""
    counts = {name: own[name].astype(np.int64) for name in ("uncached", "read", "write", "output")}
    absent = np.zeros(len(lines), "S1")
    request_id, response_id, id = (own.get(name, absent).astype(np.bytes_) for name in _IDS)
    first_id = np.where(request_id, request_id, np.where(response_id, response_id, id))
    return replace(
        alike,
        line=lines,
        usage=replace(alike.usage, **counts, cache_known=own["cache_known"]),
        time=np.where(own["time"] < 0, np.nan, own["time"]),
        id=Ids(first_id),
        request_id=Ids(request_id),
        response_id=Ids(response_id),
    )
