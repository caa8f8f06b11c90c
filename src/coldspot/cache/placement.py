"""Where a client could put its markers, by rules that need no foresight.

tail    at the family's usual stable distance from the end, and none behind that
fork    where siblings part
bridge  where the previous request ended, if no marker looks back that far
drop    none behind the fork in an opening call, where few of those are ever continued
off     none at all
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.cache.families import groups
from coldspot.cache.markers import lookback
from coldspot.cache.request import Mark, Request
from coldspot.compare.align import common_head
from coldspot.compare.rendering import markable
from coldspot.model.calls import Block, block
from coldspot.threads import Link

_FORKS = 2
_HABIT = 3
"""A client that caches is told to mark a start that this many more conversations share, or that
is one part in this many of all they write."""
_BREAK_EVEN = 4
"""A write pays for its premium if about one in this many is read."""
_SEAM = 400
"""Characters that a block must start with, in common, to be worth splitting."""


class Change(NamedTuple):
    """To one request's markers. Ends are those of the request as sent, whatever its repairs."""

    add: tuple[Mark, ...] = ()
    limit: int | None = None
    """Markers behind this end are taken off."""


Move = dict[int, Change]
"""By the request's number."""
NO_MARKERS = Change(limit=0)


class Fork(NamedTuple):
    """A place that the client can name in every request."""

    origin: int
    """Counted from the tools (0), the system prompt, the messages, or the opening's end (3)."""
    offset: int
    splits: bool


class Placement:
    def __init__(
        self, requests: Iterable[Request], links: Sequence[Link], splitting: bool = True
    ) -> None:
        self._links = links
        self._requests = {r.number: r for r in requests if r.rules.cache == "markers"}
        self._onward: list[tuple[Request, Request]] = []
        self._sideways: list[tuple[Request, Request]] = []
        for request in self._requests.values():
            link = links[request.number]
            if link.previous in self._requests and not link.compacted:
                pair = self._requests[link.previous], request
                if link.continues:
                    self._onward.append(pair)
                elif self._opens(request):
                    self._sideways.append(pair)
        continued = {links[request.number].conversation for _, request in self._onward}
        self.mostly_lone = len(continued) * _BREAK_EVEN < sum(
            map(self._opens, self._requests.values())
        )
        self._heads = self._seams() if splitting else {}
        self.forks = self._forks()
        """For each request, where others part from it."""

    def moves(self) -> dict[str, Move]:
        """Each holds only the requests that it changes."""
        found = {"tail": self._tail(), "fork": self._fork(), "drop": self._drop()}
        found["bridge"] = self._bridge(list(found.values()))
        return {name: move for name, move in found.items() if move}

    def _opens(self, request: Request) -> bool:
        return self._links[request.number].conversation == request.number

    def _tail(self) -> Move:
        distances = Counter(
            len(before.blocks) - shared
            for before, request in self._onward
            if (shared := common_head(before.blocks, request.blocks)) > before.messages
            and all(b.role != "assistant" for b in before.blocks[shared:-1])
        )
        move: Move = {}
        for distance, _ in distances.most_common(1):
            for number, request in self._requests.items():
                if self.mostly_lone and self._opens(request):
                    continue
                stable = max(0, len(request.blocks) - distance)
                end = markable(request.blocks, stable, request.rules)
                last = request.marks[-1].end if request.marks else 0
                if not end <= last <= stable:
                    limit = _as_sent(request, stable) if distance else None
                    move[number] = Change((Mark(_as_sent(request, end)),) if end else (), limit)
        return move

    def _fork(self) -> Move:
        move = {}
        for number, marks in self.forks.items():
            request = self._requests[number]
            sent = {_as_sent(request, mark.end) for mark in request.marks}
            if added := tuple(mark for mark in marks if mark.head or mark.end not in sent):
                move[number] = Change(added)
        return move

    def _drop(self) -> Move:
        move = {}
        for number, request in self._requests.items() if self.mostly_lone else ():
            limit = max((m.end - bool(m.head) for m in self.forks.get(number, ())), default=0)
            marked = _as_sent(request, request.marks[-1].end) if request.marks else 0
            if marked > limit and self._opens(request):
                move[number] = Change(limit=limit)
        return move

    def _bridge(self, others: Sequence[Move]) -> Move:
        move = {}
        for pair in self._onward:
            near = len(pair[1].blocks) - len(pair[0].blocks) < pair[1].rules.lookback // 2
            if near and pair[1].looks_back:
                continue
            before, request = (place(r, changes(others, r.number)) for r in pair)
            shared = common_head(before.blocks, request.blocks)
            entry = max((mark.end for mark in before.marks if mark.end <= shared), default=0)
            ends = [mark.end for mark in request.marks if mark.end >= entry]
            if entry and ends and entry != ends[0] and entry not in lookback(request, ends[0]):
                move[request.number] = Change((Mark(_as_sent(request, entry)),))
        return move

    def _seams(self) -> dict[int, tuple[int, Block]]:
        """For openings that part inside a block: that block's place, and their common start."""
        seams = {}
        for before, request in self._sideways:
            at = common_head(before.blocks, request.blocks)
            if at < min(len(before.blocks), len(request.blocks)):
                own = request.blocks[at]
                length = common_head(before.blocks[at].text, own.text)
                if own.kind == "text" and length >= max(_SEAM, len(own.text) // 10):
                    seams[(before.number, at), (request.number, at)] = length
        leaders = groups(seams)
        lengths: dict[tuple[int, int], int] = {}
        for (one, _), length in seams.items():
            lengths[leaders[one]] = min(length, lengths.get(leaders[one], length))
        heads = {}
        for (number, at), length in lengths.items():
            whole = self._requests[number].blocks[at]
            size = whole.size * length // len(whole.text)
            heads[number, at] = block(whole.kind, whole.role, whole.text[:length], "", size)
        return {
            self._links[number].conversation: (at, heads[leader])
            for (number, at), leader in leaders.items()
        }

    def _forks(self) -> dict[int, tuple[Mark, ...]]:
        shared: dict[Fork, dict[int, int]] = defaultdict(dict)
        for before, request in self._sideways:
            end = common_head(before.blocks, request.blocks)
            at, head = self._heads.get(request.number, (None, None))
            if head and at == end:
                end, tokens = end + 1, request.tokens(end, head.size)
            else:
                end, head = markable(request.blocks, end, request.rules), None
                tokens = request.tokens(end)
            if tokens >= request.minimum:
                origins = _origins(request, request)
                inside = (end >= request.system) + (end >= request.messages)
                for origin in (inside, 3) if end > request.messages else (inside,):
                    shared[Fork(origin, end - origins[origin], bool(head))][request.number] = tokens

        marked = any(request.marks for request in self._requests.values())
        needed = _HABIT if marked and not self.mostly_lone else 1
        chosen: list[Fork] = []
        while shared and len(chosen) < _FORKS:
            fork = max(shared, key=lambda fork: sum(shared[fork].values()))
            served = shared.pop(fork)
            if len(served) < needed and sum(served.values()) * _HABIT < self._fresh_tokens():
                break
            chosen.append(fork)
            for others in shared.values():
                for number in served.keys() & others.keys():
                    del others[number]
        if not chosen:
            return {}
        return {
            number: tuple(filter(None, (self._mark(request, fork) for fork in chosen)))
            for number, request in self._requests.items()
        }

    def _fresh_tokens(self) -> int:
        """What the conversations must write if they share nothing."""
        return sum(
            {self._links[n].conversation: r.total for n, r in self._requests.items()}.values()
        )

    def _mark(self, request: Request, fork: Fork) -> Mark | None:
        conversation = self._links[request.number].conversation
        opening = self._requests.get(conversation, request)
        end = _origins(request, opening)[fork.origin] + fork.offset
        if not 0 < end <= len(request.blocks):
            return None
        at, head = self._heads.get(conversation, (None, None))
        fits = fork.splits and head and at == end - 1
        if not (fits and head and request.blocks[end - 1].text.startswith(head.text)):
            end, head = markable(request.blocks, end, request.rules), None
        return Mark(_as_sent(request, end), head=head) if end else None


def changes(moves: Iterable[Move], number: int) -> list[Change]:
    return [move[number] for move in moves if number in move]


def place(request: Request, changed: Sequence[Change], lifetime: str = "") -> Request:
    """The request with these changes. `lifetime` is "short", "long", "mixed", or as it was sent."""
    rules = request.rules
    if not (changed or (lifetime and request.marks)) or rules.cache != "markers":
        return request
    ends = request.ends or range(len(request.blocks) + 1)
    limit = min((ends[c.limit] for c in changed if c.limit is not None), default=ends[-1])
    kept = [mark for mark in request.marks if mark.end <= limit]
    added = {
        Mark(ends[end], any(m.long for m in request.marks if m.end >= ends[end]), head)
        for change in changed
        for end, _, head in change.add
        if ends[end]
    }.difference(kept)
    # Over the provider's limit, those just before the last one are worth least.
    while len(kept) > 1 and len(kept) + len(added) > rules.max_markers:
        del kept[-2]
    marks = sorted([*kept, *added], key=lambda mark: (mark.end, not mark.head))
    marks = marks[-rules.max_markers :]
    if lifetime and rules.long:
        shared = max(request.messages, marks[0].end if len(marks) > 1 else 0)
        long_end = {"short": 0, "mixed": shared, "long": ends[-1]}[lifetime]
        marks = [Mark(end, end <= long_end, head) for end, _, head in marks]
    if tuple(marks) == request.marks:
        return request
    # Where the marker on the last block is implicit, so is the lookback.
    last = markable(request.blocks, len(request.blocks), rules)
    looks_back = not rules.implicit or any(m.end == last and not m.head for m in marks)
    looks_back = looks_back if changed else request.looks_back
    return replace(request, marks=tuple(marks), looks_back=looks_back, stops=())


def _origins(request: Request, opening: Request) -> tuple[int, ...]:
    end = len(opening.blocks) - opening.messages + request.messages
    return 0, request.system, request.messages, end


def _as_sent(request: Request, end: int) -> int:
    return end if request.ends is None else bisect_left(request.ends, end)
