"""The least that any markers could cost, with perfect foresight.

Each stretch of an app's tree of prefixes is priced apart, at its best. No limit on markers or
lookback applies, so no real placement costs less. The tree is made of hashes, in one pass over the
whole log, so a prefix that several batches share is written once.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from coldspot.caches.request import Request
from coldspot.link.align import common_head
from coldspot.model.calls import KEY_BYTES
from coldspot.model.columns import Flags
from coldspot.providers import Rates
from coldspot.remedies.replayer import is_opaque
from coldspot.remedies.traffic import Traffic

SWEEP_SECONDS = 1_800
"""Of the log's time. So often, the prefixes that no entry can still hold leave the tree."""


class PrefixUse(NamedTuple):
    """One call, as the floor needs it."""

    keys: bytes
    """Of each block. None of a prompt that is too short to cache."""
    tokens: Sequence[int]
    """In each prefix, from the empty one on."""
    time: float
    seen: float
    ready: float
    lifetimes: tuple[float, float]
    premiums: tuple[float, float, float]
    """Over plain input, for each token: of a read, of a short write and of a long one."""
    paid: float
    """What its input cost over plain input, as it was sent."""


def prefix_uses(traffic: Traffic, counted: Flags) -> Iterator[tuple[Request, PrefixUse]]:
    """Of the counted calls whose bill markers can change."""
    for request in traffic.requests:
        step = request.step
        if counted[step.row] and not is_opaque(step) and step.rules.uses_markers:
            rates = traffic.rates.at(step.row)
            paid = rates.input_cost(traffic.usage(step)) - request.total * rates.input
            yield request, _use(request, rates, paid)


def _use(request: Request, rates: Rates, paid: float) -> PrefixUse:
    rules = request.step.rules
    keys = request.keys if request.total >= request.minimum else b""
    long = rates.write_long if rules.long else inf
    return PrefixUse(
        keys=keys,
        tokens=array("q", map(request.tokens, range(len(keys) // KEY_BYTES + 1))),
        time=request.time,
        seen=request.seen,
        ready=request.ready,
        lifetimes=(rules.short.seconds, rules.lifetime(long=True).seconds),
        premiums=(rates.read - rates.input, rates.write - rates.input, long - rates.input),
        paid=paid,
    )


class Stretch(Struct, gc=False):
    """Blocks that the same calls have used, with a dynamic programme on their entry."""

    keys: bytes
    tokens: int
    onward: "dict[bytes, Stretch]"
    """The stretches that follow it, by their first key."""
    used: float = -inf
    expires: float = -inf
    ready: float = inf
    # The least that a token has cost over plain input, if it now has no entry, or one of these:
    none: float = 0.0
    short: float = inf
    long: float = inf

    @property
    def least(self) -> float:
        return min(self.none, self.short, self.long)

    def serve(self, use: PrefixUse) -> None:
        least, (read, write, write_long) = self.least, use.premiums
        if use.time - self.used > use.lifetimes[0]:
            self.short = inf
        if use.time - self.used > use.lifetimes[1]:
            self.long = self.ready = inf
        hit = read if self.ready <= use.seen else 0.0
        self.none = least
        self.short = min(self.short + hit, least + write)
        self.long = min(self.long + hit, least + write_long)
        self.used, self.expires = use.time, max(self.expires, use.time + use.lifetimes[1])
        self.ready = min(self.ready, use.ready)

    def split(self, size: int, tokens: int) -> None:
        """Keep so many bytes of its keys and so many tokens. The rest follows it."""
        tokens = min(max(tokens, 0), self.tokens)
        rest = replace(self, keys=self.keys[size:], tokens=self.tokens - tokens)
        self.keys, self.tokens = self.keys[:size], tokens
        self.onward = {rest.keys[:KEY_BYTES]: rest}


def floor(uses: Iterable[tuple[int, PrefixUse]]) -> dict[int, float]:
    """For each app, how much less its calls could have cost. They come earliest first."""
    trees: dict[int, dict[bytes, Stretch]] = defaultdict(dict)
    gains: dict[int, float] = defaultdict(float)

    def sweep(time: float) -> None:
        for app, tree in trees.items():
            gains[app] -= sum(each.tokens * each.least for each in _take_expired(tree, time))

    swept = -inf
    for app, use in uses:
        if use.time > swept + SWEEP_SECONDS:
            sweep(swept := use.time)
        gains[app] += use.paid
        for stretch in _path(trees[app], use):
            stretch.serve(use)
    sweep(inf)
    return gains


def _path(onward: dict[bytes, Stretch], use: PrefixUse) -> Iterator[Stretch]:
    """The stretches that make up the prompt. The tree gets those that it lacks."""
    start = below = 0
    while start < len(use.keys):
        first = use.keys[start : start + KEY_BYTES]
        if first not in onward:
            onward[first] = Stretch(use.keys[start:], max(use.tokens[-1] - below, 0), {})
        stretch = onward[first]
        if not use.keys.startswith(stretch.keys, start):
            blocks = common_head(stretch.keys, use.keys, 0, start) // KEY_BYTES
            stretch.split(blocks * KEY_BYTES, use.tokens[start // KEY_BYTES + blocks] - below)
        yield stretch
        onward, start, below = stretch.onward, start + len(stretch.keys), below + stretch.tokens


def _take_expired(tree: dict[bytes, Stretch], time: float) -> Iterator[Stretch]:
    """The stretches that no entry holds by that time. They leave the tree."""
    branches = [tree]
    while branches:
        onward = branches.pop()
        for first, stretch in list(onward.items()):
            branches.append(stretch.onward)
            if stretch.expires < time:
                yield onward.pop(first)
