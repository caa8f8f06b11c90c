"""Anthropic's and OpenAI's usage exports, as JSON or CSV: totals for each day or hour."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, BinaryIO

from msgspec import Raw, Struct, convert
from msgspec.json import Decoder

from coldspot.apis.media import set_media_apart
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, at, object_of, shared_labels, shared_route
from coldspot.logs.tables.table import CellCounts, Dates, RowReader, has_header, read_rows
from coldspot.logs.times import epoch
from coldspot.logs.traces.values import find
from coldspot.model.calls import Call, Clues, InputError, Usage
from coldspot.providers.names import geo_name, tier_name

_CONSOLE_NAMES = {
    "usage_date_utc": "starting_at",
    "model_version": "model",
    "usage_type": "service_tier",
    "usage_input_tokens_no_cache": "uncached_input_tokens",
    "usage_input_tokens_cache_read": "cache_read_input_tokens",
    "usage_input_tokens_cache_write_5m": "ephemeral_5m_input_tokens",
    "usage_input_tokens_cache_write_1h": "ephemeral_1h_input_tokens",
    "usage_output_tokens": "output_tokens",
}
_LABELS = {
    "api_key": "key",
    "api_key_id": "key",
    "workspace": "workspace",
    "workspace_id": "workspace",
    "project_id": "project",
    "user_id": "user",
}


class _BucketTotals(Struct):
    output_tokens: int
    model: str = ""
    service_tier: str = ""
    speed: str = ""
    inference_geo: str = ""
    # Anthropic's counts are exclusive.
    uncached_input_tokens: int | None = None
    cache_read_input_tokens: int = 0
    ephemeral_5m_input_tokens: int = 0
    ephemeral_1h_input_tokens: int = 0
    context_window: str = ""
    # OpenAI's input holds its cache counts.
    input_tokens: int | None = None
    input_cached_tokens: int | None = None
    input_cache_write_tokens: int = 0
    input_cache_write_12h_tokens: int = 0
    num_model_requests: int | None = None
    batch: bool | str = False
    input_audio_tokens: int = 0
    """Only the uncached ones."""
    input_cached_audio_tokens: int = 0
    output_audio_tokens: int = 0
    output_image_tokens: int = 0


class _BucketPage(Struct):
    """A page of buckets, or one bucket."""

    data: list[Raw] | None = None
    has_more: bool = False
    results: list[Raw] | None = None
    starting_at: str | None = None
    start_time: str | float | None = None


_page = Decoder(_BucketPage).decode


def recognise(record: Fields) -> bool:
    def has(*path: Any) -> bool:
        return at(record, *path) is not None

    starts = ("starting_at", "start_time")
    if has("data", 0, "results"):
        return any(has("data", 0, start) for start in starts)
    return has("results") and any(map(has, starts))


def read(raw: bytes | Raw, source: Source) -> None:
    page = _page(raw)
    if page.data is not None:
        source.each(read, page.data)
        source.page(has_more=page.has_more)
        return
    if page.results is None:
        raise InputError("the bucket has no results")
    time = epoch(page.starting_at or page.start_time)

    def read_result(result: Raw, source: Source) -> None:
        row = object_of(result)
        call = _call(row | (row.get("cache_creation") or {}), source)
        call.time = time
        source.add(call)

    source.each(read_result, page.results)


def finish(found: Found) -> list[Call]:
    """An export's last bucket is still filling, so a later export has it with larger totals.

    Equal totals are left to be merged like any other copy.
    """
    buckets: dict[object, dict[str, list[Call]]] = defaultdict(lambda: defaultdict(list))
    ends: dict[str, float] = defaultdict(float)
    for call in found.calls:
        if call.time is not None:
            group = call.model, call.route, call.clues.long_context, frozenset(call.labels.items())
            buckets[call.time, group][call.file].append(call)
            ends[call.file] = max(ends[call.file], call.time)

    unfinished: list[tuple[Call, str]] = []
    unrelated: set[frozenset[str]] = set()
    for rows in buckets.values():
        totals = {file: sum(c.usage.input for c in rows[file] if c.usage) for file in rows}
        fullest = max(totals, key=totals.__getitem__)
        for file in [file for file in rows if totals[file] < totals[fullest]]:
            if rows[file][0].time == ends[file]:
                unfinished += [(call, fullest) for call in rows[file]]
            else:
                unrelated.add(frozenset((file, fullest)))
                found.notes.warn(
                    file,
                    f"{fullest} has other totals for the same times, and both are counted; "
                    "if they are of one account, give only one",
                )

    dropped = set()
    for call, fullest in unfinished:
        if frozenset((call.file, fullest)) not in unrelated:
            found.notes.merge(fullest, call.file)
            found.notes.warn(call.file, f"its last totals give way to larger ones in {fullest}")
            dropped.add(id(call))
    return [call for call in found.calls if id(call) not in dropped]


def _call(row: Mapping[str, Any], source: Source) -> Call:
    row = {name: value for name, value in row.items() if value not in (None, "")}
    if not row.keys() & {"uncached_input_tokens", "input_tokens"}:
        raise InputError("the row has no input tokens; export usage, not cost")
    totals = convert(row, _BucketTotals, strict=False)
    if totals.input_tokens is None:
        provider, long = "anthropic", totals.ephemeral_1h_input_tokens
        write = totals.ephemeral_5m_input_tokens + long
        uncached, read = totals.uncached_input_tokens or 0, totals.cache_read_input_tokens
    else:
        provider, long = "openai", totals.input_cache_write_12h_tokens
        read, write = totals.input_cached_tokens or 0, totals.input_cache_write_tokens
        uncached = totals.input_tokens - read - write
    is_known = provider == "anthropic" or totals.input_cached_tokens is not None
    labels = {label: str(row[name]) for name, label in _LABELS.items() if name in row}
    tier = "batch" if str(totals.batch).lower() in ("true", "1") else totals.service_tier.lower()
    route = shared_route(
        provider,
        scope=labels.get("workspace", ""),
        tier=tier_name(tier),
        speed=tier_name(totals.speed),
        geo=geo_name(totals.inference_geo),
    )
    is_long = totals.context_window.replace(" ", "").lower().startswith(("200k", ">"))
    searches = find(row, "server_tool_use.web_search_requests web_search_count")
    call = Call(
        source.file,
        source.line,
        totals.model,
        route,
        Usage(uncached, read, write, min(long, write), totals.output_tokens, is_known),
        labels=shared_labels(labels),
        clues=Clues(
            bucket=True,
            requests=totals.num_model_requests,
            long_context=is_long,
            has_fees=str(searches or 0) != "0",
        ),
    )
    media = {
        "input_audio": totals.input_audio_tokens + totals.input_cached_audio_tokens,
        "cached_audio": totals.input_cached_audio_tokens,
        "output_audio": totals.output_audio_tokens,
        "output_image": totals.output_image_tokens,
    }
    set_media_apart(call, media)
    return call


def _is_header(columns: set[str]) -> bool:
    return not columns.isdisjoint({"usage_input_tokens_no_cache", "num_model_requests"})


def load(stream: BinaryIO, source: Source) -> None:
    counts, dates = CellCounts(), Dates()

    def reader_for(columns: list[str]) -> RowReader:
        return partial(read_row, [_CONSOLE_NAMES.get(column, column) for column in columns])

    def read_row(names: list[str], cells: list[str], source: Source) -> None:
        counted = [name for name in names if name.endswith(("_tokens", "_requests"))]
        row = dict(zip(names, map(str.strip, cells), strict=True))
        numbers = {name: counts[row[name]] for name in counted}
        if any(numbers.values()):  # An idle day is a row of blanks.
            call = _call(row | numbers, source)
            starts = (row.get(name) for name in ("starting_at", "start_time_iso", "start_time"))
            dates.set(call, next(filter(None, starts), ""))
            source.add(call)

    read_rows(stream, source, _is_header, reader_for)
    dates.settle(source)


_NAME = "Anthropic or OpenAI usage export"
JSON = Format(name=_NAME, recognise=recognise, read=read, finish=finish)
CSV = Format(name=_NAME, sniff=partial(has_header, _is_header), load=load, finish=finish)
