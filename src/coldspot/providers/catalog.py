"""The look-up that every stage uses: a call's cache rules and its rates."""

import json
import sys
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import unquote

import msgspec

from coldspot.model.calls import Call, Route
from coldspot.providers.config import Config, ModelTerms
from coldspot.providers.names import ModelId, locate, parse_model, platform_name
from coldspot.providers.rules import Rates, Rules
from coldspot.providers.table import RuleRow, Target, table
from coldspot.providers.tariff import Tariff

_NO_CONFIG = Config()


class Catalog:
    """Asked several times for each of millions of calls, so every answer is kept."""

    def __init__(self, config: Config = _NO_CONFIG) -> None:
        self.config = config
        self._aliases = {unquote(name).lower(): to for name, to in config.aliases.items()}
        self._terms = {parse_model(name).name: terms for name, terms in config.models.items()}
        self._discounts = {platform_name(n): t.discount for n, t in config.providers.items()}
        self._rules: dict[tuple[str, Route, str], Rules] = {}
        self._requests: dict[tuple[str, Route], set[str]] = {}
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
        return self.rules(call.model, call.route, self._request(call))

    def requests(self, model: str, route: Route) -> set[str]:
        """What a request can ask for that changes this model's rules."""
        try:
            return self._requests[model, route]
        except KeyError:
            target = self._resolve(model, route)[1]
            rows = [row for row in table().rule if row.request]
            found = {r.request for r in rows if r.covers(target._replace(request=r.request))}
            return self._requests.setdefault((model, route), set(found))

    def _request(self, call: Call) -> str:
        for request in self.requests(call.model, call.route):
            if _ASKS[request](call):
                return request
        return ""

    def rates(self, call: Call, input_tokens: int) -> Rates | None:
        """At the call's own date, for a prompt of this size. None if the model is unpriced."""
        tariff = self._tariffs.get((call.model, call.route))
        if tariff is None:
            tariff = self.tariff(call.model, call.route)
        if call.clues.bucket:
            input_tokens = sys.maxsize if call.clues.long_context else 0
        time = call.time
        for over, rates in tariff[None if time is None else time // tariff.period]:
            if input_tokens > over:
                return rates
        return None

    def nominal(self, rules: Rules) -> Rates:
        """Prices in the right proportions, to tell what pays on an unpriced model."""
        return Rates(*(ratio / 1e6 for ratio in msgspec.structs.astuple(rules.ratios)))

    def unpriced_hint(self, model: str) -> str:
        """The lines that would price this model, for the user to fill in and add to the config."""
        rules = self.rules(model, Route())
        # JSON's escapes are TOML's, and the dots are no TOML, so nothing can be pasted unfilled.
        header = f"[models.{json.dumps(rules.model, ensure_ascii=False)}]"
        if self.tariff(model, Route())[None] and not self.tariff(model, Route(speed="fast"))[None]:
            return f"{header}\nfast = ...  # times the standard price"
        keys = ["read", "write", "output"] if rules.cache == "markers" else ["read", "output"]
        lines = [header, "input = ...  # dollars per million tokens"]
        lines += [f"{key} = ..." for key in keys]
        if not rules.known:
            alias = f'{json.dumps(model, ensure_ascii=False)} = "MODEL"'
            lines += ["# Or, if it is another name for a model:", "# [aliases]", f"# {alias}"]
        return "\n".join(lines)

    def rule_rows(self, model: str, route: Route) -> tuple[RuleRow, ...]:
        return _rows_for(self._resolve(model, route)[1])

    def tariff(self, model: str, route: Route) -> Tariff:
        shared = msgspec.structs.replace(route, scope="", recording="", agent="")
        if (model, shared) not in self._tariffs:
            parsed, target = self._resolve(model, route)
            terms = self._terms.get(parsed.name, ModelTerms())
            discount = terms.discount
            if discount is None:
                discount = self._discounts.get(target.platform, self.config.discount)
            # A model that is `like` another has its rules, not its price.
            target = target._replace(model=parsed.name)
            ratios = self.rules(model, route).ratios
            self._tariffs[model, shared] = Tariff(parsed, target, route, ratios, terms, discount)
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
        return parsed, _locate(name, parsed.platform or route.provider, route.api)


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


_ASKS = {"markers": _has_markers, "in_memory": _is_kept_in_memory}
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
    return msgspec.convert(fields, Rules)
