"""Hold each call against the one that it continues, and sort it by what the counts show."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from coldspot.diagnose.counts.traffic import FEW, Traffic
from coldspot.diagnose.ledger import NONE

PARTIAL = 0.2
"""A smaller share of the prompt lost is blamed only as a habit. Real rewrites lose over 40%."""
HABIT = 0.75
"""The share of calls that must miss. OpenAI misses about one intact prefix in six."""
HABIT_ALONE = 5
"""Misses that make a habit even where the calls around them hit."""
IDLE = 1 / 3
"""The share of an automatic cache's lifetime from which a pause may be what lost the entry."""
PROVEN = 2
"""In `Traffic.long`: the log gives no lifetime, but the thread has hit after a long pause."""


def _column() -> "array[int]":
    return array("i")


@dataclass
class Pairs:
    """Lists of calls, each earliest first."""

    thread: "array[int]"
    """Each call's first ancestor."""
    continued: bytearray
    """Whether a later call builds on it."""
    live: "array[int]" = field(default_factory=_column)
    """Could have read the earlier prompt. The rest of the lists are of those that did not."""
    starts: "array[int]" = field(default_factory=_column)
    """Had no prompt to read, or follow a compaction."""
    siblings: "array[int]" = field(default_factory=_column)
    """Missed, but may as well be another prompt of the same size."""
    uncached: "array[int]" = field(default_factory=_column)
    """Sent the earlier context again, and neither read nor wrote."""
    unmarked: "array[int]" = field(default_factory=_column)
    """Grew, while the cached part stayed as it was."""
    expired: dict[int, tuple[int, float, bool]] = field(default_factory=dict)
    """The tokens lost, the pause, and whether the entry had the long lifetime."""
    switched: "array[int]" = field(default_factory=_column)
    missed: "array[int]" = field(default_factory=_column)
    partial: "array[int]" = field(default_factory=_column)
    hit_rates: dict[object, float] = field(default_factory=dict)
    """By the rules of an automatic cache: how often it read an intact prefix, where that shows."""


def sort_pairs(traffic: Traffic) -> Pairs:
    size, held, long, reply = traffic.size, traffic.held, traffic.long, traffic.reply
    calls, previous, families = traffic.calls, traffic.ledger.previous, traffic.family
    pairs = Pairs(array("i", range(len(size))), bytearray(len(size)))
    thread, continued = pairs.thread, pairs.continued
    for index in traffic.indices:
        if (before := previous[index]) == NONE:
            pairs.starts.append(index)
            continue
        thread[index], read, wrote = thread[before], traffic.read[index], traffic.write[index]
        if long[before] and (not wrote or long[before] == PROVEN):
            long[index] = long[before]
        call, family = calls[index], families[index]
        rules, now, was, kept = family.rules, size[index], size[before], held[before]
        if call.clues.compacted or 2 * now < was or was < rules.minimum or rules.cache == "none":
            pairs.starts.append(index)
            continue

        then = calls[before].time
        pause = 0.0 if call.time is None or then is None else call.time - then
        grew = now >= was + reply[before]
        if grew or read:
            continued[before] = True
        if not held[index]:
            if grew and pause <= rules.longest and not switch(traffic, index):
                pairs.uncached.append(index)
            continue
        if grew and was - kept > FEW and abs(held[index] - kept) <= FEW:
            pairs.unmarked.append(index)

        lost = (kept if kept < now else now) - read
        if read and lost <= family.slack:
            pairs.live.append(index)
            if pause > 2 * rules.short.seconds and wrote and not long[before]:
                long[index] = PROVEN
        elif not kept:
            pairs.starts.append(index)
        elif not (grew or traffic.read[before] or call.parent):
            pairs.siblings.append(index)
        elif pause > rules.lifetime(bool(long[before])).seconds:
            pairs.expired[index] = lost, pause, bool(long[before])
        elif switch(traffic, index):
            pairs.switched.append(index)
        elif family.automatic and read and call.clues.user_turn and lost < read:
            pairs.starts.append(index)  # the provider drops the last turn's reasoning
        else:
            pairs.live.append(index)
            (pairs.partial if lost < PARTIAL * now else pairs.missed).append(index)
    _expire_early(traffic, pairs)
    return pairs


def _expire_early(traffic: Traffic, pairs: Pairs) -> None:
    """An automatic cache's lifetime is only typical, and the log may show a shorter one."""

    def idle(indices: Iterable[int]) -> Iterator[int]:
        for index in indices:
            family = traffic.family[index]
            if family.automatic and traffic.pause(index) > IDLE * family.rules.short.seconds:
                yield index

    if not (missed := list(idle(pairs.missed))):
        return
    failures = Counter(traffic.family[index].rules for index in missed)
    chances = Counter(traffic.family[index].rules for index in idle(pairs.live))
    busy = Counter(traffic.family[index].rules for index in pairs.live) - chances
    busy_failures = Counter(traffic.family[index].rules for index in pairs.missed) - failures
    for index in missed:
        rules = traffic.family[index].rules
        usual = failures[rules] >= max(HABIT_ALONE, HABIT * chances[rules])
        if usual and 2 * busy_failures[rules] < busy[rules]:
            pairs.expired[index] = traffic.lost(index), traffic.pause(index), False
    pairs.live = array("i", (index for index in pairs.live if index not in pairs.expired))
    pairs.missed = array("i", (index for index in pairs.missed if index not in pairs.expired))


def switch(traffic: Traffic, index: int) -> tuple[str, str, str] | None:
    """The part of the cache key that changed since the call before: its name, was and now."""
    before = traffic.ledger.previous[index]
    old, new = traffic.family[before], traffic.family[index]
    if old is not new:
        for name, was, now in (
            ("model", old.rules.model, new.rules.model),
            ("provider", old.rules.provider, new.rules.provider),
            ("scope", old.route.scope, new.route.scope),
            ("speed", old.route.speed or "standard", new.route.speed or "standard"),
        ):
            if was != now:
                return name, was, now
    was, now = traffic.calls[before].clues.effort, traffic.calls[index].clues.effort
    return ("effort", was, now) if was and now and was != now else None
