"""`missing_cache`: many calls seem to share a prefix, and none uses the cache.

This is TokenOps Cost Auditor's formula, so that the figure can be held against that tool's. It
counts a write in every window of the clock, where a real entry would be renewed by its reads.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence

from coldspot.apis.spelling import spelling
from coldspot.diagnose.counts.traffic import Family, Traffic, advice, say_unknown
from coldspot.model.report import Evidence

FEWEST_CALLS = 25
HASHED_TOKENS = 1_024
"""A hash covers the first 4,096 characters, and vouches for no more."""
SHARED = 0.8
"""The share of prompts of one size that is taken to be the same."""
UNTIMED = 0.7
"""Without times, one write is counted, and this share of the saving."""


def judge(traffic: Traffic) -> None:
    buckets: dict[tuple[str, str, str, str | int], array[int]] = defaultdict(lambda: array("i"))
    size, read, write, claimed = traffic.size, traffic.read, traffic.write, traffic.claimed
    for index in traffic.indices:
        if read[index] or write[index] or claimed[index]:
            continue
        family = traffic.family[index]
        if (rules := family.rules).cache != "none" and size[index] >= rules.minimum:
            prefix = traffic.calls[index].clues.prefix_hash or size[index]
            buckets[family.route.recording, rules.provider, rules.model, prefix].append(index)
    for (_, _, model, prefix), calls in buckets.items():
        if len(calls) >= FEWEST_CALLS:
            _estimate(traffic, calls, model, prefix)


def _estimate(traffic: Traffic, calls: Sequence[int], model: str, prefix: str | int) -> None:
    times = {index: time for index in calls if (time := traffic.calls[index].time) is not None}
    first = min(times, key=times.__getitem__, default=calls[0])
    family, rates, hashed = traffic.family[first], traffic.rates(first), isinstance(prefix, str)
    smallest = min(traffic.size[index] for index in calls)
    cacheable = min(smallest, HASHED_TOKENS) if hashed else int(SHARED * smallest)
    writes = len({time // family.rules.short.seconds for time in times.values()}) or 1
    reads = len(calls) - writes
    gross = reads * cacheable * (rates.input - rates.read)
    premium = writes * cacheable * (rates.write - rates.input)
    saving = (gross - premium) * (1.0 if times else UNTIMED)
    if saving <= 0 or traffic.ledger.rates[first] is None:
        return

    alike = "start the same" if hashed else f"of {smallest:,} tokens each"
    title = f"Calls to {model} {'that ' * hashed}{alike} use no cache"
    words = title, _fix(family, hashed, bool(premium))
    evidence: Evidence = "hash" if hashed else "counts"
    fault = traffic.fault("missing_cache", family, lambda _: words, f"{model}/{prefix}", evidence)
    fault.detail |= {
        "cacheable_tokens": cacheable,
        "writes": writes,
        "reads": reads,
        "gross_usd": gross,
        "write_premium_usd": premium,
    }
    if not all(traffic.usage[index].cache_known for index in calls):
        say_unknown(fault)
    fault.estimated |= not (hashed and times)
    for index in calls:
        fault.claims.add(index, gross / len(calls), saving / len(calls))
        traffic.claimed[index] = True


def _fix(family: Family, hashed: bool, premium: bool) -> str:
    if family.automatic:
        fix = (
            "This cache is automatic, and needs a stable prefix. Put the tools and instructions "
            "first, the same in every call, and what changes last."
        )
    else:
        mark = spelling(family.route, family.rules).mark
        fix = f"Turn caching on: {mark.replace('{place}', 'the last block that the calls share')}."
    if hashed:
        fix += f" Only the {HASHED_TOKENS:,} tokens that the hash covers are counted."
    else:
        fix += f" The calls are alike only in size, and {SHARED:.0%} of each is taken as shared."
    if premium and (family.automatic or not family.rules.logs_writes):
        fix += " The log shows no writes, so their premium is estimated."
    return advice(family, fix)
