"""The schema of rules.toml."""

import re
from datetime import date
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, toml

Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class Target(NamedTuple):
    """What rows are matched against."""

    model: str
    family: str
    platform: str
    api: str
    request: str = ""
    """What the request asks of the cache, where a row depends on it. A row lists the values."""


class Platform(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    spelled: str
    price_list: str = ""
    apis: tuple[str, ...] = ()
    hosts_others: bool = False


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    models: str
    maker: str = ""
    one_price: bool = False
    open_weights: str = ""
    """Those of its models that anyone can run."""
    media_as_text: bool = False
    """Its maker lists one price for all input, and names audio only where that costs more."""
    apis: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()


class ListPrices(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens."""

    input: Dollars | None = None
    read: Dollars | None = None
    write: Dollars | None = None
    write_long: Dollars | None = None
    output: Dollars | None = None

    def given(self) -> dict[str, float]:
        prices = {name: getattr(self, name) for name in ListPrices.__struct_fields__}
        return {name: price for name, price in prices.items() if price is not None}


class SourcedRow(Struct, frozen=True, eq=False, kw_only=True, forbid_unknown_fields=True):
    source: Annotated[str, Meta(pattern="^https://")]
    checked: date
    note: str = ""
    family: str = ""
    models: str = ".*"
    platforms: tuple[str, ...] = ()
    apis: tuple[str, ...] = ()
    request: Literal["", "markers", "in_memory", "batch"] = ""

    def covers(self, target: Target) -> bool:
        return (
            (not self.family or target.family in self.family.split("|"))
            and (not self.platforms or target.platform in self.platforms)
            and (not self.apis or target.api in self.apis)
            and self.request in ("", target.request)
            and re.fullmatch(self.models, target.model, re.DOTALL) is not None
        )


class RuleRow(SourcedRow, frozen=True, kw_only=True):
    set: dict[str, Any] = {}
    unset: tuple[str, ...] = ()


class ServerRow(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    source: Annotated[str, Meta(pattern="^https://")]
    remedies: dict[str, str]
    """For each fault of a deployment, the words that follow "On NAME, "."""


class DatedRow(SourcedRow, frozen=True, kw_only=True):
    since: date = date.min
    before: date = date.max

    def holds_on(self, day: date) -> bool:
        return self.since <= day < self.before


class PriceRow(DatedRow, frozen=True, kw_only=True):
    usd: ListPrices
    over: int = 0


class FactorRow(DatedRow, frozen=True, kw_only=True):
    value: str
    times: float
    but: dict[str, float] = {}
    """The prices that have another factor."""


class StorageRow(DatedRow, frozen=True, kw_only=True):
    usd: Dollars
    """Per million tokens and hour."""


class PeakRow(DatedRow, frozen=True, kw_only=True):
    hours: tuple[int, ...]
    weekdays: tuple[int, ...]
    times: float


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    shown: tuple[str, ...]
    aliases: dict[str, str]
    cache: dict[str, dict[str, str | bool]]
    """For each mechanism, the fields of `Rules` that come with it."""
    platform: tuple[Platform, ...]
    family: tuple[Family, ...]
    server: tuple[ServerRow, ...]
    rule: tuple[RuleRow, ...]
    price: tuple[PriceRow, ...]
    storage: tuple[StorageRow, ...]
    tier: tuple[FactorRow, ...]
    speed: tuple[FactorRow, ...]
    region: tuple[FactorRow, ...]
    peak: tuple[PeakRow, ...]


@cache
def table() -> Table:
    return toml.decode(Path(__file__).with_name("rules.toml").read_bytes(), type=Table)
