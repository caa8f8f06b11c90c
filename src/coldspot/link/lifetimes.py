"""Where usage does not split writes by lifetime, the request's is assumed. Pauses test that.

This only mends the usage. That a lifetime was lost on the way is then read off it, in `caches/`.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from coldspot.link.loose import LooseApp, LooseStep
from coldspot.link.steps import FRAMING, Sender

FEWEST_PAUSES = 2
"""One miss after a pause may be the provider's slip."""


def shorten_lost_lifetimes(app: LooseApp) -> None:
    """Where entries that were asked to last long never do, their writes were billed as short."""
    guessed: dict[Sender, list[LooseStep]] = defaultdict(list)
    for step in app.steps:
        if step.long and step.body and step.usage and not step.usage.lifetime_known:
            guessed[step.sender].append(step)
    for steps in guessed.values():
        if _expire_early(steps):
            for step in steps:
                _shorten(step)


def _expire_early(steps: Sequence[LooseStep]) -> bool:
    """Whether all that came after the short lifetime missed, and most that came sooner hit."""
    writers, rules = set(steps), steps[0].rules
    late, soon = list[bool](), list[bool]()
    for step in steps:
        before, body = step.previous, step.body
        if before in writers and before and body and body.continues and not body.runs:
            missed = step.read < before.held - FRAMING
            if step.pause <= rules.short.seconds:
                soon.append(missed)
            elif step.pause <= rules.lifetime(long=True).seconds:
                late.append(missed)
    return len(late) >= FEWEST_PAUSES and all(late) and 2 * sum(soon) <= len(soon)


def _shorten(step: LooseStep) -> None:
    assert step.usage and step.body
    step.usage = replace(step.usage, write_long=0)
    step.body.usage = step.body.usage and step.usage
    step.long = False
