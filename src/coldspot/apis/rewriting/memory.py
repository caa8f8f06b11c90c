"""The JSON of the blocks that earlier requests held, so that a rewrite can put one back."""

import re
from collections import OrderedDict
from threading import Lock
from typing import NamedTuple

from coldspot.apis.blocks import SECRET_KEYS
from coldspot.apis.rewriting.document import Located, locate, remove_marker
from coldspot.apis.rewriting.shapes import Shape, Unwritable
from coldspot.apis.tree import Node
from coldspot.model.calls import Block, Part, Prompt

MEMORY_BYTES = 64 * 2**20
"""About 80 conversations that each fill a context of 200,000 tokens."""
_BYTES_PER_BLOCK = 500
_FIELD = re.compile(r"[^.\[]+")


class RememberedPart(NamedTuple):
    """A Part with its JSON: a message, or a body that holds only that one field."""

    part: Part
    raw: bytes

    @property
    def size(self) -> int:
        """The Part keeps the same text once more."""
        return 2 * len(self.raw) + _BYTES_PER_BLOCK * len(self.part.blocks)

    def copy(self) -> Located:
        """A tree of its own, without markers."""
        located = Located(self.part, Node(self.raw))
        _ = located.nodes  # Before a marker's removal shifts them.
        for _, marker in list(located.markers()):
            remove_marker(marker)
        return located


def sources(body: bytes, prompt: Prompt, shape: Shape) -> list[RememberedPart]:
    root, found = Node(body), []
    for located in locate(root, prompt, shape):
        part, base = located.part, located.base
        if part.blocks and part.array:
            found.append(RememberedPart(part, base.dump()))
        elif part.blocks and (key := _FIELD.match(part.places[0])) and (field := base.get(key[0])):
            found.append(RememberedPart(part, b'{"%b":%b}' % (key[0].encode(), field.dump())))
    root.release()
    return found


def refuse_credentials(node: Node, block: Block) -> None:
    """A block leaves its credentials out, so an equal one may have been somebody else's."""
    for key in SECRET_KEYS:
        if f'"{key}"'.encode() in node.dump() and f'"{key}"' not in block.text:
            raise Unwritable("the block to put back holds credentials of another request")


class Memory:
    """Once it is full, it forgets what has gone unsent the longest. Threads can share it."""

    def __init__(self, limit: int = MEMORY_BYTES) -> None:
        self._limit, self._size = limit, 0
        self._sources: OrderedDict[tuple[str, Part], RememberedPart] = OrderedDict()
        self._by_block: dict[tuple[str, Block], RememberedPart] = {}
        self._lock = Lock()

    def add(self, api: str, source: RememberedPart) -> None:
        key = api, source.part
        with self._lock:
            kept = self._sources.setdefault(key, source)
            self._sources.move_to_end(key)
            self._size += source.size if kept is source else 0
            for block in source.part.blocks:
                self._by_block[api, block] = kept
            while self._size > self._limit:
                self._forget_oldest()

    def find(self, api: str, block: Block) -> RememberedPart | None:
        return self._by_block.get((api, block))

    def _forget_oldest(self) -> None:
        (api, part), source = self._sources.popitem(last=False)
        self._size -= source.size
        for block in part.blocks:
            if self._by_block.get((api, block)) is source:
                del self._by_block[api, block]
