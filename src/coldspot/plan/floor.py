"""The least that any markers could cost, with perfect foresight.

Each stretch of the tree of prefixes is priced apart, at its best. No limit on markers or lookback
applies, so no real placement costs less.
"""

from collections.abc import Sequence
from itertools import compress
from math import inf

from coldspot.cache.request import Request
from coldspot.cache.traffic import Traffic
from coldspot.compare.align import common_head


def floor(traffic: Traffic, numbers: Sequence[int], counted: Sequence[bool]) -> float:
    """How much less than they did the counted calls of this family could have cost."""
    requests = [
        request
        for number in compress(numbers, counted)
        if number not in traffic.opaque and (request := traffic.requests[number]).rules.max_markers
    ]
    gain = 0.0
    for request in requests:
        rates = traffic.rates[request.number]
        gain += rates.input_cost(traffic.billed[request.number]) - request.total * rates.input

    branches = [(0, 0, [request for request in requests if request.total >= request.minimum])]
    while branches:
        start, below, users = branches.pop()
        if len(users) < 2:
            continue
        shortest = min(users, key=lambda request: len(request.blocks))
        rest = shortest.blocks[start:]
        end = start + min(common_head(rest, request.blocks, 0, start) for request in users)
        tokens = max(below, shortest.tokens(end))
        gain += (tokens - below) * _gain_per_token(users, traffic)
        onward: dict[object, list[Request]] = {}
        for request in users:
            if len(request.blocks) > end:
                onward.setdefault(request.blocks[end], []).append(request)
        branches += [(end, tokens, own) for own in onward.values()]
    return gain


def _gain_per_token(users: Sequence[Request], traffic: Traffic) -> float:
    """Over plain input: a dynamic programme on the entry, which is none, short or long."""
    none, short, long = 0.0, inf, inf
    used, ready = -inf, inf
    for request in users:
        rates, rules, best = traffic.rates[request.number], request.rules, min(none, short, long)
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
