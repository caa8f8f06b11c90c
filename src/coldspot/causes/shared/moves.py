"""The ways to get text that changes out of a prefix, learnt from the calls that show it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from msgspec.structs import replace

from coldspot.caches.request import Request
from coldspot.fixes import edit
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fixes, Section
from coldspot.fixes.learning import differing_sentences, learn_spans, steady_sentences
from coldspot.fixes.lists import GAP, learn_listings
from coldspot.fixes.markers import MarkShared
from coldspot.fixes.moving import MoveText
from coldspot.fixes.spans import ANCHOR, Line, Span, Texts, find_pieces, without
from coldspot.fixes.spelling import SortItems
from coldspot.link.align import common_head
from coldspot.link.edits import What
from coldspot.link.stamps import STAMP
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.link.text import common_start, is_shuffled, sentences
from coldspot.model.calls import Blocks

SAMPLE = 48
"""Bounds the work: the versions from which a rule is learnt. It is then priced on every call."""
SELDOM = 5
"""Text stays in its place if it differs only between conversations, and for one in this many.
A new release of the prompt differs once, and an A/B test hardly more often."""

Item = TypeVar("Item")


class Moves:
    """What changes in one section of an app's prompts, or in one tool's description."""

    def __init__(
        self, section: Section, edited: Sequence[Step], requests: Sequence[Request], tool: str = ""
    ) -> None:
        self._blank = MoveText(section, (), tool=tool)
        self._requests = requests
        self._in_lines = section != "tools"
        """A tool's description may be one line, and other tools follow its end."""
        steps = [request.step for request in requests]
        self._openings = _spread([step for step in steps if not step.previous] or steps[:1])
        self._turns = _spread(list(filter(_is_a_turn, edited)))

        self._sorting: Fixes = ()
        self._within = self._learn_within()
        """The spans that change within a conversation."""
        if sorting := self._learn_sorting():
            self._sorting = sorting  # The words around a span are those of the sorted list.
            self._within = self._learn_within()
        self._between = () if all(map(_is_a_turn, edited)) else self._learn_between(self._in_lines)
        """Those that differ only from one conversation to the next."""

    def best(self) -> Iterator[Fixes]:
        """Each text as far back as it must go. If it is last already, only a marker is missing."""
        behind = self._behind(self._within)
        near = self._near(self._between if behind else (*self._within, *self._between))
        if behind or near:
            yield (*self._sorting, *behind, *self._marked(behind, near))
        else:
            yield from self.only_a_marker()
        # Text that only grows can be cached too, unless it goes behind a tail that changes.
        is_whole = bool(behind or not self._within)
        if (
            is_whole
            and self._between
            and (with_tail := self._learn_between(leave_tail=False)) != self._between
        ):
            yield (*self._sorting, *behind, *self._marked(behind, self._near(with_tail)))

    def safer(self) -> Iterator[Fixes]:
        """Ways that save less, with less risk: only the stamps, or no further than the section."""
        within, between = map(self._stamps, (self._within, self._between))
        if behind := self._behind(within):
            yield (*behind, *self._marked(behind, self._near(between)))
        if within or between:
            yield self._marked((), self._near((*within, *between)), is_last=bool(self._within))
        yield from self.only_a_marker()

    def only_a_marker(self) -> Iterator[Fixes]:
        if marker := self._marker_before_change((), is_last=bool(self._turns)):
            yield marker

    def _texts(self, step: Step | None) -> Texts:
        draft = Draft(layout_of(step))
        edit(draft, self._sorting)
        return self._blank.texts(draft)

    def _pairs(self) -> list[tuple[Texts, Texts]]:
        return [(self._texts(step.previous), self._texts(step)) for step in self._turns]

    def _learn_within(self) -> tuple[Span, ...]:
        pairs, changing = self._pairs(), set[str]()
        for step, (was, now) in zip(self._turns, pairs, strict=True):
            # A first call may end in text that passes, and that is another fault.
            is_first = self._blank.section == "opening" and _lost_a_block(step)
            changing |= differing_sentences(was[: len(now)] if is_first else was, now)
        usual = steady_sentences(list(map(self._texts, self._openings)))
        steady = {each for each in usual if each.strip() not in changing}
        versions = [texts for pair in pairs for texts in pair]
        return learn_spans(
            versions, steady, lambda each: each.strip() in changing, in_lines=self._in_lines
        )

    def _learn_between(self, leave_tail: bool) -> tuple[Span, ...]:
        versions = [_rest(self._within, self._texts(step)) for step in self._openings]
        steady = steady_sentences(versions)
        spans = learn_spans(
            versions,
            steady,
            lambda each: each not in steady,
            leave_tail=leave_tail,
            in_lines=self._in_lines,
        )
        return tuple(span for span in spans if _keeps_changing(span, versions))

    def _stamps(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        return () if self._sorting else tuple(span for span in spans if isinstance(span, Line))

    @property
    def _is_chained(self) -> bool:
        """Whether the provider keeps the app's messages. A first call does not show that."""
        return any(request.layout.prompt.follows for request in self._requests)

    def _behind(self, spans: tuple[Span, ...]) -> Fixes:
        if not spans or self._is_chained:
            return ()
        move = replace(self._blank, spans=spans)
        turns = _spread([each.step for each in self._requests if _is_a_turn(each.step)])
        every_call = not any(self._repeats(spans, step) for step in turns)
        binds = any(request.layout.rules.binds_thinking for request in self._requests)
        stays = binds and not every_call
        if stays and not all(body_of(each.step).is_certain for each in self._requests):
            return ()  # It is not known whose line would stay in whose history.
        return (replace(move, every_call=every_call, stays=stays),)

    def _repeats(self, spans: tuple[Span, ...], step: Step) -> bool:
        found = _found(spans, self._texts(step))
        return bool(found) and found == _found(spans, self._texts(step.previous))

    def _near(self, spans: tuple[Span, ...]) -> Fixes:
        return (replace(self._blank, spans=spans, near=True),) if spans else ()

    def _marked(self, behind: Fixes, near: Fixes, is_last: bool = False) -> Fixes:
        """The move within the section, with the marker that its text goes behind."""
        if not near or self._blank.section != "system":
            return near
        return (*near, *self._marker_before_change((*self._sorting, *behind, *near), is_last))

    def _marker_before_change(self, moves: Fixes, is_last: bool) -> Fixes:
        """For an app that sets markers: one where its prompts part, once these moves are made."""
        if self._blank.section == "tools" or not any(each.markers for each in self._requests):
            return ()
        section: Section = "system" if self._blank.section == "system" else "messages"
        steps = (*self._openings, *self._turns, *(body_of(step).closest for step in self._turns))
        versions = {_moved(step, moves, section) for step in steps}
        if len(versions) < 2:
            return ()
        first = min(versions, key=len)
        count = min(common_head(first, other) for other in versions)
        texts = [blocks[count].text for blocks in versions if count < len(blocks)]
        shared = _shared_lines(texts) if len(texts) == len(versions) else ""
        is_moved = bool(moves) and count == len(first) - 1
        if shared.strip() and not is_moved:
            return (MarkShared(section, count + 1, (shared[-ANCHOR:],), is_last),)
        # Before the first message it stands in the system prompt, which the calls must share.
        is_in_system = section == "messages" and not count
        if is_in_system and len({_moved(step, moves, "system") for step in steps}) > 1:
            return ()
        return (MarkShared(section, count, is_last=is_last),)

    def _learn_sorting(self) -> Fixes:
        """For a list that changes its order in the text that stays."""
        rests = (
            [without(find_pieces(self._within, texts) or (), texts, GAP) for texts in pair]
            for pair in self._pairs()
        )
        pairs = [pair for was, now in rests for pair in zip(was, now, strict=False)]
        listings = learn_listings([pair for pair in pairs if _is_reordered(*pair)])
        return (SortItems(self._blank.section, ("text",), listings=listings),) if listings else ()


def _shared_lines(texts: Sequence[str]) -> str:
    """The whole lines with which all the texts begin, and the sentences of a long line."""
    lines, line_break, rest = common_start(texts).rpartition("\n")
    return lines + line_break + ("".join(sentences(rest)[:-1]) if len(rest) > STAMP else "")


def _is_reordered(was: str, now: str) -> bool:
    return was != now and is_shuffled(was, now)


def _is_a_turn(step: Step) -> bool:
    return bool(step.previous and step.previous.body) and body_of(step).is_certain


def _lost_a_block(step: Step) -> bool:
    return any(each.what is What.REMOVED for each in body_of(step).edits)


def _spread(items: Sequence[Item]) -> Sequence[Item]:
    """A sample from all over the log."""
    return items[:: len(items) // SAMPLE + 1]


def _found(spans: tuple[Span, ...], texts: Texts) -> list[str]:
    return [piece.text(texts) for piece in find_pieces(spans, texts) or ()]


def _rest(spans: tuple[Span, ...], texts: Texts) -> Texts:
    """The texts once these spans have left. A block that they empty is gone."""
    rests = zip(without(find_pieces(spans, texts) or (), texts), texts, strict=True)
    return tuple(rest for rest, text in rests if rest.strip() or rest == text)


def _keeps_changing(span: Span, versions: Sequence[Texts]) -> bool:
    found = [_found((span,), texts) for texts in versions]
    changes = sum(one != other for one, other in pairwise(found))
    return changes * SELDOM >= len(found)


def _moved(step: Step | None, moves: Fixes, section: Section) -> Blocks:
    draft = Draft(layout_of(step))
    edit(draft, moves)
    indices = draft.section("system" if section == "system" else "opening")
    return tuple(draft.blocks[indices.start : indices.stop])
