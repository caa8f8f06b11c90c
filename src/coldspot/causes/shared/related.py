"""The conversations that should agree on their tools or settings."""

from collections import defaultdict
from collections.abc import Sequence

from coldspot.causes.case import Case
from coldspot.causes.shared.edited import Edited
from coldspot.link.steps import Step, body_of


def related_conversations(case: Case, edited: Sequence[Edited]) -> list[list[Step]]:
    """The calls of each set of conversations that these edits connect, earliest first."""
    leaders: dict[int, int] = {}

    def leader(conversation: int) -> int:
        while (above := leaders.setdefault(conversation, conversation)) != conversation:
            leaders[conversation] = leaders[above]
            conversation = above
        return conversation

    for step, _ in edited:
        closest = body_of(step).closest
        assert closest
        leaders[leader(step.conversation)] = leader(closest.conversation)
    sets = defaultdict(list)
    for request in case.requests:
        if request.step.conversation in leaders:
            sets[leader(request.step.conversation)].append(request.step)
    return list(sets.values())
