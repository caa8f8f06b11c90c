"""The usage CSV of Cursor's dashboard. A row adds up the calls that answered one message."""

import re
from functools import lru_cache, partial
from sys import intern
from typing import BinaryIO

from coldspot.logs.reader import Format, Source, shared_labels, shared_route
from coldspot.logs.tables.table import CellCounts, Dates, RowReader, has_header, read_rows
from coldspot.logs.usage_fields import UsageFields, has_tokens
from coldspot.model.calls import Call, Clues, InputError

_USAGE = UsageFields(
    input="input_w_o_cache_write",
    read="cache_read",
    write="input_w_cache_write",
    output="output_tokens",
)
_COUNTS = (_USAGE.input, _USAGE.read, _USAGE.write, _USAGE.output)
_NOT_CHARGED = ("errored", "aborted")
_EFFORT = re.compile(r"-(thinking|none|minimal|low|medium|x?high)(?=-|$)")
_SUMMED = Clues(summed=True)


@lru_cache(maxsize=256)
def _model(name: str) -> tuple[str, str]:
    """The model and its speed, out of a name such as claude-4.6-opus-high-thinking-fast."""
    if name.startswith(("claude-", "gpt-", "gemini-")):
        name = _EFFORT.sub("", name)
    if not name.startswith("claude-"):
        return intern(name or "unknown"), ""
    name = name.replace("-max", "")  # Here an effort, but part of some other models' names.
    return intern(name.removesuffix("-fast")), "fast" if name.endswith("-fast") else ""


def _is_header(columns: set[str]) -> bool:
    return _USAGE.write in columns


def load(stream: BinaryIO, source: Source) -> None:
    counts, dates = CellCounts(), Dates()

    def reader_for(columns: list[str]) -> RowReader:
        names = [_USAGE.output if column == "output" else column for column in columns]
        if missing := [name for name in ("model", *_COUNTS) if name not in names]:
            raise InputError(f"there is no column {missing[0]}; give the export as Cursor saves it")
        return partial(read_row, names)

    def read_row(names: list[str], cells: list[str], source: Source) -> None:
        row = dict(zip(names, map(str.strip, cells), strict=True))
        if row.get("kind", "").lower().startswith(_NOT_CHARGED):
            return
        usage = _USAGE.usage({name: counts[row[name]] or 0 for name in _COUNTS})
        if usage and has_tokens(usage):
            model, speed = _model(row["model"])
            route = shared_route(agent="Cursor", speed=speed)
            call = Call(source.file, source.line, model, route, usage, clues=_SUMMED)
            call.labels = shared_labels({"user": row.get("user"), "kind": row.get("kind")})
            dates.set(call, row.get("date", ""))
            source.add(call)

    read_rows(stream, source, _is_header, reader_for)
    dates.settle(source)


FORMAT = Format(name="Cursor", sniff=partial(has_header, _is_header), load=load)
