"""What one model costs on one route: list prices, then the user's, then each modifier."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from math import prod
from typing import NamedTuple

from coldspot.model.calls import Route
from coldspot.providers.config import ModelTerms
from coldspot.providers.listed import find_listing
from coldspot.providers.names import ModelId
from coldspot.providers.rules import Rates
from coldspot.providers.table import DatedRow, FactorRow, Target, table

_DAY = 86_400
_HALF_HOUR = 1_800
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class Band(NamedTuple):
    """The rates of prompts of more than `over` tokens."""

    over: int
    rates: Rates


class Tariff(dict[float | None, tuple[Band, ...]]):
    """Maps `time // period` to the bands then in force, highest first; none if unpriced."""

    def __init__(
        self,
        model: ModelId,
        target: Target,
        route: Route,
        ratios: Rates,
        terms: ModelTerms,
        discount: float,
    ) -> None:
        self.target, self.ratios = target, ratios
        self.terms, self.discount = terms, discount
        self.tier = "batch" if model.path.endswith(":batch") else route.tier.lower()
        self.speed = "" if self.tier == "batch" else route.speed.lower()
        self.region = model.region or route.geo.lower()
        self.rows = [row for row in table().price if row.covers(target)]
        self.listing = None if self.rows else find_listing(model, target.platform)
        hourly = self.listing is not None and self.listing.hourly
        self.peaks = [row for row in table().peak if hourly and row.covers(target)]
        self.period = _HALF_HOUR if hourly else _DAY

    def __missing__(self, slot: float | None) -> tuple[Band, ...]:
        if slot is None:
            moment = datetime.now(UTC).replace(hour=12)
        else:
            moment = datetime.fromtimestamp(min(max(slot * self.period, 0), _LAST_SECOND), UTC)
        factor = 1.0
        if self.peaks:
            # The list knows neither weekends nor when its peak hours began, so ask it about noon.
            factor, moment = self._peak(moment, timed=slot is not None), moment.replace(hour=12)
        sizes = {0} | {row.over for row in self.rows}
        if self.listing:
            sizes |= self.listing.thresholds(moment)
        bands: list[Band] = []
        for over in sorted(sizes):
            rates = self._rates(moment, over + 1, factor)
            if rates and not (bands and rates == bands[0].rates):
                bands.insert(0, Band(over or -1, rates))
        self[slot] = tuple(bands)
        return self[slot]

    def sources(self, day: date) -> list[DatedRow]:
        """The table's rows that bear on this model's price, on any terms."""
        rows = *self.rows, *table().tier, *table().speed, *table().region, *self.peaks
        return [row for row in rows if row.holds_on(day) and row.covers(self.target)]

    def _rates(self, moment: datetime, tokens: int, peak: float) -> Rates | None:
        prices = self._standard(moment, tokens, peak)
        day = moment.date()
        tier = self.listing.factors(self.tier, moment, tokens) if self.listing else {}
        fast = self.terms.fast if self.speed == "fast" else None
        factors = [
            1.0 if tier else self._factor(table().tier, self.tier, day),
            fast or self._factor(table().speed, self.speed, day),
            self._factor(table().region, self.region, day),
        ]
        if not prices or None in factors:
            return None
        factor = prod(filter(None, factors))
        for name in prices:
            prices[name] *= factor * tier.get(name, tier.get("input", 1))
        return Rates(**{name: price / 1e6 for name, price in prices.items()})

    def _standard(self, moment: datetime, tokens: int, peak: float) -> dict[str, float]:
        listed, base = self._listed(moment, tokens), self._listed(moment, 1)
        prices = {name: price * peak * (1 - self.discount) for name, price in listed.items()}
        for name, price in self.terms.given().items():
            # A long prompt raises the user's price as it raises the list's.
            prices[name] = price * (listed[name] / base[name] if base.get(name) else 1)
        if self.ratios.write == 1 and self.terms.input is not None and self.terms.write is None:
            # Writing is free here, so it goes on costing what input costs.
            prices["write"] = prices["write_long"] = prices["input"]
        return self._complete(prices)

    def _listed(self, moment: datetime, tokens: int) -> dict[str, float]:
        prices = self.listing.prices(moment, tokens) if self.listing else {}
        for row in self.rows:
            if row.holds_on(moment.date()) and tokens > row.over:
                prices |= row.usd.given()
        return self._complete(prices)

    def _complete(self, prices: dict[str, float]) -> dict[str, float]:
        if not {"input", "output"} <= prices.keys():
            return {}
        usual = {k: prices["input"] * getattr(self.ratios, k) for k in ("read", "write")}
        prices = usual | prices
        long = max(prices["input"] * self.ratios.write_long, prices["write"])
        return {"write_long": long} | prices

    def _factor(self, rows: Iterable[FactorRow], value: str, day: date) -> float | None:
        """The last row that fits decides. None: it costs more, and nobody says how much."""
        times: float | None = 1.0
        for row in rows:
            if row.holds_on(day) and re.fullmatch(row.value, value) and row.covers(self.target):
                times = row.times
        return times

    def _peak(self, moment: datetime, *, timed: bool) -> float:
        for row in self.peaks:
            busy = moment.hour in row.hours and moment.isoweekday() in row.weekdays
            if row.holds_on(moment.date()) and (busy or not timed):
                return row.times
        return 1.0
