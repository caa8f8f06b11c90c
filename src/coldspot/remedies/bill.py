"""An app's tokens and prices, as columns with one row for each call."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from coldspot.model.calls import Usage
from coldspot.model.columns import Column, Distinct, Flags
from coldspot.model.table import Usages
from coldspot.providers import Rates


class Bill(NamedTuple):
    """Input tokens, as in `Usage`. No remedy changes the output."""

    uncached: Column
    read: Column
    write: Column
    write_long: Column
    extra_usd: Column
    """What the tokens at the call's own prices leave out: pings, compactions, another model."""
    is_intact: Flags
    """After a pause, the call would read all that the one before it left, were that still live."""

    @classmethod
    def of(cls, usages: Usages) -> "Bill":
        tokens = usages.uncached, usages.read, usages.write, usages.write_long
        nothing = np.zeros(len(usages.read))
        return cls._make([*(each.astype(float) for each in tokens), nothing, nothing > 0])

    @property
    def held(self) -> Column:
        """The tokens that each call leaves in the cache."""
        return self.read + self.write

    @property
    def computed(self) -> Column:
        """The tokens that the provider had to work through."""
        return self.uncached + self.write

    def usage(self, row: int) -> Usage:
        uncached, read, write, write_long = [round(column.item(row)) for column in self[:4]]
        return Usage(uncached, read, write, write_long)

    def without(self, tokens: Column) -> "Bill":
        """The bill with so many fewer tokens computed: first writes, then plain input."""
        written = np.minimum(tokens, self.write)
        return self._replace(
            uncached=np.maximum(0, self.uncached - (tokens - written)),
            write=self.write - written,
            write_long=np.maximum(0, self.write_long - written),
        )

    def reading(self, tokens: Column) -> "Bill":
        """The bill with so many more tokens read, and as many fewer computed."""
        tokens = np.minimum(tokens, self.computed)
        return self.without(tokens)._replace(read=self.read + tokens)

    def charged(self, dollars: Column) -> "Bill":
        return self._replace(extra_usd=self.extra_usd + dollars)

    def where(self, flags: Flags, other: "Bill") -> "Bill":
        """This bill on the flagged rows, and the other on the rest."""
        return Bill._make(np.where(flags, own, rest) for own, rest in zip(self, other, strict=True))

    def differs_from(self, other: "Bill") -> Flags:
        """Whether each call's tokens are billed otherwise."""
        differs = (own != rest for own, rest in zip(self[:4], other[:4], strict=True))
        return np.asarray(np.logical_or.reduce(list(differs)))


class Prices(NamedTuple):
    """Dollars per token, as in `Rates`."""

    input: Column
    read: Column
    write: Column
    write_long: Column
    output: Column

    @classmethod
    def of(cls, rates: Distinct[Rates]) -> "Prices":
        return cls._make(rates.column(attrgetter(name), float) for name in cls._fields)

    def at(self, rows: Sequence[int]) -> "Prices":
        return Prices._make(column[rows] for column in self)

    def costs(self, bill: Bill) -> Column:
        """What each call's input costs."""
        return (
            bill.uncached * self.input
            + bill.read * self.read
            + (bill.write - bill.write_long) * self.write
            + bill.write_long * self.write_long
            + bill.extra_usd
        )

    def over_a_hit(self, bill: Bill, tokens: Column) -> Column:
        """What it costs each call not to read so many of its tokens."""
        return self.costs(bill) - self.costs(bill.reading(tokens))
