"""A home-made usage log: one row of token counts for each call, as CSV or as flat JSON."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from sys import intern
from typing import Any, BinaryIO

from msgspec.structs import replace

from coldspot.apis.media import MEDIA, set_media_apart
from coldspot.logs.reader import (
    IMPOSSIBLE,
    Fields,
    Format,
    Source,
    hashed,
    object_of,
    shared_labels,
    shared_route,
)
from coldspot.logs.statuses import has_failed
from coldspot.logs.tables.openrouter import Charges
from coldspot.logs.tables.table import (
    CellCounts,
    Dates,
    RowReader,
    column_name,
    filled,
    has_header,
    header_cells,
    only_header,
    read_rows,
)
from coldspot.logs.terms import on_terms
from coldspot.model.calls import NO_CLUES, Call, Clues, InputError, Usage

_PLAIN = (
    r"(.*usage_(metadata_)?|llm_|num_|n_|total_)?(({0})_tokens?(_count)?|tokens?_(count_)?({0}))"
)
COUNTS = {
    "cache_write_1h_tokens": r".*(write|creation|ephemeral).*_1h.*",
    "cache_write_5m_tokens": r".*(write|creation|ephemeral).*_5m.*",
    "cache_write_tokens": r".*cache_(write|creation).*",
    "uncached_tokens": r".*(uncached|non?_cache|cache_miss).*",
    "cached_tokens": r".*(cached|cache_read|cache_hit).*",
    "prompt_tokens": _PLAIN.format("prompt|input|in"),
    "completion_tokens": _PLAIN.format("completion|output|out|candidates"),
    "thoughts_tokens": r"(.*usage_(metadata_)?)?thoughts_token_count",
}
"""A column of tokens holds the count of the first pattern that its name matches."""
COLUMNS = {
    "model": "model_name model_id response_model model_permaslug gen_ai_request_model",
    "ts": "timestamp time start_time started_at created_at request_created_at created datetime "
    "request_time event_time date_time timestamp_utc time_utc timestamp_ms date day",
    "request_id": "",
    "response_id": "generation_id completion_id",
    "id": "",
    "status": "status_code http_status",
    "session": "session_id conversation_id conversation thread_id chat_id",
    "task": "task_id trace_id",
    "prefix_hash": "",
    "requests": "request_count num_requests api_requests calls call_count",
    "provider": "provider_name",
    "scope": "",
    "service_tier": "",
}
"""The other columns, each with its other names, best first."""
REQUIRED = ("model", "prompt_tokens", "completion_tokens")

_TOKENS = re.compile(
    r"(?!.*(cost|usd|price|rat(e|io)|pct|percent|max|audio|image))(.*token.*|cache_(read|write|creation)s?)"
)
_ANTHROPIC = re.compile(r"((response_|message_)?usage_)?(cache_(read|creation)_)?input_tokens")
_TERMS = ("speed", "inference_geo", "batch")
"""Labels that also bear on the price."""
_DETAILS = re.compile(r"(prompt|input|completion|output)_tokens?_details|cache_creation")
"""The objects of a provider's usage that hold counts of the cache or of audio."""
_NO_LABEL = re.compile(
    r"|\d+|unnamed.*|(.*_)?(tokens?|cost|usd|spend|price|latency|duration|reason|status)(_.*)?"
    r"|(.*_)?(ms|seconds|time|at|count|length|rate|index|turn|step|row|seq|uuid)"
    r"|(span|message|event|call|log|row|completion)_id|.*_body|(.*_)?(prompt|text|content)"
    r"|completion|input|output|messages|request|response|question|answer|query|error"
    r"|(.*_)?(auth|authorization|passw(or)?d|secret|bearer|cookies?|credentials?|headers|jwt)"
    r"|byok_usage.*"
)
"""What is private, or differs from call to call and would tear conversations apart."""
_PROOF = 3
"""Rows with more cached tokens than input that are no accident, if they are also a quarter."""
_TIMES_SHOWN = 1_000
"""Bounds the work: the calls that show whether times have seconds."""


def _names(columns: Collection[str]) -> dict[str, str]:
    """What this file calls each column that it has."""
    names: dict[str, str] = {}
    for name in sorted(filter(_TOKENS.fullmatch, columns), key=_rank):
        if count := next((each for each in COUNTS if re.fullmatch(COUNTS[each], name)), None):
            names.setdefault(count, name)
    for column, others in COLUMNS.items():
        if found := [name for name in (column, *others.split()) if name in columns]:
            names[column] = found[0]
    if "uncached_tokens" in names:
        names.setdefault("prompt_tokens", names["uncached_tokens"])
    return names


def _rank(column: str) -> tuple[bool, bool]:
    """Anthropic's usage has a `cache_creation` beside the count of that name."""
    return column not in COUNTS, "token" not in column


def missing_columns(columns: Collection[str]) -> list[str]:
    names = _names(columns)
    return [name for name in REQUIRED if name not in names]


def _is_exclusive(columns: Sequence[str], names: Mapping[str, str]) -> bool:
    """Whether the columns' names say that the input leaves its cached tokens out."""
    anthropics = [*filter(_ANTHROPIC.fullmatch, columns)]
    return names["prompt_tokens"] == names.get("uncached_tokens") or (
        names["prompt_tokens"] in anthropics and any("cache" in name for name in anthropics)
    )


def _labels(columns: Sequence[str], names: Mapping[str, str]) -> list[str]:
    return [name for name in columns if not (name in names.values() or _NO_LABEL.fullmatch(name))]


def _media(columns: Sequence[str]) -> dict[str, int]:
    return {name: at for at, name in enumerate(columns) if "token" in name and MEDIA.search(name)}


def _has_day_apart(columns: Sequence[str], names: Mapping[str, str]) -> bool:
    return "date" in columns and names["ts"] == "time"


class _UsageFile:
    """What only the whole file can decide."""

    def __init__(self) -> None:
        self.counts, self.dates, self.charges = CellCounts(), Dates(), Charges()
        self.readers: dict[tuple[str, ...], RowReader] = {}
        self.overfull: dict[str, list[Call]] = defaultdict(list)
        """By model, the calls whose input is too small to hold their cached tokens."""
        self.lacks_seconds: bool | None = None


def _reader(columns: Sequence[str], file: _UsageFile) -> RowReader:
    names = _names(columns)
    if missing := missing_columns(columns):
        raise InputError(f"there is no column {' or '.join(missing)}; add or rename it")
    if twice := [name for name in names.values() if columns.count(name) > 1]:
        raise InputError(f"the column {twice[0]} is there twice; remove one")
    is_exclusive, labels = _is_exclusive(columns, names), _labels(columns, names)

    def cells(wanted: str, *more: str) -> Callable[[list[str]], Any]:
        """An absent column is read from a blank cell that is appended to each row."""
        places = [columns.index(names[each]) if each in names else -1 for each in wanted.split()]
        return itemgetter(*places, *map(columns.index, more))

    own_cells = cells("model ts session task prefix_hash requests status")
    id_cells = cells("request_id response_id id")
    has_charges = Charges.are_in(columns)
    media = _media(columns)
    count_cells = cells("prompt_tokens completion_tokens cached_tokens cache_write_tokens")
    write_cells = cells("cache_write_5m_tokens cache_write_1h_tokens")
    shared_cells = cells("provider scope service_tier", *labels)
    # Gemini counts its thoughts beside the candidates.
    has_thoughts = "thoughts_tokens" in names and "candidates" in names["completion_tokens"]
    thoughts = columns.index(names["thoughts_tokens"]) if has_thoughts else None
    splits_writes = "cache_write_5m_tokens" in names or "cache_write_1h_tokens" in names
    day = columns.index("date") if _has_day_apart(columns, names) else None
    count, set_time = file.counts.__getitem__, file.dates.set
    one_int = lru_cache(maxsize=2**18)(int)

    @lru_cache(maxsize=2**16)
    def shared(provider: str, scope: str, tier: str, *values: str) -> Call:
        named = dict(zip(labels, map(str.strip, values), strict=True))
        speed, geo, batch = (filled(named.get(name, "")).lower() for name in _TERMS)
        route = on_terms(
            shared_route(filled(provider).lower(), scope=filled(scope)),
            "batch" if batch in ("true", "yes") else filled(tier),
            speed if speed.isalpha() else "",  # Not tokens a second.
            geo,
        )
        return Call("", 0, "", route, labels=shared_labels(named))

    def read(row: list[str], source: Source) -> None:
        row.append("")
        model, ts, session, task, prefix, requests, status = own_cells(row)
        prompt, output, cached, written = map(count, count_cells(row))
        if status and not output and has_failed(status):
            return
        if prompt is None or output is None or not (model := model.strip()):
            raise InputError("one of model, prompt_tokens, completion_tokens is empty")
        if thoughts is not None:
            output += count(row[thoughts]) or 0
        is_known, long = cached is not None or written is not None, 0
        cached, written = cached or 0, written or 0
        if splits_writes:
            short, long = (count(cell) or 0 for cell in write_cells(row))
            written, is_known = max(written, short + long), is_known or short + long > 0
        is_overfull = not is_exclusive and prompt < cached + written
        if (cached or written) and not (is_exclusive or is_overfull):
            prompt = one_int(prompt - cached - written)
        like = shared(*shared_cells(row))
        usage = Usage(prompt, cached, written, long, output, is_known)
        call = Call(source.file, source.line, intern(model), like.route, usage)
        request_id, response_id, id = id_cells(row)
        call.request_id, call.response_id = request_id or None, response_id or None
        call.id, call.labels = request_id or response_id or id or None, like.labels
        if session := session and filled(session):
            call.session = intern(session)
        if task := task and filled(task):
            call.task = intern(f"{session}/{task}" if session else task)
        if requests and count(requests) != 1:
            call.clues = Clues(bucket=True, requests=count(requests))
        elif prefix := prefix and filled(prefix):
            call.clues = hashed(NO_CLUES, prefix)
        if media:
            set_media_apart(call, {name: count(row[at]) for name, at in media.items()})
        set_time(call, ts if day is None else f"{row[day]} {ts}")
        source.add(call)
        if has_charges:
            file.charges.add(call, dict(zip(columns, row, strict=False)))
        if is_overfull:
            file.overfull[call.model].append(call)

    return read


def _is_header(columns: set[str]) -> bool:
    """Any two known columns will do, so that a missing one can be named."""
    names = _names(columns)
    return len(names) >= 2 and not names.keys().isdisjoint(COUNTS)


def _heads_ranges(columns: set[str]) -> bool:
    """Charges are checked over the whole file, so a table that has them is not cut into ranges."""
    return not missing_columns(columns) and not Charges.are_in([*columns])


def load(stream: BinaryIO, source: Source) -> None:
    read_rows(stream, source, _is_header, partial(_reader, file=source.state))
    close(source)


def load_range(header: bytes, rows: bytes, source: Source) -> bool:
    # It imports DuckDB.
    from coldspot.logs.tables.plain_rows import RowShape, close_range, read_plain_rows

    separator, cells = header_cells(header.decode("utf-8-sig", "replace"), _is_header) or ("", [])
    columns = [column_name(cell) for cell in cells]
    names, read = _names(columns), _reader(columns, source.state)
    shape = RowShape(
        separator,
        len(columns),
        places={meaning: columns.index(name) for meaning, name in names.items()},
        labels=list(map(columns.index, _labels(columns, names))),
        media=list(_media(columns).values()),
        is_exclusive=_is_exclusive(columns, names),
    )
    plain = None if _has_day_apart(columns, names) else read_plain_rows(rows, shape, read, source)
    if plain is None:
        return False
    # An overfull row may show that all of its model's rows mean something else.
    may_change = source.state.overfull or source.proven
    close_range(plain, source, len(plain) if may_change else _TIMES_SHOWN, close)
    return True


def recognise(record: Fields) -> bool:
    has_bodies = any(bytes(record.get(key, b""))[:1] == b"{" for key in ("request", "response"))
    return not has_bodies and not missing_columns([*map(column_name, record)])


def read(record: bytes, source: Source) -> None:
    fields, file = object_of(record), source.state
    for key in [key for key, value in fields.items() if type(value) is dict]:
        if _DETAILS.fullmatch(column_name(key)):
            fields |= {f"{key}.{name}": count for name, count in fields.pop(key).items()}
    if (keys := tuple(fields)) not in file.readers:
        file.readers[keys] = _reader([column_name(key) for key in keys], file)
    row = ["" if isinstance(value, dict | None) else str(value) for value in fields.values()]
    file.readers[keys](row, source)


def settle(source: Source) -> bool:
    if source.state.dates.are_ambiguous:
        return False
    _settle(source, source.state)
    return True


def close(source: Source) -> None:
    file: _UsageFile = source.state
    _settle(source, file)
    if models := ", ".join(sorted(source.proven)):
        source.warn(f"the input of {models} is read as without its cached part")
    file.charges.check(source)
    if file.lacks_seconds:
        source.warn("the times have no seconds, so pauses and races are only roughly known")


def _settle(source: Source, file: _UsageFile) -> None:
    if file.overfull or source.proven:
        _settle_counts(source, file)
    file.dates.settle(source)
    file.charges.add_up()
    if file.lacks_seconds is None:
        first = source.calls[:_TIMES_SHOWN]
        times = {call.time for call in first if call.time and not call.clues.bucket}
        are_alike = len(source.calls) > max(len(times), 10)
        file.lacks_seconds = are_alike and bool(times) and not any(time % 60 for time in times)


def _settle_counts(source: Source, file: _UsageFile) -> None:
    """Many such rows show that a model's input leaves its cached tokens out. A few are wrong.

    Those models are what is `proven` of this format's files.
    """
    overfull, file.overfull = file.overfull, defaultdict(list)
    cached = defaultdict(list)
    for call in source.calls:
        if call.usage and (call.usage.read or call.usage.write):
            cached[call.model].append(call)
    proven = {m for m, calls in overfull.items() if 4 * len(calls) >= len(cached[m])}
    if sum(len(overfull[model]) for model in proven) < _PROOF:
        proven.clear()
    proven = source.proven = source.proven | proven
    odd = {id(call) for calls in overfull.values() for call in calls}
    for call in (call for model in proven for call in cached[model]):
        if call.usage and id(call) not in odd:
            call.usage = replace(call.usage, uncached=call.usage.input)
    kept = []
    for call in source.calls:
        if id(call) in odd and call.model not in proven:
            source.notes.skip(call.file, call.line, IMPOSSIBLE)
        else:
            kept.append(call)
    source.calls, source.extras = kept, [None] * len(kept)


FORMAT = Format(
    name="usage CSV or JSON",
    recognise=recognise,
    read=read,
    sniff=partial(has_header, _is_header),
    load=load,
    state=_UsageFile,
    close=close,
    settle=settle,
    header=partial(only_header, _heads_ranges),
    load_range=load_range,
)
