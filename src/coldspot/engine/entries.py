"""By counts alone: an entry of the very same size is written again, outside any conversation."""

from collections.abc import Iterator, Sequence
from math import inf

from coldspot.causes.case import Case, Miss, Sign
from coldspot.link.order import SKEW
from coldspot.link.steps import Sender, Step

COMMON = 0.05
"""The share of first calls that must hold one size for it to be no coincidence."""
QUESTION = 10
"""More uncached tokens than this show a marker that was put at the end of a shared part."""
STAMP_TOKENS = 64
STREAK = 5
"""Writes in a row of a live entry. Fewer may be the provider's misses, or other prompts."""


def follow_entries(case: Case) -> None:
    for sender, writers in case.first_writers().items():
        for sign, miss in _of_sender(case, sender, writers):
            case.misses[sign].append(miss)


def _of_sender(case: Case, sender: Sender, writers: list[Step]) -> Iterator[tuple[Sign, Miss]]:
    # Conversations that open with prompts of one size, marked at the end, are not one prompt.
    suspects = {s for s in writers if s not in case.continued or s.size - s.held > QUESTION}
    holders: dict[int, list[Step]] = {step.held: [] for step in writers if step in suspects}
    for step in case.counted if holders else ():
        if step.held in holders and step.sender is sender and step.time is not None:
            holders[step.held].append(step)
    for own in holders.values():
        if len(own) > 1:
            yield from _of_entry(case, own, suspects, len(own) >= COMMON * len(writers))


def _readers_of_about(case: Case, size: int) -> int:
    """A time or an id that is put into a prefix makes it a few tokens longer."""
    return sum(abs(step.read - size) <= STAMP_TOKENS for step in case.counted if not step.write)


def _of_entry(
    case: Case, holders: Sequence[Step], suspects: set[Step], is_common: bool
) -> Iterator[tuple[Sign, Miss]]:
    rules = holders[0].rules
    bursts: dict[Step, list[Miss]] = {}
    streaks: list[list[Miss]] = [[]]
    lapsed: list[Miss] = []
    unread = 0
    leader, ready, used = holders[0], -inf, -inf
    for step in holders:
        assert step.time is not None and step.call.usage
        miss = Miss(step, step.write, step.call.usage, leader.long, pause=step.time - used)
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
    if repeated and _readers_of_about(case, holders[0].held) > 1:
        yield from ((Sign.REPEATED, miss) for streak in repeated for miss in streak)
    # A time in the prompt leaves its size the same too, and then even a live entry is not read.
    if repeated or unread > reads:
        return
    if reads > 1 or (is_common and reads + len(lapsed) > 1):
        yield from ((Sign.EXPIRED, miss) for miss in lapsed)
    for leader, racers in bursts.items():
        if len(racers) > 1 or (racers and is_common):
            case.continued.add(leader)
            yield from ((Sign.RACED, miss) for miss in racers)
