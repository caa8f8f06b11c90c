"""A cache that needs no markers and promises nothing: earlier GPT, Gemini, DeepSeek and others.

It is replayed at its best. How often it falls short is taken from the log afterwards.
"""

from collections import deque
from collections.abc import Hashable

from coldspot.caches.protocol import Record
from coldspot.caches.request import Request
from coldspot.caches.sizing import NEAR
from coldspot.link.steps import Step, body_of
from coldspot.model.calls import Usage
from coldspot.providers.rules import Lifetime

_OPENING = 256
"""Bounds the work: earlier requests are looked up by so many characters of a block."""


class AutomaticCache:
    """Every prefix is an entry, so it keeps requests, and finds the few that may share most."""

    def __init__(self) -> None:
        self._by_step: dict[Step | None, Request] = {}
        self._by_start: dict[Hashable, deque[Request]] = {}
        """The latest request with this start that can be read, and those that came after it."""

    def serve(self, request: Request) -> Usage:
        starts = _starts(request)
        shared = (self._shared(request, other) for other in self._ready(request, starts))
        read = _read(request, max(shared, default=0))
        self._by_step[request.step] = request
        for start in starts:
            self._by_start.setdefault(start, deque()).append(request)
        return Usage(request.total - read, read)

    def observe(self, request: Request, billed: Usage | None) -> Usage:
        return self.serve(request)

    def review(self, request: Request) -> None:
        pass

    def wait(self, request: Request) -> float:
        others = self._live(request, _starts(request))
        reads = [(_read(request, self._shared(request, other)), other.ready) for other in others]
        now = max((read for read, ready in reads if ready <= request.seen), default=0)
        later = [ready for read, ready in reads if read >= now + max(request.minimum, 1)]
        return min(later) - request.seen if later else 0.0

    def held(self, request: Request) -> int:
        return request.total

    def lifetime(self, request: Request) -> Lifetime:
        return request.layout.lifetime

    def anchored(self, request: Request, replayed: Usage, record: Record) -> Usage:
        billed, expected = record.billed, record.replayed.read
        if (
            is_misjudged(request.step, expected, billed)
            and replayed.read > 2 * expected - billed.read
        ):
            expected = billed.read
        gain = max(0, replayed.read - max(expected, billed.read))
        is_no_worse = replayed.read >= expected and record.keeps_prefix
        kept = billed.read if is_no_worse else min(billed.read, replayed.read)
        read = min(kept + round(gain * record.reliability), request.total)
        return Usage(request.total - read, read, output=billed.output)

    def _shared(self, request: Request, earlier: Request) -> int:
        return request.shared_tokens(earlier)

    def _ready(self, request: Request, starts: list[Hashable] | None = None) -> list[Request]:
        live = self._live(request, starts or _starts(request))
        return [other for other in live if other.ready <= request.seen]

    def _live(self, request: Request, starts: list[Hashable]) -> list[Request]:
        others = {self._by_step.get(body_of(request.step).closest)}
        for start in starts:
            if queue := self._by_start.get(start):
                while len(queue) > 1 and queue[1].ready <= request.time:
                    queue.popleft()
                others.add(queue[0])
        return [
            other
            for other in others
            if other and request.time - other.time <= other.layout.lifetime.seconds
        ]


def is_misjudged(step: Step, due: int, billed: Usage) -> bool:
    """Whether a call hit, and only the tokens before its first edit were estimated too high."""
    return bool(body_of(step).edits) and (1 - NEAR) * due <= billed.read < due


def _read(request: Request, shared: int) -> int:
    return shared - shared % request.layout.rules.step if shared >= request.minimum else 0


def _starts(request: Request) -> list[Hashable]:
    """The prompt's start at three depths: into the system prompt, and into the first messages."""
    layout, starts = request.layout, list[Hashable]()
    for depth in (layout.system + 1, layout.messages + 1, layout.messages + 2):
        if depth <= len(layout.blocks):
            key = request.key(depth)
            starts.append(key)
            starts += [(key, each.text[:_OPENING]) for each in layout.blocks[depth : depth + 1]]
    return starts
