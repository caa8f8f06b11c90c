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
HEAD_FACTOR = 3
"""A template spells tools in its own way, but not at over three times their weight."""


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
    tokens = _spread(request, new)
    estimate = sum(tokens[:end])
    if end < len(new) and new[end].text:
        estimate += tokens[end] * common_head(old[end].text, new[end].text) / len(new[end].text)
    # The whole is known, so the estimate is no worse than that of the shorter side.
    doubt = DOUBT * min(estimate, request.total - estimate) + FRAMING
    least = 0 if estimate < LEAST_SIMILAR * request.total else estimate - doubt
    return Shared(min(round(estimate), request.total - 1), least, estimate + doubt)


def _generated(request: Request) -> int:
    """The tokens of its reply that were computed. The last one never is."""
    usage = request.step.usage
    return max(usage.output - 1, 0) if usage else 0


def _repeats_reply(request: Request, added: Sequence[Block], generated: int) -> bool:
    """Whether the reply seems to come back as it was generated, with any reasoning."""
    assert request.rendering
    reply = takewhile(lambda each: each.role == "assistant", added)
    tokens = sum(map(request.rendering.weights.__getitem__, reply))
    return tokens > 0 and abs(tokens - generated) <= DOUBT * generated + FRAMING


def _spread(request: Request, blocks: Sequence[Block]) -> list[float]:
    """The tokens of each block. The tools get what the others' weights leave of the total.

    The growth of conversations shows what messages weigh, but nothing of tools.
    """
    assert request.rendering
    weights = list(map(request.rendering.weights.__getitem__, blocks))
    whole = sum(weights)
    for role in ("tools", "system"):
        head = sum(w for w, each in zip(weights, blocks, strict=True) if each.role == role)
        factor = (request.total - whole + head) / head if head else 0
        if 1 / HEAD_FACTOR <= factor <= HEAD_FACTOR:
            pairs = zip(weights, blocks, strict=True)
            return [weight * factor if each.role == role else weight for weight, each in pairs]
    return [weight * request.total / max(whole, 1) for weight in weights]
