"""Fixes say where they want markers. Here their wishes become rewrites that the API accepts."""

from coldspot.fixes.draft import Draft
from coldspot.link.align import common_head
from coldspot.link.layout import can_end_entry, is_automatic
from coldspot.model.rewrites import Mark, SetAutomatic, Split, Unmark

BEFORE_MOVED = "the last block before the moved text"
PREVIOUS_END = "the block where the previous request ended"


class Marking:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.markers = dict(draft.outline.markers)
        """Those wanted, the top-level one too: by index, whether the lifetime is the long one."""
        self.purposes: dict[int, str] = {}
        """For each marker that a fix added, its place in words that hold for every request."""
        self.split_at: int | None = None
        self._was_automatic = is_automatic(draft.outline, draft.rules)
        if self._was_automatic and draft.rules.uses_markers:
            self._want_automatic()
        self._unchanged = None if draft.passing else dict(self.markers)

    def _want_automatic(self) -> None:
        """The provider marks the very last block, and that must not be text which changes."""
        draft, long = self.draft, self.draft.outline.automatic_long
        if draft.passing:
            self.add(draft.markable(len(draft.blocks) - draft.passing), BEFORE_MOVED, long)
        # An implicit marker stays on in any case, because the lookback comes with it.
        if (draft.rules.implicit or not draft.passing) and (last := self.last) is not None:
            self.markers.setdefault(last, long)

    @property
    def last(self) -> int | None:
        """The index of the block on which a top-level marker lands."""
        blocks, rules = self.draft.blocks, self.draft.rules
        ends = (at for at in reversed(range(len(blocks))) if can_end_entry(blocks[at], rules))
        return next(ends, None)

    def add(self, at: int | None, purpose: str, long: bool | None = None) -> None:
        if at is None or at in self.markers:
            return
        if long is None:
            # No long lifetime may follow a short one, and a client with only long ones means it.
            precedes_long = any(is_long for other, is_long in self.markers.items() if other > at)
            long = precedes_long or (bool(self.markers) and all(self.markers.values()))
        self.markers[at], self.purposes[at] = long, purpose

    def remove_from(self, start: int) -> None:
        self.markers = {at: long for at, long in self.markers.items() if at < start}

    def split(self, at: int, offset: int) -> None:
        self.draft.apply(Split(at, offset))
        self.split_at, self._unchanged = at, None
        self.markers = {index + (index >= at): long for index, long in self.markers.items()}
        self.purposes = {index + (index >= at): words for index, words in self.purposes.items()}

    def bridge(self) -> None:
        """Mark the previous request's entry, if no marker looks back that far."""
        rules, entry = self.draft.rules, self._previous_entry()
        if entry is None or not (later := [at for at in self.markers if at >= entry]):
            return
        # Explicit breakpoints do not look back.
        reach = 1 if rules.implicit and not self._wants_automatic(self.last) else rules.lookback
        if min(later) - entry >= reach:
            self.add(self.draft.markable(entry + 1), PREVIOUS_END)

    def _previous_entry(self) -> int | None:
        draft, previous = self.draft, self.draft.previous
        if previous is None:
            replies = [at for at, each in enumerate(draft.blocks) if each.role == "assistant"]
            while len(replies) > 1 and replies[-2] == replies[-1] - 1:
                replies.pop()
            return replies[-1] - 1 if replies and not draft.step else None
        shared = common_head(previous.blocks, draft.blocks)
        return max((at for at in Marking(previous).markers if at < shared), default=None)

    def settle(self) -> None:
        if self.markers == self._unchanged:
            return
        draft, outline = self.draft, self.draft.outline
        last = self.last
        is_on = self._wants_automatic(last)
        if self._was_automatic and not is_on and draft.rules.implicit:
            self.bridge()
        self._fit_the_limit()

        explicit = dict(self.markers)
        long = is_on and last is not None and explicit[last]
        if is_on and last is not None and last not in outline.markers:
            del explicit[last]
        for at in sorted(outline.markers.keys() - explicit.keys()):
            draft.apply(Unmark(at))
        for at, is_long in sorted(explicit.items()):
            if outline.markers.get(at) != is_long:
                draft.apply(Mark(at, is_long))
        if is_on != self._was_automatic or (is_on and long != outline.automatic_long):
            off = False if draft.rules.implicit else None
            draft.apply(SetAutomatic(is_on or off, long))

    def _wants_automatic(self, last: int | None) -> bool:
        """A top-level marker is kept where it is still wanted, and is the simplest to add."""
        if last not in self.markers:
            return False
        is_new = last not in self.draft.outline.markers
        return self._was_automatic or (is_new and self.draft.rules.root_marker)

    def _fit_the_limit(self) -> None:
        """Of the client's own markers, those just before its last one are worth least."""
        own = sorted(self.markers.keys() - self.purposes.keys())
        while len(self.markers) > self.draft.rules.max_markers:
            del self.markers[own.pop(-2) if len(own) > 1 else min(self.markers)]
