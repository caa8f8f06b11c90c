"""By counts alone: an entry of the very same size is written again, outside any conversation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf

import numpy as np
from msgspec.structs import replace

from coldspot.caches.misses import Miss, Sign
from coldspot.link.columns import Columns
from coldspot.link.order import SKEW
from coldspot.link.steps import Sender, Step
from coldspot.model.columns import Flags

COMMON = 0.05
"""The share of first calls that must hold one size for it to be no coincidence."""
QUESTION = 10
"""More uncached tokens than this show a marker that was put at the end of a shared part."""
STAMP_TOKENS = 64
"""A time or an id that is put into a prefix makes it at most so much longer."""
STREAK = 5
"""Writes in a row of a live entry. Fewer may be the provider's misses, or other prompts."""


def first_writers(misses: Iterable[Miss]) -> dict[Sender, list[Step]]:
    """The calls without a body that wrote and, for all that is known, had nothing to read."""
    writers = defaultdict(list)
    for miss in misses:
        step = miss.step
        is_first = miss.sign is Sign.COLD or miss.sign is Sign.LOOKALIKE
        if is_first and step.write and not (step.body or step.sender.hides_writes):
            writers[step.sender].append(step)
    return writers


def follow_entries(
    calls: Columns, misses: Sequence[Miss], continued: Flags
) -> tuple[list[Miss], list[Step]]:
    """The misses that this shows, and the calls whose entry others raced to write."""
    found, leaders = list[Miss](), list[Step]()
    for sender, writers in first_writers(misses).items():
        # Conversations that open with prompts of one size, marked at the end, are not one prompt.
        suspects = {s for s in writers if not continued[s.row] or s.size - s.held > QUESTION}
        is_own = calls.is_counted & calls.is_timed & (calls.sender == calls.senders.index(sender))
        is_own &= np.isin(calls.held, [step.held for step in suspects])
        holders: dict[int, list[Step]] = defaultdict(list)
        for step in calls.steps_where(is_own):
            holders[step.held].append(step)
        for own in (own for own in holders.values() if len(own) > 1):
            for miss, leader in _of_entry(calls, own, suspects, len(own) >= COMMON * len(writers)):
                found.append(miss)
                leaders += [leader] if leader else []
    return found, leaders


def _readers_of_about(calls: Columns, size: int) -> int:
    is_reader = calls.is_counted & (calls.write == 0) & (abs(calls.read - size) <= STAMP_TOKENS)
    return int(is_reader.sum())


def _of_entry(
    calls: Columns, holders: Sequence[Step], suspects: set[Step], is_common: bool
) -> Iterator[tuple[Miss, Step | None]]:
    """Each miss among the calls that held one size, with the call that it raced, if it did."""
    rules = holders[0].rules
    bursts: dict[Step, list[Miss]] = {}
    streaks: list[list[Miss]] = [[]]
    lapsed: list[Miss] = []
    unread = 0
    leader, ready, used = holders[0], -inf, -inf
    for step in holders:
        assert step.time is not None and step.usage
        miss = Miss(Sign.EXPIRED, step, step.write, step.usage, leader.long, step.time - used)
        is_live = miss.pause <= rules.lifetime(leader.long).seconds
        if not step.write:
            streaks.append([])
        elif step.time < ready + SKEW:
            bursts[leader] += [miss] if step in suspects else []
        else:
            leader, ready = step, step.time + (step.call.first_byte or rules.first_byte)
            bursts[leader] = []
            if used > -inf and step in suspects:
                unread += is_live
                lapsed += [miss] if not is_live and miss.usage.uncached > QUESTION else []
        if step.write and is_live and step in suspects:
            streaks[-1].append(miss)
        used = step.time

    reads = len(streaks) - 1
    # A burst has one leader. Where new ones keep coming while the entry is live, it is no race.
    repeated = [s for s in streaks if sum(miss.step in bursts for miss in s) >= STREAK]
    if repeated and _readers_of_about(calls, holders[0].held) > 1:
        yield from ((replace(miss, sign=Sign.REPEATED), None) for own in repeated for miss in own)
    # A time in the prompt leaves its size the same too, and then even a live entry is not read.
    if repeated or unread > reads:
        return
    if reads > 1 or (is_common and reads + len(lapsed) > 1):
        yield from ((miss, None) for miss in lapsed)
    for leader, racers in bursts.items():
        if len(racers) > 1 or (racers and is_common):
            yield from ((replace(miss, sign=Sign.RACED), leader) for miss in racers)
