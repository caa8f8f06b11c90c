"""History is sent again as plain input: `prefix_churn` and `marker_too_early`.

Both are repaired by a marker on the last block, so both are priced the same way.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from coldspot.apis.spelling import sentence, spelling
from coldspot.diagnose.counts.pairs import Pairs
from coldspot.diagnose.counts.traffic import Family, Traffic, advice, say_unknown
from coldspot.diagnose.ledger import Fault

SAME_SIZE = "Counts cannot tell two prefixes of the same size apart."
LONG_RUN = 6
"""Calls in a row that each outgrow the last, which unrelated questions hardly ever do."""

Term = tuple[int, int, int, int, float, float]
"""A call; the tokens it sent again; those it would read and write; their gross and premium."""


def prefix_churn(traffic: Traffic, pairs: Pairs) -> None:
    for family, calls in _by_owner(traffic, pairs.uncached):
        rules, long = family.rules, False
        if rules.long and not family.automatic:
            paused = any(traffic.pause(index) > rules.short.seconds for index in calls)
            long = paused and _net(traffic, calls, True) > _net(traffic, calls, False)
        if _net(traffic, calls, long) <= 0:
            continue
        wording = _churn_on_automatic if family.automatic else partial(_churn, long)
        fault = traffic.fault("prefix_churn", family, wording, "long" * long)
        if not all(traffic.usage[index].cache_known for index in calls):
            say_unknown(fault)
        _claim(traffic, pairs, fault, calls, long)


def marker_too_early(traffic: Traffic, pairs: Pairs) -> None:
    """Separate questions behind one system prompt grow by chance, but not most of the time."""
    families, thread = traffic.family, pairs.thread
    runs = Counter(map(thread.__getitem__, pairs.unmarked))
    growing = Counter(families[index] for index in pairs.unmarked if runs[thread[index]] > 1)
    usual = {
        family
        for family, count in growing.items()
        if 2 * count >= sum(1 for i in family.calls if traffic.usage[i].uncached > family.slack)
    }
    blamed = (i for i in pairs.unmarked if families[i] in usual or runs[thread[i]] >= LONG_RUN)
    for family, calls in _by_owner(traffic, blamed):
        long = 2 * sum(traffic.long[index] > 0 for index in calls) > len(calls)
        if _net(traffic, calls, long) > 0:
            fault = traffic.fault("marker_too_early", family, _too_early)
            if any(traffic.claimed[index] for index in calls):
                fault.hidden_by.add(("rewritten", fault.place))
            _claim(traffic, pairs, fault, calls, long)


def _by_owner(traffic: Traffic, indices: Iterable[int]) -> Iterator[tuple[Family, Sequence[int]]]:
    places = {family: f"{family.place}/{family.owner}" for family in traffic.families}
    groups: dict[str, array[int]] = defaultdict(lambda: array("i"))
    for index in indices:
        groups[places[traffic.family[index]]].append(index)
    return ((traffic.family[calls[0]], calls) for calls in groups.values())


def _terms(traffic: Traffic, calls: Sequence[int], long: bool) -> Iterator[Term]:
    """What each call would do with its last block marked. The first of a run only writes."""
    size, usage, previous = traffic.size, traffic.usage, traffic.ledger.previous
    seen = bytearray(len(size))
    for index in calls:
        seen[index] = True
    for index in calls:
        before, rules, rates = previous[index], traffic.family[index].rules, traffic.rates(index)
        premium = (rates.write_long if long else rates.write) - rates.input
        if not seen[before]:
            seen[before] = True
            yield before, 0, 0, usage[before].uncached, 0.0, premium * usage[before].uncached
        uncached = usage[index].uncached
        if traffic.pause(index) > rules.lifetime(long).seconds:
            yield index, 0, 0, uncached, 0.0, premium * uncached
            continue
        write = min(uncached, size[index] - size[before])
        read = uncached - write
        resent = read + usage[before].output if uncached == size[index] else read
        yield index, resent, read, write, resent * (rates.input - rates.read), premium * write


def _net(traffic: Traffic, calls: Sequence[int], long: bool) -> float:
    return sum(term[4] - term[5] for term in _terms(traffic, calls, long))


def _claim(traffic: Traffic, pairs: Pairs, fault: Fault, calls: Sequence[int], long: bool) -> None:
    fault.working = fault.working or {
        "resent_tokens": array("i"),
        "gross_usd": fault.claims.costs,
        "write_premium_usd": array("d"),
    }
    tokens, _, premiums = cast("Iterable[array[Any]]", fault.working.values())
    share = 1.0
    for index, resent, read, write, gross, premium in _terms(traffic, calls, long):
        if (family := traffic.family[index]).automatic:
            share = pairs.hit_rates.get(family.rules, family.rules.reliability)
            fault.detail.setdefault("expected_hit_rate", share)
            write = write if premium else 0
        fault.claims.add(index, gross, share * gross - premium, None, resent > 0)
        tokens.append(resent)
        premiums.append(premium)
        traffic.claimed[index] = True
        traffic.repair(index, read, write, long)


def _churn(long: bool, family: Family) -> tuple[str, str]:
    words = spelling(family.route, family.rules)
    longer = f" The calls pause, so the longer lifetime pays too. {sentence(words.long)}"
    fix = advice(
        family,
        f"Turn caching on: {words.mark_last}. Keep the start of the prompt stable, and put what "
        f"changes behind the marker.{longer * long}",
        f"{family.route.agent} used no cache here. Check that prompt caching is not turned off "
        "in its settings, and that no gateway on the way drops its markers.",
    )
    return "A growing conversation is sent again and again, uncached", f"{fix} {SAME_SIZE}"


def _churn_on_automatic(family: Family) -> tuple[str, str]:
    fix = (
        "This cache is automatic, so the start of the prompt probably changes between calls. Keep "
        "the tools, instructions and history the same, and put what changes last."
    )
    if family.rules.implicit:
        fix += " In explicit mode, nothing is cached without a prompt_cache_breakpoint."
    if family.nominal.write > family.nominal.input:
        fix += " The log shows no writes, so their premium is estimated."
    return "A growing conversation never hits the cache", f"{advice(family, fix)} {SAME_SIZE}"


def _too_early(family: Family) -> tuple[str, str]:
    mark = spelling(family.route, family.rules).mark_last
    return "Only the start of the prompt is cached, not the history", advice(
        family,
        f"The cached part stays one size while the prompt grows. Cache the history too: {mark}.",
    )
