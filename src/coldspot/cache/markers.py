"""A cache that keeps an entry only where a marker was: Claude, Nova, GPT-5.6 and later."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from coldspot.cache.request import Request, Stop
from coldspot.model.calls import Block, Usage


class Entry(Struct, gc=False):
    tokens: int
    ready: float
    used: float
    seconds: float


class Hit(Struct, gc=False):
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
        stops = request.stops = request.stops or request.find_stops()
        hit = self.find(request, stops)
        self.store(request, hit, stops)
        return split(request, hit, stops)

    def find(self, request: Request, stops: Sequence[Stop]) -> Hit | None:
        """The longest live entry that one of the request's markers looks back to."""
        blocks = request.blocks
        for stop in reversed(stops):
            if entry := self._live(request, stop.key):
                return Hit(stop.end, entry)
            for end in lookback(request, stop.end):
                known = blocks[end - 1] in self._last_blocks
                if known and (entry := self._live(request, hash(blocks[:end]))):
                    return Hit(end, entry)
        return None

    def store(self, request: Request, hit: Hit | None, stops: Sequence[Stop]) -> None:
        if hit:
            hit.entry.used = request.time
        for stop in stops:
            if stop.tokens:
                self.put(request, stop, request.ready)

    def put(self, request: Request, stop: Stop, ready: float) -> Entry:
        entry = self._entries.get(stop.key)
        if entry and request.time - entry.used <= entry.seconds:
            entry.used = request.time
            if ready < entry.ready:
                entry.ready = ready
        else:
            seconds = request.rules.lifetime(stop.long).seconds
            entry = self._entries[stop.key] = Entry(stop.tokens, ready, request.time, seconds)
            self._last_blocks.add(request.blocks[stop.end - 1])
        return entry

    def _live(self, request: Request, key: int) -> Entry | None:
        entry = self._entries.get(key)
        if entry is None or request.time - entry.used > entry.seconds:
            return None
        return entry if entry.ready <= request.seen or self._patient else None


def split(request: Request, hit: Hit | None, stops: Sequence[Stop]) -> Usage:
    """Read up to the hit, write from there to the last marker, and pay plainly for the rest."""
    end, read = (hit.end, min(hit.entry.tokens, request.total)) if hit else (0, 0)
    cached = long = read
    for stop in stops:
        if stop.end > end and stop.tokens > cached:
            cached = stop.tokens
            long = cached if stop.long else long
    return Usage(request.total - cached, read, cached - read, long - read)


def lookback(request: Request, end: int) -> Iterator[int]:
    """The shorter prefixes that a marker on `end` tests, longest first."""
    rules, blocks = request.rules, request.blocks
    left = rules.lookback - 1 if request.looks_back else 0
    sure = end - left if end > left else 1
    yield from range(end - 1, sure - 1, -1)

    # It reaches further for each block on the way that does not count.
    for place in range(end - 1, 0, -1) if sure > 1 else ():
        last, following = blocks[place - 1], blocks[place]
        if rules.implicit:
            free = last.role == "assistant" or last.kind == following.kind == "tool_result"
        else:
            run = last.kind == following.kind and last.kind in ("tool_use", "tool_result")
            free = run and rules.collapses_runs
        left -= not (free or last.kind == "setting")
        if left < 0:
            return
        if place < sure:
            yield place
