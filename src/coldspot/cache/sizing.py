"""Size each call in tokens, predict its usage, and then learn from what it was billed.

There is no tokenizer. A logged total is spread over the blocks by size, and every logged read or
write is the size of that prefix from then on, unless a later read shows it to be smaller.
"""

from collections.abc import Iterable, Sequence
from math import inf, isclose

from coldspot.cache.automatic import AutomaticCache
from coldspot.cache.markers import Hit, MarkerCache, split
from coldspot.cache.request import Mark, Request, Stop, prefix_sizes
from coldspot.compare.edits import last_reply
from coldspot.compare.rendering import Rendered, markable
from coldspot.model.calls import Usage
from coldspot.providers import Rules
from coldspot.threads import Link

_ESTIMATE_ERROR = 0.4
"""How far a size spread by characters may be from the true one."""
NEAR = 0.1
"""Within this, an estimate and a logged read are taken for one entry."""


class Sizer:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.predicted: list[Usage] = []
        self.ignored: set[int] = set()
        """Calls whose markers were well above the minimum and yet had no effect."""
        self._markers, self._automatic = MarkerCache(), AutomaticCache()
        self._known: dict[int, int] = {}
        self._guessed: set[int] = set()
        """Prefixes sized by a read alone. It may have been of a longer one that the log lacks."""
        self._seen: dict[Rules, tuple[int, int]] = {}
        """The sizes and the tokens of all logged prompts, for their ratio."""
        self._minimum: dict[Rules, int] = {}
        self._trailing = 0
        """Hidden tokens after a marker on the last block, as last seen."""

    def add(self, prompt: Rendered, link: Link) -> None:
        request = self._request(prompt, link)
        self.requests.append(request)
        if request.rules.cache == "markers":
            self._serve(request, prompt)
        elif request.rules.cache == "automatic":
            self.predicted.append(self._automatic.serve(request))
        else:
            self.predicted.append(Usage(request.total))

    def finish(self) -> None:
        """Let every call profit from the sizes that later calls showed."""
        for request in self.requests:
            if len(request.marks) > 1:
                self._anchor(request, request.anchors[1:-1])

    def _serve(self, request: Request, prompt: Rendered) -> None:
        cache, observed = self._markers, prompt.usage
        hit = cache.find(request, self._mark(request, request.marks))
        self._anchor(request, [(hit.end, hit.entry.tokens)] if hit else [], not observed)
        self.predicted.append(split(request, hit, request.stops))
        if observed and observed.cache_known:
            hit = self._learn(request, observed, hit)
        cache.store(request, hit, request.stops)
        summed = None if observed else prompt.call.usage
        if summed and summed.write and request.stops:
            # A server tool's passes write on behind the marker, and the next call reads that.
            entry = cache.put(request, request.stops[-1], request.ready)
            entry.tokens = summed.write + (hit.entry.tokens if hit else 0)

    def _mark(self, request: Request, marks: tuple[Mark, ...]) -> Sequence[Stop]:
        """Their tokens are for `_anchor` to find."""
        request.marks = marks
        request.stops = [Stop(mark.end, mark.long, request.key(mark), 0) for mark in marks]
        return request.stops

    def _request(self, prompt: Rendered, link: Link) -> Request:
        call, rules, blocks = prompt.call, prompt.rules, prompt.blocks
        sizes = prefix_sizes(blocks)
        size, tokens = self._seen.get(rules, (0, 0))
        if observed := prompt.usage:
            total = observed.input
            self._seen[rules] = size + sizes[-1], tokens + total
        else:
            total = round(sizes[-1] * (tokens / size if size else 1 / rules.chars_per_token))

        if call.time is None:
            time, ready = self.requests[-1].time if self.requests else 0.0, -inf
        else:
            wait = rules.first_byte if call.first_byte is None else call.first_byte
            time, ready = call.time, call.time + wait
        seen = inf if call.time is None else time
        if link.continues and link.previous is not None:
            before = self.requests[link.previous]
            if link.edits or len(before.blocks) <= last_reply(prompt) < len(blocks):
                seen = max(seen, before.ready, before.seen)
        assert call.prompt
        return Request(
            number=len(self.requests),
            rules=rules,
            blocks=blocks,
            system=prompt.system,
            messages=prompt.messages,
            sizes=sizes,
            marks=tuple(Mark(*marker) for marker in prompt.markers),
            anchors=((0, 0), (len(blocks), total)),
            total=total,
            minimum=self._minimum.get(rules, rules.minimum),
            looks_back=not rules.implicit or call.prompt.automatic is not False,
            time=time,
            ready=ready,
            seen=seen,
            previous=link.previous,
        )

    def _anchor(
        self, request: Request, more: Iterable[tuple[int, int]], estimated: bool = False
    ) -> None:
        points = dict(more)
        for stop in request.stops:
            if (tokens := self._known.get(stop.key)) is not None:
                points[stop.end] = tokens
        whole, sizes = len(request.blocks), request.sizes
        if estimated and points:
            rest = (sizes[-1] - sizes[max(points)]) * request.total // max(sizes[-1], 1)
            request.total = points[max(points)] + rest + self._trailing
        points.setdefault(whole, max([request.total - self._trailing, *points.values()]))
        anchors, below, total = [(0, 0)], 0, request.total
        for end, tokens in sorted(points.items()):
            if tokens >= below:
                below = tokens if tokens < total else total
                anchors.append((end, below))
        request.anchors = tuple(anchors)
        for stop in request.stops:
            stop.tokens = request.cacheable(request.tokens(stop.end))

    def _learn(self, request: Request, observed: Usage, hit: Hit | None) -> Hit | None:
        """Take the provider's word for what was marked, how large it is, and what was warm."""
        cached = observed.read + observed.write
        if not cached:
            self._learn_nothing_cached(request)
            return None
        if (marks := _as_billed(request, observed)) is not request.marks:
            self._mark(request, marks)
        if not marks:
            return None
        if cached < request.minimum:
            request.minimum = self._minimum[request.rules] = cached
        last = request.stops[-1]
        self._known[last.key] = cached
        self._guessed.discard(last.key)
        if last.end == len(request.blocks):
            self._trailing = min(observed.uncached, request.tolerance(0))
        if 0 < observed.write_long < observed.write and not last.long:
            for stop in [stop for stop in request.stops if stop.long][-1:]:
                self._known[stop.key] = observed.read + observed.write_long

        end = self._place_of_read(request, observed, hit)
        key = request.key(Mark(end))
        if not (end and self._may_be(key, observed.read)):
            self._anchor(request, [])
            return None
        if key not in self._known:
            self._guessed.add(key)
        self._known[key] = observed.read
        entry = self._markers.put(request, Stop(end, last.long, key, observed.read), -inf)
        entry.tokens = observed.read
        self._anchor(request, [(end, observed.read)])
        return Hit(end, entry)

    def _learn_nothing_cached(self, request: Request) -> None:
        if request.marks and (tokens := request.tokens(request.marks[-1].end)) >= request.minimum:
            exact = request.marks[-1].end == len(request.blocks)
            doubt = request.tolerance(tokens) if exact else tokens * _ESTIMATE_ERROR
            if tokens - doubt < request.minimum:
                self._known[request.stops[-1].key] = request.minimum - 1
                self._anchor(request, [])
            else:
                self.ignored.add(request.number)
                self._mark(request, ())

    def _place_of_read(self, request: Request, observed: Usage, hit: Hit | None) -> int:
        if not (observed.read and observed.write):
            return request.marks[-1].end if observed.read else 0
        if hit and hit.entry.tokens == observed.read:
            return hit.end
        self._anchor(request, [])
        ends = [mark.end for mark in request.marks[:-1]] + ([hit.end] if hit else [])
        possible = [end for end in ends if self._may_be(request.key(Mark(end)), observed.read)]
        # The provider takes the longest live entry, so that one gets the benefit of the doubt.
        if hit and hit.end in possible and isclose(hit.entry.tokens, observed.read, rel_tol=NEAR):
            return hit.end
        end = min(possible, key=lambda end: abs(request.tokens(end) - observed.read), default=0)
        if abs(request.tokens(end) - observed.read) <= observed.read * _ESTIMATE_ERROR:
            return end
        return min(request.nearest(observed.read), request.marks[-1].end - 1)

    def _may_be(self, key: int, tokens: int) -> bool:
        known = self._known.get(key, tokens)
        return known == tokens or (known > tokens and key in self._guessed)


def _as_billed(request: Request, observed: Usage) -> tuple[Mark, ...]:
    """The markers that reached the provider: a gateway may add some, or change their lifetime."""
    marks = request.marks
    unmarked = request.total - request.tokens(marks[-1].end) if marks else inf
    if unmarked > 10 * observed.uncached + request.minimum:
        end = request.nearest(observed.read + observed.write)
        end = markable(request.blocks, end, request.rules)
        if end > (marks[-1].end if marks else 0):
            marks = (*marks, Mark(end, observed.write_long > 0))
    if observed.write and marks:
        all_long = observed.write_long == observed.write
        if (all_long and not any(m.long for m in marks)) or (
            marks[-1].long and not observed.write_long
        ):
            marks = tuple(Mark(mark.end, all_long) for mark in marks)
    return marks
