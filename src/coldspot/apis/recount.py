"""Some gateways count cached tokens twice. No single response shows that; the requests' sizes do.

In the right reading of the counts, a prompt has about as many tokens for each character as its own
cached part has, and as the other prompts have. Every API is held to that one test.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from math import log
from statistics import fmean, median
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.model.calls import Call, Prompt, Usage

FEWEST_MISCOUNTED = 3
"""Calls that must show it. One or two may have an image, whose size is only roughly known."""
CLEARER = 3
"""How many times better than the counts as told another reading must fit the sizes."""
MOST_TOKENS_PER_CHARACTER = 2
"""No script takes more."""

Reading = Callable[[Usage], Usage]

_READINGS: dict[str, Reading] = {
    "cached tokens in its input too": lambda u: replace(u, uncached=u.uncached - u.read - u.write),
    "reads in its input too": lambda u: replace(u, uncached=u.uncached - u.read),
    "writes in its input too": lambda u: replace(u, uncached=u.uncached - u.write),
    "reads in its writes too": lambda u: replace(
        u, write=u.write - u.read, write_long=min(u.write_long, u.write - u.read)
    ),
}
"""By what the gateway counts. Of two that give the same counts, the first is named."""
_STORED_PREFIX = ("field cachedContent", "field cached_content")
"""With this, the reads are of text that the request does not hold."""


class _Sized(NamedTuple):
    """A call's counts as told, and its request's sizes in characters."""

    usage: Usage
    whole: int
    marked: int
    """Up to the last marker. The whole, if it has none."""
    repeated: int
    """The start that an earlier request had too."""


def recount(calls: Iterable[Call]) -> list[str]:
    """Correct the counts in place where the requests contradict them, and say so for each model."""
    alike: dict[Hashable, list[Call]] = defaultdict(list)
    for call in calls:
        # Anthropic's own counts are what its shape means.
        if call.prompt and call.usage and (route := call.route).provider != "anthropic":
            # A gateway translates a stream with other code, and may miscount only there.
            key = route.provider, route.api, route.scope, call.model, call.clues.streamed
            alike[key].append(call)
    warnings = []
    for own in alike.values():
        if fault := _fault_of(own):
            for call in own:
                call.usage = call.usage and _READINGS[fault](call.usage)
            warnings.append(
                f"For {own[0].model}, {own[0].route.provider or 'the server'} counts {fault}, "
                "as the requests' sizes show. They are billed once here."
            )
    return list(dict.fromkeys(warnings))


def _fault_of(calls: Sequence[Call]) -> str | None:
    """The name of the reading that fits far better than the counts as told, if one does."""
    usages = [call.usage for call in calls if call.usage]
    possible = [name for name, reading in _READINGS.items() if _is_possible(reading, usages)]
    if not possible:
        return None
    sized = list(_with_sizes(calls))
    shown = [name for name in possible if _can_be_shown(_READINGS[name], sized)]
    if not shown:
        return None
    misfits = {name: _misfit(_READINGS[name], sized) for name in shown}
    best = min(shown, key=misfits.__getitem__)
    return best if CLEARER * misfits[best] < _misfit(lambda usage: usage, sized) else None


def _is_possible(reading: Reading, usages: Iterable[Usage]) -> bool:
    """Whether it changes some count, and makes none negative."""
    changes = False
    for told in (usage for usage in usages if usage.read or usage.write):
        usage = reading(told)
        if usage.uncached < 0 or usage.write < 0:
            return False
        changes = changes or usage != told
    return changes


def _can_be_shown(reading: Reading, sized: Sequence[_Sized]) -> bool:
    """Whether the calls can tell tokens that are counted twice from text that is unseen or dense.

    They can if the tokens in doubt vary from call to call. A constant number may be a prefix that
    the gateway adds, unless what follows the cached part is far too short for the uncached count.
    """
    doubted = [(each, each.usage.input - reading(each.usage).input) for each in sized]
    too_short = [
        each
        for each, tokens in doubted
        if tokens
        and (cached := each.marked if each.usage.write else min(each.marked, each.repeated))
        if each.usage.uncached > MOST_TOKENS_PER_CHARACTER * (each.whole - cached) > 0
    ]
    return max(len({tokens for _, tokens in doubted} - {0}), len(too_short)) >= FEWEST_MISCOUNTED


def _misfit(reading: Reading, sized: Sequence[_Sized]) -> float:
    """By what factor, as a mean logarithm, the prompts' tokens for each character are off.

    A prompt is held against its own cached part or, where the size of that is unknown, against the
    median. With 2,000 tokens for 4,000 characters, all of which 1,000 written ones cover, it is
    off by a factor of 2.
    """
    usages = [reading(each.usage) for each in sized]
    densities = [usage.input / each.whole for usage, each in zip(usages, sized, strict=True)]
    usual = median(densities)
    misfits = []
    for usage, each, density in zip(usages, sized, densities, strict=True):
        of_the_cache = []
        if usage.write:
            of_the_cache.append((usage.read + usage.write) / each.marked)
        if usage.read and each.repeated:
            of_the_cache.append(usage.read / min(each.marked, each.repeated))
        misfits += [abs(log(density / other)) for other in of_the_cache or [usual]]
    return fmean(misfits)


def _with_sizes(calls: Iterable[Call]) -> Iterator[_Sized]:
    """Of the calls whose request shows all that was counted."""
    seen: set[int] = set()
    for call in calls:
        usage, prompt = call.usage, call.prompt
        is_stored = any(name in _STORED_PREFIX for name, _ in call.clues.facts)
        if not (usage and usage.input and prompt and prompt.faithful) or is_stored:
            continue
        prefix = whole = repeated = 0
        for block in (block for part in prompt.parts for block in part.blocks):
            prefix, whole = hash((prefix, block.key)), whole + block.size
            repeated = whole if prefix in seen else repeated
            seen.add(prefix)
        if whole and not call.clues.summed:
            yield _Sized(usage, whole, _marked_size(prompt) or whole, repeated)


def _marked_size(prompt: Prompt) -> int:
    """0 with no marker, or with the one that the provider puts on the last block."""
    marked = before = 0
    for part in prompt.parts:
        sizes = list(accumulate((block.size for block in part.blocks), initial=before))
        marked = max([marked, *(sizes[marker.end] for marker in part.markers)])
        before = sizes[-1]
    return 0 if prompt.automatic else marked
