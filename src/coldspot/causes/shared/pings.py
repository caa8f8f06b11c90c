"""The ways to bridge a pause that a program has, and those that a coding agent has."""

from collections.abc import Iterator
from functools import cache
from math import inf

from coldspot.providers import Rules
from coldspot.providers.agents import Lever, Pings
from coldspot.remedies.pauses import MOST_PINGS, CompactWhenIdle, KeepAlive
from coldspot.remedies.remedy import Remedy

WORTH_PINGING = 0.1
"""The share of the misses' cost that must be won back. The log's pauses are only a sample."""
PING_EARLY = 30
"""Seconds by which a ping comes before the entry would expire."""
NET_OF_PINGS = "The saving is net of the pings, also of those after a conversation's last call."


@cache
def own_pings(rules: Rules) -> list[tuple[KeepAlive, str]]:
    """Each way in which a program can ping this model's entries, with how to do it."""
    if not rules.keep_alive:
        return []
    short, long = (rules.lifetime(long).seconds - PING_EARLY for long in (False, True))
    found = []
    for pings in [Pings(short, short), *[Pings(inf, long)] * bool(rules.long)]:
        for most in range(1, MOST_PINGS + 1):
            times = "once" if most == 1 else f"up to {most} times"
            words = (
                f"in a pause repeat the last request every {pings.every_long:,g} seconds, {times}, "
                f"with {rules.ping[1:-1]} and no stream"
            )
            found.append((KeepAlive(pings, most), words))
    return found


def idle_remedies(lever: Lever) -> Iterator[tuple[Remedy, int]]:
    """What an agent's setting does in a pause, for each number of pings that it can be given."""
    if lever.compaction:
        yield CompactWhenIdle(lever.compaction), 0
    elif pings := lever.pings:
        for most in range(MOST_PINGS if pings.limits else 1, MOST_PINGS + 1):
            yield KeepAlive(pings, most), most
