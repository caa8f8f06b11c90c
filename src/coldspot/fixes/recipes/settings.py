"""What a framework's own setting does in the place of a fix, so that it can be priced as one.

No fixes file holds these, and no cause offers them.
"""

import re
from typing import ClassVar

from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Stage
from coldspot.fixes.markers import Bridge, MarkLast, MarkShared, SetLifetime
from coldspot.fixes.marking import Marking
from coldspot.fixes.moving import MoveText
from coldspot.fixes.spans import find_pieces
from coldspot.model.calls import with_text
from coldspot.model.report import Risk
from coldspot.model.rewrites import Replace


class DropTimeOfDay(Fix, frozen=True):
    """Leave only the date of the time that a framework writes into the system prompt."""

    stage: ClassVar[Stage] = Stage.SPELL
    risk: ClassVar[Risk] = "review"
    clock: str
    """A pattern, whose one group is the time of day."""

    def stands_in_for(self, fix: Fix, draft: Draft) -> bool:
        """Whether all that the fix moves is this clock."""
        if not (isinstance(fix, MoveText) and fix.section == "system"):
            return False
        texts = fix.texts(draft)
        pieces = find_pieces(fix.spans, texts) or ()
        return bool(pieces) and all(re.search(self.clock, each.text(texts)) for each in pieces)

    def edit(self, draft: Draft) -> None:
        for at in draft.section("system"):
            text = draft.blocks[at].text
            if found := re.search(self.clock, text):
                dated = text[: found.start(1)] + text[found.end(1) :]
                draft.apply(Replace(at, with_text(draft.blocks[at], dated)))


class MarkReplies(Fix, frozen=True):
    """Mark the system prompt, and the first reply that each of these patterns matches."""

    stage: ClassVar[Stage] = Stage.ADD_MARKERS
    patterns: tuple[str, ...]

    def stands_in_for(self, fix: Fix, draft: Draft) -> bool:
        """Whether the fix is one of markers, in a request for which the switch is off."""
        is_off = not draft.sent.markers and not draft.rules.implicit
        return is_off and isinstance(fix, MarkLast | MarkShared | Bridge | SetLifetime)

    def mark(self, marking: Marking) -> None:
        draft = marking.draft
        marking.add(draft.markable(draft.section("system").stop), "the system prompt")
        replies = {
            at: each.text for at, each in enumerate(draft.blocks) if each.role == "assistant"
        }
        for pattern in self.patterns:
            matches = (at for at, text in replies.items() if re.fullmatch(pattern, text))
            marking.add(next(matches, None), "a reply that the program writes itself")
