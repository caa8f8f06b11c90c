"""Many calls share a prefix, and none uses the cache: a server has it off, or counts suggest it.

The rule for counts is TokenOps Cost Auditor's formula, so that the figure can be held against that
tool's. It counts a write in every window of the clock, where a real entry is renewed by its reads.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from coldspot.apis.spelling import spelling
from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import Fault, Option, counted_place
from coldspot.causes.shared.agents import if_caching_is_off
from coldspot.causes.shared.resent import TAKEN_AS_ZERO
from coldspot.causes.shared.servers import caches_turned_off
from coldspot.link.steps import Sender, Step
from coldspot.model.calls import Usage
from coldspot.remedies.markers import CommonStart, MarkCommonStart

FEWEST_CALLS = 25
"""In one bucket of an app, as the formula has it. Fewer prompts may have one size by chance."""
HASHED_TOKENS = 1_024
"""A hash covers the first 4,096 characters, and vouches for no more."""
SHARED = 0.8
"""The share of prompts of one size that is taken to be the same."""


def _in_misses(case: Case) -> Iterator[Fault]:
    yield from caches_turned_off(case)
    calls = case.traffic.calls
    is_uncached = calls.is_counted & (calls.read + calls.write == 0) & ~case.claimed
    alike: dict[tuple[Sender, str | int], list[Step]] = defaultdict(list)
    for step in calls.steps_where(is_uncached):
        is_traced = step.call.clues.hashed_prompt is not None  # Its hashes are for `plan`.
        if step.rules.has_cache and step.size >= step.rules.minimum and not is_traced:
            alike[step.sender, step.call.clues.prefix_hash or step.size].append(step)
    starts = {key: _start(steps) for key, steps in alike.items() if len(steps) >= FEWEST_CALLS}
    starts = {key: start for key, start in starts.items() if start.pays}
    option = Option(MarkCommonStart(list(starts.values())), "common start")
    for (_, prefix), start in starts.items():
        yield _fault(case, prefix, start, option)


def _start(steps: Sequence[Step]) -> CommonStart:
    smallest, seconds = min(step.size for step in steps), steps[0].rules.short.seconds
    is_hashed = steps[0].call.clues.prefix_hash
    tokens = min(smallest, HASHED_TOKENS) if is_hashed else int(SHARED * smallest)
    windows = {step.time // seconds for step in steps if step.time is not None}
    return CommonStart(steps, tokens, writes=len(windows) or 1)


def _fault(case: Case, prefix: str | int, start: CommonStart, option: Option) -> Fault:
    steps, sender, is_hashed = start.steps, start.steps[0].sender, isinstance(prefix, str)
    alike = "that start the same" if is_hashed else f"of {prefix:,} tokens each"
    is_known = all(step.usage and step.usage.cache_known for step in steps)
    lost, plain = start.tokens * start.reads / len(steps), Usage(start.tokens)
    fault = Fault(
        "missing_cache",
        counted_place(sender, f"{sender.rules.model}/{prefix}"),
        f"Calls to {sender.rules.model} {alike} use no cache",
        _advice(sender, is_hashed) + ("" if is_known else f" {TAKEN_AS_ZERO}"),
        misses=[Miss(Sign.UNCACHED, step, lost, plain) for step in steps],
        evidence="hash" if is_hashed else "counts",
        estimated=not (is_known and is_hashed and steps[0].time is not None),
        detail={"cacheable_tokens": start.tokens},
    )
    return replace(if_caching_is_off(fault, case.app), options=[option])


def _advice(sender: Sender, hashed: bool) -> str:
    if sender.automatic:
        advice = (
            "This cache is automatic, and needs a stable prefix. Put the tools and instructions "
            "first, the same in every call, and what changes last."
        )
    else:
        mark = spelling(sender.route, sender.rules).mark
        advice = (
            f"Turn caching on: {mark.replace('{place}', 'the last block that the calls share')}."
        )
    if hashed:
        advice += f" Only the {HASHED_TOKENS:,} tokens that the hash covers are counted."
    else:
        advice += f" The calls are alike only in size, and {SHARED:.0%} of each is taken as shared."
    has_premium = sender.nominal.write > sender.nominal.input
    if has_premium and (sender.automatic or not sender.rules.logs_writes):
        advice += " The log shows no writes, so their premium is estimated."
    return advice


CAUSE = Cause("missing_cache", "none", in_misses=_in_misses, action="Turn caching on")
