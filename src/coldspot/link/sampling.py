"""Tell a log that holds only some of an app's calls."""

import numpy as np

from coldspot.link.steps import FRAMING
from coldspot.link.table import StepTable
from coldspot.link.tallies import Tallies, Tally
from coldspot.model.columns import Flags, Groups

FEWEST_GAPS = 5
"""Fewer are calls that failed to be logged, or conversations that began before the log."""
GAP_SHARE = 1 / 3
"""Of the calls that could show a gap. In a sample of one in two, half of them do."""


def mark_sampled(steps: StepTable, tallies: Tallies) -> None:
    is_reader = (steps.read > 0) & ~steps.is_neighbour
    for sign in _reads_of_strangers, _skips:
        could_show, shows = sign(steps)
        chances = np.bincount(steps.app.numbers, is_reader & could_show)
        gaps = np.bincount(steps.app.numbers, is_reader & could_show & shows)
        for number, app in enumerate(steps.app.values):
            tally = Tally(chances=int(chances[number]), gaps=int(gaps[number]))
            app.sampled |= tallies.holds(_has_many_gaps, tally, app, sign)


def _has_many_gaps(tally: Tally) -> bool:
    return tally["gaps"] >= max(FEWEST_GAPS, GAP_SHARE * tally["chances"])


def _reads_of_strangers(steps: StepTable) -> tuple[Flags, Flags]:
    """The calls that wrote, and those that read what a call wrote which the log lacks."""
    wrote = steps.write > 0
    # An entry that many read is a shared start, and may end at a marker before the last one.
    readers = Groups(steps.app, steps.read)
    is_rare = readers.count()[readers.numbers] <= 2
    is_further = ~steps.follows | (steps.read > steps.held[steps.previous] + FRAMING)
    return wrote, ~np.isin(steps.read, steps.held[wrote]) & is_rare & is_further


def _skips(steps: StepTable) -> tuple[Flags, Flags]:
    """The bodies that continue a call, and those that read more than that one sent."""
    continues = steps.body.is_set & steps.follows & (steps.size[steps.previous] > 0)
    sent = (steps.size + steps.reply)[steps.previous]
    return continues, steps.read > sent + steps.by_sender("slack")
