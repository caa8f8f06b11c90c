"""List prices from the genai-prices package. It is slow to import, so it is imported on demand."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from coldspot.providers.names import ModelId, find_family, find_platform, parse_model, platform_name

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_RELAYS = ("litellm", "openai", "anthropic")
_KEYS = {
    "input": "input_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_long": "cache_write_1h_mtok",
    "output": "output_mtok",
}
_MEDIA_KEYS = {"input": "input_{}_mtok", "read": "cache_{}_read_mtok", "output": "output_{}_mtok"}


class ListedModel(NamedTuple):
    """One model on one provider's price list."""

    provider: "Provider"
    model: "ModelInfo"

    @property
    def hourly(self) -> bool:
        """Whether its price depends on the time of day."""
        periods = self.model.prices if isinstance(self.model.prices, list) else []
        return any(hasattr(period.constraint, "start_time") for period in periods)

    def thresholds(self, moment: datetime) -> set[int]:
        """The prompt sizes above which another price holds."""
        price = self.model.get_prices(moment).input_mtok
        return {tier.start for tier in getattr(price, "tiers", ())}

    def prices(
        self, moment: datetime, tokens: int, context: dict[str, str] | None = None
    ) -> dict[str, float]:
        listed = self.model.get_prices(moment, context)
        prices = {name: getattr(listed, key) for name, key in _KEYS.items()}
        found = {name: _at(price, tokens) for name, price in prices.items() if price is not None}
        return {"output": 0.0} | found if "input" in found else {}

    def media_prices(self, medium: str, moment: datetime, tokens: int) -> dict[str, float]:
        """Those that the list gives for "audio" or "image". Often it gives only some, or none."""
        listed = self.model.get_prices(moment)
        prices = {name: getattr(listed, key.format(medium)) for name, key in _MEDIA_KEYS.items()}
        return {name: _at(price, tokens) for name, price in prices.items() if price is not None}

    def factors(self, mode: str, moment: datetime, tokens: int) -> dict[str, float]:
        """What a service tier multiplies each price by, if the list says."""
        variants = [v for v in self.model.price_variants or () if mode in v.when.values()]
        if not variants:
            return {}
        # The list dates a tier's price from the day that it was looked up, not from its launch.
        first = min(getattr(v.constraint, "start_date", moment.date()) for v in variants)
        moment = max(moment, datetime.combine(first, time(), UTC))
        standard = self.prices(moment, tokens)
        special = self.prices(moment, tokens, variants[0].when)
        return {
            name: special[name] / price
            for name, price in standard.items()
            if price and name in special
        }


def find_listing(model: ModelId, platform: str) -> ListedModel | None:
    """The model's own entry. The package's look-up goes by prefix, and may give another's."""
    bare = model.path.rpartition("/")[2]
    keys = model.path, bare, _key(model), model.name, _without_preview(model.name)
    for provider in _price_lists(model, platform):
        index = _index(provider.id)
        if found := next((index[key] for key in keys if key in index), None):
            return ListedModel(provider, found)
    return None


def find_seller(model: ModelId, platform: str) -> str:
    """Whose prices hold. A gateway, or the name of an SDK, stands for the model's maker."""
    family, known = find_family(model.name), find_platform(platform)
    if not family or not family.maker or family.one_price:
        return platform
    prefix, slash, _ = model.path.partition("/")
    if slash and platform_name(prefix) != family.maker:
        return platform
    is_relay = platform in _RELAYS if known else not _lists_of(platform)
    return family.maker if is_relay else platform


def sells_models(provider: str) -> bool:
    """Whether it is a known platform or host, whatever program it serves its models with."""
    return bool(provider and (find_platform(provider) or _lists_of(provider.lower())))


def _price_lists(model: ModelId, platform: str) -> list["Provider"]:
    from genai_prices.data import providers

    family = find_family(model.name)
    if family and family.maker:
        makers = _lists_of(family.maker)
    else:
        makers = [p for p in providers if p.model_match and p.model_match.is_match(model.name)][:1]
    if family and family.one_price:
        return makers + _lists_of(platform)
    # Each host of an open model sets its own price, so the maker's is the last resort.
    known = find_platform(platform)
    if known and known.hosts_others and known.price_list:
        return _lists_of(platform)
    # A maker's name says less: any user of its SDK may be logged under it.
    host = [] if known else _lists_of(platform)
    prefix, slash, _ = model.path.partition("/")
    return host or (_lists_of(prefix) if slash else _lists_of(platform) + makers)


def _lists_of(platform: str) -> list["Provider"]:
    from genai_prices.data import providers
    from genai_prices.data_snapshot import find_provider_by_id

    known = find_platform(platform)
    if found := find_provider_by_id(providers, known.price_list if known else platform):
        return [found]
    return [p for p in providers if re.match(p.api_pattern, f"https://{platform}/")]


@cache
def _index(provider_id: str) -> dict[str, "ModelInfo"]:
    from genai_prices.data import providers

    models = next(provider.models for provider in providers if provider.id == provider_id)
    exact = {text.lower(): model for model in models[::-1] for text in _spellings(model.match)}
    index: dict[str, ModelInfo] = {}
    for text in sorted(exact, key=len, reverse=True):
        if not text.endswith(":batch"):
            key = _key(parse_model(text))
            index[key] = index[_without_preview(key)] = exact[text]
    return index | exact


def _spellings(clause: object) -> Iterator[str]:
    for kind, value in vars(clause).items():
        if isinstance(value, list):
            for inner in value:
                yield from _spellings(inner)
        elif kind != "regex":
            yield value


def _key(model: ModelId) -> str:
    return f"global.{model.name}" if model.region == "global" else model.name


def _without_preview(name: str) -> str:
    return re.sub(r"^(gemini-.*)-preview(-[\d-]+|-customtools)?$", r"\1", name)


def _at(price: Any, tokens: int) -> float:
    passed = [tier.price for tier in getattr(price, "tiers", ()) if tokens > tier.start]
    return float(passed[-1] if passed else getattr(price, "base", price))
