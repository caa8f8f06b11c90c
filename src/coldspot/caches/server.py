"""The cache of a server of one's own: llama.cpp, vLLM, SGLang or Ollama.

It holds any prefix of what its chat template rendered, and the reply that it generated. It is
replayed as one cache with room for everything, so that what a deployment loses shows as misses.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from coldspot.caches.automatic import AutomaticCache
from coldspot.caches.request import Request
from coldspot.link.align import common_head
from coldspot.link.steps import FRAMING
from coldspot.model.calls import Block, Usage

DOUBT = 0.25
"""How far the estimate of a part of a prompt may be out. JSON and prose differ by so much."""
LEAST_SIMILAR = 0.1
"""llama.cpp passes over a slot that holds less than this share of the prompt."""


class Shared(NamedTuple):
    """The tokens that a request can read of an earlier one."""

    likely: int
    least: float
    most: float

    def bears_out(self, read: int) -> bool:
        return self.least <= read <= self.most


class ServerCache(AutomaticCache):
    def serve(self, request: Request) -> Usage:
        usage = super().serve(request)
        read = (request.true_reads or {}).get(usage.read, usage.read)
        return Usage(request.total - read, read)

    def observe(self, request: Request, billed: Usage | None) -> Usage:
        """A logged read that is near the estimate gives that prefix's true size."""
        others = self._ready(request)
        predicted = self.serve(request)
        if billed and billed.cache_known and others:
            # A slot holds one prompt, so a turn can count only on the turn before it.
            before = [other for other in others if other.step is request.step.previous]
            least = max(shared(request, other).least for other in before or others)
            most = max(shared(request, other).most for other in others)
            if least <= billed.read <= most:
                request.true_reads = {predicted.read: billed.read}
        return predicted

    def _shared(self, request: Request, earlier: Request) -> int:
        if not request.rendering:  # It went to a host, and a fix holds it to this server's model.
            return request.shared_tokens(earlier)
        return shared(request, earlier).likely


def shared(request: Request, earlier: Request) -> Shared:
    """Exact where the request repeats all of the earlier one, and otherwise an estimate."""
    assert request.rendering
    found, page = _shared_text(request, earlier), request.rendering.page
    return Shared(found.likely - found.likely % page, found.least - page, found.most)


def _shared_text(request: Request, earlier: Request) -> Shared:
    old, new = earlier.shown, request.shown
    end = common_head(old, new)
    if end == len(old):
        whole, generated = min(earlier.total, request.total), _generated(earlier)
        kept = generated if _repeats_reply(request, new[end:], generated) else 0
        likely = min(whole + kept, request.total - 1)
        return Shared(likely, whole - FRAMING, whole + generated + FRAMING)
    # The less there is behind the shared part, the less a wrong weight can shift.
    shorter, blocks = (earlier, old) if earlier.total < request.total else (request, new)
    assert request.rendering
    weights = request.rendering.weights
    scale = shorter.total / max(weights.of(blocks), 1)
    estimate = scale * weights.of(blocks[:end])
    if end < len(new):
        same = common_head(old[end].text, new[end].text)
        estimate += scale * weights.of_start(blocks[end], same)
    # The whole is known, so the estimate is no worse than that of its smaller side.
    doubt = DOUBT * min(estimate, shorter.total - estimate) + FRAMING
    least = 0 if estimate - doubt < LEAST_SIMILAR * request.total else estimate - doubt
    return Shared(min(round(estimate), request.total - 1), least, estimate + doubt)


def _generated(request: Request) -> int:
    """The tokens of its reply that were computed. The last one never is."""
    usage = request.step.usage
    return max(usage.output - 1, 0) if usage else 0


def _repeats_reply(request: Request, added: Sequence[Block], generated: int) -> bool:
    """Whether the reply seems to come back as it was generated, with any reasoning."""
    assert request.rendering
    reply = takewhile(lambda each: each.role == "assistant", added)
    tokens = request.rendering.weights.of(reply)
    return tokens > 0 and abs(tokens - generated) <= DOUBT * generated + FRAMING
