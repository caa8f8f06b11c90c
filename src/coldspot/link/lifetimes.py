"""Where usage does not split writes by lifetime, the request's is assumed. Pauses test that.

This only mends the usage. That a lifetime was lost on the way is then read off it, in `caches/`.
"""

import numpy as np
from msgspec.structs import replace

from coldspot.link.steps import FRAMING
from coldspot.link.table import StepTable
from coldspot.link.tallies import Tallies, Tally
from coldspot.model.columns import Flags, Groups, Rows

FEWEST_PAUSES = 2
"""One miss after a pause may be the provider's slip."""


def shorten_lost_lifetimes(steps: StepTable, tallies: Tallies) -> None:
    """Where entries that were asked to last long never do, their writes were billed as short."""
    is_guessed = steps.long & steps.body.is_set & ~steps.usage.lifetime_known
    if not len(guessed := np.flatnonzero(is_guessed)):
        return
    repeats = steps.body.column(lambda body: bool(body and body.continues and not body.runs))
    repeats &= ~steps.is_neighbour
    for own in Groups(steps.app.numbers[guessed], steps.sender.numbers[guessed]).rows():
        rows = guessed[own]
        subject = steps.app.at(rows[0]), steps.sender.at(rows[0]).key
        if tallies.holds(_expire_early, _misses_by_pause(steps, rows, repeats), *subject):
            _shorten(steps, rows)


def _expire_early(tally: Tally) -> bool:
    """Whether all that came after the short lifetime missed, and most that came sooner hit."""
    all_missed_late = tally["missed_late"] == tally["late"] >= FEWEST_PAUSES
    return all_missed_late and 2 * tally["missed_soon"] <= tally["soon"]


def _misses_by_pause(steps: StepTable, writers: Rows, repeats: Flags) -> Tally:
    rows = writers[np.isin(steps.previous[writers], writers) & repeats[writers]]
    rules, pause = steps.sender.at(writers[0]).rules, steps.pause[rows]
    missed = steps.read[rows] < steps.held[steps.previous[rows]] - FRAMING
    soon = missed[pause <= rules.short.seconds]
    late = missed[(pause > rules.short.seconds) & (pause <= rules.lifetime(long=True).seconds)]
    return Tally(
        soon=len(soon), missed_soon=int(soon.sum()), late=len(late), missed_late=int(late.sum())
    )


def _shorten(steps: StepTable, rows: Rows) -> None:
    steps.usage = replace(steps.usage, write_long=steps.usage.write_long.copy())
    steps.usage.write_long[rows], steps.long[rows] = 0, False
    for body in steps.body.tolist(rows):
        assert body
        body.usage = body.usage and replace(body.usage, write_long=0)
