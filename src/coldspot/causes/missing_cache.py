"""By counts alone: many calls seem to share a prefix, and none uses the cache.

This is TokenOps Cost Auditor's formula, so that the figure can be held against that tool's. It
counts a write in every window of the clock, where a real entry would be renewed by its reads.
"""

from collections import defaultdict
from collections.abc import Sequence

from coldspot.apis.spelling import spelling
from coldspot.causes.case import Case, Cause, Share
from coldspot.causes.resent import say_unknown
from coldspot.link.steps import Sender, Step

FEWEST_CALLS = 25
HASHED_TOKENS = 1_024
"""A hash covers the first 4,096 characters, and vouches for no more."""
SHARED = 0.8
"""The share of prompts of one size that is taken to be the same."""
UNTIMED = 0.7
"""Without times, one write is counted, and this share of the saving."""


def _explain(case: Case) -> None:
    alike: dict[tuple[Sender, str | int], list[Step]] = defaultdict(list)
    for step in case.counted:
        if step.read or step.write or step in case.claimed:
            continue
        if step.rules.has_cache and step.size >= step.rules.minimum:
            alike[step.sender, step.call.clues.prefix_hash or step.size].append(step)
    for (sender, prefix), steps in alike.items():
        if len(steps) >= FEWEST_CALLS:
            _estimate(case, sender, steps, prefix)


def _estimate(case: Case, sender: Sender, steps: Sequence[Step], prefix: str | int) -> None:
    rules, prices, hashed = sender.rules, steps[0].prices, isinstance(prefix, str)
    times = [step.time for step in steps if step.time is not None]
    smallest = min(step.size for step in steps)
    cacheable = min(smallest, HASHED_TOKENS) if hashed else int(SHARED * smallest)
    writes = len({time // rules.short.seconds for time in times}) or 1
    reads = len(steps) - writes
    gross = reads * cacheable * (prices.input - prices.read)
    premium = writes * cacheable * (prices.write - prices.input)
    saving = (gross - premium) * (1.0 if times else UNTIMED)
    if saving <= 0 or steps[0].rates is None:
        return

    alike = "that start the same" if hashed else f"of {smallest:,} tokens each"
    title = f"Calls to {rules.model} {alike} use no cache"
    advice = _advice(sender, hashed, bool(premium))
    fault = case.counted_fault("missing_cache", sender, title, advice, f"{rules.model}/{prefix}")
    fault.evidence = "hash" if hashed else "counts"
    fault.detail["cacheable_tokens"] = cacheable
    fault.totals |= {
        "writes": writes,
        "reads": reads,
        "gross_usd": gross,
        "write_premium_usd": premium,
    }
    say_unknown(fault, steps)
    fault.estimated |= not (hashed and times)
    fault.shares += [Share(step, gross / len(steps), saving / len(steps)) for step in steps]
    case.claimed.update(steps)


def _advice(sender: Sender, hashed: bool, has_premium: bool) -> str:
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
    if has_premium and (sender.automatic or not sender.rules.logs_writes):
        advice += " The log shows no writes, so their premium is estimated."
    return advice


CAUSE = Cause("missing_cache", "none", explain=_explain)
