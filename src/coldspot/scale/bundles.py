"""Describe a chunk's records in a few numbers, from which the cut is found.

A bundle is a call with a body, or the calls without one that a session made in an hour, or those
with no session that one sender made in a minute. The cut moves bundles, never single records.
"""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from coldspot.causes.shared.explicit_caches import cache_id
from coldspot.link.counts import OWNER_LABELS
from coldspot.link.growth import ROUTED
from coldspot.logs.found import Found
from coldspot.logs.reader import Finish
from coldspot.logs.ties import ties_of
from coldspot.model.calls import Blocks, Call, Prompt
from coldspot.scale.database import Table
from coldspot.scale.marks import Turn, last_turns, mark, mark_of_id, sketch, start_of

SESSION_SECONDS, POOL_SECONDS = 3_600, 60
UNTIMED_LINES = 64
"""Stand in for either period, where calls have no time."""

_common_mark = lru_cache(maxsize=1024)(mark)

Marks = list[tuple[int, int]]
"""Each a mark, and the position of a bundle that has it."""


class Bundle(NamedTuple):
    """A mark of 0 is none."""

    time: float
    calls: int
    weight: int
    """About the bytes that it takes in memory while it is judged."""
    kind: int = 0
    """Equal for the calls of one app. With a body, that is found from the sketches."""
    series: int = 0
    """Its session or, with none, the calls among which the linker looks for its conversation."""
    period: int = 0
    """Its hour or minute of that series."""
    # With a body, it shares a cache with the calls that have one of these four:
    opening: int = 0
    head: int = 0
    tools: int = 0
    sender: int = 0


class Index(Struct):
    bundles: list[Bundle] = field(default_factory=list)
    ties: Marks = field(default_factory=list)
    """Bundles that share one of these marks belong together."""
    sizes: Marks = field(default_factory=list)
    """The same, but only of use where one file retells another."""
    joins: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of bundles, of which one continues the other."""
    gives: Marks = field(default_factory=list)
    needs: Marks = field(default_factory=list)
    """A bundle continues the latest one that gives what it needs."""
    pieces: list[tuple[int, int, int]] = field(default_factory=list)
    """Each piece of a head's sketch, that head, and its calls that continue no other here."""

    def tables(self) -> dict[str, Table]:
        """Its lists as columns, for DuckDB."""
        times, *others = zip(*self.bundles, strict=True)
        columns = np.array(times, np.float64), *np.array(others, np.int64)
        marks = "ties", "sizes", "gives", "needs"
        return {
            "bundles": dict(zip(Bundle._fields, columns, strict=True)),
            "joins": _table(self.joins, "other", "bundle"),
            "pieces": _table(self.pieces, "mark", "head", "calls"),
            **{name: _table(getattr(self, name), "mark", "bundle") for name in marks},
        }


def _table(rows: Sequence[tuple[int, ...]], *names: str) -> Table:
    columns = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, len(names)).T.copy()
    return dict(zip(names, columns, strict=True))


def index_of(
    found: Found, finish: Finish, weights: Sequence[int], fact_weight: int, may_have_copies: bool
) -> tuple[Index, "array[int]"]:
    """Also gives the bundle of each call, and then of each fact."""
    calls, ties, indexer = found.calls, ties_of(found, finish), _Indexer(may_have_copies)
    index, bundle_of = indexer.index, array("I", [0]) * len(calls)
    for positions in _bundled(calls, ties.tasks):
        number, own = len(index.bundles), [calls[at] for at in positions]
        indexer.add(own, ties.tasks[positions[0]], sum([weights[at] for at in positions]))
        for at in positions:
            bundle_of[at] = number
    indexer.link_turns()

    named = dict.fromkeys((name, bundle_of[at]) for at, name in ties.of_calls)
    of_facts: dict[tuple[str, ...], int] = {}
    for names in ties.of_facts:
        bundle_of.append(of_facts.setdefault(names, len(index.bundles) + len(of_facts)))
        named |= {(name, bundle_of[-1]): None for name in names}
    if of_facts:
        index.bundles += [Bundle(0, 0, fact_weight // len(of_facts))] * len(of_facts)
    format = finish and finish.__module__
    index.ties += [(mark(format, name), number) for name, number in named]
    return index, bundle_of


def _has_body(call: Call) -> bool:
    return call.prompt is not None and call.prompt.faithful


def _bundled(calls: Sequence[Call], tasks: Sequence[str | None]) -> Iterable[list[int]]:
    bundles: dict[Hashable, list[int]] = defaultdict(list)
    for at, (call, task) in enumerate(zip(calls, tasks, strict=True)):
        if call.prompt and call.prompt.faithful:
            bundles[at].append(at)
        else:
            bundles[task or _pool(call), _period(call, task)].append(at)
    return bundles.values()


def _pool(call: Call) -> Hashable:
    scope = "" if ROUTED in call.labels else call.route.scope
    return call.model, scope, call.clues.prefix_hash, *call.labels.items()


def _period(call: Call, task: str | None) -> float:
    if call.time is None:
        return call.line // UNTIMED_LINES
    return call.time // (SESSION_SECONDS if task else POOL_SECONDS)


class _Indexer:
    def __init__(self, may_have_copies: bool) -> None:
        self.index, self._may_have_copies = Index(), may_have_copies
        self._bodies: list[tuple[float, int, int, list[Turn], Blocks]] = []

    def add(self, calls: Sequence[Call], task: str | None, weight: int) -> None:
        index, first, number = self.index, calls[0], len(self.index.bundles)
        time = min([call.time for call in calls if call.time is not None], default=0)
        owner = tuple(map(first.labels.get, OWNER_LABELS))
        if first.prompt and first.prompt.faithful:
            head, message = start_of(first.prompt)
            cache = _common_mark(first.model, first.route.provider, first.route.scope)
            head_mark = hash((cache, *[each.key for each in head]))
            series = mark(task) if task else 0
            tools = hash((cache, *[each.key for each in head if each.role == "tools"]))
            starts = hash((head_mark, message)), head_mark, tools, _common_mark(cache, owner)
            index.bundles.append(Bundle(time, 1, weight, 0, series, 0, *starts))
            self._add_body(first.prompt, time, number, head)
        else:
            series = mark(task or _pool(first))
            # A coding agent's settings are chosen for all its models and projects together.
            agent = first.route.agent
            kind = (
                _common_mark(agent, owner)
                if agent
                else _common_mark(first.model, owner, first.labels.get("project"))
            )
            period = mark(series, _period(first, task))
            index.bundles.append(Bundle(time, len(calls), weight, kind, series, period))
        self._tie(calls, number)

    def _tie(self, calls: Sequence[Call], number: int) -> None:
        index, first = self.index, calls[0]
        if first.route.recording:
            index.ties.append((mark(first.route.recording), number))
        if first.route.agent or (first.parent is not None and not first.clues.hashed_prompt):
            # The log's own links lead from one task of a session to another.
            index.ties.append((mark("linked", first.session or first.file), number))
        made = [call.id for call in calls if call.clues.stored_hours is not None]
        index.ties += [(mark("stored", cache_id(json.dumps(id))), number) for id in made]
        if first.route.agent and self._may_have_copies:
            sizes = {(call.usage.input, call.usage.read) for call in calls if call.usage}
            index.sizes += [(hash(size), number) for size in sizes]
        # Calls with a body have no period to keep a row and its repetition together.
        if self._may_have_copies or _has_body(first):
            index.ties += [(each, number) for call in calls for each in _ids(call)]

    def _add_body(self, prompt: Prompt, time: float, number: int, head: Blocks) -> None:
        for reply in filter(None, (prompt.follows, prompt.reply)):
            self.index.ties.append((mark("reply", reply), number))
        for setting in prompt.settings:
            if setting.name == "cached_content":
                self.index.ties.append((mark("stored", cache_id(setting.value)), number))
        self._bodies.append((time, len(prompt.parts), number, last_turns(prompt), head))

    def link_turns(self) -> None:
        """Most calls find the one before them in their own chunk, and need no more marks."""
        index, latest, continued = self.index, dict[int, int](), set[int]()
        heads: Counter[tuple[Blocks, int]] = Counter()
        self._bodies.sort(key=lambda body: body[:3])
        for _, _, number, turns, head in self._bodies:
            before = latest.get(turns[1].exact) if turns[1:] else None
            if before is not None:
                index.joins.append((before, number))
                continued.add(before)
            else:
                index.needs += [
                    (m, number) for turn in turns[1:] for m in (turn.exact, *turn.rough())
                ]
                heads[head, index.bundles[number].head] += 1
            if turns:
                latest[turns[0].exact] = number
        for (head, head_mark), calls in heads.items():
            index.pieces += [(piece, head_mark, calls) for piece in sketch(head)]
        for _, _, number, turns, _ in self._bodies:
            for turn in turns[:1]:
                rough = () if number in continued else turn.rough()
                index.gives += [(each, number) for each in (turn.exact, *rough)]


def _ids(call: Call) -> list[int]:
    """What a copy of the call in another file has too. A mock gives many calls one id."""
    usage = call.usage
    size = usage.uncached + usage.read + usage.write if usage else 0
    response, request = call.response_id, call.request_id
    if response and request:
        return [mark_of_id(response, size), mark_of_id(request, size)]
    if id := response or request:
        return [mark_of_id(id, size)]
    return [mark_of_id(f"{call.time or call.line} {call.id}", size)]
