"""A usage CSV: one row of token counts for each call."""

import re
from functools import lru_cache
from operator import itemgetter
from sys import intern
from typing import BinaryIO

from coldspot.calls import Call, InputError, Usage
from coldspot.logs.reader import Format, Source, shared_labels, shared_route
from coldspot.logs.table import Counts, Dates, Table, has_header

COLUMNS = {
    "model": ("model_name", "model_id"),
    "prompt_tokens": ("input_tokens",),
    "completion_tokens": ("output_tokens",),
    "cached_tokens": ("cache_read_tokens", "cached_input_tokens", "cache_read_input_tokens"),
    "cache_write_tokens": ("cache_creation_tokens", "cache_creation_input_tokens"),
    "ts": ("timestamp", "time", "start_time", "created_at", "datetime", "date"),
    "request_id": ("id",),
    "session": ("session_id", "conversation_id", "conversation"),
    "task": ("task_id", "trace_id"),
    "prefix_hash": (),
    "provider": (),
    "scope": (),
    "service_tier": (),
}
"""Each column and its other names. The first three are required."""

_REQUIRED = list(COLUMNS)[:3]
_ANTHROPIC = {"cache_read_input_tokens", "cache_creation_input_tokens"}
_NO_LABEL = re.compile(
    r"|\d+|unnamed.*|(.*_)?(tokens|ms|seconds|latency|duration|cost|usd|spend|price|time|at)"
    r"|prompt|completion|input|output|messages|request|response|authorization|password|secret"
)


def _names(columns: set[str]) -> dict[str, str | None]:
    """What this file calls each column."""
    return {
        column: next((name for name in (column, *others) if name in columns), None)
        for column, others in COLUMNS.items()
    }


def _is_header(columns: set[str]) -> bool:
    """Any two known columns will do, so that a missing one can be named."""
    known = [column for column, name in _names(columns).items() if name]
    return len(known) >= 2 and any(column.endswith("_tokens") for column in known)


def sniff(head: bytes) -> bool:
    return has_header(head, _is_header)


def load(stream: BinaryIO, source: Source) -> None:
    table = Table(stream, source, _is_header)
    columns = table.columns
    names = _names(set(columns))
    if missing := [column for column in _REQUIRED if not names[column]]:
        raise InputError(f"the usage CSV has no column {' or '.join(missing)}; add or rename it")
    if twice := [name for name in names.values() if name and columns.count(name) > 1]:
        raise InputError(f"the usage CSV has the column {twice[0]} twice; remove one")
    is_exclusive = names["prompt_tokens"] == "input_tokens" and not _ANTHROPIC.isdisjoint(columns)
    labels = [name for name in columns if not (name in names.values() or _NO_LABEL.fullmatch(name))]

    # An absent column is read from a blank cell that is appended to each row.
    places = [columns.index(name) if name else -1 for name in names.values()]
    own_cells = itemgetter(*places[:-3])
    shared_cells = itemgetter(*places[-3:], *map(columns.index, labels))
    clock = columns.index("time") if {"date", "time"} <= set(columns) else None
    day = columns.index("date") if clock is not None and names["ts"] == "time" else None
    counts, dates = Counts(), Dates()

    @lru_cache(maxsize=2**16)
    def shared(provider: str, scope: str, tier: str, *values: str) -> Call:
        tier = tier.strip().lower().replace("standard", "").replace("default", "")
        route = shared_route(provider.strip().lower(), scope=scope.strip(), tier=tier)
        named = dict(zip(labels, map(str.strip, values), strict=True))
        return Call("", 0, "", route, labels=shared_labels(named))

    def read(row: list[str], source: Source) -> None:
        row.append("")
        model, prompt, output, cached, written, ts, id, session, task, prefix = own_cells(row)
        prompt, output, cached, written = (
            counts[prompt], counts[output], counts[cached], counts[written],
        )  # fmt: skip
        if prompt is None or output is None or not (model := model.strip()):
            raise InputError(f"one of {', '.join(_REQUIRED)} is empty")
        is_known = cached is not None or written is not None
        cached, written = cached or 0, written or 0
        if (cached or written) and not is_exclusive:
            prompt -= cached + written
        like = shared(*shared_cells(row))
        usage = Usage(prompt, cached, written, 0, output, is_known)
        call = Call(source.file, source.line, intern(model), like.route, usage)
        call.id, call.labels = id or None, like.labels
        if session := session.strip():
            call.session = intern(session)
        if task := task.strip():
            call.task = intern(f"{session}/{task}" if session else task)
        if prefix := prefix.strip():
            call.prefix_hash = intern(prefix)
        dates.set(call, ts if day is None else f"{row[day]} {ts}")
        source.add(call)

    for row in table.rows():
        source.attempt(read, row)
    dates.settle(source)
    times = {call.time for call in source.calls[:1000] if call.time}
    if len(source.calls) > max(len(times), 10) and times and not any(time % 60 for time in times):
        source.warn("the times have no seconds, so pauses and races are only roughly known")


FORMAT = Format(name="usage CSV", sniff=sniff, load=load)
