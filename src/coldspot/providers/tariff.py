"""What one model costs on one route: list prices, then the user's, then each modifier."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import NamedTuple, TypeVar

from coldspot.model.calls import Route
from coldspot.providers.config import ModelTerms
from coldspot.providers.listed import find_listing
from coldspot.providers.names import ModelId, find_family, host_region, tier_name
from coldspot.providers.rules import Rates, Rules
from coldspot.providers.table import DatedRow, FactorRow, Target, table

_DAY = 86_400
_HALF_HOUR = 1_800
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

Dated = TypeVar("Dated", bound=DatedRow)
Factor = dict[str, float]
"""What each price is multiplied by. One that is left out goes as "input" does."""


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
        rules: Rules,
        terms: ModelTerms,
        discount: float,
    ) -> None:
        self.target, self.ratios = target, rules.ratios
        self.discounts_reads = rules.discounts_reads
        self.marked: Tariff | None = None
        """What a request with markers pays instead, on a model with two kinds of cache."""
        self.terms, self.discount = terms, discount
        self.tier = "batch" if model.path.endswith(":batch") else tier_name(route.tier)
        self.speed = "" if self.tier == "batch" else tier_name(route.speed)
        self.region = model.region or route.geo.lower() or host_region(route.provider)
        is_sold = not rules.self_hosted
        self.rows = [row for row in table().price if is_sold and row.covers(target)]
        self.listing = find_listing(model, target.platform) if is_sold and not self.rows else None
        hourly = self.listing is not None and self.listing.hourly
        self.peaks = [row for row in table().peak if hourly and row.covers(target)]
        self.period = _HALF_HOUR if hourly else _DAY

    def __missing__(self, slot: float | None) -> tuple[Band, ...]:
        moment = _moment(None if slot is None else slot * self.period)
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
        modifiers = *table().tier, *table().speed, *table().region, *self.peaks
        return self._in_force((*self.rows, *table().storage, *modifiers), day)

    def is_listed(self, time: float | None) -> bool:
        """Whether the model has a price on standard terms."""
        return bool(self._standard(_moment(time), 1, 1.0))

    def unknown_terms(self, time: float | None) -> list[str]:
        """The tier, speed or region of this route that has no known rate."""
        factors = self._factors(_moment(time), 1)
        return [name for name, factor in factors if factor is None]

    def storage(self, time: float | None) -> float | None:
        """Dollars for keeping a token in an explicit cache for an hour."""
        if self.terms.storage is not None:
            return self.terms.storage / 1e6
        rows = self._in_force(table().storage, _moment(time).date())
        return rows[-1].usd * (1 - self.discount) / 1e6 if rows else None

    def _rates(self, moment: datetime, tokens: int, peak: float) -> Rates | None:
        prices = self._standard(moment, tokens, peak)
        for _, factor in self._factors(moment, tokens):
            if factor is None:
                return None
            prices = {k: price * factor.get(k, factor["input"]) for k, price in prices.items()}
        return Rates(**{name: price / 1e6 for name, price in prices.items()}) if prices else None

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
        if prices and not self.discounts_reads:
            prices.setdefault("read", prices["input"])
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

    def _factors(self, moment: datetime, tokens: int) -> list[tuple[str, Factor | None]]:
        """For the tier, the speed and the region. None: nobody says what it costs."""
        day = moment.date()
        listed = self.listing.factors(self.tier, moment, tokens) if self.listing else {}
        published = [
            (self.tier, listed or self._factor(table().tier, self.tier, day)),
            (self.speed, self._factor(table().speed, self.speed, day)),
            (self.region, self._factor(table().region, self.region, day)),
        ]
        given = {name.lower(): times for name, times in self.terms.factors.items()}
        if self.terms.fast:
            given["fast"] = self.terms.fast
        return [
            (name, {"input": given[name]} if name in given else factor)
            for name, factor in published
        ]

    def _factor(self, rows: Iterable[FactorRow], value: str, day: date) -> Factor | None:
        """The last row that fits decides."""
        for row in reversed(self._in_force(rows, day)):
            if re.fullmatch(row.value, value):
                return {"input": row.times} | row.but
        return None if value not in ("", "global") else {"input": 1.0}

    def _in_force(self, rows: Iterable[Dated], day: date) -> list[Dated]:
        return [row for row in rows if row.holds_on(day) and row.covers(self.target)]

    def _peak(self, moment: datetime, *, timed: bool) -> float:
        for row in self.peaks:
            busy = moment.hour in row.hours and moment.isoweekday() in row.weekdays
            if row.holds_on(moment.date()) and (busy or not timed):
                return row.times
        return 1.0


class MediaTariff(Tariff):
    """What a model's audio or images cost. A tier or a region changes that as it does the text."""

    def __init__(self, text: Tariff, medium: str, terms: ModelTerms) -> None:
        vars(self).update(vars(text), marked=None)
        self.medium, self.media_terms = medium, terms

    def _standard(self, moment: datetime, tokens: int, peak: float) -> dict[str, float]:
        listed = self.listing.media_prices(self.medium, moment, tokens) if self.listing else {}
        prices = {name: price * (1 - self.discount) for name, price in listed.items()}
        prices |= self.media_terms.given()
        if "input" in prices:
            prices.setdefault("read", prices["input"])
        family = find_family(self.target.model)
        if family and family.media_as_text:
            prices = super()._standard(moment, tokens, peak) | prices
        return self._complete(prices)


def _moment(time: float | None) -> datetime:
    if time is None:
        return datetime.now(UTC).replace(hour=12)
    return datetime.fromtimestamp(min(max(time, 0), _LAST_SECOND), UTC)
