"""Call by call, with one stacked bar each: in a healthy conversation, only the read grows."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from coldspot.model.report import ExplainedCall, Explanation, Tokens
from coldspot.render.csv import csv_lines
from coldspot.render.escape import plain
from coldspot.render.figures import count, duration, number, usd
from coldspot.render.json import as_json_with_calls
from coldspot.render.terminal import pack, paint, wrap
from coldspot.views.listing import Listing

PAGE = 500
"""Calls, or lines, that are written together."""
BAR_WIDTH = 18
INDENT = 16
LONG_PAUSE = 240
"""Seconds from which a pause is drawn. Shorter ones are a conversation's ordinary rhythm."""
_READ, _WRITTEN, _UNCACHED = _INKS = ("█", "blue"), ("▒", "yellow"), ("░", "dim")
_COLUMNS = {"read": 8, "written": 8, "uncached": 8, "cost": 9, "replay": 8}
"""Each with its least width."""
LONGEST_TABLE = 5_000
"""Calls that share their widths and their scale, and so must be in memory together."""

Item = TypeVar("Item")


def explanation_json(listing: Listing) -> Iterator[bytes]:
    """An Explanation, in parts."""
    return as_json_with_calls(Explanation(calls=[], warnings=listing.warnings), listing.calls())


def explanation_csv(listing: Listing) -> Iterator[bytes]:
    return map(csv_lines, _batches(listing.flat_rows(), PAGE))


def explanation_text(listing: Listing) -> Iterator[str]:
    return ("\n".join(lines) + "\n" for lines in _batches(_lines(listing), PAGE))


def _batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    while batch := list(islice(items, size)):
        yield batch


def _lines(listing: Listing) -> Iterator[str]:
    yield (
        f"{paint(*_READ)} read from cache  {paint(*_WRITTEN)} written to it  "
        f"{paint(*_UNCACHED)} uncached"
    )
    if listing.legend.replay:
        yield "replay: the read that coldspot predicted"
    if listing.legend.estimate:
        yield "~ marks an estimate: the call has no usage of its own"
    if listing.legend.breaks:
        yield "^ marks a break; `coldspot report` gives its fix"
    for conversation, length, calls in listing.sections():
        name = f"Conversation {conversation}" if conversation else "On their own"
        yield ""
        yield paint(f"{name} · {count(length, 'call')}", "bold")
        for batch in _batches(calls, LONGEST_TABLE):
            yield from _table(batch)


def _table(calls: list[ExplainedCall]) -> Iterator[str]:
    largest = max(sum(split(call.observed or call.predicted)) for call in calls)
    rows = list(map(_figures, calls))
    columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
    widths = [max(least, *map(len, columns[title])) for title, least in _COLUMNS.items()]
    layout = "{:>6} {:8} {}" + "".join(f" {{:>{width}}}" for width in widths)
    titles = [title if any(column) else "" for title, column in columns.items()]

    setting = None
    for call, figures in zip(calls, rows, strict=True):
        file, _, line = call.source.rpartition(":")
        day = f"{call.time.day} {call.time:%b %Y}" if call.time else ""
        if (file, call.model, day) != setting:
            yield from pack([part for part in (file, call.model, day) if part], between=" · ")
            if setting is None:
                yield paint(layout.format("line", "UTC", " " * BAR_WIDTH, *titles).rstrip(), "dim")
            setting = file, call.model, day
        if pause := long_pause(call):
            yield paint(f"{' ' * INDENT}… {pause}", "dim")
        time = f"{call.time:%H:%M:%S}" if call.time else ""
        bar = _stacked_bar(split(call.observed or call.predicted), largest)
        yield layout.format(plain(line), time, bar, *figures).rstrip()
        if verdict := ", ".join(what_broke(call)):
            yield from (paint(part, "red") for part in wrap(f"^ {plain(verdict)}", INDENT))


def _figures(call: ExplainedCall) -> list[str]:
    tokens = call.observed or call.predicted
    about = "~" if tokens and not call.observed else ""
    return [
        *(about + number(part if tokens else None) for part in split(tokens)),
        usd(None) if call.cost_usd is None else about + usd(call.cost_usd),
        number(call.predicted.cache_read) if call.predicted and call.observed else "",
    ]


def split(tokens: Tokens | None) -> tuple[int, int, int]:
    return (tokens.cache_read, tokens.cache_write, tokens.uncached_input) if tokens else (0, 0, 0)


def _stacked_bar(parts: tuple[int, int, int], largest: int) -> str:
    # Rounding each end, not each length, keeps the whole bar true to the prompt's size.
    drawn, total, text = 0, 0, ""
    largest = min(largest, BAR_WIDTH * sum(parts))  # the smallest call still gets one cell
    for part, (glyph, colour) in zip(parts, _INKS, strict=True):
        total += part
        end = round(BAR_WIDTH * total / (largest or 1))
        text += paint(glyph * (end - drawn), colour)
        drawn = end
    return text + " " * (BAR_WIDTH - drawn)


def long_pause(call: ExplainedCall) -> str:
    seconds = call.pause_seconds or 0
    return f"a pause of {duration(seconds)}" if seconds >= LONG_PAUSE else ""


def what_broke(call: ExplainedCall) -> list[str]:
    said = [f"{b.cause} at {b.path}" if b.path else b.cause for b in call.breaks]
    if call.breaks and call.lost_usd:
        said.append(f"lost {usd(call.lost_usd)}")
    if call.provider_reason:
        said.append(f"the provider says {call.provider_reason}")
    return said
