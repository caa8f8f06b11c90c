"""Find a call's predecessor through what its blocks were last seen in, not by comparing pairs."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import islice

from coldspot.compare.align import common_head
from coldspot.compare.edits import last_reply
from coldspot.compare.rendering import Rendered, size_of
from coldspot.model.calls import Block

_CANDIDATES = 3
_RECENT = 6
_LONG_TEXT = 400
_SAMPLE = 200


class Index:
    def __init__(self, prompts: Sequence[Rendered]) -> None:
        self._prompts = prompts
        self._whole: dict[int, int] = {}
        """By the hash of a call's blocks, of its messages alone, and of all before them."""
        self._holder: dict[Block, int] = {}
        self._alike: dict[Hashable, int] = {}

    def add(self, number: int) -> int | None:
        """Take in a prompt, and give the earlier one that it shares most with."""
        prompt = self._prompts[number]
        blocks, start = prompt.blocks, prompt.messages + 1
        reply = last_reply(prompt)
        whole, head = hash(blocks), hash(blocks[:start])
        previous = self._whole.get(whole)
        if previous is None:
            previous = self._whole.get(hash(blocks[:reply]))
        if previous is None:
            marks = list(self._likeness(prompt, reply))
            previous = self._closest(prompt, reply, head, marks)
            self._alike.update(dict.fromkeys(marks, number))
            self._holder.update(dict.fromkeys(blocks, number))
        else:
            self._holder.update(dict.fromkeys(blocks[reply:] + blocks[start : start + 1], number))
        self._whole[whole] = self._whole[head] = self._whole[hash(blocks[start:])] = number
        return previous

    def _closest(
        self, prompt: Rendered, reply: int, head: int, marks: Sequence[Hashable]
    ) -> int | None:
        blocks, start = prompt.blocks, prompt.messages + 1
        if reply < len(blocks):
            same_history = self._whole.get(hash(blocks[start:reply]))
            if same_history is not None:
                return same_history
        holders = dict.fromkeys(map(self._holder.get, reversed(blocks[:reply])))
        holders.pop(None, None)
        found = {
            *islice(holders, _CANDIDATES),
            *map(self._holder.get, blocks[start : start + 2]),
            *map(self._alike.get, marks),
            self._whole.get(head),
        }
        candidates = [number for number in found if number is not None]
        if len(candidates) < 2:
            return max(candidates, default=None)
        history = set(blocks[:reply])
        recent = blocks[max(start, reply - _RECENT) : reply] if reply < len(blocks) else ()
        return max(candidates, key=partial(self._rank, prompt, history, recent))

    def _rank(
        self, prompt: Rendered, history: set[Block], recent: Sequence[Block], number: int
    ) -> tuple[int, ...]:
        """The last turns count first: the same tools may come round again every few calls."""
        other = self._prompts[number]
        common = history.intersection(other.blocks)
        shared = sum(map(size_of, common))
        prefix = common_head(prompt.blocks, other.blocks)
        for i, j in {(prefix, prefix), (prompt.messages + 1, other.messages + 1)}:
            if i < len(prompt.blocks) and j < len(other.blocks):
                ours, theirs = prompt.blocks[i], other.blocks[j]
                if ours is not theirs:
                    head = common_head(ours.text, theirs.text)
                    shared += head - head % _SAMPLE
        same_session = prompt.call.session == other.call.session
        return (
            sum(map(size_of, common.intersection(recent))),
            shared,
            same_session,
            prefix > prompt.messages,
            number,
        )

    def _likeness(self, prompt: Rendered, reply: int) -> Iterator[Hashable]:
        """Samples of new long texts: a context and its question may be in one string."""
        if prompt.call.session:
            yield "session", prompt.call.session
        opening = prompt.blocks[prompt.system : min(reply, prompt.messages + 4)]
        for block in opening:
            if (size := len(text := block.text)) > _LONG_TEXT and block not in self._holder:
                line = text.find("\n", size // 2) + 1
                deep = 1 << (size.bit_length() - 2)
                for start in (0, deep, line, size - _SAMPLE):
                    yield hash(text[start : start + _SAMPLE])
