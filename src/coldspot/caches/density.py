"""What a block weighs in tokens, for the blocks that a fix adds or takes away.

Prose, tool results and thinking differ by half in tokens per character. The growth of a log's
conversations shows by how much: fit it by least squares, starting from the log's average.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from coldspot.caches.request import Request
from coldspot.model.calls import Block

_DOUBT = 200**2
"""The average counts as much as having seen a block of 200 characters of each kind."""
_FURTHEST = 3
"""A kind that a fit puts further than this factor from the average was seen too little."""
_SWEEPS = 200
"""Bounds the work of the fit, which has long settled by then."""
_NUMBERS = re.compile(r"\d\W?")


class Weights(dict[Block, float]):
    def __init__(
        self, average: float, turns: Iterable[tuple[Request, Request]], per_digit: float = 0
    ) -> None:
        """Each turn is a request and the one that continues it, both with logged totals.

        `per_digit` tokens are added for each character of a number, such as "10:42".
        """
        self._per_digit = per_digit
        products: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        targets: dict[str, float] = defaultdict(float)
        for before, after in turns:
            counts = Counter(after.shown)
            counts.subtract(Counter(before.shown))
            grown: Counter[str] = Counter()
            for block, count in counts.items():
                grown[block.kind] += count * block.size
            numbers = sum(count * self._numbers(block) for block, count in counts.items() if count)
            for kind, size in grown.items():
                targets[kind] += size * (after.total - before.total - numbers)
                for other, its_size in grown.items():
                    products[kind][other] += size * its_size

        self.ratios: dict[str, float] = defaultdict(lambda: average)
        for _ in range(_SWEEPS):
            for kind, row in products.items():
                rest = sum(self.ratios[other] * row[other] for other in row if other != kind)
                fit = (targets[kind] - rest + _DOUBT * average) / (row[kind] + _DOUBT)
                self.ratios[kind] = min(max(fit, average / _FURTHEST), average * _FURTHEST)

    def __missing__(self, block: Block) -> float:
        return self.setdefault(block, block.size * self.ratios[block.kind] + self._numbers(block))

    def _numbers(self, block: Block, start: int = 0) -> float:
        if not (self._per_digit and block.size):
            return 0
        return self._per_digit * min(sum(map(len, _NUMBERS.findall(block.text, start))), block.size)

    def of_start(self, block: Block, characters: int) -> float:
        """What the first characters of a block's text weigh."""
        if not characters:
            return 0
        rest = block.size * (1 - characters / len(block.text)) * self.ratios[block.kind]
        return max(self[block] - rest - self._numbers(block, characters), 0)

    def of(self, blocks: Iterable[Block]) -> float:
        return sum(map(self.__getitem__, blocks))
