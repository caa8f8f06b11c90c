"""Learn a server's chat template: replay each that there is, and see which its counts bear out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import gcd
from operator import attrgetter

from msgspec.structs import replace

from coldspot.caches.density import Weights
from coldspot.caches.request import Request
from coldspot.caches.server import shared
from coldspot.caches.sizing import NEAR
from coldspot.caches.stale import stale_by
from coldspot.caches.templates import TEMPLATES, Rendering, Template
from coldspot.link.layout import size_of
from coldspot.link.steps import FRAMING, Step, body_of
from coldspot.providers import Rules

SAMPLED_PAIRS = 100
"""Calls on which each template is tried, from all over the log."""
USUAL_PAGES = 256
"""The usual sizes of a page divide this one. A single read shows no more than that."""
PER_DIGIT = 0.75
"""Most open models give each digit a token, so a clock weighs twice what its length says."""

Pair = tuple[Request, Request]
"""An earlier request, and one that shares most with it."""


def learn_renderings(requests: Mapping[Step, Request]) -> Iterator[tuple[Request, Rendering]]:
    """Each request to a self-hosted model, with how its server reads it."""
    by_model: dict[Rules, list[Request]] = defaultdict(list)
    for step, request in requests.items():
        if step.rules.self_hosted:
            by_model[step.rules].append(request)
    for rules, own in by_model.items():
        pairs = [
            (requests[closest], request)
            for request in own
            if (closest := body_of(request.step).closest) and closest.rules is rules
        ]
        sample = pairs[:: len(pairs) // SAMPLED_PAIRS + 1]
        average = sum(each.total for each in own) / max(sum(each.sizes[-1] for each in own), 1)
        page = _page({each.step.read for each in own} - {0})
        by_length = sorted(own, key=attrgetter("total"), reverse=True)
        shortest = {frozenset(each.layout.tools): each for each in by_length}.values()
        candidates = [
            Rendering(template, _weights(template, average, sample, shortest), page)
            for template in TEMPLATES
        ]
        best = max(candidates, key=lambda rendering: _merit(rendering, average, sample))
        yield from ((request, best) for request in own)


def _page(reads: set[int]) -> int:
    """What a server rounds its reads down to. 1,920, 2,432, 2,944 and 3,072 give 128 tokens."""
    if len(reads) == 1:
        return gcd(USUAL_PAGES, *reads)
    return gcd(*reads) or 1


def _weights(
    template: Template, average: float, pairs: Sequence[Pair], shortest: Iterable[Request]
) -> Weights:
    """What blocks weigh: messages by how conversations grow, and tools by what that leaves.

    A template spells tools in its own way, and adds its words on how to call them. The shortest
    request with each set of tools shows that best.
    """
    unfitted = Rendering(template, Weights(average, ()))
    weights = Weights(average, _turns(_rendered(unfitted, pairs)), PER_DIGIT)
    for request in shortest:
        tools, shown = request.layout.tools, template.render(request.layout)
        guessed = weights.of(tools)
        left = request.total - weights.of(shown) + guessed
        if guessed and left > 0:
            weights.update({tool: weights[tool] * left / guessed for tool in tools})
    return weights


def _merit(rendering: Rendering, average: float, pairs: Sequence[Pair]) -> tuple[float, ...]:
    """Higher where counts bear it out. Where they cannot tell, where a fix has less to gain.

    That is under a template which drops reasoning, and under which most is read already.
    """
    template, pairs = rendering.template, _rendered(rendering, pairs)
    dues = {after: shared(after, before) for before, after in pairs}
    reads = {
        request: usage.read
        for request in dues
        if (usage := body_of(request.step).usage) and usage.cache_known
    }
    turns = [request for request in reads if request.step.previous]
    borne_out = sum(dues[request].bears_out(read) for request, read in reads.items())
    # A deployment can only lose reads, so one that is too long refutes the template.
    refuted = sum(reads[turn] > dues[turn].most for turn in turns)
    telling = [turn for turn in turns if _is_telling(turn.step, rendering.page)]
    proven = sum(_is_close(reads[turn], dues[turn].likely, rendering.page) for turn in telling)
    is_plausible = not template.moves_head or proven > len(telling) / 2
    return (
        is_plausible,
        borne_out - refuted,
        not template.moves_head,
        -sum(_growth_error(*turn, average) for turn in _turns(pairs)),
        template.drops_reasoning,
        sum(due.likely for due in dues.values()),
    )


def _is_telling(turn: Step, page: int) -> bool:
    """Any fault can leave next to nothing to read, and another replica an older prompt."""
    return turn.read > FRAMING and stale_by(turn, turn.read, page) < 2


def _is_close(read: int, due: int, page: int) -> bool:
    return abs(read - due) <= NEAR * due + page


def _growth_error(before: Request, after: Request, average: float) -> float:
    """Reasoning that a template drops is also missing from the prompt's total."""
    grown = sum(map(size_of, after.shown)) - sum(map(size_of, before.shown))
    return abs(after.total - before.total - average * grown)


def _rendered(rendering: Rendering, pairs: Iterable[Pair]) -> list[Pair]:
    return [(replace(a, rendering=rendering), replace(b, rendering=rendering)) for a, b in pairs]


def _turns(pairs: Iterable[Pair]) -> list[Pair]:
    return [
        (before, after)
        for before, after in pairs
        if (body := body_of(after.step)).continues and body.usage and body_of(before.step).usage
    ]
