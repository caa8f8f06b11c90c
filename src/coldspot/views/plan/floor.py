"""The least that any markers could cost, with perfect foresight.

Each stretch of the tree of prefixes is priced apart, at its best. No limit on markers or lookback
applies, so no real placement costs less.
"""

from collections.abc import Sequence
from math import inf

from coldspot.caches.request import Request
from coldspot.link.align import common_head
from coldspot.link.columns import Flags
from coldspot.remedies.replayer import is_opaque
from coldspot.remedies.traffic import Traffic


def floor(traffic: Traffic, counted: Flags) -> float:
    """How much less than they did the counted calls of one app could have cost."""
    requests, gain = [], 0.0
    for request in traffic.requests:
        step = request.step
        if counted[step.row] and not is_opaque(step) and step.rules.uses_markers:
            requests.append(request)
            rates = traffic.rates[step.row]
            gain += rates.input_cost(traffic.usages[step.row]) - request.total * rates.input

    branches = [(0, 0, [request for request in requests if request.total >= request.minimum])]
    while branches:
        start, below, users = branches.pop()
        if len(users) < 2:
            continue
        shortest = min(users, key=lambda request: len(request.layout.blocks))
        rest = shortest.layout.blocks[start:]
        end = start + min(common_head(rest, request.layout.blocks, 0, start) for request in users)
        tokens = max(below, shortest.tokens(end))
        gain += (tokens - below) * _gain_per_token(traffic, users)
        onward: dict[object, list[Request]] = {}
        for request in users:
            if len(request.layout.blocks) > end:
                onward.setdefault(request.layout.blocks[end], []).append(request)
        branches += [(end, tokens, own) for own in onward.values()]
    return gain


def _gain_per_token(traffic: Traffic, users: Sequence[Request]) -> float:
    """Over plain input: a dynamic programme on the entry, which is none, short or long."""
    none, short, long = 0.0, inf, inf
    used, ready = -inf, inf
    for request in users:
        rates, rules, best = (
            traffic.rates[request.step.row],
            request.step.rules,
            min(none, short, long),
        )
        if request.time - used > rules.short.seconds:
            short = inf
        if request.time - used > rules.lifetime(long=True).seconds:
            long = ready = inf
        hit = rates.read - rates.input if ready <= request.seen else 0.0
        none = best
        short = min(short + hit, best + rates.write - rates.input)
        long = min(long + hit, best + rates.write_long - rates.input) if rules.long else inf
        used, ready = request.time, min(ready, request.ready)
    return -min(none, short, long)
