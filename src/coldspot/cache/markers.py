"""A cache that keeps an entry only where a marker was: Claude, Nova, GPT-5.6 and later."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from coldspot.cache.request import Mark, Request
from coldspot.calls import Block, Usage


class Entry(Struct, gc=False):
    tokens: int
    ready: float
    used: float
    seconds: float


class Hit(NamedTuple):
    end: int
    entry: Entry


class MarkerCache:
    def __init__(self, patient: bool = False) -> None:
        self._patient = patient
        """Every call waits until the entries before it can be read."""
        self._entries: dict[int, Entry] = {}
        self._last_blocks: set[Block] = set()
        """Spares the lookback from hashing prefixes that no marker ever ended."""

    def serve(self, request: Request) -> Usage:
        hit = self.find(request)
        stops = self.stops(request)
        self.store(request, hit, stops)
        return split(request, hit, stops)

    def stops(self, request: Request) -> list[tuple[Mark, int]]:
        """The markers that take effect, each with the tokens that it caches."""
        most = request.rules.max_cached or request.total
        stops = []
        for mark in request.marks:
            end, _, head = mark
            tokens = request.tokens(end - 1, head.size) if head else request.tokens(end)
            if tokens >= request.minimum:
                stops.append((mark, min(tokens, most)))
        return stops

    def find(self, request: Request) -> Hit | None:
        """The longest live entry that one of the request's markers looks back to."""
        for mark in reversed(request.marks):
            if entry := self._live(request, request.key(mark)):
                return Hit(mark.end, entry)
            for end in lookback(request, mark.end):
                known = request.blocks[end - 1] in self._last_blocks
                if known and (entry := self._live(request, hash(request.blocks[:end]))):
                    return Hit(end, entry)
        return None

    def store(self, request: Request, hit: Hit | None, stops: list[tuple[Mark, int]]) -> None:
        if hit:
            hit.entry.used = request.time
        for mark, tokens in stops:
            self.put(request, mark, tokens, request.ready)

    def put(self, request: Request, mark: Mark, tokens: int, ready: float) -> Entry:
        key = request.key(mark)
        entry = self._entries.get(key)
        if entry and request.time - entry.used <= entry.seconds:
            entry.used, entry.ready = request.time, min(entry.ready, ready)
        else:
            rules = request.rules
            lifetime = rules.long if mark.long and rules.long else rules.short
            entry = self._entries[key] = Entry(tokens, ready, request.time, lifetime.seconds)
            self._last_blocks.add(request.blocks[mark.end - 1])
        return entry

    def _live(self, request: Request, key: int) -> Entry | None:
        entry = self._entries.get(key)
        if entry is None or request.time - entry.used > entry.seconds:
            return None
        return entry if self._patient or entry.ready <= request.seen else None


def split(request: Request, hit: Hit | None, stops: list[tuple[Mark, int]]) -> Usage:
    """Read up to the hit, write from there to the last marker, and pay plainly for the rest."""
    read = cached = long = min(hit.entry.tokens, request.total) if hit else 0
    for mark, tokens in stops:
        if hit is None or mark.end > hit.end:
            cached = max(cached, tokens)
            long = cached if mark.long else long
    return Usage(request.total - cached, read, cached - read, long - read)


def lookback(request: Request, end: int) -> Iterator[int]:
    """The shorter prefixes that a marker on `end` tests, longest first."""
    rules, blocks = request.rules, request.blocks
    left = rules.lookback - 1 if request.looks_back else 0
    for place in range(end - 1, 0, -1):
        last, following = blocks[place - 1], blocks[place]
        if rules.implicit:
            free = last.role == "assistant" or last.kind == following.kind == "tool_result"
        else:
            run = last.kind == following.kind and last.kind in ("tool_use", "tool_result")
            free = run and rules.collapses_runs
        left -= not (free or last.kind == "setting")
        if left < 0:
            return
        yield place
