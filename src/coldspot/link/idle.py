"""An automatic cache's lifetime is only typical, and a log may show a shorter one."""

from collections import Counter
from collections.abc import Iterable

from coldspot.link.loose import LooseStep
from coldspot.link.steps import Sender

IDLE = 1 / 3
"""The share of an automatic cache's lifetime from which a pause may be what lost the entry."""
USUALLY = 0.75
"""The share of calls that must miss for a habit. OpenAI misses about one intact prefix in six."""
HABIT_ALONE = 5
"""Misses that make a habit even where the calls around them hit."""


def _was_idle(step: LooseStep) -> bool:
    return step.sender.automatic and step.pause > IDLE * step.rules.short.seconds


def learn_early_expiry(steps: Iterable[LooseStep]) -> None:
    """It is the provider's habit, so all of a sender's apps bear witness to it."""
    chances, misses = Counter[Sender](), Counter[Sender]()
    for step in filter(_was_idle, steps):
        before, sender = step.previous, step.sender
        assert before
        is_in_time = step.pause <= sender.rules.short.seconds and before.sender is sender
        held = min(before.held, step.size)
        if is_in_time and held >= sender.rules.minimum and not step.call.clues.compacted:
            chances[sender] += 1
            misses[sender] += 2 * step.read < held
    for sender, count in chances.items():
        sender.drops_idle = misses[sender] >= max(HABIT_ALONE, USUALLY * count)
