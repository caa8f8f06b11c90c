"""Remedies that place or remove markers, priced by counts alone."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import ClassVar, NamedTuple

import numpy as np

from coldspot.fixes.fix import Fixes
from coldspot.fixes.markers import StopCaching
from coldspot.link.columns import rows_of
from coldspot.link.steps import Step
from coldspot.model.columns import Column, Flags
from coldspot.remedies.bill import Bill
from coldspot.remedies.remedy import Order, Remedy
from coldspot.remedies.traffic import Traffic

UNTIMED = 0.7
"""Without times, `MarkCommonStart` counts one write, and this share of the saving."""
_STOP_CACHING = (StopCaching(),)


class History(NamedTuple):
    """The tokens of plain input that a marker on each call's last block would cache."""

    write: Column
    read: Column
    resent: Column
    """Those that are read, and the earlier reply, which the published formula counts too."""


class MarkHistory(Remedy, frozen=True):
    """Mark the last block of these calls, which send the one before them again as plain input."""

    order: ClassVar[Order] = Order.MARKERS
    continues: Flags
    long: bool

    def history(self, traffic: Traffic) -> History:
        calls, uncached = traffic.calls, traffic.billed.uncached
        is_marked = self._marked(traffic) & ~calls.is_replayed
        hits = self.continues & (calls.pause <= calls.lifetime(self.long))
        added = np.minimum(uncached, calls.size - calls.size[calls.previous])
        read = (uncached - added) * hits
        reply = traffic.output[calls.previous] * (hits & (uncached == calls.size))
        return History((uncached - read) * is_marked, read, np.minimum(read + reply, uncached))

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        calls, prices = traffic.calls, traffic.prices
        write, read, resent = self.history(traffic)
        write = write + self._written_by_bodies(traffic, bill)
        rate = calls.by_sender(traffic.hit_rate)
        write = write * ~(calls.by_sender(attrgetter("automatic")) & (prices.write == prices.input))
        marked = bill._replace(
            uncached=bill.uncached - write - rate * read,
            read=bill.read + rate * read,
            write=bill.write + write,
            write_long=bill.write_long + write * self.long,
        )
        return marked.charged(rate * (resent - read) * (prices.read - prices.input))

    def figures(self, traffic: Traffic, bill: Bill) -> Mapping[str, Column]:
        (write, _, resent), prices = self.history(traffic), traffic.prices
        premium = (prices.write_long if self.long else prices.write) - prices.input
        return {
            "resent_tokens": resent,
            "gross_usd": resent * (prices.input - prices.read),
            "write_premium_usd": (write + self._written_by_bodies(traffic, bill)) * premium,
        }

    def _written_by_bodies(self, traffic: Traffic, bill: Bill) -> Column:
        """Where a run's first call has a body, it writes what no rewrite has marked there."""
        return bill.uncached * (self._marked(traffic) & traffic.calls.is_replayed)

    def _marked(self, traffic: Traffic) -> Flags:
        """These calls, and the first of each run, which only writes."""
        is_marked = self.continues.copy()
        is_marked[traffic.calls.previous[self.continues]] = True
        return is_marked


class CommonStart(NamedTuple):
    """Calls that seem to start with the same tokens."""

    steps: Sequence[Step]
    tokens: int
    writes: int
    """How many of them would write those. The others read them."""

    @property
    def reads(self) -> int:
        return len(self.steps) - self.writes

    @property
    def pays(self) -> bool:
        usual = self.steps[0].sender.nominal
        return self.reads * (usual.input - usual.read) > self.writes * (usual.write - usual.input)


class MarkCommonStart(Remedy, frozen=True):
    """Mark what each set of calls starts with. Its reads and writes are spread evenly over it."""

    order: ClassVar[Order] = Order.MARKERS
    starts: Sequence[CommonStart]

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        tokens, writes, reads = self._spread(traffic)
        tokens = tokens * np.where(traffic.calls.is_timed, 1, UNTIMED)
        return bill._replace(
            uncached=bill.uncached - tokens,
            read=bill.read + tokens * reads,
            write=bill.write + tokens * writes,
        )

    def figures(self, traffic: Traffic, bill: Bill) -> Mapping[str, Column]:
        (tokens, writes, reads), prices = self._spread(traffic), traffic.prices
        return {
            "writes": writes,
            "reads": reads,
            "gross_usd": reads * tokens * (prices.input - prices.read),
            "write_premium_usd": writes * tokens * (prices.write - prices.input),
        }

    def _spread(self, traffic: Traffic) -> tuple[Column, Column, Column]:
        tokens, writes = np.zeros((2, len(traffic.calls)))
        for start in self.starts:
            rows = rows_of(start.steps)
            tokens[rows], writes[rows] = start.tokens, start.writes / len(rows)
        return tokens, writes, (1 - writes) * (tokens > 0)


class UnmarkFirstCalls(Remedy, frozen=True):
    """Write nothing new on a conversation's first call. One that goes on writes it on the next."""

    order: ClassVar[Order] = Order.MARKERS
    firsts: Flags
    is_alone: Flags

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        write = bill.write * self.firsts
        later = traffic.prices.over_a_hit(bill, write * ~self.is_alone)
        return bill.without(write)._replace(uncached=bill.uncached + write).charged(later)


class DropExplicitCaches(Remedy, frozen=True):
    """Make no explicit cache, and send its text with each call that reads it now."""

    order: ClassVar[Order] = Order.MARKERS
    readers: Mapping[Step, Sequence[Step]]
    """By the call that made the cache."""

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        dearer = np.zeros(len(traffic.calls))
        for maker, readers in self.readers.items():
            for step in readers:
                assert step.usage
                dearer[maker.row] -= (step.rates or step.sender.nominal).over_no_cache(step.usage)
        is_maker = traffic.calls.flags_of(list(self.readers))
        return bill.without(bill.computed * is_maker).charged(dearer)


class NoCaching(Remedy, frozen=True):
    """Send no markers at all."""

    order: ClassVar[Order] = Order.MARKERS
    even_automatic: bool = False
    """For comparison: a cache that no client can turn off is gone too."""

    @property
    def fixes(self) -> Fixes:
        return _STOP_CACHING

    @property
    def suits_any_calls(self) -> bool:
        return True

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        nothing = np.zeros(len(traffic.calls))
        plain = bill._replace(
            uncached=bill.uncached + bill.held, read=nothing, write=nothing, write_long=nothing
        )
        uses_markers = traffic.calls.by_sender(attrgetter("rules.uses_markers"))
        return plain.where(uses_markers | self.even_automatic, bill)
