"""The tags, brackets and fences of a prompt, which say what the text between them is.

Where two readings are possible, the wider one is taken, and nothing in it is moved.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from coldspot.link.text import common_ends

Stretch = tuple[int, int]
"""Characters, from the first to the one before the second."""

LONGEST_LABEL = 80
"""Characters of a line that opens or closes a fence, without its punctuation."""
MOST_BARE_LABELS = 200
"""Bounds the work of comparing them in pairs. With more, all between them counts as fenced."""

_TAG = re.compile(r"<(/?)([^\W\d][\w:.-]*)(?:\s[^<>]{0,400})?(?<!/)>|\[(/?)([^\W\d][\w -]{0,40})\]")
_BRACKET = re.compile(r"[][{}()“”«»「」]")
_OPENER_OF = {"]": "[", "}": "{", ")": "(", "”": "“", "»": "«", "」": "「"}
_QUOTATION = re.compile(r'(?<![\w"\\])"[^\s"][^"]*"(?![\w"])')
_QUOTES = re.compile(r"`{3,}|~{3,}|\"{3}|'{3}")
_LINE = re.compile(r"[^\n]+")
_RULE = re.compile(r"([^\w\s`~\"'.]|_)\1\1|<<|>>|<!--|[\[【].*[\]】]$")
_BRACKET_TAG = re.compile(r"\[/?([^\W\d][\w -]{0,40})\]")
_HEADING = re.compile(r"#{1,6} .*[^#]$")
_EDGE = re.compile(r"[\W_]*(?:(begin|start)|end)(?:ning)?(?![a-z])", re.IGNORECASE)
_WORDS = re.compile(r"[^\W_](?:.*[^\W_])?")


class Enclosure(NamedTuple):
    start: int
    stop: int
    """Past the end of the text, if it is never closed."""
    is_sure: bool = True
    """False where it is not known which of several lines open, and which close."""


def enclosures(text: str) -> list[Enclosure]:
    """All that the text has, in no order. They may overlap."""
    quotations = (each.span() for each in _QUOTATION.finditer(text))
    paired = (*_tags(text), *_brackets(text), *_quotes(text), *quotations)
    return [*(Enclosure(*each) for each in paired), *_fences(text)]


def _tags(text: str) -> Iterator[Stretch]:
    """<name> to </name>, and [name] to [/name]."""
    waiting: dict[str, list[re.Match[str]]] = defaultdict(list)
    firsts: dict[str, int] = {}
    for tag in _TAG.finditer(text):
        name = tag[0][0] + (tag[2] or tag[4]).lower()
        if not (tag[1] or tag[3]):
            waiting[name].append(tag)
            firsts.setdefault(name, tag.start())
        elif waiting[name]:
            yield waiting[name].pop().start(), tag.end()
        elif name in firsts:  # The text inside may have forged the earlier end.
            yield firsts[name], tag.end()
    for tags in waiting.values():
        for tag in tags:
            # Amid a sentence, a tag that never closes is only being spoken of.
            if tag[2] and _line_around(text, tag.start()).strip() == tag[0]:
                yield tag.start(), len(text) + 1


def _brackets(text: str) -> Iterator[Stretch]:
    waiting: dict[str, list[int]] = defaultdict(list)
    for bracket in _BRACKET.finditer(text):
        if bracket[0] not in _OPENER_OF:
            waiting[bracket[0]].append(bracket.start())
        elif starts := waiting[_OPENER_OF[bracket[0]]]:
            yield starts.pop(), bracket.end()


def _quotes(text: str) -> Iterator[Stretch]:
    """Markdown's fences, and triple quotes."""
    marks: dict[str, list[re.Match[str]]] = defaultdict(list)
    for mark in _QUOTES.finditer(text):
        marks[mark[0]].append(mark)
    for own in marks.values():
        if len(own) % 2 == 0:
            yield from ((one.start(), other.end()) for one, other in _in_twos(own))
        elif _line_around(text, own[-1].start()).strip().startswith(own[-1][0]):
            yield own[0].start(), len(text) + 1
        else:
            yield own[0].start(), own[-1].end()


def _in_twos(marks: list[re.Match[str]]) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    return zip(marks[::2], marks[1::2], strict=True)


def _fences(text: str) -> Iterator[Enclosure]:
    """Lines such as "=== BEGIN MAIL ===", "--- 邮件 ---", "-----" or "FIN DU MESSAGE".

    BEGIN and END say which is which. Of other lines that is not known, so all is fenced from the
    first to the last of those with one sign, and between any two that are much alike.
    """
    begun: list[int] = []
    first_begun = None
    by_sign: dict[str, list[Stretch]] = defaultdict(list)
    bare: list[tuple[str, Stretch]] = []
    for line, label, (start, stop) in _short_lines(text):
        is_ruled = bool(_RULE.match(line)) and not _HEADING.match(line)
        is_sentence = not is_ruled and line.endswith((".", "!", "?", "。"))
        edge = None if is_sentence else _EDGE.match(line)
        if edge and edge[1]:
            begun.append(start)
            first_begun = start if first_begun is None else first_begun
        elif edge and first_begun is not None:
            yield Enclosure(begun.pop() if begun else first_begun, stop)
        elif is_ruled:
            by_sign[line[0].replace(">", "<")].append((start, stop))
        elif label and label == label.upper() and not is_sentence and not line.startswith("#"):
            bare.append((label, (start, stop)))

    for start in begun:
        if _is_loud(_line_around(text, start)):  # Unlike "Start by greeting the customer".
            yield Enclosure(start, len(text) + 1)
    for own in by_sign.values():
        yield Enclosure(own[0][0], own[-1][1], is_sure=len(own) <= 2)
    yield from _between_twins(bare)


def _short_lines(text: str) -> Iterator[tuple[str, str, Stretch]]:
    """Each line that could open or close a fence, with its words and its place.

    A tag is none, and nor is the line under a heading, unless an earlier fence has the same line.
    """
    closed = {tag[1] for tag in _BRACKET_TAG.finditer(text) if tag[0].startswith("[/")}
    lines = [(match[0].strip(), match.span()) for match in _LINE.finditer(text)]
    rules: set[str] = set()
    for (above, _), (line, place) in pairwise([("", (0, 0)), *lines]):
        if len(line) >= 2 * LONGEST_LABEL:
            continue
        label = words[0] if (words := _WORDS.search(line)) else ""
        is_underline = not label and len(line) == len(above) and line not in rules
        is_closed_tag = (tag := _BRACKET_TAG.fullmatch(line)) and tag[1] in closed
        is_tag = is_closed_tag or (line.startswith("<") and _TAG.fullmatch(line))
        if len(label) <= LONGEST_LABEL and not (is_underline or is_tag):
            rules.add(line)
            yield line, label, place


def _between_twins(bare: list[tuple[str, Stretch]]) -> Iterator[Enclosure]:
    """The fences that pairs of these labels make."""
    if len(bare) > MOST_BARE_LABELS:
        yield Enclosure(bare[0][1][0], bare[-1][1][1], is_sure=False)
        return
    twins = [(one, other) for one, other in combinations(bare, 2) if _are_twins(one[0], other[0])]
    for (_, (start, _)), (_, (_, stop)) in twins:
        yield Enclosure(start, stop, is_sure=len(twins) == 1)


def _is_loud(line: str) -> bool:
    return line == line.upper() or bool(_RULE.match(line.strip()))


def _are_twins(one: str, other: str) -> bool:
    """Whether two labels share half their letters, as "DÉBUT DU MESSAGE" and "FIN DU MESSAGE"."""
    if any(map(str.isdigit, one + other)) or not any(map(str.isalpha, one)):
        return False
    return 2 * sum(common_ends(one, other)) >= min(len(one), len(other))


def _line_around(text: str, at: int) -> str:
    """A character's line, or as much of a long one as shows that it is no label."""
    reach = 8 * LONGEST_LABEL
    before, after = text[max(0, at - reach) : at], text[at : at + reach]
    return before.rpartition("\n")[2] + after.partition("\n")[0]
