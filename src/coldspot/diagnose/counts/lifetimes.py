"""`expired` and `ttl_too_long`: the same threads, priced under the other lifetime."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from math import inf

from coldspot.apis.spelling import LIFETIME_SWITCHES, sentence, spelling
from coldspot.diagnose.counts.pairs import Pairs
from coldspot.diagnose.counts.traffic import Family, Traffic, advice
from coldspot.diagnose.ledger import NONE, Fault, Ledger
from coldspot.model.calls import Usage
from coldspot.providers import Catalog

BREAKS = (
    "Before a long break, finish or compact the conversation; after one, start a new one "
    "unless you need the history."
)


def lifetime_costs(
    ledger: Ledger, indices: Sequence[int], catalog: Catalog
) -> dict[bool, list[float]]:
    """Each call's input cost with the long lifetime throughout (True), and with the short one.

    `indices` are earliest first, and the ledger is diagnosed. An unpriced call costs 0.
    """
    usages = [ledger.usage(index) or Usage() for index in indices]
    relived = {
        True: [
            _under_long(ledger, index, usage) for index, usage in zip(indices, usages, strict=True)
        ],
        False: list(_under_short(ledger, indices, usages, catalog)),
    }
    return {
        long: [
            rates.input_cost(usage) if (rates := ledger.rates[index]) else 0.0
            for index, usage in zip(indices, own, strict=True)
        ]
        for long, own in relived.items()
    }


def _under_long(ledger: Ledger, index: int, usage: Usage) -> Usage:
    kept = min(ledger.lapsed.get(index, 0), usage.write)
    return Usage(usage.uncached, usage.read + kept, usage.write - kept, usage.write - kept)


def _under_short(
    ledger: Ledger, indices: Sequence[int], usages: Sequence[Usage], catalog: Catalog
) -> Iterator[Usage]:
    """A read that only the long lifetime allowed becomes a write, all of it."""
    touched: dict[tuple[str, int], float] = {}
    shared: dict[int, int] = {}  # the prefix that the call's thread found cached when it began
    long: dict[int | str, bool] = {}
    for index, usage in zip(indices, usages, strict=True):
        call, before, read = ledger.calls[index], ledger.previous[index], usage.read
        inherited = long.get(before, long.get(call.model, False))
        long[index] = long[call.model] = usage.write_long > 0 if usage.write else inherited
        if call.time is not None and not call.clues.bucket:
            then = None if before == NONE else ledger.calls[before].time
            used = max(touched.get((call.model, read), -inf), -inf if then is None else then)
            short = catalog.rules(call.model, call.route).short.seconds
            if call.time - used > short and (inherited or usage.write_long):
                read = 0
            shared[index] = shared.get(before, usage.read)
            for size in (shared[index], usage.read, usage.read + usage.write):
                touched[call.model, size] = call.time
        yield Usage(usage.uncached, read, usage.write + usage.read - read)


def judge(traffic: Traffic, pairs: Pairs) -> None:
    ledger = traffic.ledger
    groups: dict[tuple[str, str], list[Family]] = defaultdict(list)
    for family in traffic.families:
        if family.rules.long and not family.blind:
            groups[family.place, family.owner].append(family)
    for index, (lost, pause, long) in pairs.expired.items():
        family = traffic.family[index]
        if family.rules.long and pause <= family.rules.long.seconds and not (long or family.blind):
            ledger.lapsed[index] = lost

    gains: dict[int, float] = {}
    winners: dict[str, list[str]] = defaultdict(list)
    lapsing = {traffic.family[index] for index in ledger.lapsed}
    for (place, owner), families in groups.items():
        if lapsing.intersection(families) and (won := _lengthen(traffic, families)):
            gains |= won
            winners[place].append(owner)
        elif any(any(map(traffic.long.__getitem__, family.calls)) for family in families):
            _shorten(traffic, families)

    for index, (lost, _, long) in pairs.expired.items():
        if ledger.previous[index] == NONE and not (index in gains and index in ledger.lapsed):
            continue  # a cold start that no repair avoids
        fault = _expired(traffic, traffic.family[index], long, winners)
        saving = 0.0 if long else gains.pop(index, 0.0)
        fault.claims.add(index, traffic.over_a_hit(index, lost), saving)
        traffic.claimed[index] = True
    for index, gain in gains.items():
        _expired(traffic, traffic.family[index], False, winners).claims.add(
            index, 0.0, gain, None, False
        )


def _lengthen(traffic: Traffic, families: list[Family]) -> dict[int, float]:
    """What each call gains by the long lifetime, if that pays its premium on every write."""
    ledger, gains = traffic.ledger, {}
    for index in filter(traffic.write.__getitem__, chain.from_iterable(f.calls for f in families)):
        usage, kept = traffic.usage[index], ledger.lapsed.get(index, 0)
        if (short := usage.write - usage.write_long) or kept:
            rates = traffic.rates(index)
            saved = min(kept, usage.write) * (rates.write_long - rates.read) if kept else 0
            gains[index] = saved - short * (rates.write_long - rates.write)
    if sum(gains.values()) <= 0:
        return {}
    for index in gains:
        usage = ledger.repaired[index] or traffic.usage[index]
        ledger.repaired[index] = _under_long(ledger, index, usage)
    return gains


def _expired(traffic: Traffic, family: Family, long: bool, winners: dict[str, list[str]]) -> Fault:
    def wording(family: Family) -> tuple[str, str]:
        rules = family.rules
        lifetime = rules.lifetime(long)
        if family.blind or not rules.long:
            return "The cache expires during pauses", f"The provider drops an idle entry. {BREAKS}"
        title = f"Pauses outlast the cache's lifetime of {lifetime.span}"
        if long:
            return title, f"No lifetime is longer. {BREAKS}"
        longer = f"A lifetime of {rules.long.span}"
        if not pays:
            return title, f"{longer} would cost more than it saves. {BREAKS}"
        whom = f" for {', '.join(sorted(owners))}" if all(owners) else ""
        return title, f"{longer} pays for its dearer writes{whom}. {_ask(family, True)}"

    owners = winners.get(family.place, ())
    pays = family.owner in owners
    place = "long" if long else "short, unpaid" if owners and not pays else "short"
    return traffic.fault("expired", family, wording, place)


def _shorten(traffic: Traffic, families: list[Family]) -> None:
    """Judged on the traffic as already repaired, so that no write is saved twice."""
    ledger, indices = traffic.ledger, [index for family in families for index in family.calls]
    if any(traffic.calls[index].time is None for index in indices):
        return
    indices.sort(key=lambda index: traffic.calls[index].time or 0)
    usages = [ledger.repaired[index] or traffic.usage[index] for index in indices]
    shortened = _under_short(ledger, indices, usages, traffic.catalog)
    changes = [
        (index, now, was.write_long, gain)
        for index, was, now in zip(indices, usages, shortened, strict=True)
        if (gain := traffic.rates(index).input_cost(was) - traffic.rates(index).input_cost(now))
    ]
    if len(changes) < 2 or sum(gain for *_, gain in changes) <= 0:
        return
    fault = traffic.fault("ttl_too_long", families[0], _too_long)
    for index, usage, written, gain in changes:
        rates = traffic.rates(index)
        fault.claims.add(index, written * (rates.write_long - rates.write), gain, None, gain > 0)
        ledger.repaired[index] = usage


def _too_long(family: Family) -> tuple[str, str]:
    return (
        "The long cache lifetime costs more than it saves",
        f"Few pauses outlast {family.rules.short.span}, and the short lifetime's writes "
        f"are cheaper. {_ask(family, False)}",
    )


def _ask(family: Family, long: bool) -> str:
    words = spelling(family.route, family.rules)
    ask = sentence(words.long if long else words.short)
    return ask if family.route.agent in LIFETIME_SWITCHES else advice(family, ask)
