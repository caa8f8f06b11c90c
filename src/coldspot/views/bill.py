"""What calls cost, with and without the cache."""

from collections import Counter
from math import fsum
from operator import attrgetter
from typing import Any

from msgspec import Struct

from coldspot.model.calls import Usage
from coldspot.providers import Rates
from coldspot.views.batch import BillLine
from coldspot.views.passes import COUNTS
from coldspot.views.tables import WHOLE, Tables

_CALLS = """
select {key}, if(bool_or(requests is null), null, sum(requests)), count_if(is_bucket),
    count_if(is_estimated), sum(if(is_priced, 0, coalesce(requests, 1))), count_if(has_fees)
from chosen group by 1
"""
_TOKENS = """
select key, line, sum(uncached), sum(read), sum(write), sum(write_long), sum(output) from (
    select {key} as key, line, uncached, read, write, write_long, output
    from chosen where not has_passes
    union all
    select {key}, passes.* exclude (number) from passes join chosen using (number)
) group by all
"""


class PricedTokens(Struct):
    """Tokens are added up before they are priced, so the order of the calls changes no digit."""

    lines: dict[BillLine, Usage]
    calls: int | None
    """None where a bucket does not say how many calls it holds."""
    buckets: int
    estimated: int
    unpriced: int
    with_fees: int

    @property
    def usage(self) -> Usage:
        return _total(list(self.lines.values()))

    @property
    def hit_rate(self) -> float | None:
        """Weighted by tokens, over the calls whose cache counts are known."""
        known = _total([usage for line, usage in self.lines.items() if line.cache_known])
        return known.read / known.input if known.input else None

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


def bills(tables: Tables, key: str) -> dict[Any, PricedTokens]:
    """The bill of the chosen calls for each value of `key`, which is a column or WHOLE."""
    found = {
        each: PricedTokens({}, *counts) for each, *counts in tables.db.rows(_CALLS.format(key=key))
    }
    for each, line, *tokens in tables.db.rows(_TOKENS.format(key=key)):
        found[each].lines[tables.lines[line]] = Usage(*tokens)
    return found


def whole_bill(tables: Tables) -> PricedTokens:
    [bill] = bills(tables, WHOLE).values()
    return bill


def _total(usages: list[Usage]) -> Usage:
    uncached, read, write, write_long, output = (sum(map(attrgetter(n), usages)) for n in COUNTS)
    return Usage(uncached, read, write, write_long, output)
