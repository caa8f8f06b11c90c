"""A cache that needs no markers and promises nothing: earlier GPT, Gemini, DeepSeek and others.

It is replayed at its best. How often it falls short is taken from the log afterwards.
"""

from heapq import heappop, heappush

from coldspot.cache.request import Request
from coldspot.compare.align import common_head
from coldspot.model.calls import Usage

_OPENING = 256


class AutomaticCache:
    """Every prefix is an entry, so it keeps requests, and finds the few that may share most."""

    def __init__(self, patient: bool = False) -> None:
        self._patient = patient
        self._requests: dict[int, Request] = {}
        self._latest: dict[int, Request] = {}
        self._unready: list[tuple[float, int, list[int]]] = []

    def serve(self, request: Request) -> Usage:
        now = float("inf") if self._patient else request.seen
        while self._unready and self._unready[0][0] <= now:
            _, number, keys = heappop(self._unready)
            self._latest.update(dict.fromkeys(keys, self._requests[number]))
        keys = _keys(request)
        others = {self._requests.get(-1 if request.previous is None else request.previous)}
        others.update(map(self._latest.get, keys))
        self._requests[request.number] = request
        heappush(self._unready, (request.ready, request.number, keys))

        rules = request.rules
        shared = max(
            (
                shared_tokens(other, request)
                for other in others
                if other and other.ready <= now and request.time - other.time <= rules.short.seconds
            ),
            default=0,
        )
        read = shared - shared % rules.step if shared >= request.minimum else 0
        return Usage(request.total - read, read)


def shared_tokens(earlier: Request, request: Request) -> int:
    """The tokens up to the first character that differs."""
    old, new = earlier.blocks, request.blocks
    end = common_head(old, new)
    if end == len(old):
        return min(earlier.tokens(end), request.total)
    inside = 0
    if end < len(new) and new[end].size:
        inside = min(common_head(old[end].text, new[end].text), new[end].size)
    return request.tokens(end, inside)


def _keys(request: Request) -> list[int]:
    """The prompt's start at three depths: into the system prompt, and into the first messages."""
    blocks = request.blocks
    depths = request.system + 1, request.messages + 1, request.messages + 2
    return [
        hash((blocks[:depth], opening))
        for depth in depths
        if depth <= len(blocks)
        for opening in ("", *(block.text[:_OPENING] for block in blocks[depth : depth + 1]))
    ]
