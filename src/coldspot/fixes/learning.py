"""Learn the spans that find a prompt's changing text, from versions of that prompt.

Texts are compared by their sentences. A run of sentences that are not steady is widened until it
is whole, and is then known by its position and the steady words around it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple, TypeVar

from coldspot.fixes.enclosures import Stretch
from coldspot.fixes.spans import (
    ANCHOR,
    SENTENCE_ENDS,
    Between,
    Line,
    Span,
    Texts,
    WholeBlock,
    anchor_after,
    anchor_before,
    find_pieces,
    is_lone_line,
    line_numbers,
    shape_before,
    shape_behind,
)
from coldspot.fixes.wholes import whole
from coldspot.link.heads import STABLE
from coldspot.link.stamps import SLOT, STAMP, shape_of
from coldspot.link.text import common_start, sentences

MOST_SPANS = 8
"""Bounds the work. A prompt that changes in more places has little left to cache."""

Value = TypeVar("Value")


class SpanSighting(NamedTuple):
    """Text that changes, in one version."""

    texts: Texts
    position: int
    start: int
    stop: int
    is_line: bool = False

    @property
    def block(self) -> str:
        return self.texts[self.position]

    @property
    def text(self) -> str:
        return self.block[self.start : self.stop]


def steady_sentences(versions: Sequence[Texts]) -> set[str]:
    """Those that most of these versions have."""
    counts = Counter(each for texts in versions for each in _sentences_of(texts))
    return {each for each, count in counts.items() if count > STABLE * len(versions)}


def differing_sentences(was: Texts, now: Texts) -> set[str]:
    """Those that only one of two versions has, without the white space around them."""
    return set(map(str.strip, _sentences_of(was))) ^ set(map(str.strip, _sentences_of(now)))


def _sentences_of(texts: Texts) -> set[str]:
    return {sentence for text in texts for sentence in sentences(text)}


def learn_spans(
    versions: Sequence[Texts],
    steady: Container[str],
    changes: Callable[[str], bool],
    leave_tail: bool = False,
    in_lines: bool = True,
) -> tuple[Span, ...]:
    """The spans that find the sentences for which `changes` holds, the commonest first.

    `leave_tail`: text with nothing steady behind it is where it belongs already.
    `in_lines`: a stamp goes with its whole line, and not just its sentence.
    """
    distinct = dict.fromkeys(versions)
    sightings = [each for texts in distinct for each in _sightings(texts, changes, in_lines)]
    if leave_tail:
        sightings = [each for each in sightings if _precedes_steady_text(each, steady)]
    shapes = Counter(shape_of(each.text.strip()) for each in sightings if each.is_line)
    groups: dict[Hashable, list[SpanSighting]] = defaultdict(list)
    times: Counter[Hashable] = Counter()
    for sighting in sightings:
        shape = shape_of(sighting.text.strip()) if sighting.is_line else ""
        if shape and shapes[shape] > 1:
            times[shape, sighting.texts] += 1  # Lines of one shape may stand in several places.
            groups[shape, times[shape, sighting.texts]].append(sighting)
        elif widened := _widened(sighting, changes):
            groups[_anchors(widened, steady)].append(widened)
    commonest = sorted(groups.values(), key=len, reverse=True)[:MOST_SPANS]
    spans = []
    for own in commonest:
        span = _stamp(own, steady) if own[0].is_line else _passage(own, steady)
        if span and find_pieces((span,), own[0].texts):
            spans.append(span)
    return tuple(dict.fromkeys(spans))


def _sightings(
    texts: Texts, changes: Callable[[str], bool], in_lines: bool
) -> Iterator[SpanSighting]:
    """Each run of changing sentences, or each of its lines if all of them could be stamps."""
    for position, text in enumerate(texts):
        for start, stop in _runs(text, lambda each: bool(each.strip()) and changes(each)):
            lines = list(_lines(text, start, stop)) if in_lines else []
            are_stamps = all(_may_be_stamp(texts, position, line) for line in lines)
            if lines and are_stamps and _differ(text, lines):
                yield from (SpanSighting(texts, position, *line, is_line=True) for line in lines)
            else:
                yield SpanSighting(texts, position, start, stop)


def _runs(text: str, holds: Callable[[str], bool]) -> list[Stretch]:
    """The stretches of sentences for which it holds. Empty lines between them do not part them."""
    pieces = sentences(text)
    ends = list(accumulate(map(len, pieces), initial=0))
    worded = [at for at, piece in enumerate(pieces) if piece.strip()]
    runs = (list(run) for flag, run in groupby(worded, lambda at: holds(pieces[at])) if flag)
    return [(ends[run[0]], ends[run[-1] + 1]) for run in runs]


def _lines(text: str, start: int, stop: int) -> Iterator[Stretch]:
    """The lines that a stretch touches, but for empty ones. Of a paragraph, only its own part."""
    top = text.rfind("\n", 0, start) + 1
    while top < stop:
        bottom = text.find("\n", top) + 1 or len(text)
        if bottom - top > STAMP:
            yield max(top, start), min(bottom, stop)
        elif text[top:bottom].strip():
            yield top, bottom
        top = bottom


def _may_be_stamp(texts: Texts, position: int, line: Stretch) -> bool:
    words = texts[position][line[0] : line[1]]
    return len(words) <= STAMP and SLOT in shape_of(words) and is_lone_line(texts, position, line)


def _differ(text: str, lines: Sequence[Stretch]) -> bool:
    """Whether each line has words of its own. Several of one shape are a list."""
    return len({shape_of(text[start:stop].strip()) for start, stop in lines}) == len(lines)


def _precedes_steady_text(sighting: SpanSighting, steady: Container[str]) -> bool:
    stretch = sighting.start, sighting.stop
    if not sighting.is_line:
        stretch = whole(sighting.texts, sighting.position, stretch) or stretch
    behind = (sighting.block[stretch[1] :], *sighting.texts[sighting.position + 1 :])
    return sum(len(each) for each in _sentences_of(behind) if each in steady) >= ANCHOR


def _widened(sighting: SpanSighting, changes: Callable[[str], bool]) -> SpanSighting | None:
    """With all that must go along. Too few words between two changes cannot tell them apart."""
    texts, position, start, stop, _ = sighting
    runs = _runs(sighting.block, changes)
    stretch = None
    while stretch != (start, stop):
        stretch = start, stop
        if (wider := whole(texts, position, stretch)) is None:
            return None
        start, stop = wider
        for begin, end in runs:
            if begin - ANCHOR < stop and end + ANCHOR > start:
                start, stop = min(start, begin), max(stop, end)
    return SpanSighting(texts, position, start, stop)


def _anchors(sighting: SpanSighting, steady: Container[str]) -> Hashable:
    """Equal for the sightings of one place."""
    after, before = _neighbours(sighting, steady)
    return after[-ANCHOR:], before[:ANCHOR], None if after or before else sighting.position


def _neighbours(sighting: SpanSighting, steady: Container[str]) -> tuple[str, str]:
    """The steady text that ends where a sighting starts, and that starts where it ends."""
    text, start, stop = sighting.block, sighting.start, sighting.stop
    unsteady = _runs(text, lambda each: each not in steady)
    top = max((min(end, start) for begin, end in unsteady if begin < start), default=0)
    bottom = min((max(begin, stop) for begin, end in unsteady if end > stop), default=len(text))
    return text[top:start], text[stop:bottom]


def _stamp(own: Sequence[SpanSighting], steady: Container[str]) -> Line | None:
    afters, befores = zip(*(_neighbours(each, steady) for each in own), strict=True)
    shape = shape_of(own[0].text.strip())
    from_start, from_end = zip(*(line_numbers(each.block, each.start) for each in own), strict=True)
    number = _constant(from_start)
    is_amid = own[0].stop < len(own[0].block)
    line = Line(
        start=common_start([shape_of(each.text).partition(SLOT)[0] for each in own]),
        end=next(filter(own[0].text.endswith, SENTENCE_ENDS), "\n") if is_amid else "\n",
        shape=shape,
        after=common_start([shape_before(text, len(text))[::-1] for text in afters])[::-1],
        before=common_start([shape_behind(text, 0) for text in befores]),
        block=_constant([each.position for each in own]),
        line=_constant(from_end) if number is None else number,
    )
    return line if line.line is not None or (line.after + line.before).strip() else None


def _passage(own: Sequence[SpanSighting], steady: Container[str]) -> Span | None:
    narrowed = _narrowed(own)
    first, position = narrowed[0], _constant([each.position for each in own])
    if first.text.strip() == first.block.strip():
        size = _constant([len(each.texts) for each in own]) or len(first.texts)
        start = _shared_words([each.text for each in own])[:ANCHOR] if position is None else ""
        return WholeBlock(start, first.position, 0 if start else size)

    # An anchor that reached past the steady text would hold for one version only.
    above, below = _neighbours(own[0], steady)
    top, bottom = own[0].start - len(above), own[0].stop + len(below)
    after = anchor_after(first.block[top:], first.start - top)
    before = anchor_before(first.block[:bottom], first.start, first.stop)
    if (first.start and not after) or (first.stop < len(first.block) and not before):
        return None
    number = _constant([line_numbers(each.block, each.start)[0] for each in narrowed])
    return Between(after, before, position, number)


def _narrowed(own: Sequence[SpanSighting]) -> Sequence[SpanSighting]:
    """Text without punctuation is one long sentence, of which most may be the same every time."""
    texts = [each.text for each in own]
    if len(set(texts)) < 2:
        return own
    head = _shared_words(texts)
    tail = _shared_words([text[len(head) :][::-1] for text in texts])
    skipped, left = (len(each) if _is_unpunctuated(each) else 0 for each in (head, tail))
    narrowed = [each._replace(start=each.start + skipped, stop=each.stop - left) for each in own]
    stretch = narrowed[0].start, narrowed[0].stop
    if not (skipped or left):
        return own
    return narrowed if whole(own[0].texts, own[0].position, stretch) == stretch else own


def _is_unpunctuated(text: str) -> bool:
    return len(text) > STAMP and len(sentences(text)) == 1


def _shared_words(texts: Sequence[str]) -> str:
    """Their common start, in whole words and short of any stamp, which may yet change."""
    common = common_start(texts)
    steady = len(common) - STAMP if len(common) > STAMP else 0
    common = common[:steady] + shape_of(common[steady:]).partition(SLOT)[0]
    return common[: max(map(common.rfind, " \n")) + 1]


def _constant(values: Sequence[Value]) -> Value | None:
    return values[0] if len(set(values)) == 1 else None
