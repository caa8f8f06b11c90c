"""The fixes that change markers, lifetimes or timing. The model reads the same prompt."""

from typing import ClassVar, Literal

from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Count, Fix, Section, Stage
from coldspot.fixes.marking import BEFORE_MOVED, Marking
from coldspot.fixes.spans import Words
from coldspot.model.rewrites import SetField

LAST_BLOCK = "the last block"


class MarkLast(Fix, frozen=True):
    """Mark the last block that the next request repeats, and none behind it."""

    stage: ClassVar[Stage] = Stage.ADD_MARKERS
    skip: Count = 0
    """Blocks at the end that the next request does not repeat."""
    after_replies: int = -1
    """Leave alone a request with no more replies than this. Few of those are continued."""

    def mark(self, marking: Marking) -> None:
        draft = marking.draft
        if self.after_replies >= 0 and replies(draft) <= self.after_replies:
            return
        stable = max(0, len(draft.blocks) - draft.passing - self.skip)
        if self.skip:
            marking.add(draft.markable(stable), "the last block that the next call repeats")
            marking.remove_from(stable)
        elif draft.passing:
            marking.add(draft.markable(stable), BEFORE_MOVED)
        else:
            marking.add(
                marking.last if draft.rules.root_marker else draft.markable(stable), LAST_BLOCK
            )


class MarkShared(Fix, frozen=True):
    """Mark the end of what separate conversations share."""

    stage: ClassVar[Stage] = Stage.ADD_MARKERS
    section: Section
    count: Count
    """The section's blocks that are shared. For the opening: those at its end that are not."""
    seams: tuple[Words, ...] = ()
    """Where the calls part inside the last of those blocks: the words that it is split after."""
    is_last: bool = False
    """Every call differs behind it, so no later marker's entry would be read."""

    @property
    def quotes(self) -> tuple[str, ...]:
        return self.seams

    def mark(self, marking: Marking) -> None:
        at, offset = self.locate(marking.draft)
        if at is not None and offset:
            marking.split(at, offset)
            marking.add(at, "the first half")
        else:
            marking.add(at, "the last block that the calls share")
        if self.is_last and at is not None:
            marking.remove_from(at + 1)

    def locate(self, draft: Draft) -> tuple[int | None, int]:
        """The block to mark, and where it must first be split, or 0."""
        blocks = draft.section(self.section)
        end = blocks.stop - self.count if self.section == "opening" else blocks.start + self.count
        if not 0 < end <= len(draft.blocks) - draft.passing:
            return None, 0
        last = draft.blocks[end - 1]
        # To split `instructions` makes messages of them, which a chain would keep for good.
        if draft.is_chained and draft.path(end - 1).startswith("instructions"):
            return None, 0
        for seam in self.seams if last.kind == "text" else ():
            offset = last.text.rfind(seam) + len(seam)
            if seam in last.text and last.text[offset:].strip():
                return end - 1, offset
        return draft.markable(end), 0


class Bridge(Fix, frozen=True):
    """Mark where the previous request ended, if no marker looks back that far."""

    stage: ClassVar[Stage] = Stage.BRIDGE

    def mark(self, marking: Marking) -> None:
        marking.bridge()


class UnmarkOpenings(Fix, frozen=True):
    """Write nothing behind the shared start in a conversation's first call."""

    stage: ClassVar[Stage] = Stage.REMOVE_MARKERS
    shared: tuple[MarkShared, ...]
    replies: Count = 0
    """Those that a first call holds already, as examples."""

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(seam for fork in self.shared for seam in fork.seams)

    def mark(self, marking: Marking) -> None:
        if replies(marking.draft) > self.replies:
            return
        kept = 0 if marking.split_at is None else marking.split_at + 1
        for fork in self.shared if marking.split_at is None else ():
            at, offset = fork.locate(marking.draft)
            if at is not None:
                kept = max(kept, at if offset else at + 1)
        marking.remove_from(kept)


class StopCaching(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.MOVE  # Before any marker is added, so that `plan` can use it.

    @property
    def edits_content(self) -> bool:
        return False

    def mark(self, marking: Marking) -> None:
        marking.remove_from(0)


class SetLifetime(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.LIFETIME
    lifetime: Literal["short", "long", "mixed"]
    """Mixed: the long one for the shared start, and the short one for each conversation's own."""

    def mark(self, marking: Marking) -> None:
        markers, draft = marking.markers, marking.draft
        if not (markers and draft.rules.long):
            return
        long_end = len(draft.blocks) if self.lifetime == "long" else 0
        if self.lifetime == "mixed":
            first = min(markers) + 1 if len(markers) > 1 else 0
            long_end = max(draft.section("messages").start, first)
        marking.markers = {at: at < long_end for at in markers}


class KeepLonger(Fix, frozen=True):
    """Ask a cache that has no markers for its long lifetime."""

    stage: ClassVar[Stage] = Stage.SPELL

    def edit(self, draft: Draft) -> None:
        rules = draft.rules
        if rules.long and rules.long_setting and draft.sent.lifetime != rules.long:
            draft.apply(SetField(rules.long_setting, f'"{rules.long.name}"'))


class WaitForFirstByte(Fix, frozen=True):
    """The replay finds how long each call must wait."""

    stage: ClassVar[Stage] = Stage.LIFETIME
    words: ClassVar[str] = "Send one call first, and the others once its first byte has arrived."

    @property
    def needs_history(self) -> bool:
        return True


class ForwardMarkers(Fix, frozen=True):
    """Have the markers reach the provider as they were sent."""

    stage: ClassVar[Stage] = Stage.LIFETIME

    @property
    def is_in_request(self) -> bool:
        return False

    def mark(self, marking: Marking) -> None:
        marking.draft.arrives_whole = True


def replies(draft: Draft) -> int:
    return sum(each.role == "assistant" for each in draft.blocks)
