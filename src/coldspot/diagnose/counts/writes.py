"""Writes that continue no conversation: `parallel_race`, `unread_write`, or a cold start."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from coldspot.apis.spelling import sentence, spelling
from coldspot.diagnose.counts.pairs import Pairs
from coldspot.diagnose.counts.traffic import Family, Traffic, advice
from coldspot.diagnose.ledger import NONE
from coldspot.model.calls import Usage

COMMON = 0.05
"""The share of a family's first calls that must hold one size for it to be no coincidence."""
QUESTION = 10
"""More uncached tokens than this show a marker that was put at the end of a shared part."""
MANY = 5
"""Lone calls that write in vain. Fewer are conversations that happened to end at once."""


def _fresh(traffic: Traffic, pairs: Pairs) -> dict[Family, list[int]]:
    """The calls that wrote, and for all that is known had nothing to read."""
    writers = defaultdict(list)
    for index in pairs.starts + pairs.siblings:
        if traffic.write[index] and not (traffic.claimed[index] or traffic.family[index].blind):
            writers[traffic.family[index]].append(index)
    return writers


def repeated(traffic: Traffic, pairs: Pairs) -> None:
    """An entry of the very same size is written again, before the first is ready or after it."""
    size, held = traffic.size, traffic.held
    for family, writers in _fresh(traffic, pairs).items():
        # Conversations that open with prompts of one size, marked at the end, are not one prompt.
        suspects = {i for i in writers if not pairs.continued[i] or size[i] - held[i] > QUESTION}
        if not (sizes := {held[index] for index in suspects}):
            continue
        holders = defaultdict(list)
        for index in family.calls:
            if held[index] in sizes:
                holders[held[index]].append(index)
        for own in holders.values():
            if len(own) > 1:
                _follow_entry(traffic, pairs, own, suspects, len(own) >= COMMON * len(writers))


def _follow_entry(
    traffic: Traffic, pairs: Pairs, holders: Sequence[int], suspects: set[int], common: bool
) -> None:
    rules = traffic.family[holders[0]].rules
    bursts: dict[int, list[int]] = defaultdict(list)
    lapsed, reads, missed, long, leader = {}, 0, 0, False, NONE
    used = ready = None
    for index in holders:
        call, usage = traffic.calls[index], traffic.usage[index]
        if call.time is None:
            continue
        if not usage.write:
            reads += 1
        elif ready is not None and call.time < ready:
            bursts[leader] += [index] * (index in suspects)
        else:
            leader, ready = index, call.time + (call.first_byte or rules.first_byte)
            if used is not None and index in suspects:
                if call.time - used <= rules.lifetime(long).seconds:
                    missed += 1
                elif usage.uncached > QUESTION:
                    lapsed[index] = usage.write, call.time - used, long
            long = bool(traffic.long[index])
        used = call.time
    # A time in the prompt leaves its size the same too, and then even a live entry is not read.
    if missed > reads:
        return
    if reads > 1 or (common and reads + len(lapsed) > 1):
        pairs.expired |= lapsed
    for leader, racers in bursts.items():
        for index in racers if common or len(racers) > 1 else ():
            written = traffic.usage[index].write
            cost = traffic.over_a_hit(index, written)
            fault = traffic.fault("parallel_race", traffic.family[index], _race)
            fault.claims.add(index, cost, cost)
            traffic.claimed[index] = pairs.continued[leader] = True
            traffic.repair(index, written, -written)


def _race(family: Family) -> tuple[str, str]:
    return "Calls start together, and each writes the same prefix", advice(
        family,
        "An entry can be read only once its writer's response has begun. Send one call first, "
        "and the rest when its first byte arrives.",
    )


def unread(traffic: Traffic, pairs: Pairs) -> None:
    """Price a rule that a client can follow: write nothing new on a conversation's first call."""
    read = traffic.read
    for family, writers in _fresh(traffic, pairs).items():
        if sum(not pairs.continued[index] for index in writers) < MANY:
            continue
        reads = Counter(map(read.__getitem__, family.calls))
        # A read of a size of its own continues something that the log does not show.
        firsts = [index for index in writers if not read[index] or reads[read[index]] >= MANY]
        lone = {i for i in firsts if not pairs.continued[i] and traffic.held[i] not in reads}
        if len(lone) >= MANY:
            _stop_writing(traffic, family, firsts, lone)


def _stop_writing(traffic: Traffic, family: Family, firsts: list[int], lone: set[int]) -> None:
    def gain(index: int) -> float:
        """A conversation that does go on pays for its start once more, as plain input."""
        written, rates = traffic.usage[index].write, traffic.rates(index)
        plain = written * (rates.input - rates.read)
        return traffic.over_a_hit(index, written) - plain if index in lone else -plain

    # Where the calls read a shared prefix, somebody has to write it.
    sharing = [index for index in firsts if traffic.usage[index].read]
    tails = 2 * len(sharing) > len(firsts)
    firsts = [
        index for index in (sharing if tails else firsts) if not traffic.ledger.repaired[index]
    ]
    gains = {index: gain(index) for index in firsts}
    if sum(gains.values()) <= 0:
        return
    wording, place = (_unread_tail, "tail") if tails else (_unread, "")
    fault = traffic.fault("unread_write", family, wording, place)
    for index, saving in gains.items():
        fault.claims.add(index, max(0.0, saving), saving, None, index in lone)
        traffic.claimed[index] = True
        traffic.repair(index, 0, -traffic.usage[index].write)


def _unread(family: Family) -> tuple[str, str]:
    off = spelling(family.route, family.rules).off
    return "Cache writes are paid for and never read", advice(
        family,
        f"For one-off calls, {off}. If these calls do share a long start, mark the end of that "
        "part instead, and make sure that nothing before it changes.",
    )


def _unread_tail(family: Family) -> tuple[str, str]:
    unmark = spelling(family.route, family.rules).unmark.replace("{place}", "the last block")
    return "Each call also writes its own ending, which is never read", advice(
        family, f"Keep the marker on the shared start. {sentence(unmark)}"
    )


def unread_in_totals(traffic: Traffic) -> None:
    """Totals show no call, but they do show where caching cost more than it saved."""
    groups = defaultdict(list)
    for index in traffic.buckets:
        groups[traffic.family[index]].append(index)
    for family, buckets in groups.items():
        extra = {}
        for index in buckets:
            usage, rates = traffic.usage[index], traffic.rates(index)
            if usage.read or usage.write:
                extra[index] = rates.input_cost(usage) - rates.input_cost(Usage(usage.input))
        if sum(extra.values()) > 0:
            fault = traffic.fault("unread_write", family, _unread_totals, "totals", "totals")
            for index, cost in extra.items():
                fault.claims.add(index, cost, cost, None, cost > 0)


def _unread_totals(family: Family) -> tuple[str, str]:
    off = spelling(family.route, family.rules).off
    return "Cache writes cost more than their reads save", (
        f"To stop the loss, {off}. If the prompts should repeat, something early in them changes, "
        "and fixing that saves far more: a log of single calls would show it."
    )


def cold_starts(traffic: Traffic, pairs: Pairs) -> None:
    usages, expected, previous = traffic.usage, traffic.ledger.expected, traffic.ledger.previous
    for index in pairs.starts:
        usage, family = usages[index], traffic.family[index]
        if traffic.claimed[index]:
            continue
        if usage.write:
            expected[index] = traffic.over_a_hit(index, usage.write)
        elif family.blind and usage.cache_known and usage.input >= family.rules.minimum:
            if (before := previous[index]) != NONE and traffic.size[before] >= family.rules.minimum:
                expected[index] = traffic.over_a_hit(index, max(0, traffic.lost(index)))
            elif not usage.read:
                expected[index] = traffic.over_a_hit(index, usage.uncached)
