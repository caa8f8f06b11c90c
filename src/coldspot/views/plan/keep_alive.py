"""Requests with no output that renew a short-lived entry through a pause."""

from collections.abc import Iterator
from itertools import compress
from math import ceil, inf

from coldspot.caches.request import Request
from coldspot.fixes.markers import SetLifetime
from coldspot.link.align import common_head
from coldspot.views.plan.policies import BEST, Options

MOST_PINGS = 24
MARGIN = 30
"""Seconds by which a ping comes before the entry would expire."""


class KeepAlive:
    """The rule: ping at most so many times after every call, the last of a conversation too."""

    def __init__(self) -> None:
        self._extra = [0.0] * (MOST_PINGS + 1)
        """What the bill would grow by, for each such number."""
        self._interval = 0.0
        self._fields = ""

    def add(self, options: Options) -> None:
        trial = options.trial
        kept = tuple(fix for fix in options.fixes[BEST] if not isinstance(fix, SetLifetime))
        short = [fixes for policy, fixes in options.fixes.items() if policy.lifetime == "short"]
        fixes = min([(*kept, SetLifetime("short")), *short], key=lambda f: trial.bill(f).total)
        requests = list(compress(trial.requests(fixes), options.counted))
        usages = dict(zip(trial.steps, trial.bill(fixes).usages, strict=True))
        following = {request.step.previous: request for request in reversed(requests)}

        self._extra = [extra + options.extra(fixes) for extra in self._extra]
        for request in requests:
            step, after = request.step, following.get(request.step)
            if step.rules.keep_alive and request.markers and (after or step.previous):
                self._ping(request, after, usages[after.step].read if after else 0)

    def _ping(self, request: Request, after: Request | None, read_after: int) -> None:
        rules, prices = request.step.rules, request.step.prices
        self._interval, self._fields = rules.short.seconds - MARGIN, rules.ping
        end, pause = request.markers[-1].end, after.time - request.time if after else inf
        cached = request.tokens(end)
        if pause <= self._interval or cached < request.minimum:
            return
        ping = cached * prices.read + (request.total - cached) * prices.input
        saved = 0.0
        repeats = after and common_head(request.layout.blocks, after.layout.blocks) >= end
        if repeats and pause > rules.short.seconds:
            saved = max(0, cached - read_after) * (prices.write - prices.read)
        needed = ceil(min(pause / self._interval, MOST_PINGS + 2)) - 1
        for pings in range(MOST_PINGS + 1):
            self._extra[pings] += pings * ping if pings < needed else needed * ping - saved

    def advice(self, current: float | None, best: float) -> Iterator[str]:
        """`best` is what the best policy adds to the bill."""
        extra, pings = min((extra, pings) for pings, extra in enumerate(self._extra))
        if pings and current is not None:
            verdict = "less" if extra < best else "no less"
            times = "once" if pings == 1 else f"up to {pings} times"
            yield (
                f"Keep-alive would cost ${current + extra:,.2f}, {verdict} than the best policy: "
                f"use the short lifetime, and in a pause repeat the last request every "
                f"{self._interval:g} seconds, {times}, with {self._fields[1:-1]} and no stream."
            )
