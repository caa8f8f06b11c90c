"""Rules that find the changing part of a prompt, by its position and its neighbours.

A rule that fits two places finds neither: one of them may be a user's forgery.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import astuple

from coldspot.fixes.enclosures import Stretch
from coldspot.fixes.wholes import stands_alone, whole
from coldspot.link.stamps import STAMP, has_only_stamps, has_only_times, shape_of

ANCHOR = 32
"""Characters by which a place in a text is found."""
SENTENCE_ENDS = ("\n", ". ", "! ", "? ", "。")

Texts = tuple[str, ...]
"""Of each block of one section. A block that is no prose has none."""
Words = Annotated[str, Meta(min_length=1)]

_known_shape = lru_cache(maxsize=256)(shape_of)
"""The text around a place is mostly the same on every call."""


class Locator(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Finds a place in a text. The fixes file stores its fields."""

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(each for each in astuple(self) if isinstance(each, str) and each.strip())

    def is_stamp(self, line: str) -> bool:
        """Whether only a machine's values set this line apart from those that were learnt."""
        return has_only_stamps(line)


class Line(Locator, frozen=True, tag="line"):
    """The line, or the sentence, that starts with these words."""

    start: str = ""
    end: Words = "\n"
    shape: str = ""
    """Where only stamps change in it: all its words, with a slot for each stamp."""
    after: str = ""
    before: str = ""
    """The fixed words on either side of it, with a slot for each stamp, such as today's date."""
    block: int | None = None
    line: int | None = None
    """Its position, where that never varied. Below zero, it is counted from the block's end."""

    def find(self, texts: Texts, position: int) -> Iterator[Stretch]:
        text = texts[position]
        for start in self._starts(text) if self.block in (None, position) else ():
            line_end = text.find("\n", start) + 1 or len(text)
            end = text.find(self.end, start + len(self.start), line_end)
            stop = line_end if end < 0 else end + len(self.end)
            if (
                self.line in (None, *line_numbers(text, start))
                and shape_before(text, start).endswith(self.after)
                and shape_behind(text, stop).startswith(self.before)
            ):
                yield start, stop

    def is_stamp(self, line: str) -> bool:
        if self.shape:
            return _known_shape(line).strip() == self.shape
        return has_only_stamps(line[len(self.start) :])

    def _starts(self, text: str) -> Iterator[int]:
        at = text.find(self.start)
        while 0 <= at < len(text):
            if at == 0 or text.endswith(SENTENCE_ENDS, 0, at):
                yield at
            at = text.find(self.start, at + 1) if self.start else text.find("\n", at) + 1 or -1


class Between(Locator, frozen=True, tag="between"):
    """What stands between two runs of words. An empty one is the block's start, or its end."""

    after: str
    before: str
    block: int | None = None
    line: int | None = None
    """Where it starts, if that never varied."""

    def find(self, texts: Texts, position: int) -> Iterator[Stretch]:
        text = texts[position]
        found = between(text, self.after, self.before) if self.block in (None, position) else None
        if found and self.line in (None, *line_numbers(text, found[0])):
            yield found


class WholeBlock(Locator, frozen=True, tag="block"):
    """The block that starts with these words or, with none, the one at this position."""

    start: str = ""
    position: int = 0
    of: int = 0
    """How many blocks its section has then, if that tells it from a block that stays."""

    def find(self, texts: Texts, position: int) -> Iterator[Stretch]:
        is_there = position == self.position and self.of in (0, len(texts))
        if texts[position].startswith(self.start) and (is_there or (self.start and not self.of)):
            yield 0, len(texts[position])

    def is_stamp(self, line: str) -> bool:
        return has_only_stamps(line[len(self.start) :])


Span = Line | Between | WholeBlock


class FoundText(NamedTuple):
    """Text that a span has found, and that can move with nothing left behind."""

    position: int
    start: int
    stop: int
    is_stamp: bool
    """It is one line, in no tag or fence, and only a machine's values change in it."""

    def text(self, texts: Texts) -> str:
        return texts[self.position][self.start : self.stop]


def line_numbers(text: str, at: int) -> tuple[int, int]:
    """The number of a character's line, from the text's start and from its end: (0, -3)."""
    return text.count("\n", 0, at), -1 - text.count("\n", at, len(text) - 1)


def shape_before(text: str, at: int) -> str:
    """The anchor that ends at this character, with a slot for each stamp."""
    return _known_shape(text[max(0, at - STAMP) : at])[-ANCHOR:]


def shape_behind(text: str, at: int) -> str:
    return _known_shape(text[at : at + STAMP])[:ANCHOR]


def between(text: str, after: str, before: str) -> Stretch | None:
    """None unless each run of words stands in just one place."""
    if after and text.count(after) != 1:
        return None
    start = text.find(after) + len(after)
    if before and text.count(before, start) != 1:
        return None
    stop = text.find(before, start) if before else len(text)
    return (start, stop) if stop > start else None


@lru_cache(maxsize=8)
def find_pieces(spans: tuple[Span, ...], texts: Texts) -> list[FoundText] | None:
    """What the spans find, in order. None if any of it would be torn from its surroundings."""
    pieces: list[FoundText] = []
    for span in spans:
        found = [
            (at, each) for at, text in enumerate(texts) if text for each in span.find(texts, at)
        ]
        if len(found) == 1:
            if (piece := _whole_piece(span, texts, *found[0])) is None:
                return None
            pieces.append(piece)
    merged: list[FoundText] = []
    for piece in sorted(set(pieces)):
        if merged and merged[-1].position == piece.position and piece.start < merged[-1].stop:
            merged[-1] = merged[-1]._replace(stop=max(piece.stop, merged[-1].stop), is_stamp=False)
        elif piece.text(texts).strip():
            merged.append(piece)
    return merged


def _whole_piece(span: Span, texts: Texts, position: int, stretch: Stretch) -> FoundText | None:
    text, (start, stop) = texts[position], stretch
    if (
        stop - start <= STAMP
        and span.is_stamp(text[start:stop])
        and is_lone_line(texts, position, stretch)
    ):
        return FoundText(position, start, stop, is_stamp=True)
    if whole(texts, position, stretch) == stretch:
        return FoundText(position, start, stop, is_stamp=False)
    return None


def is_lone_line(texts: Texts, position: int, stretch: Stretch) -> bool:
    """Whether a stretch is one whole line that can leave with nothing else.

    A long line is a paragraph. There a sentence counts as a line, if it tells the time.
    """
    text, (start, stop) = texts[position], stretch
    top, bottom = text.rfind("\n", 0, start) + 1, text.find("\n", start) + 1 or len(text)
    if stretch != (top, bottom):
        are_ends = all(at in (top, bottom) or text.endswith(SENTENCE_ENDS, 0, at) for at in stretch)
        is_in_paragraph = stop <= bottom and bottom - top > STAMP
        if not (are_ends and is_in_paragraph and has_only_times(text[start:stop])):
            return False
    # With its stamps taken out, the text is the same on every call, and is looked at only once.
    line = _known_shape(text[start:stop])
    steady = (*texts[:position], text[:start] + line + text[stop:], *texts[position + 1 :])
    return stands_alone(steady, position, (start, start + len(line)))


def without(pieces: Sequence[FoundText], texts: Texts, gap: str = "") -> list[str]:
    """What is left of each text."""
    rests = list(texts)
    for position, start, stop, _ in reversed(pieces):
        rests[position] = rests[position][:start] + gap + rests[position][stop:]
    return rests


def anchor_after(text: str, place: int) -> str:
    """The fewest characters before `place` that stand nowhere else."""
    length = ANCHOR
    while length < place and text.count(text[place - length : place]) > 1:
        length *= 2
    return text[max(0, place - length) : place]


def anchor_before(text: str, start: int, place: int) -> str:
    """The fewest characters from `place` on that, from `start` on, stand nowhere else."""
    length = ANCHOR
    while place + length < len(text) and text.count(text[place : place + length], start) > 1:
        length *= 2
    return text[place : place + length]
