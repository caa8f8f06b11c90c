"""Learn from an app's requests where its markers belong, by rules that need no foresight."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from coldspot.caches.request import Request
from coldspot.fixes.markers import Bridge, MarkLast, MarkShared, UnmarkOpenings
from coldspot.link.align import common_head
from coldspot.link.layout import Layout
from coldspot.link.steps import body_of
from coldspot.link.text import common_start

MOST_FORKS = 2
"""Starts to mark, as all calls' and one tenant's. That leaves markers for the end and a bridge."""
SHARERS = 3
"""A client that caches is told to mark a start that this many more conversations share, or that
is one part in this many of all they write."""
BREAK_EVEN = 4
"""A write pays for its premium if about one in this many is read."""
SHORTEST_HALF, SMALLEST_HALF = 400, 0.1
"""What a block must start with, in common, to be worth splitting: characters, and its share."""
SEAM = 32
"""Characters by which the place of a split is found."""
MOST_SEAMS = 8
"""Bounds the size of a fix: the texts that one split is learnt for."""


class Side(Enum):
    """Where a wanted marker stands to those that the client sets."""

    ALONE = auto()
    BEHIND = auto()
    BEFORE = auto()


class Wanted(NamedTuple):
    fix: MarkLast | MarkShared
    side: Side

    @property
    def place(self) -> str:
        return "tail" if isinstance(self.fix, MarkLast) else "fork"


class Fork(NamedTuple):
    """Where an opening parts from an earlier call."""

    request: Request
    end: int
    tokens: int
    offset: int
    """Characters of the last block that are shared, if it is not shared whole."""


class RequestPair(NamedTuple):
    before: Request
    request: Request


class Placement:
    def __init__(self, requests: Iterable[Request], splitting: bool = True) -> None:
        by_step = {each.step: each for each in requests if each.layout.rules.uses_markers}
        self.requests = list(by_step.values())
        self._turns: list[RequestPair] = []
        forks: list[Fork] = []
        for step, request in by_step.items():
            body = body_of(step)
            if body.closest not in by_step or body.compacted:
                continue
            if step.is_neighbour:
                continue  # The turns before it may be in another batch.
            if body.continues:
                self._turns.append(RequestPair(by_step[body.closest], request))
            elif not step.previous:
                forks.append(_fork(by_step[body.closest], request, splitting))
        self._openings = [
            each for each in self.requests if not (each.step.previous or each.step.is_neighbour)
        ]
        continued = {turn.request.step.conversation for turn in self._turns}
        has_gaps = any(each.step.app and each.step.app.has_gaps for each in self.requests[:1])
        self.mostly_lone = not has_gaps and len(continued) * BREAK_EVEN < len(self._openings)

        self.is_unmarked = 2 * sum(bool(each.markers) for each in self.requests) < len(by_step)
        self.shared: list[MarkShared] = []
        """Where conversations part, whether or not a marker stands there."""
        self.wanted: list[Wanted] = []
        """The markers that some requests lack."""
        self._want_last()
        if any(each.layout.prompt.follows for each in self.requests):
            # Marked, `instructions` would become a message, which the provider keeps for good.
            forks = [fork for fork in forks if not _is_in_instructions(fork)]
        self._want_shared([fork for fork in forks if fork.tokens >= fork.request.minimum])

    def bridge(self) -> Bridge | None:
        for before, request in self._turns:
            added = len(request.layout.blocks) - len(before.layout.blocks)
            if not request.looks_back or added >= request.layout.rules.lookback // 2:
                return Bridge()
        return None

    def unmark_openings(self) -> UnmarkOpenings | None:
        if self.mostly_lone and any(request.markers for request in self._openings):
            return UnmarkOpenings(tuple(self.shared), self._examples())
        return None

    def _examples(self) -> int:
        """How many replies an opening usually holds."""
        return _commonest(
            sum(each.role == "assistant" for each in request.layout.blocks)
            for request in self._openings
        )

    def _want_last(self) -> None:
        skips: dict[Request, int] = {}
        for before, request in self._turns:
            old = before.layout
            shared = common_head(old.blocks, request.layout.blocks)
            # Replies that are not repeated are edited history, unless nothing was edited.
            is_ending = all(each.role != "assistant" for each in old.blocks[shared:-1])
            body = body_of(request.step)
            if shared > old.messages and (is_ending or not (body.edits or body.excused)):
                skips[before] = max(0, len(old.blocks) - before.passing - shared)
        if not skips:
            return
        skip, sides = _commonest(skips.values()), []
        for request in self.requests:
            if self.mostly_lone and not request.step.previous:
                continue
            if skips.get(request, 0) != skip:
                continue  # Only some requests end in text that passes, and this may not be one.
            stable = max(0, len(request.layout.blocks) - request.passing - skip)
            end, last = request.layout.markable(stable), _last_end(request.layout)
            ends_well = end <= last <= stable
            precedes_moved = request.passing and not skip and end in dict(request.layout.markers)
            if not (ends_well or precedes_moved):
                sides.append(side_of(request.layout, end))
        if sides:
            examples = self._examples() if self.mostly_lone else -1
            self.wanted.append(
                Wanted(MarkLast(skip, examples), Counter(sides).most_common(1)[0][0])
            )

    def _want_shared(self, forks: Sequence[Fork]) -> None:
        rules: dict[tuple[str, int, bool], list[Fork]] = defaultdict(list)
        for fork in forks:
            for section, count in _names(fork.request, fork.end):
                rules[section, count, bool(fork.offset)].append(fork)
        caches = any(request.markers for request in self.requests)
        fewest = SHARERS if caches and not self.mostly_lone else 1
        # What the conversations must write if they share nothing.
        written = sum({each.step.conversation: each.total for each in self.requests}.values())

        while rules and len(self.shared) < MOST_FORKS:
            rule = max(rules, key=lambda each: _tokens(rules[each]))
            served = rules.pop(rule)
            if not served or (len(served) < fewest and _tokens(served) * SHARERS < written):
                break
            section, count, splits = rule
            fix = MarkShared(section, count, _seams(served) if splits else ())  # type: ignore[arg-type]
            self.shared.append(fix)
            sides = [
                side_of(fork.request.layout, fork.end - splits)
                for fork in served
                if splits or fork.end not in dict(fork.request.layout.markers)
            ]
            if sides:
                self.wanted.append(Wanted(fix, Counter(sides).most_common(1)[0][0]))
            done = {fork.request for fork in served}
            for others in rules.values():
                others[:] = [fork for fork in others if fork.request not in done]


def _fork(before: Request, request: Request, splitting: bool) -> Fork:
    old, new = before.layout.blocks, request.layout.blocks
    end = common_head(old, new)
    if splitting and end < min(len(old), len(new)) and new[end].kind == "text":
        text = new[end].text
        shared = common_head(old[end].text, text)
        # The split comes after a whole line if one ends nearby, or else after a whole word.
        offset = text.rfind("\n", max(0, shared - SHORTEST_HALF // 2), shared) + 1
        offset = offset or text.rfind(" ", 0, shared) + 1 or shared
        if offset >= max(SHORTEST_HALF, SMALLEST_HALF * len(text)):
            return Fork(request, end + 1, request.tokens(end, offset), offset)
    end = request.layout.markable(min(end, len(new) - request.passing))
    return Fork(request, end, request.tokens(end), 0)


def _is_in_instructions(fork: Fork) -> bool:
    return fork.end > 0 and fork.request.layout.path(fork.end - 1).startswith("instructions")


def _names(request: Request, end: int) -> list[tuple[str, int]]:
    """The ways in which a client could name this place in every request."""
    layout = request.layout
    count = layout.index(end - 1) + 1
    if end <= layout.system:
        return [("tools", count)]
    if end <= layout.messages:
        return [("system", count - layout.index(layout.system))]
    names = [("messages", count - layout.index(layout.messages))]
    if layout.last_reply() == len(layout.blocks):
        names.append(("opening", len(layout.blocks) - request.passing - end))
    return names


def _seams(forks: Sequence[Fork]) -> tuple[str, ...]:
    """Words that end the shared half: the same in all blocks if there are such, else each one's."""
    halves = [(f.request.layout.blocks[f.end - 1].text, f.offset) for f in forks]
    # Two questions can start alike by chance, so of one text's halves the shortest is the true one.
    shortest: dict[str, tuple[str, int]] = {}
    for text, offset in sorted(halves, key=lambda half: half[1]):
        shortest.setdefault(
            text[: offset - offset % SHORTEST_HALF][-SHORTEST_HALF:], (text, offset)
        )
    endings = [text[offset - SEAM : offset] for text, offset in shortest.values()]
    common = common_start([ending[::-1] for ending in endings])[::-1]
    if common and all(text.rfind(common) + len(common) == at for text, at in shortest.values()):
        return (common,)
    return tuple(dict.fromkeys(endings))[:MOST_SEAMS]


def side_of(layout: Layout, end: int) -> Side:
    """Where a marker on the first `end` blocks would stand to the request's own."""
    if not layout.markers:
        return Side.ALONE
    return Side.BEHIND if end >= _last_end(layout) else Side.BEFORE


def _last_end(layout: Layout) -> int:
    return layout.markers[-1].end if layout.markers else 0


def _tokens(forks: Sequence[Fork]) -> int:
    return sum(fork.tokens for fork in forks)


def _commonest(values: Iterable[int]) -> int:
    return Counter(values).most_common(1)[0][0]
