"""What calls cost, with and without the cache."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import fsum
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from coldspot.engine import Verdicts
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


def call_cost(step: Step, verdicts: Verdicts) -> float | None:
    call, usage, rates = step.call, verdicts.usage(step), verdicts.rates(step)
    catalog = verdicts.log.catalog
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


class Bill(Struct):
    """Tokens are added up before they are priced, so the order of the calls changes no digit."""

    lines: dict[tuple[str, Rates | None, bool], Usage]
    """By model, price, and whether the cache counts are known."""
    counted: int = 0
    has_uncounted: bool = False
    """A bucket does not say how many calls it holds."""
    buckets: int = 0
    estimated: int = 0
    unpriced: int = 0
    with_fees: int = 0

    @classmethod
    def of(cls, steps: Iterable[Step], verdicts: Verdicts) -> "Bill":
        bill, catalog = cls({}), verdicts.log.catalog
        lines: dict[tuple[str, Rates | None, bool], list[Usage]] = defaultdict(list)
        for step in steps:
            call, rates, held = step.call, step.rates, 1
            usage, clues = step.usage, call.clues
            if clues.bucket:
                bill.buckets += 1
                bill.has_uncounted |= clues.requests is None
                held = 1 if clues.requests is None else clues.requests
            bill.counted += held
            bill.with_fees += clues.has_fees
            if usage is None:
                usage, rates = verdicts.usage(step) or Usage(), verdicts.rates(step)
                bill.estimated += step.body is not None
            if clues.other_models:
                for model, own, part in passes(call, usage, rates, catalog):
                    lines[model, own, usage.cache_known].append(part)
                    rates = rates if own else None
            else:
                lines[call.model, rates, usage.cache_known].append(usage)
            if rates is None:
                bill.unpriced += held
        bill.lines = {key: total(own) for key, own in lines.items()}
        return bill

    @property
    def calls(self) -> int | None:
        return None if self.has_uncounted else self.counted

    @property
    def usage(self) -> Usage:
        return total(list(self.lines.values()))

    @property
    def hit_rate(self) -> float | None:
        return hit_rate(usage for (_, _, is_known), usage in self.lines.items() if is_known)

    @property
    def cost(self) -> float | None:
        costs = [rates.cost(usage) for rates, usage in self._priced()]
        return fsum(costs) if costs else None

    @property
    def no_cache(self) -> float | None:
        costs = [rates.cost(Usage(u.input, output=u.output)) for rates, u in self._priced()]
        return fsum(costs) if costs else None

    @property
    def models(self) -> list[str]:
        """Costliest first."""
        costs: Counter[str] = Counter()
        for (model, rates, _), usage in self.lines.items():
            costs[model] += round(1e9 * rates.cost(usage)) if rates else 0
        return sorted(costs, key=lambda model: (-costs[model], model))

    def _priced(self) -> list[tuple[Rates, Usage]]:
        return [(rates, usage) for (_, rates, _), usage in self.lines.items() if rates]
