"""Remedies for the time in which a conversation is idle: ping its entry, or compact it.

Neither knows how long the pause will be, or that the conversation is over. So both are paid for
after a conversation's last call too.
"""

import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from coldspot.link.steps import Step
from coldspot.model.columns import Column, Flags, Rows
from coldspot.providers.agents import Compaction, Pings
from coldspot.remedies.bill import Bill
from coldspot.remedies.remedy import Order, Remedy
from coldspot.remedies.traffic import Traffic

MOST_PINGS = 24
"""In one pause. At the usual prices, so many cost what the expiry does, or more."""
SUMMARY = 8_000
"""Tokens of output for a compaction. Real summaries keep about half of that."""
AFTER_A_SUMMARY = 35_000
"""Tokens of the next prompt, with tools and system prompt. Real ones had 32,000 and 34,000."""
_REFUSE_A_PING = {"thinking": '"enabled"', "tool_choice": '"any"', "output_schema": ""}
"""A request for no output is refused if one of these settings holds this text."""


class Pauses:
    """The time after each call, up to the next one of its conversation, under one bill."""

    def __init__(self, traffic: Traffic, bill: Bill) -> None:
        calls = self._calls = traffic.calls
        self._output, self._prices, self.bill = traffic.output, traffic.prices, bill
        self.after: Rows = calls.following
        """-1 after a conversation's last call."""
        self.seconds = np.where(self.after >= 0, calls.pause[self.after], np.inf)
        self.long = calls.inherited(2 * bill.write_long >= bill.write, bill.write > 0)
        self.lifetime = calls.lifetime(self.long)
        self.has_entry = calls.by_sender(lambda sender: sender.rules.uses_markers)
        self.has_entry &= calls.is_timed & ~calls.hides_writes & (bill.held > 0)

        sizes = bill.uncached + bill.held
        lost = np.minimum(bill.held, sizes[self.after]) - bill.read[self.after]
        expires = (self.after >= 0) & (self.seconds > self.lifetime) & bill.is_intact[self.after]
        self.lost = lost * (expires & self.has_entry & (lost > calls.slack))
        """What the next call would have read too, had the entry still been live."""
        self._pingable: dict[Pings, Flags] = {}
        self._terms: dict[Pings, tuple[Column, Column, Column]] = {}

    def for_next_calls(self, values: Column) -> Column:
        """Each pause's value, on the row of the call that ends it."""
        moved, ends = np.zeros(len(values)), self.after >= 0
        moved[self.after[ends]] = values[ends]
        return moved

    @cached_property
    def pinged(self) -> Column:
        """Where a call is itself a ping: how many the log has since the last real call."""
        calls, sizes = self._calls, self.bill.uncached + self.bill.held
        is_ping = calls.follows & (self._output <= 1) & (sizes == sizes[calls.previous])
        pinged = np.zeros(len(calls))
        for row in np.flatnonzero(is_ping):
            pinged[row] = pinged[calls.previous[row]] + 1
        return pinged

    def take(self, pings: Pings) -> Flags:
        """Whether each pause can get such pings, and lasts long enough for one."""
        if pings not in self._pingable:
            calls = self._calls
            due = self.has_entry & (
                self.seconds > np.where(self.long, pings.every_long, pings.every)
            )
            self._pingable[pings] = calls.by_terms(partial(_can_ping, pings), due)
        return self._pingable[pings]

    def terms(self, pings: Pings) -> tuple[Column, Column, Column]:
        """The pings that each pause needs, the cost of one, and the seconds between them."""
        if pings not in self._terms:
            self._terms[pings] = self._find_terms(pings)
        return self._terms[pings]

    def _find_terms(self, pings: Pings) -> tuple[Column, Column, Column]:
        bill, prices, is_pinged = self.bill, self._prices, self.take(pings)
        every = np.where(is_pinged, np.where(self.long, pings.every_long, pings.every), 1)
        cost = (bill.uncached + pings.question) * prices.input + bill.held * prices.read
        cost += pings.output * prices.output
        needed = np.where(is_pinged, np.ceil(self.seconds / every) - 1, 0)
        if limits := pings.limits:
            is_busy = (self.after >= 0) & ~self._calls.is_user_turn[self.after]
            at_stake = (bill.uncached + bill.held) * (prices.write - prices.read)
            gain = at_stake * np.where(is_busy, 1, limits.chance_of_return) - cost
            allowed = np.where(is_busy, limits.busy, limits.idle) // every
            needed = np.minimum(needed, allowed * (gain >= limits.least_gain) - self.pinged)
        return needed, cost, every


def _can_ping(pings: Pings, step: Step) -> bool:
    call, rules = step.call, step.rules
    if step.app.agent:
        thinks = call.clues.effort not in ("", "off")
        is_refused = thinks and re.fullmatch(pings.not_while_thinking, rules.model)
        return not is_refused and pings.provider in ("", rules.provider)
    if call.prompt and "max_tokens" in rules.ping:
        for name, _, value in call.prompt.settings:
            if name in _REFUSE_A_PING and _REFUSE_A_PING[name] in value:
                return False
    return rules.keep_alive and call.route.tier != "batch"


def pauses_under(traffic: Traffic, bill: Bill) -> Pauses:
    """The bill's pauses. Many numbers of pings are tried on one, so they are kept for the next."""
    pauses = _LATEST.get(traffic)
    if pauses is None or pauses.bill is not bill:
        pauses = _LATEST[traffic] = Pauses(traffic, bill)
    return pauses


_LATEST: WeakKeyDictionary[Traffic, Pauses] = WeakKeyDictionary()


class KeepAlive(Remedy, frozen=True):
    """Repeat the last request in each pause, so that its entry does not expire."""

    order: ClassVar[Order] = Order.IDLE_TIME
    pings: Pings
    most: int

    @property
    def suits_any_calls(self) -> bool:
        return True

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        pauses = pauses_under(traffic, bill)
        if not pauses.take(self.pings).any():
            return bill
        sent, cost, every = self._sent(pauses)
        is_kept = (sent > 0) & (pauses.seconds <= sent * every + pauses.lifetime)
        return bill.reading(pauses.for_next_calls(pauses.lost * is_kept)).charged(sent * cost)

    def figures(self, traffic: Traffic, bill: Bill) -> Mapping[str, Column]:
        sent, cost, _ = self._sent(pauses_under(traffic, bill))
        return {"pings": sent, "pings_usd": sent * cost}

    def _sent(self, pauses: Pauses) -> tuple[Column, Column, Column]:
        """As `Pauses.terms`, with at most this many pings."""
        needed, cost, every = pauses.terms(self.pings)
        return np.maximum(np.minimum(self.most - pauses.pinged, needed), 0), cost, every


class CompactWhenIdle(Remedy, frozen=True):
    """Summarise an idle conversation while it is still cached.

    The gain is the history that is not written again after each pause. Every later call reads less
    too. That is left out, since the agent may have to fetch again what the summary dropped.
    """

    order: ClassVar[Order] = Order.IDLE_TIME
    compaction: Compaction

    @property
    def suits_any_calls(self) -> bool:
        return True

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        pauses, prices = pauses_under(traffic, bill), traffic.prices
        compacts, gone, cost = self._compactions(traffic, pauses)
        spared = pauses.for_next_calls(np.minimum(gone, pauses.lost))
        # A call that hit now writes its summary instead.
        rewrites = (
            (pauses.for_next_calls(compacts) > 0) & (spared == 0) & (bill.read > AFTER_A_SUMMARY)
        )
        cost = cost + rewrites * AFTER_A_SUMMARY * (prices.write_long - prices.read)
        return bill.without(spared).charged(cost + spared * prices.read)

    def figures(self, traffic: Traffic, bill: Bill) -> Mapping[str, Column]:
        _, _, cost = self._compactions(traffic, pauses_under(traffic, bill))
        return {"compactions": (cost > 0).astype(np.float64), "compactions_usd": cost}

    def _compactions(self, traffic: Traffic, pauses: Pauses) -> tuple[Column, Column, Column]:
        """For each pause: 1 if it compacts, the tokens that summaries replace by then, the cost."""
        calls, prices, bill, held = traffic.calls, traffic.prices, pauses.bill, pauses.bill.held
        is_due = pauses.has_entry & pauses.long & (pauses.seconds > self.compaction.after)
        is_due &= held >= self.compaction.from_tokens
        compacts, gone, read = np.zeros((3, len(calls)))
        # Nothing is gone before a conversation's first such pause.
        for row in np.flatnonzero(calls.inherited(is_due, is_due)).tolist():
            earlier = gone[calls.previous[row]] if calls.follows[row] else 0
            gone[row] = 0 if calls.is_compacted[row] or earlier >= held[row] else earlier
            if is_due[row] and held[row] - gone[row] >= self.compaction.from_tokens:
                compacts[row] = 1
                read[row] = held[row] - gone[row]
                gone[row] = held[row] - AFTER_A_SUMMARY
        cost = (bill.uncached + calls.reply) * prices.input + read * prices.read
        is_paid_anyway = (pauses.after >= 0) & calls.is_compacted[pauses.after]
        return compacts, gone, (cost + SUMMARY * prices.output) * compacts * ~is_paid_anyway
