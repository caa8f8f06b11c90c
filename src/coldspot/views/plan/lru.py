"""What a least-recently-used cache of prefixes would hit, at every size in one pass.

A block is still cached if it fits beside all the blocks that were used since. So one number for
each reuse, the tokens used since, answers for every size. A prompt's tail goes before its start.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from coldspot.link.align import common_head
from coldspot.model.calls import KEY_BYTES, HashedPrompt


class Reuse(NamedTuple):
    """Some consecutive blocks of a prompt, which one earlier call was the last to use."""

    used_since: float
    block: float
    """The tokens that each of them takes in the cache."""
    blocks: int
    tokens: float


class Match(NamedTuple):
    """The longest prefix that a prompt shares with any earlier one."""

    key: int
    call: int
    """The last call to use it, from 0."""


class Holder(NamedTuple):
    """The last call to use a prompt's blocks, from some block to its end."""

    call: int
    prompt: HashedPrompt


class RunningSums:
    """A list of numbers that can change, with the sum of any tail in logarithmic time."""

    def __init__(self) -> None:
        self._tree = [0.0]  # A Fenwick tree: item i holds the sum of the i & -i numbers up to it.

    def __len__(self) -> int:
        return len(self._tree) - 1

    def append(self, number: float) -> None:
        at = len(self._tree)
        self._tree.append(number + self._first(at - 1) - self._first(at & (at - 1)))

    def add(self, index: int, amount: float) -> None:
        at = index + 1
        while at < len(self._tree):
            self._tree[at] += amount
            at += at & -at

    def after(self, index: int) -> float:
        return self._first(len(self)) - self._first(index + 1)

    def _first(self, count: int) -> float:
        total = 0.0
        while count:
            total += self._tree[count]
            count &= count - 1
        return total


class LruCache:
    """It evicts nothing, and notes of each reuse how large a cache would have had it."""

    def __init__(self) -> None:
        self.reuses: list[Reuse] = []
        self._holders: dict[int, Holder] = {}
        """By the key of the prefix that ends with the first block that they hold."""
        self._held = RunningSums()
        """For each call, the tokens that no later call has used."""

    def serve(self, prompt: HashedPrompt) -> Match | None:
        start, taken = 0, []
        while start < prompt.blocks and (
            holder := self._holders.pop(_key(prompt, start + 1), None)
        ):
            earlier = holder.prompt
            end = common_head(earlier.keys, prompt.keys) // KEY_BYTES
            if end < earlier.blocks:
                self._holders[_key(earlier, end + 1)] = holder
            tokens = prompt.tokens_in(end) - prompt.tokens_in(start)
            used_since = self._held.after(holder.call)
            self.reuses.append(Reuse(used_since, earlier.block, end - start, tokens))
            taken.append((holder.call, (end - start) * earlier.block))
            start = end

        for call, tokens in taken:
            self._held.add(call, -tokens)
        if prompt.blocks:
            self._holders[_key(prompt, 1)] = Holder(len(self._held), prompt)
        self._held.append(prompt.blocks * prompt.block)
        return Match(_key(prompt, start), taken[-1][0]) if taken else None


class HitCurve:
    """The tokens that some caches read together, by the size of each."""

    def __init__(self, caches: Iterable[LruCache]) -> None:
        reuses = [reuse for cache in caches for reuse in cache.reuses]
        self._columns = np.array(reuses, np.float64).reshape(-1, len(Reuse._fields)).T

    def tokens_read(self, size: float) -> int:
        used_since, block, blocks, tokens = self._columns
        fitting = np.floor((size - used_since) / block).clip(0, blocks)
        read = np.where(fitting == blocks, tokens, np.minimum(fitting * block, tokens))
        return round(float(read.sum()))


def _key(prompt: HashedPrompt, blocks: int) -> int:
    """A hash of the prompt's first blocks. An id alone may stand for the same text elsewhere."""
    return xxh3_64_intdigest(memoryview(prompt.keys)[: KEY_BYTES * blocks])
