"""A marker cache that learns from the provider's usage how large each prefix is.

There is no tokenizer. A logged total is spread over the blocks by size, and every logged read or
write is the size of that prefix from then on, unless a later read shows it to be smaller.
"""

from collections.abc import Iterable
from itertools import pairwise
from math import inf, isclose

from msgspec.structs import replace

from coldspot.caches.gateways import DIRECT, GatewayEffect
from coldspot.caches.markers import Hit, MarkerCache, split
from coldspot.caches.request import Request, Stop
from coldspot.link.order import SKEW
from coldspot.link.steps import body_of
from coldspot.model.calls import Usage
from coldspot.providers import Rules

ESTIMATE_ERROR = 0.4
"""How far a size spread by characters may be from the true one."""
NEAR = 0.1
"""Within this, an estimate and a logged read are taken for one entry."""
LOST_TOKENS = 128
"""Plain input behind a marker on the last block. Hidden framing is never so long."""
DENSEST = 5
"""A text has at most so many times the tokens of another that is as long, as Chinese may."""


class SizingMarkerCache(MarkerCache):
    def __init__(self) -> None:
        super().__init__()
        self._known: dict[int, int] = {}
        """The tokens of each prefix, by its key."""
        self._guessed: set[int] = set()
        """Prefixes sized by a read alone. It may have been of a longer one that the log lacks."""
        self._estimated: dict[int, tuple[int, int]] = {}
        """Of each other prefix: the tokens of the request that sized it, and its own."""
        self._minimum: dict[Rules, int] = {}
        self._trailing = 0
        """Hidden tokens after a marker on the last block, as last seen."""

    def observe(self, request: Request, billed: Usage | None) -> Usage:
        request.minimum = self._minimum.get(request.layout.rules, request.minimum)
        _take(request, DIRECT)
        hit = self._find(request, request.seen)
        self._anchor(request, [(hit.end, hit.entry.tokens)] if hit else [], estimated=not billed)
        predicted = split(request, hit)
        if hit and billed and billed.cache_known and _raced(request, billed, hit):
            request.seen = hit.entry.writer.time
            hit = self._find(request, request.seen)
            predicted = split(request, hit)
        if billed and billed.cache_known:
            hit = self._learn(request, billed, hit)
        request.writer = hit.entry.writer.step if hit else None
        self._store(request, hit)

        summed = None if billed else request.step.usage
        if summed and summed.write and request.stops:
            # A server tool's passes write on behind the marker, and the next call reads that.
            entry = self._put(request, request.stops[-1], request.ready)
            entry.tokens = summed.write + (hit.entry.tokens if hit else 0)
        return predicted

    def review(self, request: Request) -> None:
        """A prefix that the log never sizes is estimated by the shortest request so far with it."""
        if len(request.markers) < 2:
            return
        self._anchor(request, request.anchors[1:-1])
        for stop, following in pairwise(request.stops):
            if stop.key not in self._known:
                own = request.total, stop.tokens
                _, tokens = self._estimated[stop.key] = min(self._estimated.get(stop.key, own), own)
                if tokens != stop.tokens and 0 < tokens <= following.tokens:
                    self._anchor(request, [(stop.end, tokens), *request.anchors[1:-1]])

    def _anchor(
        self, request: Request, more: Iterable[tuple[int, int]], estimated: bool = False
    ) -> None:
        """Pin the request to the sizes that are known, and to `more`."""
        points = dict(more)
        for stop in request.stops:
            if stop.key in self._known:
                points[stop.end] = self._known[stop.key]
        sizes = request.sizes
        if estimated and points:
            last = max(points)
            rest = (sizes[-1] - sizes[last]) * request.total // max(sizes[-1], 1)
            request.total = points[last] + rest + self._trailing
        points.setdefault(len(sizes) - 1, max([request.total - self._trailing, *points.values()]))
        anchors, below = [(0, 0)], 0
        for end, tokens in sorted(points.items()):
            if tokens >= below:
                below = min(tokens, request.total)
                anchors.append((end, below))
        request.anchors = tuple(anchors)
        for stop in request.stops:
            stop.tokens = request.cacheable(request.tokens(stop.end))

    def _learn(self, request: Request, billed: Usage, hit: Hit | None) -> Hit | None:
        """Take the provider's word for what was marked, how large it is, and what was warm."""
        cached = billed.read + billed.write
        if not cached:
            self._learn_nothing_cached(request)
            return None
        if (effect := _effect(request, billed)) != DIRECT:
            _take(request, effect)
        if not request.stops:
            return None
        if cached < request.minimum:
            request.minimum = self._minimum[request.layout.rules] = cached
        last = request.stops[-1]
        self._known[last.key] = cached
        self._guessed.discard(last.key)
        if last.end == len(request.layout.blocks):
            self._trailing = min(billed.uncached, request.tolerance(0))
        long_stops = [stop for stop in request.stops if stop.long]
        if 0 < billed.write_long < billed.write and long_stops and not last.long:
            self._known[long_stops[-1].key] = billed.read + billed.write_long

        end = self._place_of_read(request, billed, hit)
        key = request.key(end)
        if not (end and self._may_be(key, billed.read)):
            self._anchor(request, [])
            return None
        if key not in self._known:
            self._guessed.add(key)
        self._known[key] = billed.read
        entry = self._put(request, Stop(end, last.long, key, billed.read), -inf)
        entry.tokens = billed.read
        self._anchor(request, [(end, billed.read)])
        return Hit(end, entry)

    def _learn_nothing_cached(self, request: Request) -> None:
        """The marked prefix is below the minimum after all, or the markers never arrived."""
        tokens = self.held(request)
        if not request.markers or tokens < request.minimum:
            return
        is_exact = request.markers[-1].end == len(request.layout.blocks)
        doubt = request.tolerance(tokens) if is_exact else tokens * ESTIMATE_ERROR
        if tokens - doubt < request.minimum:
            self._known[request.stops[-1].key] = request.minimum - 1
            self._anchor(request, [])
        else:
            _take(request, GatewayEffect(loses_all=True))

    def _place_of_read(self, request: Request, billed: Usage, hit: Hit | None) -> int:
        if not (billed.read and billed.write):
            return request.markers[-1].end if billed.read else 0
        if hit and hit.entry.tokens == billed.read:
            return hit.end
        if request.step.is_neighbour and request.layout.last_reply() < len(request.layout.blocks):
            return 0  # It read the turn before it, which is in another batch.
        self._anchor(request, [])
        ends = [marker.end for marker in request.markers[:-1]] + ([hit.end] if hit else [])
        possible = [end for end in ends if self._may_be(request.key(end), billed.read)]
        # The provider takes the longest live entry, so that one gets the benefit of the doubt.
        if hit and hit.end in possible and isclose(hit.entry.tokens, billed.read, rel_tol=NEAR):
            return hit.end
        end = min(possible, key=lambda end: abs(request.tokens(end) - billed.read), default=0)
        if abs(request.tokens(end) - billed.read) <= billed.read * ESTIMATE_ERROR:
            return end
        return min(request.nearest(billed.read), request.markers[-1].end - 1)

    def _may_be(self, key: int, tokens: int) -> bool:
        known = self._known.get(key, tokens)
        return known == tokens or (known > tokens and key in self._guessed)


def _take(request: Request, effect: GatewayEffect) -> None:
    """Give a request the markers that arrive this way. Their tokens are for `_anchor` to find."""
    request.gateway = effect
    request.markers = effect.deliver(request.layout, request.layout.markers)
    request.stops = [Stop(end, long, request.key(end), 0) for end, long in request.markers]


def _raced(request: Request, billed: Usage, hit: Hit) -> bool:
    """Whether it missed an entry so fresh that, by another host's clock, it was not yet ready."""
    missed = billed.read < hit.entry.tokens * (1 - ESTIMATE_ERROR)
    is_fresh = request.time <= hit.entry.writer.ready + SKEW and hit.entry.writer.step.write > 0
    follows_its_reply = body_of(request.step).continues or request.keys == hit.entry.writer.keys
    return missed and is_fresh and not follows_its_reply


def _effect(request: Request, billed: Usage) -> GatewayEffect:
    """What must have happened to the markers, if this is what the provider cached."""
    layout, markers, effect = request.layout, request.markers, DIRECT
    cached = billed.read + billed.write
    last = markers[-1].end if markers else 0
    unmarked = request.total - request.tokens(last) if markers else inf
    if unmarked > DENSEST * billed.uncached + request.minimum:
        end = layout.markable(request.nearest(cached))
        if end > last:
            effect = GatewayEffect(adds_at=len(layout.blocks) - end)
    elif len(markers) > 1 and _ends_at_an_earlier_marker(request, billed):
        effect = GatewayEffect(loses_role=layout.blocks[last - 1].role)

    arrived = effect.deliver(layout, markers)
    if billed.write and arrived:
        if billed.write_long == billed.write and not any(marker.long for marker in arrived):
            return replace(effect, long=True)
        if arrived[-1].long and not billed.write_long:
            return replace(effect, long=False)
    return effect


def _ends_at_an_earlier_marker(request: Request, billed: Usage) -> bool:
    """Whether the provider took much of what stands before the last marker as plain input."""
    layout, sizes, (*earlier, last) = request.layout, request.sizes, request.markers
    if billed.uncached <= LOST_TOKENS or layout.rules.max_cached:
        return False
    density = request.total / max(sizes[-1], 1)
    if behind := layout.blocks[last.end :]:
        is_text = last.end > layout.messages and all(each.kind == "text" for each in behind)
        unmarked = density * (sizes[-1] - sizes[last.end])
        if not is_text or billed.uncached <= LOST_TOKENS + DENSEST * unmarked:
            return False
    cached = billed.read + billed.write
    return any(isclose(density * sizes[m.end], cached, rel_tol=ESTIMATE_ERROR) for m in earlier)
