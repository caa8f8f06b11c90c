"""Give all of an app's entries the short lifetime, or the long one."""

from typing import ClassVar

import numpy as np

from coldspot.fixes.fix import Fixes
from coldspot.fixes.markers import SetLifetime
from coldspot.link.columns import Columns
from coldspot.model.columns import Column, Counts, Flags, Groups
from coldspot.remedies.bill import Bill
from coldspot.remedies.remedy import Order, Remedy
from coldspot.remedies.traffic import Traffic

_FIXES = {False: (SetLifetime("short"),), True: (SetLifetime("long"),)}


class ChangeLifetime(Remedy, frozen=True):
    """Where some calls have no time, their pauses are taken to be the worst for the change."""

    order: ClassVar[Order] = Order.LIFETIME
    long: bool

    @property
    def fixes(self) -> Fixes:
        return _FIXES[self.long]

    @property
    def suits_any_calls(self) -> bool:
        return True

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        calls = traffic.calls
        can_change = calls.is_counted & calls.has_long_lifetime
        if not (can_change & calls.is_timed).any():
            return bill
        if self.long:
            kept = bill.reading(np.minimum(traffic.lapsed, bill.write))
            return kept._replace(write_long=kept.write).where(can_change, bill)
        lost = bill.read * _needs_long_lifetime(calls, bill)
        shortened = bill._replace(
            read=bill.read - lost, write=bill.write + lost, write_long=np.zeros(len(calls))
        )
        # A marker that another remedy adds keeps the lifetime that was chosen for it.
        return shortened.where(can_change & (traffic.billed.held > 0), bill)


def _needs_long_lifetime(calls: Columns, bill: Bill) -> Flags:
    """Whether each call read an entry that had been idle for more than the short lifetime."""
    wrote, wrote_long = bill.write > 0, bill.write_long > 0
    last_writer = np.maximum.accumulate(np.where(wrote, np.arange(len(calls)), 0))
    knows_its_own = calls.inherited(wrote, wrote)
    is_long = np.where(knows_its_own, calls.inherited(wrote_long, wrote), wrote_long[last_writer])
    was_long = np.where(calls.follows, is_long[calls.previous], np.roll(is_long, 1))
    pause = np.where(calls.follows & calls.is_timed[calls.previous], calls.pause, np.inf)
    idle = np.where(calls.is_timed, np.minimum(_since_last_use(calls, bill), pause), np.inf)
    needs: Flags = (idle > calls.lifetime(False)) & (was_long | wrote_long)
    return needs


def _since_last_use(calls: Columns, bill: Bill) -> Column:
    """The seconds since a call used an entry of the size that each call reads.

    A call uses what it reads, what it leaves, and the start that its conversation found cached.
    Only a start is shared: another conversation's later entry has that size by chance.
    """
    conversations = Groups(calls.conversation)
    first = conversations.firsts[conversations.numbers]
    sizes = np.stack([bill.read, bill.held, bill.read[first]]).round().astype(np.int64)
    by_any = _since_last(calls, sizes * len(calls.senders) + calls.sender)
    by_own = _since_last(calls, sizes * len(conversations) + conversations.numbers)
    return np.where(bill.read <= calls.size[first], by_any, by_own)


def _since_last(calls: Columns, entries: Counts) -> Column:
    """`entries` has a row for each kind of use, and the reads first."""
    count, rows = len(calls), np.arange(len(calls))
    uses = np.sort(entries * count + rows, axis=None)
    at = np.searchsorted(uses, entries[0] * count + rows) - 1
    entry, row = np.divmod(uses[at], count)
    return np.where((at >= 0) & (entry == entries[0]), calls.time - calls.time[row], np.inf)
