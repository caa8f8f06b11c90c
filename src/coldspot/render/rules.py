"""The rules and prices in force, for a terminal."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from msgspec.structs import astuple

from coldspot.model.calls import Route
from coldspot.providers import Catalog, Rates, Rules
from coldspot.providers.config import ModelTerms
from coldspot.providers.names import GATEWAY
from coldspot.providers.table import SourcedRow
from coldspot.providers.table import table as data
from coldspot.render.escape import plain, plain_lines
from coldspot.render.terminal import paint, paragraphs, table, wrap

_COLUMNS = ["input", "read", "write", "long", "output"]
_TERMS = {
    "batch": Route(tier="batch"),
    "flex": Route(tier="flex"),
    "priority": Route(tier="priority"),
    "ultrafast": Route(tier="ultrafast"),
    "fast mode": Route(speed="fast"),
    "US inference": Route(geo="us"),
}
_LOSSES = {
    "tools": "everything",
    "system": "the system prompt and messages",
    "messages": "messages",
}


def overview_text(catalog: Catalog) -> str:
    rows = [["model", *_COLUMNS, "minimum", "lifetime"]]
    for model in dict.fromkeys([*catalog.config.models, *data().shown]):
        rules, bands = catalog.rules(model, Route()), catalog.tariff(model, Route())[None]
        prices = _prices(bands[-1].rates if bands else None, rules)
        cached = [f"{rules.minimum:,}", _lifetimes(rules)] if rules.has_cache else ["-", "-"]
        rows.append([model, *prices, *cached])
    checked = sorted(row.checked for row in (*data().rule, *data().price))
    return paragraphs(
        [_heading()],
        table(rows, "<>>>>>><"),
        [plain(f"{name} is {model}") for name, model in catalog.config.aliases.items()],
        wrap(
            "`write` and `long` are cache writes for the short and the long lifetime. `minimum` is "
            "the fewest tokens that are cached.\n"
            f"From the providers' documents of {checked[0]} to {checked[-1]}, and genai-prices "
            f"{version('genai-prices')}, which prices many more models. For one model's rules, "
            "other prices and sources: coldspot rules MODEL"
        ),
    )


def model_text(model: str, catalog: Catalog) -> str:
    rules = catalog.rules(model, Route())
    facts = [
        f"{paint(f'{label:<10}', 'dim')}" + "\n".join(wrap(text, 10)).lstrip()
        for label, text in _facts(rules)
    ]
    sources = list(_sources(model, catalog))
    place = "" if rules.provider == GATEWAY else f" on {rules.provider}"
    return paragraphs(
        [paint(plain(rules.model + place), "bold")],
        facts,
        _price_table(model, rules, catalog),
        [paint("Sources", "bold"), *sources] if sources else [],
    )


def _facts(rules: Rules) -> Iterator[tuple[str, str]]:
    yield "Cache", rules.cache_in_words + " The last block is marked by default." * rules.implicit
    if not rules.has_cache:
        return
    if not rules.known:
        yield "Assumed", "No rule names this model. These are the rules of its family."
    yield "Minimum", f"{rules.minimum:,} tokens"
    yield "Lifetime", _lifetimes(rules)
    if rules.uses_markers:
        yield (
            "Markers",
            f"At most {rules.max_markers}. Each finds an entry up to {rules.lookback} blocks back.",
        )
    else:
        yield "Hits", f"{rules.reliability:.0%} of intact prefixes, unless the log shows otherwise"
    if rules.learns_prefixes:
        yield "Hits", "A prefix that requests share before they part is first read by the third."
    if rules.reads_spare_the_limit:
        yield "Limit", "Reads do not count towards the limit on input tokens a minute."
    if rules.keep_alive:
        yield "Ping", f"A request with {rules.ping} renews an entry and has no output."
    for section, loss in _LOSSES.items():
        if names := [name for name, first in rules.settings.items() if first == section]:
            yield "Settings", f"A change of {', '.join(names)} loses {loss}."
    if rules.strips_thinking:
        yield "Thinking", "A new user turn drops earlier thinking from the prefix."
    if rules.binds_thinking:
        yield "Thinking", "A thinking block is rejected if anything before it was edited."


def _price_table(model: str, rules: Rules, catalog: Catalog) -> list[str]:
    standard = catalog.tariff(model, Route())[None]
    if not standard:
        hint = plain_lines(catalog.unpriced_hint(model))
        return ["No price is known. Add to coldspot.toml:", hint]
    rows = [["", *_COLUMNS]]
    for over, rates in reversed(standard):
        rows.append([f"over {over:,} tokens" if over > 0 else "standard", *_prices(rates, rules)])
    for name, route in _TERMS.items():
        if (bands := catalog.tariff(model, route)[None]) and bands != standard:
            rows.append([name, *_prices(bands[-1].rates, rules)])
    tariff = catalog.tariff(model, Route())
    if tariff.marked is not None and (bands := tariff.marked[None]):
        rows.append(["with markers", *_prices(bands[-1].rates, rules)])
    lines = [_heading(), *table(rows, "<>>>>>")]
    if hourly := tariff.storage(None):
        lines.append(f"An explicit cache also costs {hourly * 1e6:.5g} an hour.")
    return lines


def _sources(model: str, catalog: Catalog) -> Iterator[str]:
    tariff = catalog.tariff(model, Route())
    if tariff.discount or tariff.terms != ModelTerms():
        yield "your config"
    if listing := tariff.listing:
        yield f"genai-prices {version('genai-prices')}: {listing.provider.name}, {listing.model.id}"
    # The first row applies to every model, and says nothing of this one.
    rows: list[SourcedRow] = [*catalog.rule_rows(model, Route())[1:]]
    if tariff[None]:
        rows += tariff.sources(datetime.now(UTC).date())
    for source in dict.fromkeys(row.source for row in rows):
        cited = [row for row in rows if row.source == source]
        yield f"{min(row.checked for row in cited)}  {source}"
        yield from wrap(" ".join(row.note for row in cited if row.note), 12)


def _heading() -> str:
    return paint(f"Dollars per million tokens on {datetime.now(UTC).date()}", "bold")


def _lifetimes(rules: Rules) -> str:
    return rules.short.name + (f" or {rules.long.name}" if rules.long else "")


def _prices(rates: Rates | None, rules: Rules) -> list[str]:
    if rates is None:
        return ["unknown"] * len(_COLUMNS)
    prices = [f"{price * 1e6:.5g}" for price in astuple(rates)]
    if rules.long is None:
        prices[_COLUMNS.index("long")] = "-"
    return prices
