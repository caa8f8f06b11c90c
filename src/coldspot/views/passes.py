"""What one call costs, where parts of it are billed as other models."""

from collections.abc import Iterator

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
    if not (usage and rates):
        return None
    if not call.clues.other_models:
        return rates.cost(usage)
    parts = passes(call, usage, rates, verdicts.log.catalog)
    return sum(own.cost(part) for _, own, part in parts if own)
