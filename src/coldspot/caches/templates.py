"""A chat template turns a request into the text that a self-hosted model reads and caches."""

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from coldspot.link.layout import Layout, kind_of
from coldspot.model.calls import Block, Blocks

if TYPE_CHECKING:
    from coldspot.caches.density import Weights


class Head(Enum):
    """Where the tools and the system text stand."""

    SYSTEM_FIRST = auto()
    TOOLS_FIRST = auto()
    TOOLS_LAST = auto()
    """The tools stand before the user's last message, and so move on with every turn."""
    BOTH_LAST = auto()


class Template(NamedTuple):
    head: Head
    drops_reasoning: bool
    """It leaves out the reasoning before the user's last message."""

    @property
    def moves_head(self) -> bool:
        return self.head in (Head.TOOLS_LAST, Head.BOTH_LAST)

    def render(self, layout: Layout) -> Blocks:
        """The blocks that the model reads, in the order in which it reads them."""
        blocks, start = layout.blocks, layout.messages
        key, tools, system = blocks[:1], layout.tools, blocks[layout.system : start]
        turn = _last_turn(layout)
        earlier, latest = blocks[start:turn], blocks[turn:]
        if self.drops_reasoning and "thinking" in map(kind_of, earlier):
            earlier = tuple(each for each in earlier if each.kind != "thinking")
        match self.head:
            case Head.SYSTEM_FIRST:
                return key + system + tools + earlier + latest
            case Head.TOOLS_FIRST:
                return key + tools + system + earlier + latest
            case Head.TOOLS_LAST:
                return key + system + earlier + tools + latest
            case Head.BOTH_LAST:
                return key + earlier + tools + system + latest


TEMPLATES = [Template(head, drops) for head in Head for drops in (True, False)]


class Rendering(NamedTuple):
    """What a log shows of how one server reads its requests."""

    template: Template
    weights: "Weights"
    """The tokens of each block."""
    page: int = 1
    """It caches whole pages of so many tokens."""


def _last_turn(layout: Layout) -> int:
    """The place where the user's last message begins."""
    blocks, first = layout.blocks, layout.messages + 1
    place = len(blocks)
    while place > first and not _is_said_by_user(blocks[place - 1]):
        place -= 1
    while place > first and _is_said_by_user(blocks[place - 1]):
        place -= 1
    return place


def _is_said_by_user(block: Block) -> bool:
    return block.role == "user" and block.kind != "tool_result"
