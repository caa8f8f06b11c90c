"""Put steps in the order in which the provider met them."""

from collections import defaultdict
from collections.abc import Hashable
from math import inf

from coldspot.link.layout import Layout
from coldspot.link.loose import LooseStep

SKEW = 3.0
"""Seconds by which the clocks of two hosts may differ without changing a verdict."""
_TICK = 1e-3
"""Seconds. Any step would do that puts one call after another."""


def in_order(steps: list[LooseStep]) -> list[LooseStep]:
    ordered = _by_time(steps)
    return _by_time(ordered) if _mend_clocks(ordered) else ordered


def _by_time(steps: list[LooseStep]) -> list[LooseStep]:
    """A call without a time stays behind the one before it."""
    times, clock = [], -inf
    for step in steps:
        if step.time is not None:
            clock = step.time
        times.append(clock)
    order = list(range(len(steps)))

    # Timed bodies may come in any order, so what they hold breaks their ties.
    bodies = [at for at, step in enumerate(steps) if step.call.prompt and step.time is not None]
    slots = sorted(bodies, key=times.__getitem__)
    ranked = sorted(bodies, key=lambda at: (times[at], _extent(steps[at])))
    for slot, at in zip(slots, ranked, strict=True):
        order[slot] = at
    order.sort(key=times.__getitem__)
    return list(map(steps.__getitem__, order))


def _extent(step: LooseStep) -> tuple[int, bool, int, int, str]:
    assert step.call.prompt
    is_own = not step.is_neighbour  # A neighbour is lent as one that came before.
    return len(step.call.prompt.parts), is_own, step.size, step.read, step.call.id or ""


def _mend_clocks(steps: list[LooseStep]) -> bool:
    """Put a call behind one that it builds on, if that is stamped just after it. Was any moved?"""
    last_given: dict[Hashable, float] = {}
    early: dict[Hashable, list[LooseStep]] = defaultdict(list)
    moved = False
    for step in steps:
        if (time := step.time) is None:
            continue
        longest = (step.rules.long or step.rules.short).seconds
        for needed, given in _exchanges(step):
            if needed and time - last_given.get(needed, -inf) > longest:
                early[needed].append(step)
            elif needed:
                last_given[needed] = time
            if not given:
                continue
            last_given[given] = time
            for reader in early.pop(given, ()):
                if reader is not step and time - (reader.time or 0) <= SKEW:
                    reader.time, moved = time + _TICK, True
    return moved


def _exchanges(step: LooseStep) -> list[tuple[Hashable, Hashable]]:
    """What a call needs from an earlier one, and gives to later ones: an entry, and a turn."""
    entry = step.read, step.held if step.write else 0
    if step.body is None:
        return [entry]
    layout = step.body.layout
    reply = layout.last_reply()
    needed = _turn(layout, reply) if reply < len(layout.blocks) else None
    return [entry, (needed, _turn(layout, len(layout.blocks)))]


def _turn(layout: Layout, end: int) -> Hashable:
    """Names the messages up to `end`, whatever stands before them."""
    first = layout.blocks[min(layout.messages + 1, end - 1)]
    return first.key, layout.blocks[end - 1].key, end - layout.messages
