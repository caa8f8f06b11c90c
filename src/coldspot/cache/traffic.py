"""A log's calls, ready to be replayed as sent or changed, and priced against the real bill."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from random import Random

from msgspec import Struct

from coldspot.cache.automatic import AutomaticCache
from coldspot.cache.density import Weights
from coldspot.cache.markers import MarkerCache
from coldspot.cache.request import Request
from coldspot.cache.sizing import Sizer
from coldspot.compare.rendering import Rendered, render
from coldspot.model.calls import Call, Usage
from coldspot.providers import Catalog, Rates, Rules
from coldspot.threads import Link, thread

_ENOUGH_INTACT = 5
"""Calls on an intact prefix from which the log's own hit rate beats the default."""
_SAMPLE = 200


class Bill(Struct, gc=False):
    """Of some requests, in their order."""

    usages: list[Usage]
    costs: list[float]
    total: float


def replay(requests: Iterable[Request], patient: bool = False) -> list[Usage]:
    caches = {"markers": MarkerCache(patient).serve, "automatic": AutomaticCache(patient).serve}
    return [
        serve(request) if (serve := caches.get(request.rules.cache)) else Usage(request.total)
        for request in requests
    ]


class Traffic:
    """The calls are of one world, earliest first, and have prompts. Every list follows them."""

    def __init__(self, calls: Sequence[Call], catalog: Catalog) -> None:
        self.calls, self._catalog = calls, catalog
        self.prompts = [render(call, catalog.rules(call.model, call.route)) for call in calls]
        self.links = thread(self.prompts)
        self._weights: dict[Rules, Weights] = {}
        _doubt_sums(self.prompts, self.links)
        sizer = Sizer()
        for prompt, link in zip(self.prompts, self.links, strict=True):
            sizer.add(prompt, link)
        sizer.finish()
        self.requests, self.predicted, self.ignored = sizer.requests, sizer.predicted, sizer.ignored
        self.as_sent = replay(self.requests)
        """Unlike a prediction, this knows every size that the log shows."""
        self.billed = [c.usage or guess for c, guess in zip(calls, self.as_sent, strict=True)]
        self.rates = [self._rates(number, usage) for number, usage in enumerate(self.billed)]
        self.costs = list(map(Rates.cost, self.rates, self.billed))
        self.opaque = {number for number in range(len(calls)) if self._is_opaque(number)}
        """Calls whose usage does not tell what the cache did, so that no saving is claimed."""

    def bill(self, requests: Sequence[Request], patient: bool = False) -> Bill:
        """What these would cost in place of the calls that they stand for, output included."""
        usages, costs = [], []
        for request, usage in zip(requests, replay(requests, patient), strict=True):
            number = request.number
            if usage == self.as_sent[number] or number in self.opaque:
                usage, cost = self.billed[number], self.costs[number]
            else:
                usage = self._anchored(request, usage)
                same_size = request.total == self.requests[number].total
                cost = (self.rates[number] if same_size else self._rates(number, usage)).cost(usage)
            usages.append(usage)
            costs.append(cost)
        return Bill(usages, costs, sum(costs))

    def _anchored(self, request: Request, replayed: Usage) -> Usage:
        """The provider's figures outrank the replay: its surprises would have happened anyway."""
        billed, expected = self.billed[request.number], self.as_sent[request.number].read
        if request.rules.cache == "automatic":
            gain = max(0, replayed.read - max(expected, billed.read))
            kept = billed.read if replayed.read >= expected else min(billed.read, replayed.read)
            read = min(kept + round(gain * self.reliability[request.rules]), request.total)
            return Usage(request.total - read, read, output=billed.output)
        read, cached = replayed.read, replayed.read + replayed.write
        if billed.read > expected + request.tolerance(expected):
            read = min(cached, max(read, billed.read))
        elif billed.read < expected - request.tolerance(expected):
            read = min(read, billed.read)
        long_end = replayed.read + replayed.write_long
        if not (replayed.write_long or any(mark.long for mark in request.marks)):
            long_end = 0
        long = max(0, long_end - read)
        return Usage(replayed.uncached, read, cached - read, long, billed.output)

    @cached_property
    def reliability(self) -> dict[Rules, float]:
        """For each automatic cache, the share of intact prefixes' tokens that it served."""
        intact: dict[Rules, list[tuple[int, int]]] = {}
        for prompt, expected in zip(self.prompts, self.as_sent, strict=True):
            pairs = intact.setdefault(prompt.rules, [])
            if expected.read and (usage := prompt.usage) and usage.cache_known:
                pairs.append((min(usage.read, expected.read), expected.read))
        return {
            rules: sum(read for read, _ in pairs) / sum(whole for _, whole in pairs)
            if len(pairs) >= _ENOUGH_INTACT
            else rules.reliability
            for rules, pairs in intact.items()
        }

    def weights(self, rules: Rules) -> Weights:
        if rules not in self._weights:
            own = [request for request in self.requests if request.rules is rules]
            steps = [
                (self.requests[link.previous], request)
                for request in own
                if (link := self.links[request.number]).continues and link.previous is not None
                if self.prompts[link.previous].usage and self.prompts[request.number].usage
            ]
            size = sum(request.sizes[-1] for request in own)
            average = sum(request.total for request in own) / max(size, 1)
            self._weights[rules] = Weights(
                average, Random(0).sample(steps, min(len(steps), _SAMPLE))
            )
        return self._weights[rules]

    def _rates(self, number: int, usage: Usage) -> Rates:
        """An unpriced call gets its family's ratios, to judge what pays. They are never shown."""
        rates = self._catalog.rates(self.calls[number], usage.input)
        return rates or self._catalog.nominal(self.requests[number].rules)

    def _is_opaque(self, number: int) -> bool:
        usage, request = self.calls[number].usage, self.requests[number]
        if usage is None:
            return False
        may_have_hit = bool(request.marks) or request.rules.cache != "markers"
        return not self.prompts[number].usage or (may_have_hit and not usage.cache_known)


def _doubt_sums(prompts: Sequence[Rendered], links: Sequence[Link]) -> None:
    """A prompt cannot be larger than one that repeats it whole. Its usage is of several passes."""
    for prompt, link in zip(prompts, links, strict=True):
        if link.continues and not link.runs and link.previous is not None:
            before = prompts[link.previous]
            shrank = prompt.usage and before.usage and prompt.usage.input < 0.9 * before.usage.input
            if shrank and before.rules.cache == "markers":
                before.usage = None
