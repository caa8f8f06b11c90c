"""Price one app's requests as a set of fixes would leave them."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from random import Random
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from coldspot.caches import Caches
from coldspot.caches.density import Weights
from coldspot.caches.protocol import Record
from coldspot.caches.replay import WholeReplay, replay, replay_patiently
from coldspot.caches.request import Request
from coldspot.causes.case import Case, Remedy
from coldspot.engine.editions import Editions
from coldspot.fixes.fix import Fixes
from coldspot.fixes.markers import WaitForFirstByte
from coldspot.fixes.marking import Marking
from coldspot.link.steps import Step, body_of
from coldspot.model.calls import Usage
from coldspot.model.report import Risk, highest
from coldspot.model.rewrites import Delay, Rewrite
from coldspot.providers import Rules

_SAMPLED_TURNS = 200

Item = TypeVar("Item")


class Bill(Struct, gc=False):
    """Of an app's requests, in their order."""

    usages: list[Usage]
    costs: list[float]
    total: float
    delays: Sequence[float] = ()
    """Seconds that each request waits, where a fix makes any."""


def fixes_of(remedies: Iterable[Remedy]) -> Fixes:
    return tuple(fix for remedy in remedies for fix in remedy.fixes)


class Trial:
    def __init__(self, case: Case, whole: WholeReplay, untouched: Container[int] = ()) -> None:
        """The `untouched` conversations stay as they were sent, whatever the fixes."""
        self._untouched = untouched
        replayed, self._reliability = whole.usages, whole.reliability
        self._catalog, self.sent = case.catalog, case.requests
        self.steps = [request.step for request in self.sent]
        is_whole_log = len(replayed) == len(self.sent)
        self._replayed = list(replayed.values()) if is_whole_log else replay(self.sent)
        billed = [_billed(step, replayed[step]) for step in self.steps]
        costs = [step.prices.cost(usage) for step, usage in zip(self.steps, billed, strict=True)]
        self.as_sent = Bill(billed, costs, sum(costs))
        self.opaque = {request.step for request in self.sent if _is_opaque(request)}
        """Calls whose bill the replay cannot vouch for, so that no saving is claimed on them."""
        self._bills: dict[Fixes, Bill] = {(): self.as_sent}
        self._weights: dict[Rules, Weights] = {}
        conversations = defaultdict(list)
        for request in self.sent:
            conversations[request.step.conversation].append(request)
        self._editions = {
            number: Editions(sent, self._weights_of, case.limit)
            for number, sent in conversations.items()
        }

    def bill(self, fixes: Fixes) -> Bill:
        """What the calls would cost, output included."""
        if fixes not in self._bills:
            self._bills[fixes] = self._bill(fixes)
        return self._bills[fixes]

    def requests(self, fixes: Fixes) -> Sequence[Request]:
        if not fixes:
            return self.sent
        return list(self._in_order(Editions.requests, fixes))

    def rewrites(self, fixes: Fixes) -> dict[Step, list[Rewrite]]:
        """Of the calls that the fixes change."""
        found = {}
        delays = self.bill(fixes).delays or [0.0] * len(self.steps)
        for step, marking, delay in zip(self.steps, self.markings(fixes), delays, strict=True):
            if rewrites := marking.draft.rewrites + [Delay(delay)] * bool(delay):
                found[step] = rewrites
        return found

    def risk(self, own: Fixes, fixes: Fixes) -> Risk:
        """The highest that some of these fixes have in any request, when all are made."""
        content = tuple(fix for fix in fixes if fix.edits_content)
        risks = (editions.risks(content) for editions in self._editions.values())
        found = (each[fix] for each in risks for fix in own if fix in each)
        return highest((*found, *(fix.least_risk for fix in own)))

    def markings(self, fixes: Fixes) -> Iterator[Marking]:
        """Each request with all its rewrites, but for a delay."""
        return self._in_order(Editions.markings, fixes)

    def _in_order(
        self, of_conversation: Callable[[Editions, Fixes, Fixes], Iterable[Item]], fixes: Fixes
    ) -> Iterator[Item]:
        """Each conversation gives one item for each of its calls. Merge them by time."""
        content = tuple(fix for fix in fixes if fix.edits_content)
        on_markers = tuple(
            fix for fix in fixes if not (fix.edits_content or isinstance(fix, WaitForFirstByte))
        )
        items = {
            number: iter(
                of_conversation(editions, (), ())
                if number in self._untouched
                else of_conversation(editions, content, on_markers)
            )
            for number, editions in self._editions.items()
        }
        return (next(items[step.conversation]) for step in self.steps)

    def _bill(self, fixes: Fixes) -> Bill:
        requests, delays = self.requests(fixes), list[float]()
        if any(isinstance(fix, WaitForFirstByte) for fix in fixes):
            replayed, delays = replay_patiently(requests)
        else:
            replayed = replay(requests)
        caches, usages, costs = Caches(), [], []
        for at, (request, usage) in enumerate(zip(requests, replayed, strict=True)):
            step, call = request.step, request.layout.call
            if step in self.opaque or (usage == self._replayed[at] and call is step.call):
                usage, cost = self.as_sent.usages[at], self.as_sent.costs[at]
            else:
                usage = caches.of(request).anchored(request, usage, self._record(at, request))
                prices = step.prices
                if step.rates and (request.total != self.sent[at].total or call is not step.call):
                    prices = self._catalog.rates(call, usage.input) or prices
                cost = prices.cost(usage)
            usages.append(usage)
            costs.append(cost)
        return Bill(usages, costs, sum(costs), delays)

    def _record(self, at: int, request: Request) -> Record:
        sent, billed, replayed = self.sent[at], self.as_sent.usages[at], self._replayed[at]
        keeps_prefix = (
            billed.read <= replayed.read
            or request.layout.blocks is sent.layout.blocks
            or request.shared_tokens(sent) >= billed.read - sent.tolerance(billed.read)
        )
        rules = request.layout.rules
        return Record(
            billed, replayed, self._reliability.get(rules, rules.reliability), keeps_prefix
        )

    def _weights_of(self, rules: Rules) -> Weights:
        if rules not in self._weights:
            own = {each.step: each for each in self.sent if each.layout.rules is rules}
            turns = [
                (own[body.closest], request)
                for step, request in own.items()
                if (body := body_of(step)).continues and body.usage
                if body.closest in own and body_of(body.closest).usage
            ]
            size = sum(request.sizes[-1] for request in own.values())
            average = sum(request.total for request in own.values()) / max(size, 1)
            sample = Random(0).sample(turns, min(len(turns), _SAMPLED_TURNS))
            self._weights[rules] = Weights(average, sample)
        return self._weights[rules]


def _billed(step: Step, replayed: Usage) -> Usage:
    """With neither cache counts nor a price, no dollar is at stake, and the replay stands in."""
    usage = step.usage
    assert usage
    return replace(replayed, output=usage.output) if _is_free_to_guess(step) else usage


def _is_free_to_guess(step: Step) -> bool:
    usage = body_of(step).usage
    return bool(usage and not usage.cache_known and step.rates is None)


def _is_opaque(request: Request) -> bool:
    step = request.step
    if step.is_neighbour or not step.is_replayed:
        return True  # Its own shard judges it, or its counts do.
    if step.call.usage is None or _is_free_to_guess(step):
        return False
    may_have_hit = bool(request.markers) or not step.rules.uses_markers
    return not body_of(step).usage or (may_have_hit and not step.call.usage.cache_known)
