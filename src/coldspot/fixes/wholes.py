"""What must go with a piece of a prompt, for it to mean the same in another place."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice

from coldspot.fixes.enclosures import Enclosure, Stretch, enclosures
from coldspot.fixes.wrapping import runs_on
from coldspot.link.stamps import STAMP

MOST_CARRIED = 600
"""Characters of a section that go along with the text that changes in it, and its heading. A
longer one is a part of the prompt's own plan, and stays."""

_HEADING = re.compile(r"\s*(#{1,6}) \S|\s*\*\*[^*]+\*\*\s*$")
_UNDERLINE = re.compile(r"\s*(={3,}|-{3,})\s*$")
_ITEM = re.compile(r"\s*(?:[-*•+>·] |\d+[.)] |\d+、|[A-Za-z][.):] |\|)")
_NUMBERED = re.compile(r"\s*([^\W\d]+ )(?:\d+|\{\})[.):] ")
_NOWHERE = -1
"""The start of a stretch that cannot be made whole."""
_LOWEST = 7
"""The level of a heading that has no number of #."""


def whole(texts: Sequence[str], position: int, stretch: Stretch) -> Stretch | None:
    """The stretch of one of a section's texts, with its sentence, tags, fence, list and heading.

    None where these reach into another text of the section.
    """
    page = _page(tuple(texts), position)
    while (wider := page.widened(stretch)) != stretch:
        if wider[0] < 0 or wider[1] > len(texts[position]):
            return None
        stretch = wider
    return stretch


@lru_cache(maxsize=32)
def stands_alone(texts: tuple[str, ...], position: int, line: Stretch) -> bool:
    """Whether one line, or one sentence of a line, can leave with nothing else.

    It is in no longer sentence, fence or list, and heads nothing. Below a heading it must name
    itself, as "Time: 10:00" does and "10:00" does not, and leave other text there.
    """
    page = _page(texts, position)
    number = page.line_at(line[0])
    if page.enclosing(line) != line or page.listing(line) != line or page.level(number):
        return False
    if any(runs_on(page.text, edge) for edge in line):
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
def _page(texts: tuple[str, ...], position: int) -> "PromptText":
    return PromptText(texts, position)


class PromptText:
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
        self._margin = _margin(self.lines)
        self._depths = self._count_enclosures()

    def line_at(self, character: int) -> int:
        return min(bisect_right(self._starts, character), len(self.lines)) - 1

    def widened(self, stretch: Stretch) -> Stretch:
        wider = self.enclosing(stretch)
        if wider != stretch:
            return wider
        return self._headed(self.listing(self._in_lines(self._in_sentences(stretch))))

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
        above = self._headings_over(first)
        within = filter(self._is_heading, range(first + 1, last + 1))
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

    def _headings_over(self, number: int) -> Iterator[int]:
        """The headings at or above a line, nearest first. A label reaches to an empty line."""
        has_gap = is_after_empty = False
        for at in reversed(range(number + 1)):
            if self._is_heading(at) and (self.level(at) <= _LOWEST or not has_gap):
                yield at
            is_empty = not self.lines[at].strip()
            has_gap = has_gap or (is_after_empty and not is_empty)
            is_after_empty = is_empty

    def _is_heading(self, number: int) -> bool:
        return bool(self.level(number)) and not self._is_enclosed(number)

    def _closing(self, heading: int) -> int | None:
        """The first line that no longer stands under a heading, if the text has one."""
        level = self.level(heading)
        for at in range(self.next_text(heading) or len(self.lines), len(self.lines)):
            is_gap = level > _LOWEST and not self.lines[at].strip()
            if (is_gap or 0 < self.level(at) <= level) and not self._is_enclosed(at):
                return at
        return None

    def _is_enclosed(self, number: int) -> bool:
        return self._depths[number] > 0

    def _count_enclosures(self) -> list[int]:
        """For each line, how many enclosures hold its start."""
        steps = [0] * (len(self._starts) + 1)
        for opening, end, _ in self.enclosures:
            steps[bisect_right(self._starts, opening)] += 1
            steps[bisect_left(self._starts, end)] -= 1
        return list(accumulate(steps))

    def _in_sentences(self, stretch: Stretch) -> Stretch:
        """The stretch with the rest of a sentence that it cuts, if that is short enough to go."""
        start, stop = stretch
        while stretch[0] - start <= MOST_CARRIED and runs_on(self.text, start):
            start = self._starts[self.line_at(start - 1)]
        while stop - stretch[1] <= MOST_CARRIED and runs_on(self.text, stop):
            stop = self._starts[self.line_at(stop) + 1]
        return (start, stop) if stretch[0] - start + stop - stretch[1] <= MOST_CARRIED else stretch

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
        line = self.lines[number]
        return bool(_ITEM.match(line)) or self._is_indented(number) or self._is_numbered(number)

    def _is_numbered(self, number: int) -> bool:
        """Whether it is one of several lines that are counted, as "Step 2: …" is."""
        if not (own := _NUMBERED.match(self.lines[number])):
            return False
        around = map(_NUMBERED.match, self.lines[max(0, number - 1) : number + 2])
        return sum(each[1] == own[1] for each in around if each) > 1

    def _is_indented(self, number: int) -> bool:
        line = self.lines[number]
        return bool(number and line.strip()) and _indent(line) not in (0, self._margin)


def _margin(lines: Sequence[str]) -> int:
    """By how much a text is indented as a whole, as a string in source code is.

    Such a string starts with a line break, or ends with the spaces before its closing quotes.
    The lines of a value that was put into it have no margin.
    """
    indents = [_indent(line) for line in lines[1:] if line.strip()]
    if indents and not (lines[0].strip() and lines[-1].strip(" \t")):
        return indents[0]
    return min(indents, default=0)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
