"""Replay one app's requests as a set of fixes would leave them."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from coldspot.caches import Caches
from coldspot.caches.protocol import Record
from coldspot.caches.replay import replay, replay_patiently
from coldspot.caches.request import Request
from coldspot.fixes.fix import Fixes
from coldspot.fixes.markers import StopCaching, WaitForFirstByte
from coldspot.fixes.marking import Marking
from coldspot.link.layout import holds_bound_thinking
from coldspot.link.steps import Step, body_of
from coldspot.model.calls import Usage
from coldspot.model.columns import Flags
from coldspot.model.report import Risk, highest
from coldspot.model.rewrites import Delay, Rewrite
from coldspot.model.table import Usages
from coldspot.remedies.bill import Bill
from coldspot.remedies.editions import Editions
from coldspot.remedies.traffic import Traffic

Item = TypeVar("Item")


class Replayed(NamedTuple):
    bill: Bill
    delays: Sequence[float] = ()
    """Seconds that each request waits, where a fix makes any."""


class Replayer:
    def __init__(
        self,
        traffic: Traffic,
        editions: Mapping[int, Editions],
        untouched: Container[int] = (),
    ) -> None:
        """Only the conversations that have `editions` are replayed. The `untouched` get no fix."""
        sent = [each for each in traffic.requests if each.step.conversation in editions]
        self._traffic, self._untouched, self.sent = traffic, untouched, sent
        self.steps = [request.step for request in sent]
        self._replays: dict[Fixes, Replayed] = {(): Replayed(traffic.billed)}
        self.editions = editions

    def bill(self, fixes: Fixes) -> Bill:
        """The app's bill, in which only the replayed calls have changed."""
        if not self.sent or (len(fixes) == 1 and isinstance(fixes[0], StopCaching)):
            return self._traffic.billed  # `NoCaching` needs no replay.
        return self._replayed(fixes).bill

    def requests(self, fixes: Fixes) -> Sequence[Request]:
        if not fixes:
            return self.sent
        return list(self._in_order(Editions.requests, fixes, self.editions))

    def rewrites(self, fixes: Fixes) -> dict[Step, list[Rewrite]]:
        """What the fixes do to each call that they change."""
        found = {}
        delays = self._replayed(fixes).delays if _waits(fixes) else [0.0] * len(self.steps)
        for step, marking, delay in zip(self.steps, self.markings(fixes), delays, strict=True):
            if rewrites := marking.draft.rewrites + [Delay(delay)] * bool(delay):
                found[step] = rewrites
        return found

    def risk(self, own: Fixes, fixes: Fixes) -> Risk:
        """The highest that some of these fixes have in any request, when all are made."""
        content = _on_content(fixes)
        risks = (editions.risks(content) for editions in self.editions.values())
        found = (each[fix] for each in risks for fix in own if fix in each)
        return highest((*found, *(fix.least_risk for fix in own)))

    def markings(self, fixes: Fixes, only: Collection[int] | None = None) -> Iterator[Marking]:
        """Each request with all its rewrites but a delay, or those of `only` some conversations."""
        return self._in_order(Editions.markings, fixes, self.editions if only is None else only)

    def _in_order(
        self,
        of_conversation: Callable[[Editions, Fixes, Fixes], Iterable[Item]],
        fixes: Fixes,
        conversations: Collection[int],
    ) -> Iterator[Item]:
        """Each conversation gives one item for each of its calls. Merge them by time."""
        content = _on_content(fixes)
        on_markers = tuple(
            fix for fix in fixes if not (fix.edits_content or isinstance(fix, WaitForFirstByte))
        )
        items = {
            number: iter(
                of_conversation(editions, (), ())
                if number in self._untouched
                else of_conversation(editions, content, on_markers)
            )
            for number, editions in self.editions.items()
            if number in conversations
        }
        return (next(items[step.conversation]) for step in self.steps if step.conversation in items)

    @cached_property
    def holds_bound_thinking(self) -> bool:
        return any(holds_bound_thinking(request.layout) for request in self.sent)

    @cached_property
    def _as_sent(self) -> list[Usage]:
        """What a replay of only these requests gives, against which a fix's gain is taken."""
        whole = self._traffic.log.as_sent.usages
        return list(whole.values()) if len(whole) == len(self.sent) else replay(self.sent)

    @cached_property
    def _is_followed_by_counts(self) -> Flags:
        calls = self._traffic.calls
        return np.isin(np.arange(len(calls)), calls.previous[calls.is_counted])

    def _replayed(self, fixes: Fixes) -> Replayed:
        if fixes not in self._replays:
            requests = self.requests(fixes)
            usages, delays = replay_patiently(requests) if _waits(fixes) else (replay(requests), [])
            self._replays[fixes] = Replayed(self._bill(requests, usages), delays)
            if delays and not any(delays):  # None had to wait, so it is also the replay without.
                others = tuple(fix for fix in fixes if not isinstance(fix, WaitForFirstByte))
                self._replays.setdefault(others, Replayed(self._replays[fixes].bill))
        return self._replays[fixes]

    def _bill(self, requests: Sequence[Request], replayed: Sequence[Usage]) -> Bill:
        traffic, caches = self._traffic, Caches()
        bill = Bill._make(column.copy() for column in traffic.billed)
        by_step = dict(zip(self.steps, requests, strict=True))
        rows, usages = [], []
        for request, sent, usage, was in zip(
            requests, self.sent, replayed, self._as_sent, strict=True
        ):
            step, call = request.step, request.layout.call
            before = by_step.get(step.previous or step)
            if before and step.pause > step.rules.short.seconds:
                held = caches.of(before).held(before)
                is_intact = request.shared_tokens(before) >= held - sent.tolerance(held)
                bill.is_intact[step.row] |= is_intact
            if (usage == was and call is step.call) or is_opaque(step):
                continue
            usage = caches.of(request).anchored(request, usage, self._record(request, sent, was))
            if self._is_followed_by_counts[step.row] and _drops_its_write(usage, sent):
                continue  # No replay would show what that costs the next call.
            rows.append(step.row)
            usages.append(usage)
            if traffic.is_priced[step.row] and (
                request.total != sent.total or call is not step.call
            ):
                own = traffic.rates.at(step.row)
                rates = traffic.log.catalog.rates(call, usage.input) or own
                bill.extra_usd[step.row] = rates.cost(usage) - own.cost(usage)
        for column, values in zip(bill[:4], Bill.of(Usages.of(usages)), strict=False):
            column[rows] = values
        return bill

    def _record(self, request: Request, sent: Request, replayed: Usage) -> Record:
        billed, rules = self._traffic.usage(sent.step), request.layout.rules
        keeps_prefix = (
            billed.read <= replayed.read
            or request.layout.blocks is sent.layout.blocks
            or request.shared_tokens(sent) >= billed.read - sent.tolerance(billed.read)
        )
        hit_rate = self._traffic.log.hit_rates.of(rules)
        return Record(billed, replayed, hit_rate, keeps_prefix)


def is_opaque(step: Step) -> bool:
    """Whether a replay cannot vouch for this call's bill, and so claims no saving on it.

    Its counts judge it instead, or its usage is that of several passes over the prompt.
    """
    if step.is_neighbour or not step.is_replayed:
        return True
    return step.usage is not None and body_of(step).usage is None


def _drops_its_write(usage: Usage, sent: Request) -> bool:
    """Whether a call that wrote an entry would, with this usage, neither write nor read it."""
    step = sent.step
    return bool(step.write) and not usage.write and usage.read < step.held - sent.tolerance(0)


def _on_content(fixes: Fixes) -> Fixes:
    """Those that edit the content, as they apply. So one set of them has one edition."""
    return tuple(sorted((fix for fix in fixes if fix.edits_content), key=attrgetter("stage")))


def _waits(fixes: Fixes) -> bool:
    return any(isinstance(fix, WaitForFirstByte) for fix in fixes)
