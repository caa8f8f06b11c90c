"""A cache that keeps an entry only where a marker was: Claude, Nova, GPT-5.6 and later."""

from collections.abc import Iterator
from math import inf

from msgspec import Struct

from coldspot.caches.protocol import Record
from coldspot.caches.request import Request, Stop
from coldspot.model.calls import Block, Usage
from coldspot.providers.rules import Lifetime


class CacheEntry(Struct, gc=False):
    tokens: int
    ready: float
    used: float
    seconds: float
    writer: Request


class Hit(Struct, gc=False):
    end: int
    entry: CacheEntry


class MarkerCache:
    def __init__(self) -> None:
        self._entries: dict[int, CacheEntry] = {}
        self._last_blocks: set[Block] = set()
        """Spares the lookback from hashing prefixes that no marker ever ended."""

    def serve(self, request: Request) -> Usage:
        request.stops = request.stops or request.find_stops()
        hit = self._find(request, request.seen)
        self._store(request, hit)
        return split(request, hit)

    def wait(self, request: Request) -> float:
        request.stops = request.stops or request.find_stops()
        later = self._find(request, inf)
        if later is None or later.entry.ready <= request.seen:
            return 0.0
        return later.entry.ready - request.seen

    def held(self, request: Request) -> int:
        return request.tokens(request.markers[-1].end) if request.markers else 0

    def lifetime(self, request: Request) -> Lifetime:
        return request.layout.rules.lifetime(bool(request.markers) and request.markers[-1].long)

    def anchored(self, request: Request, replayed: Usage, record: Record) -> Usage:
        billed, expected = record.billed, record.replayed.read
        read, cached = replayed.read, replayed.read + replayed.write
        if billed.read > expected + request.tolerance(expected) and record.keeps_prefix:
            read = min(cached, max(read, billed.read))
        elif billed.read < expected - request.tolerance(expected):
            read = min(read, billed.read)
        has_long = any(marker.long for marker in request.markers)
        long = max(0, replayed.read + replayed.write_long - read) if has_long else 0
        return Usage(replayed.uncached, read, cached - read, long, billed.output)

    def _find(self, request: Request, seen: float) -> Hit | None:
        """The longest live entry, ready by `seen`, that one of the markers looks back to."""
        blocks = request.layout.blocks
        for stop in reversed(request.stops):
            if entry := self._live(stop.key, request.time, seen):
                return Hit(stop.end, entry)
            for end in lookback(request, stop.end):
                if blocks[end - 1] not in self._last_blocks:
                    continue
                if entry := self._live(request.key(end), request.time, seen):
                    return Hit(end, entry)
        return None

    def _live(self, key: int, time: float, seen: float) -> CacheEntry | None:
        entry = self._entries.get(key)
        if entry and time - entry.used <= entry.seconds and entry.ready <= seen:
            return entry
        return None

    def _store(self, request: Request, hit: Hit | None) -> None:
        if hit:
            hit.entry.used = request.time
        for stop in request.stops:
            if stop.tokens:
                self._put(request, stop, request.ready)

    def _put(self, request: Request, stop: Stop, ready: float) -> CacheEntry:
        if entry := self._live(stop.key, request.time, inf):
            entry.used = request.time
            entry.ready = min(entry.ready, ready)
            return entry
        seconds = request.layout.rules.lifetime(stop.long).seconds
        entry = self._entries[stop.key] = CacheEntry(
            stop.tokens, ready, request.time, seconds, request
        )
        self._last_blocks.add(request.layout.blocks[stop.end - 1])
        return entry


def split(request: Request, hit: Hit | None) -> Usage:
    """Read up to the hit, write from there to the last marker, and pay plainly for the rest."""
    end, read = (hit.end, min(hit.entry.tokens, request.total)) if hit else (0, 0)
    cached = long = read
    for stop in request.stops:
        if stop.end > end and stop.tokens > cached:
            cached = stop.tokens
            long = cached if stop.long else long
    return Usage(request.total - cached, read, cached - read, long - read)


def lookback(request: Request, end: int) -> Iterator[int]:
    """The shorter prefixes that a marker on `end` tests, longest first."""
    rules, blocks = request.layout.rules, request.layout.blocks
    left = rules.lookback - 1 if request.looks_back else 0
    sure = max(1, end - left)
    yield from range(end - 1, sure - 1, -1)
    if sure == 1:
        return

    # It reaches further for each block on the way that does not count.
    for place in range(end - 1, 0, -1):
        last, following = blocks[place - 1], blocks[place]
        if rules.implicit:
            is_free = last.role == "assistant" or last.kind == following.kind == "tool_result"
        else:
            is_run = last.kind == following.kind and last.kind in ("tool_use", "tool_result")
            is_free = is_run and rules.collapses_runs
        if not (is_free or last.kind == "setting"):
            left -= 1
        if left < 0:
            return
        if place < sure:
            yield place
