"""A request while it is being fixed: its prompt so far, and the rewrites that made it."""

from msgspec.structs import replace

from coldspot.apis.rejections import can_mark
from coldspot.link.layout import Layout, section_end
from coldspot.link.steps import Step
from coldspot.model.calls import Block, Blocks
from coldspot.model.rewrites import (
    Insert,
    Mark,
    Outline,
    Remove,
    Replace,
    Rewrite,
    SetAutomatic,
    Split,
    Unmark,
)

_ON_MARKERS = Mark, Unmark, SetAutomatic
_SHIFTING = Insert, Remove, Split


class Draft:
    def __init__(
        self, sent: Layout, step: Step | None = None, previous: "Draft | None" = None
    ) -> None:
        """With only the request in hand, there is no `step` and no `previous`."""
        self.sent, self.step = sent, step
        self.previous = previous
        """The draft of the call before it in its conversation."""
        self.call, self.rules = sent.call, sent.rules
        self.outline = Outline.of(sent.prompt)
        self.rewrites: list[Rewrite] = []
        self.is_edited = False
        self.is_remarked = False
        """Whether its content, and its markers, have changed since it was made or branched."""
        self.arrives_whole = False
        """What loses its markers on the way is taken to be mended."""
        self.moved = 0
        """Blocks at the end that were moved there."""
        self.passing = 0
        """Blocks at the end that the next request will not repeat, for the text moved there."""
        self.extended: Block | None = None
        """The last block as it was, where moved text has become a part of it."""
        self.restored: dict[int, Blocks] = {}
        """By place in the request as sent: what an earlier request held in that block's stead."""
        self.notes: list[tuple[int, Block | None]] = []
        """The index of each moved text that stays in the history, and the block that it joined."""
        self._shifts: list[tuple[int, int]] = []

    def branch(self, previous: "Draft | None") -> "Draft":
        """A copy that can be rewritten further."""
        other, outline = object.__new__(Draft), self.outline
        vars(other).update(vars(self))  # `copy` takes five times as long.
        other.previous = previous
        other.outline = replace(
            outline,
            blocks=outline.blocks.copy(),
            markers=outline.markers.copy(),
            settings=outline.settings.copy(),
        )
        other.rewrites, other._shifts = self.rewrites.copy(), self._shifts.copy()
        other.is_edited = other.is_remarked = False
        return other

    @property
    def blocks(self) -> list[Block]:
        return self.outline.blocks

    @property
    def changes(self) -> tuple[int, int]:
        """Differs after anything has been done to the request, or to where it is sent."""
        return len(self.rewrites), id(self.call)

    @property
    def is_chained(self) -> bool:
        """Whether the provider keeps this request's messages, for the next to build on."""
        return bool(self.sent.prompt.follows) or not self.sent.prompt.faithful

    def append(self, moved: Block) -> None:
        """Send moved text last, as a block of its own."""
        rewrite = Insert(len(self.blocks), (moved,))
        self.rewrites.append(rewrite)
        rewrite.apply(self.outline)
        self.is_edited = True
        self.moved += 1
        self.passing += 1

    def extend_last(self, longer: Block) -> None:
        """Send moved text last, as a part of the last block. Its marker goes to the one before."""
        at, markers = len(self.blocks) - 1, self.outline.markers
        if not self.passing:
            self.extended, self.passing = self.blocks[at], 1
        self.record(Replace(at, longer))
        if (long := markers.get(at)) is not None:
            self.record(Unmark(at))
            if (before := self.markable(at)) is not None and before not in markers:
                self.record(Mark(before, long))

    def apply(self, rewrite: Rewrite) -> None:
        """A block that goes leaves its marker to the one before it."""
        markers = self.outline.markers
        if not (isinstance(rewrite, Remove) and rewrite.at in markers):
            self.record(rewrite)
            return
        count, long = len(markers), markers[rewrite.at]
        self.record(rewrite)
        if len(self.outline.markers) < count:
            at = self.markable(rewrite.at)
            if at is not None and at not in self.outline.markers:
                self.record(Mark(at, long))

    def record(self, rewrite: Rewrite) -> None:
        """Make just this rewrite."""
        self.rewrites.append(rewrite)
        if isinstance(rewrite, _ON_MARKERS):
            self.is_remarked = True
        else:
            self.is_edited = True
        if isinstance(rewrite, _SHIFTING):
            self._apply_shifting(rewrite)
        else:
            rewrite.apply(self.outline)

    def _apply_shifting(self, rewrite: Insert | Remove | Split) -> None:
        length = len(self.blocks)
        rewrite.apply(self.outline)
        if len(self.blocks) != length:
            self._shifts.append((rewrite.at, len(self.blocks) - length))

    def count_now(self, count: int) -> int:
        """How many blocks the first `count` of the request as sent have become."""
        for at, by in self._shifts:
            count += by if count > at else 0
        return count

    def path(self, index: int) -> str:
        """The user's name for the block that now stands at `index`."""
        for at, by in reversed(self._shifts):
            index = max(at, index - by) if index >= at else index
        return self.sent.prompt.path(index)

    def section(self, name: str) -> range:
        """The indices of the "tools", the "system" prompt, the "messages" or their "opening"."""
        blocks = self.blocks
        tools = section_end(blocks, 0, "tools")
        if name == "tools":
            return range(tools)
        system, end = section_end(blocks, tools, "system"), len(blocks) - self.moved
        if name == "system":
            has_line = tools < system and blocks[tools].kind == "billing"
            return range(tools + (has_line and self.rules.strips_billing_line), min(system, end))
        if name == "opening":
            end = next((at for at in range(system, end) if blocks[at].role == "assistant"), end)
        return range(system, end)

    def markable(self, count: int) -> int | None:
        """The last of the first `count` blocks that can carry a marker."""
        # Where this API has no marker for the model, the advice is to use one that has.
        api = self.call.route.api if self.rules.takes_markers else ""
        for at in reversed(range(count)):
            if can_mark(self.blocks, at, api, self.rules):
                return at
        return None
