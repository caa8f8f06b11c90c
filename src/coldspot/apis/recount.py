"""Some gateways answer in Anthropic's shape, but count the cached tokens in `input_tokens` too.

No single response shows that. The requests' sizes do: in the right reading, every call has about
the same number of tokens for each character.
"""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean, pstdev

from msgspec.structs import replace

from coldspot.model.calls import Call, Prompt, Usage

FEWEST_READS = 3
"""Distinct sizes of read. A constant one may be a prefix that the gateway adds unseen."""
CLEARER = 3
"""How many times steadier the tokens for each character must be in the other reading."""

_KNOWN_TO_EXCLUDE = ("anthropic", "bedrock", "vertex", "azure")


def recount(calls: Iterable[Call]) -> list[str]:
    """Correct such calls in place, and say so for each model."""
    routes: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in calls:
        route = call.route
        if route.api == "messages" and call.prompt and route.provider not in _KNOWN_TO_EXCLUDE:
            routes[route.provider, call.model].append(call)
    warnings = []
    for (provider, model), own in routes.items():
        if _counts_twice(own):
            for call in own:
                if usage := call.usage:
                    call.usage = replace(usage, uncached=usage.uncached - usage.read - usage.write)
            warnings.append(
                f"For {model}, {provider or 'the server'} counts cached tokens in `input_tokens` "
                "too, as the requests' sizes show. They are billed once here."
            )
    return warnings


def _counts_twice(calls: list[Call]) -> bool:
    if any(u.uncached < u.read + u.write for call in calls if (u := call.usage)):
        return False
    sized: list[tuple[Usage, int]] = [
        (call.usage, size)
        for call in calls
        if call.usage and call.prompt and not call.clues.summed
        if call.usage.uncached and (size := _size(call.prompt))
    ]
    if len({usage.read for usage, _ in sized if usage.read}) < FEWEST_READS:
        return False
    as_told = _spread([usage.input / size for usage, size in sized])
    within = _spread([usage.uncached / size for usage, size in sized])
    return CLEARER * within < as_told


def _size(prompt: Prompt) -> int:
    """0 where the request does not show it."""
    return sum(b.size for part in prompt.parts for b in part.blocks) if prompt.faithful else 0


def _spread(values: list[float]) -> float:
    return pstdev(values) / fmean(values)
