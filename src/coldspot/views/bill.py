"""What calls cost, with and without the cache."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import fsum
from operator import attrgetter

from msgspec.structs import replace

from coldspot.link.steps import Step
from coldspot.model.calls import Call, Usage
from coldspot.providers import Catalog, Rates

COUNTS = ("uncached", "read", "write", "write_long", "output")


def passes(
    call: Call, usage: Usage, rates: Rates | None, catalog: Catalog
) -> Iterator[tuple[str, Rates | None, Usage]]:
    """The call's usage, split by the model that it is billed as."""
    for model, part in call.clues.other_models:
        yield model, catalog.rates(replace(call, model=model), part.input), part
        rest = {name: max(0, getattr(usage, name) - getattr(part, name)) for name in COUNTS}
        usage = replace(usage, **rest)
    yield call.model, rates, usage


def call_cost(step: Step, catalog: Catalog) -> float | None:
    call, usage, rates = step.call, step.usage, step.rates
    if not (usage and rates):
        return None
    if not call.clues.other_models:
        return rates.cost(usage)
    return sum(own.cost(part) for _, own, part in passes(call, usage, rates, catalog) if own)


def hit_rate(usages: Iterable[Usage]) -> float | None:
    """Weighted by tokens, over the calls whose cache counts are known."""
    known = total([usage for usage in usages if usage.cache_known])
    return known.read / known.input if known.input else None


def total(usages: list[Usage]) -> Usage:
    uncached, read, write, write_long, output = (sum(map(attrgetter(n), usages)) for n in COUNTS)
    return Usage(uncached, read, write, write_long, output)


class Bill:
    """Tokens are added up before they are priced, so the order of the calls changes no digit."""

    def __init__(self, steps: Iterable[Step], catalog: Catalog) -> None:
        self.calls: int | None = 0
        self.buckets = self.estimated = self.unpriced = 0
        lines: dict[tuple[str, Rates | None, bool], list[Usage]] = defaultdict(list)
        count, countable = 0, True
        for step in steps:
            call, rates, held = step.call, step.rates, 1
            usage, clues = call.usage, call.clues
            if clues.bucket:
                self.buckets += 1
                countable &= clues.requests is not None
                held = 1 if clues.requests is None else clues.requests
            count += held
            if usage is None:
                usage = step.estimated or Usage()
                self.estimated += step.estimated is not None
            if clues.other_models:
                for model, own, part in passes(call, usage, rates, catalog):
                    lines[model, own, usage.cache_known].append(part)
                    rates = rates if own else None
            else:
                lines[call.model, rates, usage.cache_known].append(usage)
            if rates is None:
                self.unpriced += held
        self.calls = count if countable else None

        sums = [(m, r, replace(total(own), cache_known=k)) for (m, r, k), own in lines.items()]
        self.usage = total([usage for _, _, usage in sums])
        self.hit_rate = hit_rate(usage for _, _, usage in sums)
        priced = [(rates, usage) for _, rates, usage in sums if rates]
        self.cost = fsum(rates.cost(usage) for rates, usage in priced) if priced else None
        plain = (rates.cost(Usage(usage.input, output=usage.output)) for rates, usage in priced)
        self.no_cache = fsum(plain) if priced else None
        costs: Counter[str] = Counter()
        for model, rates, usage in sums:
            costs[model] += round(1e9 * rates.cost(usage)) if rates else 0
        self.models = sorted(costs, key=lambda model: (-costs[model], model))
