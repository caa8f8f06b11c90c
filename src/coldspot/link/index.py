"""Find a call's predecessor through what its blocks were last seen in, not by comparing pairs."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import islice

from coldspot.link.align import common_head
from coldspot.link.layout import Layout, size_of
from coldspot.link.loose import LooseStep, loose_layout
from coldspot.model.calls import Block, Blocks

_CANDIDATES = 3
"""Bounds the work: the earlier calls, and the first messages, that a call is looked up by."""
_RECENT = 6
"""The blocks before a reply that tell best which conversation it is in."""
_SAMPLE = 200
"""Bounds the work: a text with room for two is looked up by a few pieces of this length."""
_END = 48
"""Characters at either end of a message, by which it is known after an edit."""


class PromptIndex:
    def __init__(self) -> None:
        self._steps: list[LooseStep] = []
        # Each of these gives the position of the latest step that had the key.
        self._by_whole: dict[int, int] = {}
        """The hash of all its blocks, of its messages alone, or of all before them."""
        self._by_block: dict[Block, int] = {}
        self._by_sample: dict[Hashable, int] = {}

    def add(self, step: LooseStep) -> LooseStep | None:
        """Take in a step, and give the earlier one that it shares most with."""
        layout, position = loose_layout(step), len(self._steps)
        blocks, start, reply = layout.blocks, layout.messages + 1, layout.last_reply()
        whole, head = hash(blocks), hash(blocks[:start])
        found = self._by_whole.get(whole)
        if found is None:
            found = self._by_whole.get(hash(blocks[:reply]))
        if found is None:
            samples = list(self._samples(layout, reply))
            found = self._closest(layout, reply, head, samples)
            if reply == len(blocks):
                samples += _ends(blocks[start:])
            self._by_sample.update(dict.fromkeys(samples, position))
            unseen = blocks
        else:
            unseen = blocks[reply:] + blocks[start : start + 1]
        self._by_block.update(dict.fromkeys(unseen, position))
        self._by_whole.update(dict.fromkeys((whole, head, hash(blocks[start:])), position))
        self._steps.append(step)
        return None if found is None else self._steps[found]

    def _closest(
        self, layout: Layout, reply: int, head: int, samples: list[Hashable]
    ) -> int | None:
        blocks, start = layout.blocks, layout.messages + 1
        has_reply = reply < len(blocks)
        if has_reply and (same := self._by_whole.get(hash(blocks[start:reply]))) is not None:
            return same
        holders = dict.fromkeys(map(self._by_block.get, reversed(blocks[:reply])))
        holders.pop(None, None)
        sampled = Counter(map(self._by_sample.get, samples))
        ends = set(_ends(blocks[start:reply]) if has_reply else ())
        found = {
            *islice(holders, _CANDIDATES),
            *map(self._by_block.get, blocks[start : start + 2]),
            *sampled,
            *map(self._by_sample.get, ends),
            self._by_whole.get(head),
        }
        candidates = [position for position in found if position is not None]
        if len(candidates) < 2:
            return max(candidates, default=None)
        history = set(blocks[:reply])
        recent = blocks[max(start, reply - _RECENT) : reply] if has_reply else ()

        def rank(position: int) -> tuple[int, ...]:
            """The last turns count first: the same tools may come round again every few calls."""
            other = loose_layout(self._steps[position])
            common = history.intersection(other.blocks)
            prefix = common_head(blocks, other.blocks)
            return (
                sum(map(size_of, common.intersection(recent))),
                sum(map(size_of, common)) + _shared_inside(layout, other, prefix),
                layout.call.session == other.call.session,
                len(ends) and len(ends.intersection(_ends(other.blocks[other.messages + 1 :]))),
                sampled[position],
                prefix > layout.messages,
                position,
            )

        return max(candidates, key=rank)

    def _samples(self, layout: Layout, reply: int) -> Iterator[Hashable]:
        """Pieces of new long texts: a context and its question may be in one string."""
        if layout.call.session:
            yield "session", layout.call.session
        for each in layout.blocks[layout.system : min(reply, layout.messages + 1 + _CANDIDATES)]:
            text, size = each.text, len(each.text)
            if size > 2 * _SAMPLE and each not in self._by_block:
                line = text.find("\n", size // 2) + 1
                deep = 1 << (size.bit_length() - 2)
                for start in (0, deep, line, size - _SAMPLE):
                    yield hash(text[start : start + _SAMPLE])


def ends_of(message: Block) -> tuple[str, str]:
    return message.text[:_END], message.text[-_END:]


def _ends(messages: Blocks) -> list[Hashable]:
    """Those of the first few texts."""
    return [hash(end) for each in messages[:3] if len(each.text) > _END for end in ends_of(each)]


def _shared_inside(layout: Layout, other: Layout, prefix: int) -> int:
    """The characters with which the first unequal block, and the first message, both start."""
    shared = 0
    for i, j in {(prefix, prefix), (layout.messages + 1, other.messages + 1)}:
        if i < len(layout.blocks) and j < len(other.blocks):
            ours, theirs = layout.blocks[i], other.blocks[j]
            if ours is not theirs:
                head = common_head(ours.text, theirs.text)
                shared += head - head % _SAMPLE
    return shared
