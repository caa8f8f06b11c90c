"""The fix for text that must change: send it last."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from coldspot.apis.rejections import takes_system_message
from coldspot.caches.request import Request
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Fixes, Section, Stage
from coldspot.fixes.lists import learn_listings
from coldspot.fixes.spans import Pair, Span, Version, find_all, learn_spans, widest_span, without
from coldspot.fixes.spelling import SortItems
from coldspot.link.layout import Layout, kind_of
from coldspot.link.text import is_shuffled, order_matters
from coldspot.model.report import Risk
from coldspot.model.rewrites import Move, words

SAMPLE = 64
"""Pairs of versions from which the rule is learnt. A second round takes those that it missed."""
SELDOM = 5
"""Text stays in its place if it differs only between conversations, and for one in this many."""


class MoveText(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.MOVE
    risk: ClassVar[Risk] = "low"
    section: Section
    spans: tuple[Span, ...]
    stays: bool = False
    """Later requests keep each turn's moved text in their history."""

    @property
    def needs_history(self) -> bool:
        return self.stays

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(quote for span in self.spans for quote in span.quotes)

    @property
    def advice(self) -> str:
        later = "Leave it in the history" if self.stays else "Leave it out of the history"
        return f"Move the text that changes in {{path}} to {{end}}. {later} on later turns."

    def end(self, layout: Layout) -> str:
        """Where the text goes, in words."""
        if self.section == "system" and _role(layout, "system") == "system":
            return "a system message of its own, after the last message"
        return "the end of the last message, as a text block of its own"

    def edit(self, draft: Draft) -> None:
        if draft.sent.before_prefill() < len(draft.sent.blocks):
            return  # Nothing may follow the first words of the reply.
        section = draft.section(self.section)
        blocks = len(section) if self.section == "system" else 0
        at = section.start
        for position, each in enumerate(draft.blocks[section.start : section.stop]):
            text = words(each)
            version = Version(text, position, blocks)
            found = find_all(self.spans, version) if text else []
            if found and not without(self.spans, version).strip():
                # No block may be left with nothing but spaces, and no tool with no description.
                found = [] if each.kind == "tool" else [(0, len(text))]
            taken = 0
            for start, stop in found:
                if text[start:stop].strip():
                    draft.apply(Move(at, start - taken, stop - taken, _role(draft.sent, each.role)))
                    taken += stop - start
            at += taken < len(text) or not found


def _role(layout: Layout, role: str) -> Literal["user", "system"]:
    """Where a closing system message is sure to stay last, the system's text stays the system's."""
    is_openai = layout.rules.provider in ("openai", "azure")
    stays_last = is_openai and takes_system_message(layout.call.route.api, layout.rules)
    return "system" if role == "system" and stays_last else "user"


def binds_thinking(requests: Sequence[Request]) -> bool:
    return any(holds_bound_thinking(request.layout) for request in requests)


def holds_bound_thinking(layout: Layout) -> bool:
    """Whether it holds thinking that the API accepts only behind the very same prefix."""
    return layout.rules.binds_thinking and "thinking" in map(kind_of, layout.blocks)


def ways_to_move(
    section: Section, pairs: Sequence[Pair], requests: Sequence[Request]
) -> Iterator[Fixes]:
    """The finest rule and, where that leaves differences, one that moves all between them too."""
    sample = list(pairs[:: len(pairs) // SAMPLE + 1])
    spans = learn_spans(sample)
    if len(pairs) > SAMPLE and (missed := _missed(spans, pairs)):
        sample += missed[:SAMPLE]
        spans = learn_spans(sample)
    spans = tuple(span for span in spans if _keeps_changing(span, sample)) or spans
    stays = binds_thinking(requests)
    if spans:
        yield (*_sorting(section, spans, sample), MoveText(section, spans, stays))
    texts = list(dict.fromkeys(version.text for pair in pairs for version in pair[:2]))
    if _missed(spans, pairs) and (widest := widest_span(texts)).quotes:
        yield (MoveText(section, (widest,), stays),)


def _sorting(section: Section, spans: Sequence[Span], pairs: Sequence[Pair]) -> Fixes:
    """For a list that changes its order in the text that stays."""
    rests = ((without(spans, each.was), without(spans, each.now)) for each in pairs)
    shuffled = [
        (was, now)
        for was, now in rests
        if was != now and is_shuffled(was, now) and not order_matters(was, now)
    ]
    listings = learn_listings(shuffled)
    return (SortItems(section, ("text",), listings),) if listings else ()


def _missed(spans: Sequence[Span], pairs: Sequence[Pair]) -> list[Pair]:
    return [pair for pair in pairs if without(spans, pair.was) != without(spans, pair.now)]


def _keeps_changing(span: Span, pairs: Sequence[Pair]) -> bool:
    """A new release of the prompt differs only once, and an A/B test hardly more often."""

    def found(version: Version) -> list[str]:
        return [version.text[start:stop] for start, stop in span.find(*version)]

    differing = [pair for pair in pairs if found(pair.was) != found(pair.now)]
    openings = sum(not pair.in_conversation for pair in pairs)
    return any(pair.in_conversation for pair in differing) or len(differing) * SELDOM > openings
