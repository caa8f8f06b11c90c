"""What is still lost with every repair made: the provider's misses, long pauses, cold starts."""

from collections.abc import Sequence

from coldspot.cache.automatic import shared_tokens
from coldspot.cache.request import Request
from coldspot.cache.traffic import Traffic
from coldspot.diagnose.content.faults import Faults
from coldspot.diagnose.content.kinds import kind_of
from coldspot.diagnose.content.markers import Naming
from coldspot.diagnose.content.trial import Switches
from coldspot.model.calls import Usage


class Residuals:
    def __init__(self, traffic: Traffic, faults: Faults) -> None:
        self._traffic, self._faults = traffic, faults
        self._continued = {link.previous for link in traffic.links if link.continues}
        self.expected: dict[int, float] = {}
        """What each cold start or compaction cost over a hit."""

    def judge(self, requests: Sequence[Request], usages: Sequence[Usage], on: Switches) -> None:
        """Of one family, as repaired."""
        traffic = self._traffic
        fixed = {request.number: request for request in requests}
        caching = {
            traffic.links[request.number].conversation
            for request, usage in zip(requests, usages, strict=True)
            if usage.read or usage.write
        }
        for request, usage in zip(requests, usages, strict=True):
            number = request.number
            if number in traffic.opaque or request.rules.cache == "none":
                continue
            link, read = traffic.links[number], usage.read + self._provider_miss(request)
            before = None if link.previous is None else fixed.get(link.previous)
            if link.conversation not in caching and self._too_short(request):
                continue
            if before and link.conversation != number:
                self._in_conversation(before, request, usage, read, on)
            elif read == usage.read:
                cold = request.rules.cache == "automatic" and number in self._continued and not read
                whole = usage.uncached if cold and usage.uncached >= request.minimum else 0
                self._expect(number, usage, usage.write or whole)

    def _provider_miss(self, request: Request) -> int:
        traffic, number = self._traffic, request.number
        billed, due = traffic.prompts[number].usage, traffic.as_sent[number].read
        if not billed or due - billed.read <= request.tolerance(due):
            return 0
        fix = "The prefix was intact, so there is nothing to fix in the request."
        if request.rules.cache == "automatic":
            fix += " This cache is best effort."
        if traffic.calls[number].time is None:
            fix += " The log has no times, so the entry may also have expired."
        naming = Naming(
            ("provider_miss", "intact"), None, "The provider missed a cached prefix", fix
        )
        self._faults.claim(
            naming, number, traffic.rates[number].over_a_hit(billed, due - billed.read)
        )
        return due - billed.read

    def _too_short(self, request: Request) -> bool:
        traffic, number = self._traffic, request.number
        sent, prompt = traffic.requests[number], traffic.prompts[number]
        assert prompt.call.prompt
        meant = not sent.rules.implicit or any(part.markers for part in prompt.call.prompt.parts)
        if not (sent.marks and meant and sent.previous is not None):
            return False
        end, earlier = sent.marks[-1].end, traffic.requests[sent.previous]
        marked = earlier.tokens(earlier.marks[-1].end) if earlier.marks else 0
        repeats = min(shared_tokens(earlier, sent), marked, sent.tokens(end))
        if sent.tokens(end) >= sent.minimum or 2 * repeats <= marked:
            return False
        title = f"The marked prefix is below the minimum of {sent.minimum:,} tokens"
        fix = (
            f"{sent.rules.model} caches nothing shorter, and says nothing. The marker costs "
            "nothing, and takes effect once more stable text stands before it."
        )
        naming = Naming(("below_minimum", "prefix"), prompt.path(end - 1), title, fix)
        cost = traffic.rates[number].over_a_hit(traffic.billed[number], repeats)
        self._faults.claim(naming, number, cost)
        return True

    def _in_conversation(
        self, before: Request, request: Request, usage: Usage, read: int, on: Switches
    ) -> None:
        traffic, number, rules = self._traffic, request.number, request.rules
        link = traffic.links[number]
        cached = before.total
        if rules.cache == "markers":
            cached = before.tokens(before.marks[-1].end) if before.marks else 0
        lost = min(cached, request.total) - read
        if cached < request.minimum or lost <= request.tolerance(cached):
            return
        lifetime = rules.lifetime(bool(before.marks) and before.marks[-1].long)
        edits = [edit for edit in link.edits if kind_of(edit) not in on]
        if link.compacted or link.excused:
            self._expect(number, usage, lost)
        elif request.time - before.time > lifetime.seconds:
            lost = min(lost, shared_tokens(before, request) - read)
            self._expired(number, lifetime.span, lifetime is rules.long, usage, lost)
        elif edits:
            changed = (
                sum(edit.changed for edit in edits) * request.total // (request.sizes[-1] or 1)
            )
            if (lost := lost - changed) > request.tolerance(cached):
                cost = traffic.rates[number].over_a_hit(usage, lost)
                self._faults.blame_edit(edits[0], number, number, cost, 0.0)

    def _expired(self, number: int, span: str, long: bool, usage: Usage, lost: int) -> None:
        request = self._traffic.requests[number]
        if lost <= request.tolerance(0):
            return
        if request.rules.cache == "automatic":
            why = "The provider drops an idle entry."
        elif long or not request.rules.long:
            why = "No lifetime is longer."
        else:
            why = f"A lifetime of {request.rules.long.span} would cost more than it saves."
        fix = f"{why} Before a long break, finish or compact the conversation."
        naming = Naming(("expired", "idle"), None, f"Pauses outlast the lifetime of {span}", fix)
        self._faults.claim(naming, number, self._traffic.rates[number].over_a_hit(usage, lost))

    def _expect(self, number: int, usage: Usage, tokens: int) -> None:
        if tokens:
            self.expected[number] = self._traffic.rates[number].over_a_hit(usage, tokens)
