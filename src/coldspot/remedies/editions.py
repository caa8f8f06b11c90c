"""One conversation's requests, as each set of fixes leaves them.

A fix looks only at a request and the earlier ones of its conversation. Most fixes do nothing to
most conversations, so what one trial has made serves many others.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from random import Random

from msgspec import Struct

from coldspot.caches.density import Weights
from coldspot.caches.request import Request
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Fixes
from coldspot.fixes.marking import Marking
from coldspot.link.steps import Step, body_of
from coldspot.model.report import Risk, highest
from coldspot.providers import Rules
from coldspot.remedies.rebuild import rebuilt

MOST_KEPT = 4
"""Editions of one conversation. Each takes as much memory as the conversation itself."""
_SAMPLED_TURNS = 200


class Edition(Struct, eq=False):
    """The conversation with its content edited."""

    fixes: Fixes
    """Those that changed it."""
    drafts: Sequence[Draft]
    """None are kept of the conversation as it was sent."""
    requests: Sequence[Request]
    risks: Mapping[Fix, Risk] = {}
    """The highest that each had in any call."""
    idle: Fixes = ()
    """Fixes that were tried together with those, and changed nothing."""
    marked: dict[Fixes, Sequence[Request]] = {}
    """The requests that the first marker fixes gave which were tried on it, and the last."""


class Editions:
    def __init__(
        self, sent: list[Request], weights: Callable[[Rules], Weights], limit: Risk
    ) -> None:
        self._sent, self._weights, self._limit = sent, weights, limit
        self._kept = [Edition((), (), sent)]
        self._concerned: dict[Fix, bool] = {}

    def requests(self, content: Fixes, on_markers: Fixes) -> Sequence[Request]:
        edition = self._edition(content)
        if not on_markers and not any(draft.passing for draft in edition.drafts):
            return edition.requests
        if on_markers not in edition.marked:
            if len(edition.marked) > 1:
                edition.marked.popitem()
            markings = self._markings(edition, on_markers)
            edition.marked[on_markers] = [
                rebuilt(marking.draft, sent, edited, self._weights)
                for marking, sent, edited in zip(
                    markings, self._sent, edition.requests, strict=True
                )
            ]
        return edition.marked[on_markers]

    def markings(self, content: Fixes, on_markers: Fixes) -> Iterator[Marking]:
        yield from self._markings(self._edition(content), on_markers)

    def risks(self, content: Fixes) -> Mapping[Fix, Risk]:
        return self._edition(content).risks

    def _markings(self, edition: Edition, on_markers: Fixes) -> Iterator[Marking]:
        for draft in _branches(edition.drafts) if edition.drafts else self._drafts():
            yield mark(draft, on_markers)

    def _edition(self, content: Fixes) -> Edition:
        content = tuple([fix for fix in content if self._is_concerned(fix)])
        for edition in self._kept:
            if edition.fixes == tuple([fix for fix in content if fix not in edition.idle]):
                return edition
        return self._edit(content)

    def _is_concerned(self, fix: Fix) -> bool:
        if fix not in self._concerned:
            self._concerned[fix] = fix.concerns(self._sent)
        return self._concerned[fix]

    def _edit(self, content: Fixes) -> Edition:
        drafts, acted = self._edited(content)
        fixes = tuple(fix for fix in content if fix in acted)
        edition = next((each for each in self._kept if each.fixes == fixes), None)
        if edition is None:
            requests = [
                rebuilt(draft, sent, sent, self._weights)
                for draft, sent in zip(drafts, self._sent, strict=True)
            ]
            edition = Edition(fixes, drafts, requests, acted)
            # Trials vary the first set of fixes, so that edition stays, like the one as sent.
            if len(self._kept) == MOST_KEPT:
                del self._kept[2]
            self._kept.append(edition)
        edition.idle += tuple(fix for fix in content if fix not in acted)
        return edition

    def _edited(self, content: Fixes) -> tuple[list[Draft], dict[Fix, Risk]]:
        """A fix is made on all calls of a conversation or, if one cannot take it, on none."""
        drafts, risks = [], dict[Fix, Risk]()
        for draft in self._drafts():
            made, held_back = edit(draft, content, self._limit)
            if held_back:
                return self._edited(tuple(fix for fix in content if fix not in held_back))
            risks |= {fix: highest((risk, risks.get(fix, risk))) for fix, risk in made.items()}
            drafts.append(draft)
        return drafts, risks

    def _drafts(self) -> Iterator[Draft]:
        drafts: dict[Step | None, Draft] = {}
        for sent in self._sent:
            step = sent.step
            drafts[step] = Draft(sent.layout, step, drafts.get(body_of(step).closest))
            yield drafts[step]


def editions_of(requests: Sequence[Request], limit: Risk) -> dict[int, Editions]:
    """For each of an app's conversations, by its number."""
    conversations = defaultdict(list)
    for request in requests:
        conversations[request.step.conversation].append(request)
    weights = cache(partial(_weights, requests))
    return {number: Editions(own, weights, limit) for number, own in conversations.items()}


def _weights(requests: Sequence[Request], rules: Rules) -> Weights:
    own = {each.step: each for each in requests if each.layout.rules is rules}
    turns = [
        (own[body.closest], request)
        for step, request in own.items()
        if (body := body_of(step)).continues and body.usage
        if body.closest in own and body_of(body.closest).usage
    ]
    size = sum(request.sizes[-1] for request in own.values())
    average = sum(request.total for request in own.values()) / max(size, 1)
    return Weights(average, Random(0).sample(turns, min(len(turns), _SAMPLED_TURNS)))


def _branches(drafts: Sequence[Draft]) -> Iterator[Draft]:
    branches: dict[Draft | None, Draft] = {}
    for draft in drafts:
        branches[draft] = draft.branch(branches.get(draft.previous))
        yield branches[draft]
