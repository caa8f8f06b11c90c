"""Run requests through empty caches: first as they were sent, then as a fix would change them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from coldspot.caches import Caches
from coldspot.caches.automatic import is_misjudged
from coldspot.caches.hit_rates import Intact
from coldspot.caches.rendering import learn_renderings
from coldspot.caches.request import Request, block_keys, prefix_sizes
from coldspot.caches.sizing import NEAR
from coldspot.link.steps import Step, body_of
from coldspot.link.tallies import Tally
from coldspot.model.calls import Usage
from coldspot.providers import Rules

WAIT_MARGIN = 0.05
"""Seconds by which a call that waits for an entry comes after it."""


class AsSent:
    """Every body of a log replayed as it was sent, knowing every size that the log shows."""

    def __init__(self, steps: Sequence[Step]) -> None:
        """The steps have bodies, and are earliest first."""
        caches, maker = Caches(), RequestMaker()
        self.requests = maker.requests
        self.predicted: dict[Step, Usage] = {}
        """What was expected of each call, before its own usage was looked at."""
        for step in steps:
            maker.make(step)
        for request, rendering in learn_renderings(self.requests):
            request.rendering = rendering
        for step, request in self.requests.items():
            self.predicted[step] = caches.of(request).observe(request, body_of(step).usage)
        for request in self.requests.values():
            caches.of(request).review(request)
        self.usages = dict(zip(steps, replay(self.requests.values()), strict=True))
        self.agrees = {
            step: verdict for step in steps if (verdict := self._agrees(step)) is not None
        }
        """Whether the provider's figures bear the prediction out, where they can tell."""
        self.intact = _intact(self.usages)
        writers = ((each.writer, step) for step, each in self.requests.items())
        self.read_by_others = Counter(w.app for w, step in writers if w and w.app is not step.app)
        """For each app, the calls of other apps that read an entry which it wrote."""
        self.shortened = {s for s, each in self.requests.items() if each.gateway.long is False}
        """The calls that asked for the long lifetime, and whose writes got the short one."""

    def _agrees(self, step: Step) -> bool | None:
        request, billed = self.requests[step], body_of(step).usage
        if not (billed and billed.cache_known):
            return None
        if billed.read and body_of(step).closest is None:
            return None  # What was cached before the log began, no replay can know.
        if "cached_content" in request.layout.settings:
            return None  # It reads text that its body does not hold.
        doubt = request.tolerance(billed.read)
        if request.rendering:  # Its cache has taken any read that fits the estimate for true.
            is_idle = not step.previous or step.pause > step.rules.short.seconds
            if is_idle and billed.read > self.usages[step].read + doubt:
                return None  # An idle slot may hold more than the replay counts on.
            return abs(self.usages[step].read - billed.read) <= doubt
        if request.markers and self.usages[step].read == billed.read:
            doubt = max(doubt, round(NEAR * billed.read))  # The entry's size was a guess.
        return abs(self.predicted[step].read - billed.read) <= doubt


def _intact(replayed: Mapping[Step, Usage]) -> Intact:
    """In tokens."""
    intact: dict[Rules, Tally] = defaultdict(Tally)
    for step, due in replayed.items():
        billed = body_of(step).usage
        if step.is_neighbour:
            continue
        if step.rules.self_hosted and not step.previous:
            continue  # It may have opened an empty slot, which says nothing of other calls.
        if due.read and billed and billed.cache_known and step.rules.best_effort:
            read = due.read if is_misjudged(step, due.read, billed) else billed.read
            intact[step.rules].update(calls=1, due=due.read, read=min(read, due.read))
    return dict(intact)


def replay(requests: Iterable[Request]) -> list[Usage]:
    caches = Caches()
    return [caches.of(request).serve(request) for request in requests]


def replay_patiently(requests: Iterable[Request]) -> tuple[list[Usage], list[float]]:
    """Each request waits for an entry that is being written. Also gives how long each waited."""
    caches, usages, delays = Caches(), [], []
    for request in requests:
        cache = caches.of(request)
        if delay := cache.wait(request):
            delay += WAIT_MARGIN + request.seen - request.time
            time = request.time + delay
            request = replace(request, time=time, seen=time, ready=request.ready + delay)
        usages.append(cache.serve(request))
        delays.append(delay)
    return usages, delays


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
