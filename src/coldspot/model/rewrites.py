"""A rewrite is one operation on a request. Here is what each does to the prompt.

`apis/` does the same to the request's body. Rewrites apply in turn: `at` counts the blocks of the
prompt, from 0, as the rewrites before it left them.
"""

from msgspec import Raw, Struct, json

from coldspot.model.calls import Block, Blocks, Prompt, block, with_text


class Outline(Struct, gc=False):
    """A prompt without its division into messages, in a form that rewrites can change."""

    blocks: list[Block]
    markers: dict[int, bool]
    """By the index of the block that carries it: whether it asks for the long lifetime."""
    settings: dict[str, str]
    automatic: bool | None
    automatic_long: bool
    delay: float = 0.0

    @classmethod
    def of(cls, prompt: Prompt) -> "Outline":
        blocks: list[Block] = []
        markers = {}
        for part in prompt.parts:
            for marker in part.markers:
                if last := len(blocks) + marker.end:
                    markers[last - 1] = marker.long
            blocks += part.blocks
        settings = {setting.name: setting.value for setting in prompt.settings}
        return cls(blocks, markers, settings, prompt.automatic, prompt.automatic_long)

    def shift_markers(self, start: int, by: int) -> None:
        self.markers = {at + by if at >= start else at: long for at, long in self.markers.items()}


class Mark(Struct, frozen=True, gc=False):
    """Put a marker on a block, or change the lifetime of the one that it has."""

    at: int
    long: bool = False

    def apply(self, outline: Outline) -> None:
        outline.markers[self.at] = self.long


class Unmark(Struct, frozen=True, gc=False):
    at: int

    def apply(self, outline: Outline) -> None:
        del outline.markers[self.at]


class SetAutomatic(Struct, frozen=True, gc=False):
    """Set the top-level field that marks the last block. None leaves it to the provider."""

    on: bool | None
    long: bool = False

    def apply(self, outline: Outline) -> None:
        outline.automatic, outline.automatic_long = self.on, self.long


class SetField(Struct, frozen=True, gc=False):
    """Give a setting, or "model", a value as `Setting.value` spells it. None takes it out."""

    name: str
    value: str | None

    def apply(self, outline: Outline) -> None:
        if self.value is None:
            outline.settings.pop(self.name, None)
        else:
            outline.settings[self.name] = self.value


class Split(Struct, frozen=True, gc=False):
    """Make two text blocks of one, before the character at `offset`. The second keeps a marker."""

    at: int
    offset: int

    def apply(self, outline: Outline) -> None:
        whole = outline.blocks[self.at]
        halves = whole.text[: self.offset], whole.text[self.offset :]
        outline.blocks[self.at : self.at + 1] = [block("text", whole.role, text) for text in halves]
        outline.shift_markers(self.at, 1)


class Replace(Struct, frozen=True, gc=False):
    """Put another block of the same role in a block's place. Its marker stays.

    The new block is the old one with other text, or one that an earlier request held.
    """

    at: int
    block: Block

    def apply(self, outline: Outline) -> None:
        outline.blocks[self.at] = self.block


class Insert(Struct, frozen=True, gc=False):
    """Put blocks before the one at `at`: text, or blocks that an earlier request held."""

    at: int
    blocks: Blocks

    def apply(self, outline: Outline) -> None:
        outline.blocks[self.at : self.at] = self.blocks
        outline.shift_markers(self.at, len(self.blocks))


class Remove(Struct, frozen=True, gc=False):
    """Take a block out, with its marker."""

    at: int

    def apply(self, outline: Outline) -> None:
        del outline.blocks[self.at]
        outline.markers.pop(self.at, None)
        outline.shift_markers(self.at, -1)


class Reorder(Struct, frozen=True, gc=False):
    """Put the blocks from `at` on in another order. Markers stay at their places.

    `order` has the present index of each block, counted from `at`.
    """

    at: int
    order: tuple[int, ...]

    def apply(self, outline: Outline) -> None:
        ordered = [outline.blocks[self.at + index] for index in self.order]
        outline.blocks[self.at : self.at + len(ordered)] = ordered


_fields = json.Decoder(dict[str, Raw]).decode


def words(whole: Block) -> str:
    """The text that can be moved out of a block. Of a tool, that is its description."""
    if whole.kind == "tool":
        description = json.decode(_fields(whole.text).get("description", b"null"))
        return description if isinstance(description, str) else ""
    return whole.text if whole.kind == "text" and whole.role != "assistant" else ""


def with_words(old: Block, said: str) -> Block:
    """The block whose `words` are these."""
    if old.kind == "tool":
        return with_text(old, json.encode(_fields(old.text) | {"description": said}).decode())
    return with_text(old, said)


class Delay(Struct, frozen=True, gc=False):
    """Send the request so many seconds later."""

    seconds: float

    def apply(self, outline: Outline) -> None:
        outline.delay += self.seconds


Rewrite = (
    Mark | Unmark | SetAutomatic | SetField | Split | Replace | Insert | Remove | Reorder | Delay
)
