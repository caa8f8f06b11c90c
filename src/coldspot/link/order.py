"""Put steps in the order in which the provider met them."""

from collections import defaultdict
from collections.abc import Hashable
from math import inf

import numpy as np
from msgspec.structs import replace

from coldspot.link.layout import Layout
from coldspot.link.loose import LooseBody
from coldspot.link.table import StepTable
from coldspot.model.columns import Column, Counts, Flags, Rows

SKEW = 3.0
"""Seconds by which the clocks of two hosts may differ without changing a verdict."""
_TICK = 1e-3
"""Seconds. Any step would do that puts one call after another."""


def in_order(steps: StepTable) -> StepTable:
    ordered = _by_time(steps)
    time = _mended_clocks(ordered)
    is_mended = not np.array_equal(time, ordered.time, equal_nan=True)
    return _by_time(replace(ordered, time=time)) if is_mended else ordered


def _by_time(steps: StepTable) -> StepTable:
    """A call without a time stays behind the one before it."""
    rows, is_timed = np.arange(len(steps)), ~np.isnan(steps.time)
    last_timed = np.maximum.accumulate(np.where(is_timed, rows, -1))
    clock = np.where(last_timed >= 0, steps.time[last_timed], -inf)

    # Timed bodies may come in any order, so what they hold breaks their ties.
    bodies, order = np.flatnonzero(is_timed & steps.call.prompt.is_set), rows.copy()
    order[bodies[np.argsort(clock[bodies], kind="stable")]] = _by_extent(steps, bodies)
    return steps.in_order(order[np.argsort(clock[order], kind="stable")])


def _by_extent(steps: StepTable, rows: Rows) -> list[int]:
    keys = zip(
        steps.time[rows].tolist(),
        [len(prompt.parts) for prompt in steps.call.prompt.tolist(rows) if prompt],
        (~steps.is_neighbour[rows]).tolist(),  # A neighbour is lent as one that came before.
        steps.size[rows].tolist(),
        steps.read[rows].tolist(),
        [id or "" for id in steps.call.id.tolist(rows)],
        rows.tolist(),
        strict=True,
    )
    return [row for *_, row in sorted(keys)]


def _mended_clocks(steps: StepTable) -> Column:
    """The times, with each call behind one that it builds on, if that is stamped just after it."""
    times, written = steps.time.copy(), steps.held * (steps.write > 0)
    rows = np.flatnonzero(~np.isnan(times) & _may_be_mended(steps, written))
    longest = steps.rules.map(lambda rules: (rules.long or rules.short).seconds)
    entries = zip(steps.read[rows].tolist(), written[rows].tolist(), strict=True)
    exchanges = map(_exchanges, entries, steps.body.tolist(rows))

    last_given: dict[Hashable, float] = {}
    early: dict[Hashable, list[int]] = defaultdict(list)
    for row, own in zip(rows.tolist(), exchanges, strict=True):
        time = times.item(row)
        for needed, given in own:
            if needed and time - last_given.get(needed, -inf) > longest.at(row):
                early[needed].append(row)
            elif needed:
                last_given[needed] = time
            if not given:
                continue
            last_given[given] = time
            for reader in early.pop(given, ()):
                if reader != row and time - times[reader] <= SKEW:
                    times[reader] = time + _TICK
    return times


def _may_be_mended(steps: StepTable, written: Counts) -> Flags:
    """Without bodies, only calls with an entry that is read just before it is written."""
    if any(steps.body.values):
        return np.ones(len(steps), np.bool_)
    count, writers = len(steps), np.flatnonzero((written > 0) & ~np.isnan(steps.time))
    writes = np.append(np.sort(written[writers] * count + writers), -1)
    following = np.searchsorted(writes[:-1], steps.read * count + np.arange(count), "right")
    size, writer = np.divmod(writes[following], count)
    early = steps.read[(size == steps.read) & (steps.time[writer] - steps.time <= SKEW)]
    return np.isin(steps.read, early) | np.isin(written, early)


def _exchanges(entry: tuple[int, int], body: LooseBody | None) -> list[tuple[Hashable, Hashable]]:
    """What a call needs from an earlier one, and gives to later ones: an entry, and a turn."""
    if body is None:
        return [entry]
    layout = body.layout
    reply = layout.last_reply()
    needed = _turn(layout, reply) if reply < len(layout.blocks) else None
    return [entry, (needed, _turn(layout, len(layout.blocks)))]


def _turn(layout: Layout, end: int) -> Hashable:
    """Names the messages up to `end`, whatever stands before them."""
    first = layout.blocks[min(layout.messages + 1, end - 1)]
    return first.key, layout.blocks[end - 1].key, end - layout.messages
