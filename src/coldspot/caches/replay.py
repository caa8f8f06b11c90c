"""Run requests through empty caches: first as they were sent, then as a fix would change them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from coldspot.caches import Caches
from coldspot.caches.automatic import is_misjudged
from coldspot.caches.request import Request, block_keys, prefix_sizes
from coldspot.caches.sizing import NEAR
from coldspot.link.steps import Step, body_of
from coldspot.model.calls import Usage
from coldspot.providers import Rules

ENOUGH_INTACT = 5
"""Calls on an intact prefix from which the log's own hit rate beats the default."""
MARGIN = 0.05
"""Seconds by which a call that waits for an entry comes after it."""


class WholeReplay:
    """Every body of a log as it was sent, knowing every size that the log shows."""

    def __init__(self, steps: Sequence[Step]) -> None:
        """The steps have bodies, and are earliest first."""
        self.requests = _observe(steps)
        self.usages = dict(zip(steps, replay(self.requests.values()), strict=True))
        self.reliability = _reliability(self.usages)
        """The share of intact prefixes' tokens that each model's cache served."""
        for step, usage in self.usages.items():
            step.agrees = _agrees(self.requests[step], usage)


def _reliability(replayed: Mapping[Step, Usage]) -> dict[Rules, float]:
    intact: dict[Rules, list[tuple[int, int]]] = defaultdict(list)
    for step, due in replayed.items():
        billed = body_of(step).usage
        if due.read and billed and billed.cache_known:
            read = due.read if is_misjudged(step, due.read, billed) else billed.read
            intact[step.rules].append((min(read, due.read), due.read))
    return {
        rules: sum(read for read, _ in pairs) / sum(due for _, due in pairs)
        for rules, pairs in intact.items()
        if len(pairs) >= ENOUGH_INTACT
    }


def _observe(steps: Sequence[Step]) -> dict[Step, Request]:
    """Size each step in tokens, predict its usage, and then learn from what it was billed."""
    caches, maker = Caches(), RequestMaker()
    for step in steps:
        request = maker.make(step)
        step.predicted = caches.of(request).observe(request, body_of(step).usage)
    for request in maker.requests.values():
        caches.of(request).review(request)
    return maker.requests


def replay(requests: Iterable[Request]) -> list[Usage]:
    caches = Caches()
    return [caches.of(request).serve(request) for request in requests]


def replay_patiently(requests: Iterable[Request]) -> tuple[list[Usage], list[float]]:
    """Each request waits for an entry that is being written. Also gives how long each waited."""
    caches, usages, delays = Caches(), [], []
    for request in requests:
        cache = caches.of(request)
        if delay := cache.wait(request):
            delay += MARGIN + request.seen - request.time
            time = request.time + delay
            request = replace(request, time=time, seen=time, ready=request.ready + delay)
        usages.append(cache.serve(request))
        delays.append(delay)
    return usages, delays


def _agrees(request: Request, replayed: Usage) -> bool | None:
    """Whether the prediction for a call matches the provider's figures. None if they can't tell."""
    step = request.step
    billed, predicted = body_of(step).usage, step.predicted
    if not (billed and predicted and billed.cache_known):
        return None
    if billed.read and body_of(step).closest is None:
        return None  # What was cached before the log began, no replay can know.
    if "cached_content" in request.layout.settings:
        return None  # It reads text that its body does not hold.
    doubt = request.tolerance(billed.read)
    if request.markers and replayed.read == billed.read:
        doubt = max(doubt, round(NEAR * billed.read))  # The entry's size was a guess.
    return abs(predicted.read - billed.read) <= doubt


class RequestMaker:
    def __init__(self) -> None:
        self.requests: dict[Step, Request] = {}
        self._clock = 0.0
        self._logged: dict[Rules, tuple[int, int]] = {}
        """The size and the tokens of all prompts with usage, for their ratio."""

    def make(self, step: Step) -> Request:
        layout, rules = body_of(step).layout, step.rules
        sizes = prefix_sizes(layout, body_of(step).usage)
        total = self._total(step, sizes[-1])
        if step.time is None:
            ready, seen = -inf, inf
        else:
            first_byte = step.call.first_byte
            self._clock = seen = step.time
            ready = step.time + (rules.first_byte if first_byte is None else first_byte)
        request = self.requests[step] = Request(
            step=step,
            layout=layout,
            keys=block_keys(layout.blocks),
            sizes=sizes,
            markers=layout.markers,
            anchors=((0, 0), (len(layout.blocks), total)),
            total=total,
            minimum=rules.minimum,
            looks_back=not rules.implicit or layout.prompt.automatic is not False,
            time=self._clock,
            ready=ready,
            seen=max(seen, self._reply_time(step)),
        )
        return request

    def _total(self, step: Step, size: int) -> int:
        logged_size, logged_tokens = self._logged.get(step.rules, (0, 0))
        if usage := body_of(step).usage:
            self._logged[step.rules] = logged_size + size, logged_tokens + usage.input
            return usage.input
        if logged_size:
            return round(size * logged_tokens / logged_size)
        return round(size / step.rules.chars_per_token)

    def _reply_time(self, step: Step) -> float:
        """A request that holds the reply to an earlier one cannot have come before that reply."""
        body = body_of(step)
        if not (body.continues and body.closest):
            return -inf
        before, layout = self.requests[body.closest], body.layout
        holds_reply = len(before.layout.blocks) <= layout.last_reply() < len(layout.blocks)
        return max(before.ready, before.seen) if body.edits or holds_reply else -inf
