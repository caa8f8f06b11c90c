"""Each rewrite of a request's blocks, made in its body and its outline in step."""

from msgspec.structs import replace

from coldspot.apis.rewriting import contents, layout
from coldspot.apis.rewriting.document import Document
from coldspot.apis.rewriting.shapes import Unwritable
from coldspot.model.calls import Block
from coldspot.model.rewrites import (
    Delay,
    Insert,
    Outline,
    Remove,
    Reorder,
    Replace,
    Rewrite,
    SetAutomatic,
    SetField,
    Split,
    Unmark,
)


class Editor:
    """Markers and settings change only in the outline, from which they are written at the end."""

    def __init__(
        self, document: Document, outline: Outline, find: layout.Find, stored: range
    ) -> None:
        self._document, self._outline, self._find = document, outline, find
        self._stored = stored
        """The blocks that rewrites count, but that the provider keeps and the body lacks."""

    def apply(self, rewrite: Rewrite) -> None:
        if isinstance(rewrite, SetAutomatic | SetField | Delay):
            rewrite.apply(self._outline)
            return
        blocks, stored = self._outline.blocks, self._stored
        is_in_head = rewrite.at < stored.start
        if rewrite.at in stored:
            raise Unwritable("the provider keeps this part of the history, and it cannot be edited")
        if not is_in_head:
            rewrite = replace(rewrite, at=rewrite.at - len(stored))
        if not 0 <= rewrite.at < len(blocks) + isinstance(rewrite, Insert):
            raise Unwritable(f"the request has no block {rewrite.at}")

        count = len(blocks)
        self._edit(rewrite)
        rewrite.apply(self._outline)
        if is_in_head:
            grown = len(blocks) - count
            self._stored = range(stored.start + grown, stored.stop + grown)

    def _edit(self, rewrite: Rewrite) -> None:
        document, blocks = self._document, self._outline.blocks
        match rewrite:
            case Unmark(at) if at not in self._outline.markers:
                raise Unwritable(f"block {at} has no marker to take off")
            case Split(at, offset):
                text = blocks[at].text
                if blocks[at].kind != "text" or not 0 < offset < len(text):
                    raise Unwritable("only text can be split, and neither half may be empty")
                layout.split(document, at, text[:offset], text[offset:])
            case Replace(at, new):
                self._replace(at, new)
            case Insert(at, new_blocks):
                layout.insert(document, at, new_blocks, self._find)
            case Remove(at):
                layout.remove(document, at)
            case Reorder(at, order):
                if sorted(order) != list(range(len(order))) or at + len(order) > len(blocks):
                    raise Unwritable("the new order does not name each of its blocks once")
                layout.reorder(document, at, order)

    def _replace(self, at: int, new: Block) -> None:
        document, old = self._document, self._outline.blocks[at]
        if new is old:
            return
        if new.role != old.role:
            raise Unwritable("a block can only be replaced by one of the same role")
        slot = document.slots[at]
        can_edit = old.kind == new.kind and old.kind in ("tool", "tool_result")
        if contents.is_editable(old, new) or (can_edit and not self._find(new)):
            contents.edit(slot.node, old, new)
            return
        slot.lift_markers()
        layout.replace(document, at, new, self._find)
        document.slots[at].lifted = slot.lifted
