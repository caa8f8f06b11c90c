"""Rules that find the changing part of a text, and how they are learnt from its versions.

A text is cut into units: lines or, where a line is long, sentences. A unit is unstable if one of
two versions lacks it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import astuple

from coldspot.link.text import STAMP, common_start

ANCHOR = 32
"""Characters by which a place in a text is found."""
MOST_SPANS = 8
_SHORTEST_STABLE = 12
"""Characters. A shorter unit, such as an empty line, goes with a change beside it."""
MOST_CARRIED = 600
"""Characters that never change, but may go along so that a list or a JSON value stays whole."""
_LONGEST_HEADING = 60
_SENTENCE_END = re.compile(r"(?<=[.!?] )")
_LEAD = re.compile(r"[^\w\n]*(?:[^\W\d]+[ '_-]){0,5}?(?:[^\W\d]+[:=>] ?|[^\W\d]+ (?=\S*\d))")
_CALENDAR = re.compile(
    r"\b(?-i:(?=[A-Z]))"
    r"((mon|tue|wed|thu|fri|sat|sun)(s|sday|nesday|r|rs|rsday|urday|day)?|jan(uary)?|feb(ruary)?"
    r"|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)\b",
    re.IGNORECASE,
)
"""Words that stay the same throughout a short log, and change soon after it."""
_MEMBER = re.compile(r"\s*(?:[-*•]|\d+[.)]) |[ \t]+\S|[]{}[|]|```|.*[{[]\s*$")
_LAST_WORDS = re.compile(r"(\S*\d\S*\s+)*\S*\Z")

Found = tuple[int, int]
Words = Annotated[str, Meta(min_length=1)]


class Locator(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Finds a place in a text. The fixes file stores its fields."""

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(each for each in astuple(self) if isinstance(each, str) and each.strip())


class Line(Locator, frozen=True, tag="line"):
    """Each line or sentence that starts with these words."""

    start: Words
    end: Words = "\n"

    def find(self, text: str, position: int, blocks: int) -> Iterator[Found]:
        at = text.find(self.start)
        while at >= 0:
            if at == 0 or text[at - 1] == "\n" or text[at - 2 : at] in (". ", "! ", "? "):
                line_end = text.find("\n", at) + 1 or len(text)
                end = text.find(self.end, at + len(self.start), line_end)
                yield at, line_end if end < 0 else end + len(self.end)
            at = text.find(self.start, at + 1)


class Between(Locator, frozen=True, tag="between"):
    """What stands between two runs of words. An empty one is the block's start, or its end."""

    after: str
    before: str

    def find(self, text: str, position: int, blocks: int) -> Iterator[Found]:
        if found := between(text, self.after, self.before):
            yield found


class WholeBlock(Locator, frozen=True, tag="block"):
    """The block that starts with these words or, with none, the one at this position."""

    start: str = ""
    position: int = 0
    of: int = 0
    """How many blocks its section has then, if that tells it from a block that stays."""

    def find(self, text: str, position: int, blocks: int) -> Iterator[Found]:
        is_there = position == self.position and self.of in (0, blocks)
        if text.startswith(self.start) and (self.start or is_there):
            yield 0, len(text)


Span = Line | Between | WholeBlock


class Version(NamedTuple):
    text: str
    position: int
    blocks: int
    """In its section."""


class Pair(NamedTuple):
    was: Version
    now: Version
    in_conversation: bool
    """Otherwise the later one opens a conversation."""


def between(text: str, after: str, before: str) -> Found | None:
    start = text.find(after)
    if start < 0:
        return None
    start += len(after)
    stop = text.find(before, start) if before else len(text)
    return (start, stop) if stop > start else None


def find_all(spans: Sequence[Span], version: Version) -> list[Found]:
    """In the order of the text, with those that touch made one."""
    merged: list[Found] = []
    for start, stop in sorted(found for span in spans for found in span.find(*version)):
        if merged and start <= merged[-1][1]:
            start, stop = merged[-1][0], max(stop, merged.pop()[1])
        merged.append((start, stop))
    return merged


def without(spans: Sequence[Span], version: Version) -> str:
    text = version.text
    for start, stop in reversed(find_all(spans, version)):
        text = text[:start] + text[stop:]
    return text


def learn_spans(pairs: Sequence[Pair]) -> tuple[Span, ...]:
    units = {
        version: _units(version.text) for pair in pairs for version in pair[:2] if version.text
    }
    unstable: set[str] = set()
    for was, now, _ in pairs:
        unstable |= set(units.get(was, ())) ^ set(units.get(now, ()))
    counts = Counter(unit for own in units.values() for unit in set(own))

    wholes = [
        v for v, own in units.items() if _stable_size(own, unstable) < min(STAMP, len(v.text) / 2)
    ]
    units = {version: own for version, own in units.items() if version not in wholes}
    spans: list[Span] = list(_whole_blocks(wholes, [version.text for version in units]))
    lines = _lines({unit for own in units.values() for unit in own}, unstable)
    unstable = {
        unit for unit in unstable if not unit.startswith(tuple(each.start for each in lines))
    }
    runs: dict[Between, list[str]] = defaultdict(list)
    for version, own in units.items():
        for start, stop in _unstable_runs(own, unstable, counts):
            runs[_around(version.text, start, stop)].append(version.text[start:stop])
    commonest = sorted(runs, key=lambda span: -len(runs[span]))
    return (*spans, *lines, *(_narrowed(span, runs[span]) for span in commonest))[:MOST_SPANS]


def widest_span(texts: Sequence[str]) -> Between:
    """All from the first line in which any two of these differ to the last such line."""
    text, (start, stop) = texts[0], _differing(texts)
    return _around(text, text.rfind("\n", 0, start) + 1, text.find("\n", stop) + 1 or len(text))


def changing_sentences(texts: Sequence[str]) -> Between:
    """As `widest_span`, for a text of one short line."""
    text, (start, stop) = texts[0], _differing(texts)
    ends = [0, *(each.start() for each in _SENTENCE_END.finditer(text)), len(text)]
    return _around(text, max(e for e in ends if e <= start), min(e for e in ends if e >= stop))


def _differing(texts: Sequence[str]) -> Found:
    """The stretch of the first text between what all of them start with, and end with."""
    start = len(common_start(texts))
    return start, len(texts[0]) - len(common_start([each[start:][::-1] for each in texts]))


def _around(text: str, start: int, stop: int) -> Between:
    return Between(anchor_after(text, start), anchor_before(text, start, stop))


def _units(text: str) -> list[str]:
    lines = text.splitlines(keepends=True)
    return [
        u
        for line in lines
        for u in (_SENTENCE_END.split(line) if len(line) > STAMP else [line])
        if u
    ]


def _stable_size(units: Sequence[str], unstable: set[str]) -> int:
    return sum(len(unit) for unit in units if unit not in unstable)


def _whole_blocks(versions: Sequence[Version], staying: Sequence[str]) -> Iterator[Span]:
    by_position: dict[int, list[Version]] = defaultdict(list)
    for version in versions:
        by_position[version.position].append(version)
    found: list[Span] = []
    for position, own in by_position.items():
        texts = list({version.text for version in own})
        narrowed = _narrowed(Between("", ""), texts)
        start = _stable_start(texts)[:ANCHOR] if len(texts) > 1 else ""
        if any(text.startswith(start) for text in staying):
            start = ""
        sizes = {version.blocks for version in own}
        if narrowed.after or narrowed.before:
            found.append(narrowed)
        elif len(start.strip()) >= _SHORTEST_STABLE // 2:
            found.append(WholeBlock(start))
        else:
            found.append(WholeBlock("", position, min(sizes) if len(sizes) == 1 else 0))
    return iter(dict.fromkeys(found))


def _lines(units: set[str], unstable: set[str]) -> list[Line]:
    """For short units with a label, such as "Current time: ", that no stable unit has."""
    labelled: dict[str, list[str]] = defaultdict(list)
    for unit in sorted(units & unstable):
        if len(unit) <= STAMP and (lead := _LEAD.match(unit)):
            labelled[_before_a_date(lead[0])].append(unit)
    stable = units - unstable
    return [
        Line(start, own[0][-2:] if own[0].endswith(" ") else "\n")
        for start, own in labelled.items()
        if start.strip() and len(own) > 1 and not any(unit.startswith(start) for unit in stable)
    ]


def _before_a_date(label: str) -> str:
    return _CALENDAR.split(label, maxsplit=1)[0]


def _unstable_runs(
    units: Sequence[str], unstable: set[str], counts: Counter[str]
) -> Iterator[Found]:
    """Each stretch between two units that nearly every version has, if it holds an unstable one."""
    usual = max(map(counts.__getitem__, units)) / 2
    ends = list(accumulate(map(len, units), initial=0))

    def is_fixed(at: int) -> bool:
        unit = units[at]
        is_common = unit not in unstable and counts[unit] > usual
        return is_common and len(unit.strip()) >= _SHORTEST_STABLE and not _is_heading(unit)

    def changes(run: range) -> bool:
        return not unstable.isdisjoint(units[run.start : run.stop])

    fixed = list(map(is_fixed, range(len(units))))
    for run in _runs([bool(_MEMBER.match(unit)) for unit in units]):
        if changes(run) and sum(len(units[at]) for at in run if fixed[at]) <= MOST_CARRIED:
            fixed[run.start : run.stop] = [False] * len(run)
    # Too few words between two changes cannot tell where the one ends and the other begins.
    for run in _runs(fixed):
        if run.start and run.stop < len(units) and ends[run.stop] - ends[run.start] < ANCHOR:
            fixed[run.start : run.stop] = [False] * len(run)
    for run in filter(changes, _runs([not each for each in fixed])):
        yield ends[run.start], ends[run.stop]


def _runs(flags: Sequence[bool]) -> list[range]:
    """Each stretch of places whose flag is set."""
    groups = (list(run) for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag)
    return [range(places[0], places[-1] + 1) for places in groups]


def _is_heading(unit: str) -> bool:
    """A heading or a tag says what the text beside it is, and so goes with it."""
    unit = unit.strip()
    return len(unit) <= _LONGEST_HEADING and (unit.endswith((":", ">")) or unit.startswith("#"))


def _narrowed(span: Between, texts: Sequence[str]) -> Between:
    """Text without punctuation makes long units, of which most may be stable."""
    if len(set(texts)) < 2:
        return span
    after, before = span.after, span.before
    start = _stable_start(texts)
    if len(start.rpartition("\n")[2]) > STAMP:
        after = anchor_after(start, len(start))
    end = common_start([text[len(start) :][::-1] for text in texts])[::-1].partition(" ")[2]
    if len(end.partition("\n")[0]) > STAMP:
        before = anchor_before(texts[0], len(start), len(texts[0]) - len(end))
    return Between(after, before)


def _stable_start(texts: Sequence[str]) -> str:
    """Their common start in whole words, but for numbers at its end: a date's year changes too."""
    common = common_start(texts)
    common = common[:-STAMP] + _before_a_date(common[-STAMP:])
    tail = common[-STAMP:]
    last_words = _LAST_WORDS.search(tail)
    return common[: len(common) - len(last_words[0])] if last_words else common


def anchor_after(text: str, place: int) -> str:
    """The fewest characters before `place` that are first found there."""
    length = ANCHOR
    while length < place and text.find(text[place - length : place]) != place - length:
        length *= 2
    return text[max(0, place - length) : place]


def anchor_before(text: str, start: int, place: int) -> str:
    """The fewest characters from `place` on that, from `start` on, are first found there."""
    length = ANCHOR
    while place + length < len(text) and text.find(text[place : place + length], start) != place:
        length *= 2
    return text[place : place + length]
