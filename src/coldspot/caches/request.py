"""A call as a cache meets it, whether as sent or as a fixed client would send it."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from coldspot.caches.gateways import DIRECT, GatewayEffect
from coldspot.caches.templates import Rendering
from coldspot.link.align import common_head
from coldspot.link.layout import Layout, size_of
from coldspot.link.steps import FRAMING, Step
from coldspot.model.calls import KEY_BYTES, Blocks, Marker, Usage

DRIFT = 0.005
"""The share by which two counts of one long prefix may differ, as a logged and an estimated do."""

_key_of = attrgetter("key")


class Stop(Struct, gc=False):
    """A marker, with the entry that it asks for."""

    end: int
    long: bool
    key: int
    tokens: int
    """What it caches: nothing below the minimum."""


class Request(Struct, eq=False, gc=False):
    step: Step
    layout: Layout
    keys: bytes
    """The key of each block."""
    sizes: Sequence[int]
    """The size of each prefix, from the empty one on."""
    markers: tuple[Marker, ...]
    """Those that reach the provider."""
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
    gateway: GatewayEffect = DIRECT
    passing: int = 0
    """Blocks at its end that a fix moved there, and that no later request repeats."""
    writer: Step | None = None
    """The call whose entry it read, as it was sent."""
    stops: Sequence[Stop] = ()
    """Kept from one replay for the next."""
    rendering: Rendering | None = None
    """How a self-hosted server reads it."""
    true_reads: Mapping[int, int] | None = None
    """For the estimate of what it read there, the logged figure."""

    @property
    def shown(self) -> Blocks:
        """The blocks that the model reads, in that order."""
        return self.rendering.template.render(self.layout) if self.rendering else self.layout.blocks

    def find_stops(self) -> list[Stop]:
        return [
            Stop(end, long, self.key(end), self.cacheable(self.tokens(end)))
            for end, long in self.markers
        ]

    def cacheable(self, tokens: int) -> int:
        if tokens < self.minimum:
            return 0
        return min(tokens, self.layout.rules.max_cached or tokens)

    def key(self, end: int) -> int:
        """A hash of the first `end` blocks, equal in every process."""
        return xxh3_64_intdigest(self.keys[: KEY_BYTES * end])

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
        end = bisect_left(range(len(self.layout.blocks)), tokens, key=self.tokens)
        return min((end, max(end - 1, 0)), key=lambda place: abs(self.tokens(place) - tokens))

    def tolerance(self, tokens: int) -> int:
        """By how much two counts of about this size may differ and mean the same prefix."""
        return max(self.layout.rules.slack, FRAMING, int(DRIFT * tokens))

    def shared_tokens(self, earlier: "Request") -> int:
        """The tokens up to the first character that differs."""
        old, new = earlier.layout.blocks, self.layout.blocks
        end = common_head(old, new)
        if end == len(old):
            return min(earlier.tokens(end), self.total)
        inside = 0
        if end < len(new) and new[end].size:
            inside = min(common_head(old[end].text, new[end].text), new[end].size)
        return self.tokens(end, inside)


def block_keys(blocks: Blocks) -> bytes:
    return array("Q", map(_key_of, blocks)).tobytes()


def prefix_sizes(layout: Layout, usage: Usage | None) -> Sequence[int]:
    """The provider's own words on how to call tools count as a part of the first tool."""
    sizes = list(map(size_of, layout.blocks))
    if layout.system > 1 and (preamble := layout.rules.tool_preamble):
        is_known = usage and usage.input > 2 * preamble
        ratio = sum(sizes) / (usage.input - preamble) if usage and is_known else 0
        sizes[1] += round(preamble * (ratio or layout.rules.chars_per_token))
    return array("q", accumulate(sizes, initial=0))
