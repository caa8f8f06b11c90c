"""Where usage does not split writes by lifetime, the request's is assumed. Pauses test that.

This only mends the usage. That a lifetime was lost on the way is then read off it, in `caches/`.
"""

import numpy as np
from msgspec.structs import replace

from coldspot.link.steps import FRAMING
from coldspot.link.table import StepTable
from coldspot.model.columns import Flags, Groups, Rows

FEWEST_PAUSES = 2
"""One miss after a pause may be the provider's slip."""


def shorten_lost_lifetimes(steps: StepTable) -> None:
    """Where entries that were asked to last long never do, their writes were billed as short."""
    is_guessed = steps.long & steps.body.is_set & ~steps.usage.lifetime_known
    if not len(guessed := np.flatnonzero(is_guessed)):
        return
    repeats = steps.body.column(lambda body: bool(body and body.continues and not body.runs))
    for own in Groups(steps.app.numbers[guessed], steps.sender.numbers[guessed]).rows():
        if _expire_early(steps, guessed[own], repeats):
            _shorten(steps, guessed[own])


def _expire_early(steps: StepTable, writers: Rows, repeats: Flags) -> bool:
    """Whether all that came after the short lifetime missed, and most that came sooner hit."""
    rows = writers[np.isin(steps.previous[writers], writers) & repeats[writers]]
    rules, pause = steps.sender.at(writers[0]).rules, steps.pause[rows]
    missed = steps.read[rows] < steps.held[steps.previous[rows]] - FRAMING
    soon = missed[pause <= rules.short.seconds]
    late = missed[(pause > rules.short.seconds) & (pause <= rules.lifetime(long=True).seconds)]
    return bool(len(late) >= FEWEST_PAUSES and late.all() and 2 * soon.sum() <= len(soon))


def _shorten(steps: StepTable, rows: Rows) -> None:
    steps.usage = replace(steps.usage, write_long=steps.usage.write_long.copy())
    steps.usage.write_long[rows], steps.long[rows] = 0, False
    for body in steps.body.tolist(rows):
        assert body
        body.usage = body.usage and replace(body.usage, write_long=0)
