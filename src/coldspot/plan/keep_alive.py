"""Requests with no output that renew a short-lived entry through a pause."""

from collections.abc import Iterator, Sequence
from itertools import compress
from math import ceil, inf

from coldspot.compare.align import common_head
from coldspot.plan.policies import Options

_MOST_PINGS = 24
_MARGIN = 30
"""Seconds by which a renewal comes before the entry would expire."""


class KeepAlive:
    """The rule: renew at most so many times after every call, the last of a conversation too."""

    def __init__(self) -> None:
        self._extra = [0.0] * (_MOST_PINGS + 1)
        """What the bill would grow by, for each such number."""
        self._interval = 0.0

    def add(self, options: Options, counted: Sequence[bool]) -> None:
        traffic, trial = options.traffic, options.trial
        short = [on for on in options.tried if ("lifetime", "short") in on]
        on = min(short, key=lambda on: trial.bill(on).total)
        requests = {r.number: r for r in compress(trial.requests(on), counted)}
        usages = dict(zip(trial.numbers, trial.bill(on).usages, strict=True))
        following = {
            traffic.links[number].previous: request
            for number, request in reversed(requests.items())
            if traffic.links[number].conversation != number
        }
        extra = [options.extra_of(on, counted)] * len(self._extra)
        for number, request in requests.items():
            rules, rates, after = request.rules, traffic.rates[number], following.get(number)
            chats = after or traffic.links[number].conversation != number
            if not (rules.keep_alive and request.marks and chats):
                continue
            self._interval = rules.short.seconds - _MARGIN
            end, pause = request.marks[-1].end, after.time - request.time if after else inf
            if pause <= self._interval or (cached := request.tokens(end)) < request.minimum:
                continue
            ping = cached * rates.read + (request.total - cached) * rates.input
            saved = 0.0
            if (
                after
                and pause > rules.short.seconds
                and common_head(request.blocks, after.blocks) >= end
            ):
                unread = cached - usages[after.number].read
                saved = max(0, unread) * (rates.write - rates.read)
            needed = ceil(min(pause / self._interval, _MOST_PINGS + 2)) - 1
            for pings in range(len(extra)):
                extra[pings] += min(pings, needed) * ping - saved * (pings >= needed)
        self._extra = [a + b for a, b in zip(self._extra, extra, strict=True)]

    def advice(self, current: float | None, best: float) -> Iterator[str]:
        """`best` is what the best policy adds to the bill."""
        extra, pings = min((extra, pings) for pings, extra in enumerate(self._extra))
        if pings and current is not None:
            verdict = "less" if extra < best else "no less"
            times = "once" if pings == 1 else f"up to {pings} times"
            yield (
                f"Keep-alive would cost ${current + extra:,.2f}, {verdict} than the best policy: "
                f"use the short lifetime, and in a pause repeat the last request every "
                f'{self._interval:g} seconds, {times}, with "max_tokens": 0 and no stream.'
            )
