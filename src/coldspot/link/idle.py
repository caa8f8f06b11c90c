"""An automatic cache's lifetime is only typical, and a log may show a shorter one."""

from operator import attrgetter

import numpy as np

from coldspot.link.table import StepTable
from coldspot.link.tallies import Tallies, Tally

IDLE = 1 / 3
"""The share of an automatic cache's lifetime from which a pause may be what lost the entry."""
USUALLY = 0.75
"""The share of calls that must miss for a habit. OpenAI misses about one intact prefix in six."""
HABIT_ALONE = 5
"""Misses that make a habit even where the calls around them hit."""


def learn_early_expiry(steps: StepTable, tallies: Tallies) -> None:
    """It is the provider's habit, so all of a sender's apps bear witness to it."""
    senders, before, pause = steps.sender.numbers, steps.previous, steps.pause
    lifetime = steps.by_sender("rules.short.seconds")
    was_idle = steps.by_sender("automatic") & (pause > IDLE * lifetime)
    is_in_time = (pause <= lifetime) & (senders[before] == senders)
    held = np.minimum(steps.held[before], steps.size)
    is_chance = was_idle & is_in_time & (held >= steps.by_sender("rules.minimum"))
    is_chance &= ~steps.call.clues.column(attrgetter("compacted"), bool) & ~steps.is_neighbour
    chances = np.bincount(senders, is_chance)
    misses = np.bincount(senders, is_chance & (2 * steps.read < held))
    for number in np.flatnonzero(chances).tolist():
        sender = steps.sender.values[number]
        tally = Tally(chances=int(chances[number]), misses=int(misses[number]))
        sender.drops_idle = tallies.holds(_drops_idle, tally, sender.key)


def _drops_idle(tally: Tally) -> bool:
    return tally["misses"] >= max(HABIT_ALONE, USUALLY * tally["chances"])
