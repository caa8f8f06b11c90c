"""Numbers that two calls have in common if they belong together. Equal in every process."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from coldspot.link.heads import pieces_of
from coldspot.link.index import ends_of
from coldspot.model.calls import Block, Blocks, Prompt
from coldspot.model.columns import Counts

SKETCH_PIECES = 6
_GOLDEN = -0x61C8864680B583EB
"""2⁶⁴ over the golden ratio. Its multiples lie as far apart as any number's can."""
_key_of = attrgetter("key")


def mark(*values: object) -> int:
    """A hash of the values that fits a signed 64-bit integer."""
    return xxh3_64_intdigest(ascii(values).encode()) >> 1


def mark_of_id(id: str, size: int = 0) -> int:
    """As `mark`, and faster, since every call needs one."""
    return xxh3_64_intdigest(id.encode("utf-8", "surrogatepass"), size) >> 1


def mixed(ones: Counts, others: Counts) -> Counts:
    """A mark for each pair of numbers, of which the others are below 2³²."""
    return ones * _GOLDEN + others


def start_of(prompt: Prompt) -> tuple[Blocks, int]:
    """Its head, and the key of its first message."""
    head: Blocks = ()
    for part in prompt.parts:
        for each in part.blocks:
            if each.role not in ("tools", "system"):
                return head or (each,), each.key
            if each.kind != "billing":
                head += (each,)
    return head, 0


def sketch(head: Blocks) -> set[int]:
    """A few of its pieces. The heads of one app nearly always have one of them in common."""
    pieces = list(pieces_of(head))
    wordy = [piece for piece in pieces if piece % 2 == 0] or pieces
    return {piece >> 2 for piece in (*sorted(wordy)[:SKETCH_PIECES], *wordy[:1], *wordy[-1:])}


class Turn(NamedTuple):
    """What a prompt adds to the one before it."""

    reply: int
    """The key of the reply's last block. 0 in an opening."""
    said: list[Block]
    """The blocks that follow the reply, from the last."""
    exact: int
    """The mark of both."""

    def rough(self) -> Iterator[int]:
        """Marks of which some outlast an edit."""
        if self.reply:
            yield self.reply >> 1
        for each in dict.fromkeys(self.said[:1] + self.said[-1:]):
            yield from map(mark_of_id, ends_of(each))
            if each.tag:  # An id tells two like results apart, unless it is what the edit changed.
                yield mark_of_id(each.tag)


def last_turns(prompt: Prompt) -> list[Turn]:
    """Its own turn and, unless it is an opening, that of the call which it continues."""
    turns: list[Turn] = []
    said: list[Block] = []
    for part in reversed(prompt.parts):
        for each in reversed(part.blocks):
            if each.role == "user":
                said.append(each)
            elif each.role == "assistant" and said:
                turns.append(_turn(each.key, said))
                if len(turns) == 2:
                    return turns
                said = []
    return [*turns, _turn(0, said)] if said else turns


def _turn(reply: int, said: list[Block]) -> Turn:
    return Turn(reply, said, hash((reply, *map(_key_of, said))))
