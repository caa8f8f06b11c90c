"""What must go with a piece of a prompt, for it to mean the same in another place."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, islice

from coldspot.fixes.enclosures import Enclosure, Stretch, enclosures
from coldspot.link.stamps import STAMP

MOST_CARRIED = 600
"""Characters of a section that go along with the text that changes in it, and its heading. A
longer one is a part of the prompt's own plan, and stays."""

_HEADING = re.compile(r"\s*(#{1,6}) \S|\s*\*\*[^*]+\*\*\s*$")
_UNDERLINE = re.compile(r"\s*(={3,}|-{3,})\s*$")
_ITEM = re.compile(r"\s*(?:[-*•+>·] |\d+[.)] |\d+、|[A-Za-z][.)] |\|)")
_NOWHERE = -1
"""The start of a stretch that cannot be made whole."""
_LOWEST = 7
"""The level of a heading that has no number of #."""


def whole(texts: Sequence[str], position: int, stretch: Stretch) -> Stretch | None:
    """The stretch of one of a section's texts, with its tags, fence, list and heading.

    None where these reach into another text of the section.
    """
    page = _page(tuple(texts), position)
    while (wider := page.widened(stretch)) != stretch:
        if wider[0] < 0 or wider[1] > len(texts[position]):
            return None
        stretch = wider
    return stretch


def stands_alone(texts: Sequence[str], position: int, line: Stretch) -> bool:
    """Whether one line can leave with nothing else: it is in no fence or list, and heads nothing.

    Below a heading it must name itself, as "Time: 10:00" does and "10:00" does not, and leave
    other text there.
    """
    page = _page(tuple(texts), position)
    number = page.line_at(line[0])
    if page.enclosing(line) != line or page.listing(line) != line or page.level(number):
        return False
    if not page.is_headed(number):
        return True
    following = page.next_text(number)
    has_company = following is not None and not page.level(following)
    if page.is_label(page.previous_text(number) or 0):
        has_company = has_company and following == number + 1
    return has_company and any(map(str.isalpha, page.lines[number]))


def ends_open(texts: Sequence[str]) -> bool:
    """Whether text that is put behind these would be inside a tag or a fence."""
    last = len(texts) - 1
    return any(stop > len(texts[last]) for _, stop, _ in _page(tuple(texts), last).enclosures)


@lru_cache(maxsize=32)
def _page(texts: tuple[str, ...], position: int) -> "Page":
    return Page(texts, position)


class Page:
    """One text of a section, by lines. Its tags and fences may begin and end in the others."""

    def __init__(self, texts: Sequence[str], position: int) -> None:
        self.text = texts[position]
        self.lines = re.findall(r"[^\n]*\n|[^\n]+", self.text)
        self._starts = list(accumulate(map(len, self.lines), initial=0))
        offset = sum(len(text) + 1 for text in texts[:position])
        found = enclosures("\n".join(texts))
        self.enclosures = [
            Enclosure(start - offset, stop - offset, sure) for start, stop, sure in found
        ]
        self._above = "".join(texts[:position]).rstrip().rpartition("\n")[2]
        indents = [_indent(line) for line in self.lines[1:] if line.strip()]
        self._margin = min(indents, default=0)
        """A prompt that stands in source code may be indented as a whole."""

    def line_at(self, character: int) -> int:
        return min(bisect_right(self._starts, character), len(self.lines)) - 1

    def widened(self, stretch: Stretch) -> Stretch:
        wider = self.enclosing(stretch)
        if wider != stretch:
            return wider
        return self._headed(self.listing(self._in_lines(stretch)))

    def enclosing(self, stretch: Stretch) -> Stretch:
        start, stop = stretch
        for opening, end, is_sure in self.enclosures:
            if opening < stretch[1] and end > stretch[0]:
                start, stop = min(start, opening if is_sure else _NOWHERE), max(stop, end)
        return start, stop

    def listing(self, stretch: Stretch) -> Stretch:
        """The stretch with the rest of any list, table or indented passage that it touches."""
        first, last = self._numbers(stretch)
        top, bottom = first, last
        while top and self._is_item(top) and (self._is_item(top - 1) or self._is_indented(top)):
            top -= 1
        while bottom + 1 < len(self.lines) and self._is_item(bottom + 1):
            if not (self._is_item(bottom) or self._is_indented(bottom + 1)):
                break
            bottom += 1
        if (top, bottom) == (first, last) and not self._is_item(first):
            return stretch
        return self._starts[top], self._starts[bottom + 1]

    def level(self, number: int) -> int:
        """1 for the highest heading, more for a lower one, and 0 for any other line."""
        line = self.lines[number]
        if heading := _HEADING.match(line):
            return len(heading[1]) if heading[1] else _LOWEST
        below = "".join(self.lines[number + 1 : number + 2])
        if _UNDERLINE.match(below) and len(below.strip()) == len(line.strip()):
            return 1 if "=" in below else 2
        return _LOWEST + 1 if self.is_label(number) else 0

    def is_label(self, number: int) -> bool:
        """Whether it introduces the paragraph below it, as "Open orders:" does."""
        line = self.lines[number].rstrip()
        return line.endswith((":", "：")) and not self._is_item(number)  # noqa: RUF001

    def is_headed(self, number: int) -> bool:
        """Whether a heading stands straight above this line, perhaps at the previous text's end."""
        above = self.previous_text(number)
        if above is None:
            return bool(_HEADING.match(self._above)) or self._above.endswith(":")
        is_underline = bool(above and _UNDERLINE.match(self.lines[above]) and self.level(above - 1))
        return bool(self.level(above)) or is_underline

    def previous_text(self, number: int) -> int | None:
        return next((at for at in reversed(range(number)) if self.lines[at].strip()), None)

    def next_text(self, number: int) -> int | None:
        later = range(number + 1, len(self.lines))
        return next((at for at in later if self.lines[at].strip()), None)

    def _headed(self, stretch: Stretch) -> Stretch:
        """The stretch with the heading that it stands under, and all else that stands there."""
        first, last = self._numbers(stretch)
        start, stop = stretch
        if self.previous_text(first) is None and self.is_headed(first) and not self.level(first):
            return _NOWHERE, stop
        is_straight_below = bool(self.level(first)) or self.is_headed(first)
        # Text in a tag or a fence of its own says what it is, whatever section holds it.
        is_wrapped = any(start <= each.start and each.stop >= stop - 2 for each in self._at(start))
        above = (at for at in reversed(range(first + 1)) if self._heads(at, first))
        within = (at for at in range(first + 1, last + 1) if self._heads(at, at))
        for heading in (*islice(above, is_straight_below or not is_wrapped), *within):
            top, closing = self._starts[heading], self._closing(heading)
            end = len(self.text) if closing is None else self._starts[closing]
            if max(0, start - top) + end - stop <= MOST_CARRIED:
                start, stop = min(start, top), max(stop, end)
            elif is_straight_below or top > start:
                is_closed = closing is not None and self.level(heading) <= _LOWEST
                start = _NOWHERE if is_closed else min(start, top)
        return start, stop

    def _at(self, character: int) -> list[Enclosure]:
        """Those that open on this character's line."""
        number = self.line_at(character)
        start, stop = self._starts[number : number + 2]
        return [each for each in self.enclosures if start <= each.start < stop]

    def _heads(self, number: int, later: int) -> bool:
        """Whether a line is a heading of a later one. A label reaches to the next empty line."""
        level = self.level(number)
        if not level or self._is_enclosed(number):
            return False
        between = self.lines[self.next_text(number) or later : later]
        return level <= _LOWEST or all(map(str.strip, between))

    def _closing(self, heading: int) -> int | None:
        """The first line that no longer stands under a heading, if the text has one."""
        level = self.level(heading)
        for at in range(self.next_text(heading) or len(self.lines), len(self.lines)):
            is_gap = level > _LOWEST and not self.lines[at].strip()
            if (is_gap or 0 < self.level(at) <= level) and not self._is_enclosed(at):
                return at
        return None

    def _is_enclosed(self, number: int) -> bool:
        at = self._starts[number]
        return any(opening < at < end for opening, end, _ in self.enclosures)

    def _in_lines(self, stretch: Stretch) -> Stretch:
        """The stretch with what shares a line with it, if that is too short to be a paragraph."""
        first, last = self._numbers(stretch)
        start, stop = stretch
        line_start, line_end = self._starts[first], self._starts[last + 1]
        has_label = self.text[line_start:start].rstrip().endswith((":", "=", ">"))
        is_rest = not self.text[stop:line_end].strip(" \r\n.,;")
        if has_label and start - line_start <= STAMP:
            start = line_start
        return start, line_end if is_rest else stop

    def _numbers(self, stretch: Stretch) -> tuple[int, int]:
        return self.line_at(stretch[0]), self.line_at(max(stretch[0], stretch[1] - 1))

    def _is_item(self, number: int) -> bool:
        return bool(_ITEM.match(self.lines[number])) or self._is_indented(number)

    def _is_indented(self, number: int) -> bool:
        line = self.lines[number]
        return bool(number and line.strip()) and _indent(line) > self._margin


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
