"""The look-up that every stage uses: a call's cache rules and its rates."""

import json
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any
from urllib.parse import unquote

import msgspec

from coldspot.model.calls import Call, Route
from coldspot.providers.config import Config, ModelTerms
from coldspot.providers.listed import find_seller, sells_models
from coldspot.providers.names import (
    SELF_HOSTED,
    ModelId,
    can_be_self_hosted,
    find_platform,
    locate,
    parse_model,
    platform_name,
    split_medium,
    with_medium,
)
from coldspot.providers.rules import Rates, Rules
from coldspot.providers.table import RuleRow, Target, table
from coldspot.providers.tariff import MediaTariff, Tariff

_NO_CONFIG = Config()
_Choice = tuple[Rules, list[tuple[Callable[[Call], bool], Rules]]]
"""A model's usual rules, and those that hold instead for a call that passes a test."""


class Catalog:
    """Asked several times for each of millions of calls, so every answer is kept."""

    def __init__(self, config: Config = _NO_CONFIG) -> None:
        self.config = config
        self._aliases = {unquote(name).lower(): to for name, to in config.aliases.items()}
        self._terms = {_config_key(name): terms for name, terms in config.models.items()}
        self._discounts = {platform_name(n): t.discount for n, t in config.providers.items()}
        self._rules: dict[tuple[str, Route, str], Rules] = {}
        self._requests: dict[tuple[str, Route], list[str]] = {}
        self._choices: dict[tuple[str, Route], _Choice] = {}
        self._tariffs: dict[tuple[str, Route], Tariff] = {}

    def __reduce__(self) -> tuple[Callable[[Config], "Catalog"], tuple[Config]]:
        return Catalog, (self.config,)

    def rules(self, model: str, route: Route, request: str = "") -> Rules:
        """`request` is what it asks of the cache, as rules.toml spells that."""
        try:
            return self._rules[model, route, request]
        except KeyError:
            parsed, target = self._resolve(model, route)
            rows = _rows_for(target._replace(request=request))
            rules = _layer(parsed.name, target.platform, rows)
            return self._rules.setdefault((model, route, request), rules)

    def rules_for(self, call: Call) -> Rules:
        """The rules that this call met. Qwen, for one, has another cache for a marked request."""
        usual, special = self._choices.get((call.model, call.route)) or self._choice(call)
        for is_asked_by, rules in special:
            if is_asked_by(call):
                return rules
        return usual

    def _choice(self, call: Call) -> _Choice:
        model, route = call.model, call.route
        requests = [each for each in self.requests(model, route) if each in _ASKS]
        special = [(_ASKS[request], self.rules(model, route, request)) for request in requests]
        if route.tier == "batch" and "batch" in self.requests(model, route):
            return self._choices.setdefault((model, route), (self.rules(model, route, "batch"), []))
        return self._choices.setdefault((model, route), (self.rules(model, route), special))

    def requests(self, model: str, route: Route) -> list[str]:
        """What a request can ask for that changes this model's rules."""
        try:
            return self._requests[model, route]
        except KeyError:
            target = self._resolve(model, route)[1]
            rows = [row for row in table().rule if row.request]
            found = {r.request for r in rows if r.covers(target._replace(request=r.request))}
            return self._requests.setdefault((model, route), sorted(found))

    def rates(self, call: Call, input_tokens: int) -> Rates | None:
        """At the call's own date, for a prompt of this size. None if the call is unpriced."""
        tariff = self._tariffs.get((call.model, call.route))
        if tariff is None:
            tariff = self.tariff(call.model, call.route)
        if tariff.marked is not None and _has_markers(call):
            tariff = tariff.marked
        time, clues = call.time, call.clues
        if clues.other_models:
            if isinstance(tariff, MediaTariff):
                # The whole prompt's size decides on the long-context rate.
                input_tokens = call.usage.input if call.usage else input_tokens
            elif self.unpriced_media(call):
                return None
        if clues.bucket:
            input_tokens = sys.maxsize if clues.long_context else 0
        for over, rates in tariff[None if time is None else time // tariff.period]:
            if input_tokens > over:
                if clues.stored_hours is None:
                    return rates
                return _storing(rates, tariff.storage(time), clues.stored_hours)
        return None

    def bands(self, call: Call) -> list[int]:
        """The sizes above which a prompt to its model, at its time, may have other rates."""
        usual = self.tariff(call.model, call.route)
        slot = None if call.time is None else call.time // usual.period
        tariffs = [usual] if usual.marked is None else [usual, usual.marked]
        return [band.over for tariff in tariffs for band in tariff[slot]]

    def unpriced_media(self, call: Call) -> list[str]:
        """The names of a call's audio or images that have no price. Then the call has none."""
        return [
            name
            for name, _ in call.clues.other_models
            if split_medium(name)[1] and not self.tariff(name, call.route).is_listed(call.time)
        ]

    def nominal(self, rules: Rules) -> Rates:
        """Prices in the right proportions, to tell what pays on an unpriced model.

        Where no discount on a read is known, it is taken to be the usual one.
        """
        rates = Rates(*(ratio / 1e6 for ratio in msgspec.structs.astuple(rules.ratios)))
        is_known = rates.read < rates.input or not rules.has_cache
        return rates if is_known else msgspec.structs.replace(rates, read=rates.input / 10)

    def unpriced_hint(self, model: str, calls: Iterable[Call] = ()) -> str:
        """The lines that would price these calls, for the user to fill in and add to a config."""
        base, medium = split_medium(model)
        rules = self.rules(base, Route())
        # JSON's escapes are TOML's, and the dots are no TOML, so nothing can be pasted unfilled.
        header = f"[models.{json.dumps(with_medium(rules.model, medium), ensure_ascii=False)}]"
        terms: set[str] = set()
        is_listed = bool(self.tariff(model, Route())[None])
        for call in {(c.route, c.clues.stored_hours): c for c in calls}.values():
            tariff = self.tariff(model, call.route)
            is_listed = tariff.is_listed(call.time)
            terms.update(map(_factor_line, tariff.unknown_terms(call.time)))
            if call.clues.stored_hours is not None and tariff.storage(call.time) is None:
                terms.add("storage = ...  # dollars per million tokens and hour")
        if is_listed:
            return "\n".join([header, *sorted(terms or [_factor_line("TIER-OR-REGION")])])
        keys = ["read", "write", "output"] if rules.uses_markers else ["read", "output"]
        lines = [header, "input = ...  # dollars per million tokens"]
        lines += [f"{key} = ..." for key in keys] + sorted(terms)
        if not (rules.known or medium):
            alias = f'{json.dumps(model, ensure_ascii=False)} = "MODEL"'
            lines += ["# Or, if it is another name for a model:", "# [aliases]", f"# {alias}"]
        return "\n".join(lines)

    def rule_rows(self, model: str, route: Route) -> tuple[RuleRow, ...]:
        return _rows_for(self._resolve(model, route)[1])

    def tariff(self, model: str, route: Route) -> Tariff:
        shared = msgspec.structs.replace(route, scope="", recording="", agent="")
        base, medium = split_medium(model)
        if medium and (model, shared) not in self._tariffs:
            text = self.tariff(base, route)
            terms = self._terms.get(with_medium(text.target.model, medium), ModelTerms())
            self._tariffs[model, shared] = MediaTariff(text, medium, terms)
        if (model, shared) not in self._tariffs:
            parsed, target = self._resolve(model, route)
            terms = self._terms.get(parsed.name, ModelTerms())
            discount = terms.discount
            if discount is None:
                discount = self._discounts.get(target.platform, self.config.discount)
            seller = find_seller(parsed, target.platform)
            sold = msgspec.structs.replace(route, provider=seller)
            # A model that is `like` another has its rules, not its price.
            target = target._replace(model=parsed.name, platform=seller)
            tariff = Tariff(parsed, target, route, self.rules(model, sold), terms, discount)
            if "markers" in self.requests(model, route):
                marked = self.rules(model, sold, "markers")
                tariff.marked = Tariff(parsed, target, route, marked, terms, discount)
            self._tariffs[model, shared] = tariff
        return self._tariffs.setdefault((model, route), self._tariffs[model, shared])

    def _resolve(self, model: str, route: Route) -> tuple[ModelId, Target]:
        parsed = _parse(model)
        for key in unquote(model).lower(), parsed.path, parsed.name:
            if key in self._aliases:
                to = _parse(self._aliases[key])
                parsed = to._replace(
                    platform=to.platform or parsed.platform, region=to.region or parsed.region
                )
                break
        like = self._terms.get(parsed.name, ModelTerms()).like
        name = _parse(like).name if like else parsed.name
        platform = parsed.platform or _host(name, route)
        return parsed, _locate(name, platform, route.api)


def _host(model: str, route: Route) -> str:
    """Who serves the model. On a private address, a closed model's name shows a gateway."""
    if route.private:
        is_own = route.server or (can_be_self_hosted(model) and not find_platform(route.provider))
    else:
        is_own = route.server and not sells_models(route.provider)
    return SELF_HOSTED if is_own else route.provider


def _config_key(name: str) -> str:
    model, medium = split_medium(name)
    return with_medium(parse_model(model).name, medium)


def _factor_line(term: str) -> str:
    key = term if term == "fast" else f"factors.{json.dumps(term, ensure_ascii=False)}"
    return f"{key} = ...  # times the standard price"


def _storing(rates: Rates, hourly: float | None, hours: float) -> Rates | None:
    """Of a call that only fills a cache. Without the cache it would not be made: `input` is 0."""
    if hourly is None:
        return None
    write = rates.input + hourly * hours
    return Rates(input=0, read=0, write=write, write_long=write, output=0)


def _has_markers(call: Call) -> bool:
    """Only a marker makes a write, so the usage tells even where a gateway added it."""
    if call.clues.marked or (call.usage and call.usage.write):
        return True
    return call.prompt is not None and any(part.markers for part in call.prompt.parts)


def _is_kept_in_memory(call: Call) -> bool:
    settings = call.prompt.settings if call.prompt else ()
    # The first SDKs with this field spelled the value with a hyphen.
    return any(
        s.name == "retention" and s.value.replace("-", "_") == '"in_memory"' for s in settings
    )


_ASKS: dict[str, Callable[[Call], bool]] = {
    "markers": _has_markers,
    "in_memory": _is_kept_in_memory,
}
_parse = cache(parse_model)
_locate = cache(locate)


@cache
def _rows_for(target: Target) -> tuple[RuleRow, ...]:
    return tuple(row for row in table().rule if row.covers(target))


@cache
def _layer(model: str, platform: str, rows: tuple[RuleRow, ...]) -> Rules:
    fields: dict[str, Any] = {"model": model, "provider": platform}
    for row in rows:
        for name, value in row.set.items():
            fields[name] = fields.get(name, {}) | value if isinstance(value, dict) else value
        for name in row.unset:
            fields.pop(name, None)
    return msgspec.convert(table().cache[fields["cache"]] | fields, Rules)
