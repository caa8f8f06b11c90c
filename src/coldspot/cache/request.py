"""A call as the replay sees it, whether as sent or as a fixed client would send it."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from coldspot.model.calls import Block
from coldspot.providers import Rules


class Mark(NamedTuple):
    """A marker on the first `end` blocks."""

    end: int
    long: bool = False
    head: Block | None = None
    """The first half of the last block, where the marker splits it."""


class Stop(Struct, gc=False):
    """A marker as the cache meets it."""

    end: int
    long: bool
    key: int
    tokens: int
    """What it caches: nothing below the minimum."""


class Request(Struct, eq=False, gc=False):
    number: int
    """Its place in the traffic."""
    rules: Rules
    blocks: tuple[Block, ...]
    system: int
    messages: int
    sizes: Sequence[int]
    """The size of each prefix, from the empty one on."""
    marks: tuple[Mark, ...]
    anchors: tuple[tuple[int, int], ...]
    """Prefixes whose tokens are known, as (blocks, tokens), from the empty to the whole."""
    total: int
    minimum: int
    looks_back: bool
    time: float
    ready: float
    """When the entries that it writes can be read."""
    seen: float
    """It can read what was ready by then. One that holds a reply came after that reply."""
    previous: int | None
    ends: Sequence[int] | None = None
    """Once repaired: where each prefix of the request as sent now ends."""
    stops: Sequence[Stop] = ()
    """Kept from one replay for the next."""

    def find_stops(self) -> list[Stop]:
        stops = []
        for mark in self.marks:
            end, long, head = mark
            tokens = self.tokens(end - 1, head.size) if head else self.tokens(end)
            stops.append(Stop(end, long, self.key(mark), self.cacheable(tokens)))
        return stops

    def cacheable(self, tokens: int) -> int:
        most = self.rules.max_cached or tokens
        return 0 if tokens < self.minimum else most if most < tokens else tokens

    def key(self, mark: Mark) -> int:
        if mark.head is None:
            return hash(self.blocks[: mark.end])
        return hash((*self.blocks[: mark.end - 1], mark.head))

    def tokens(self, end: int, more: int = 0) -> int:
        """Tokens in the first `end` blocks and `more` characters, by size between two anchors."""
        sizes = self.sizes
        size, low, below = sizes[end] + more, 0, 0
        for place, above in self.anchors:
            high = sizes[place]
            if high >= size and high > low:
                return below + (above - below) * (size - low) // (high - low)
            low, below = high, above
        return below

    def nearest(self, tokens: int) -> int:
        """The prefix whose tokens come closest to this count."""
        end = bisect_left(range(len(self.blocks)), tokens, key=self.tokens)
        return min((end, max(end - 1, 0)), key=lambda place: abs(self.tokens(place) - tokens))

    def tolerance(self, tokens: int) -> int:
        """By how much two counts of about this size may differ and mean the same prefix."""
        return max(self.rules.slack, 32, tokens // 200)


def prefix_sizes(blocks: Sequence[Block]) -> Sequence[int]:
    return array("q", [0, *accumulate([block.size for block in blocks])])
