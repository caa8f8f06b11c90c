"""The marks by which a call with a body finds the one before it, and those that share its start."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from coldspot.causes.shared.explicit_caches import cache_id
from coldspot.link.counts import owner_labels
from coldspot.model.calls import Blocks, Call, Prompt, Setting
from coldspot.model.columns import Rows
from coldspot.model.table import CallTable
from coldspot.scale.database import Table, table_of
from coldspot.scale.marks import Turn, last_turns, mark, mark_of_id, sketch, start_of


class Arrival(NamedTuple):
    """A call with a body. They sort in the order in which they were sent."""

    time: float
    parts: int
    bundle: int
    turns: list[Turn]
    head: Blocks
    head_mark: int


def index_bodies(calls: CallTable, bundles: Rows) -> list[tuple[str, Table]]:
    """Rows for the tables of `threads.py`, by their names. Each call is a bundle."""
    rows = np.arange(len(calls))
    arrivals, starts, ties = [], [], []
    senders = calls.by(_sender, calls.model, calls.route, calls.labels).tolist(rows)
    own = calls.prompt.tolist(rows), senders, np.nan_to_num(calls.time).tolist(), bundles.tolist()
    marks_of = cache(_head_marks)
    for prompt, (shared, sender), time, bundle in zip(*own, strict=True):
        assert prompt
        head, message = start_of(prompt)
        head_mark, tools = marks_of(shared, prompt.settings, head)
        starts.append((bundle, hash((head_mark, message)), head_mark, tools, sender))
        arrivals.append(
            Arrival(time, len(prompt.parts), bundle, last_turns(prompt), head, head_mark)
        )
        ties += [(each, bundle) for each in _kept_by_the_provider(prompt)]
    return [
        ("starts", table_of(starts, "bundle", "opening", "head", "tools", "sender")),
        ("ties", table_of(ties, "mark", "bundle")),
        *_linked(sorted(arrivals)),
    ]


def _sender(call: Call) -> tuple[int, int]:
    """The marks of its cache, and of its owner's calls to that."""
    shared = mark(call.model, call.route.provider, call.route.scope)
    return shared, mark(shared, owner_labels(call.labels))


def _head_marks(shared: int, settings: tuple[Setting, ...], head: Blocks) -> tuple[int, int]:
    """Of the whole head, and of its tools. Other settings may have an entry of their own."""
    shared = mark(shared, *settings)
    tools = [each.key for each in head if each.role == "tools"]
    return hash((shared, *[each.key for each in head])), hash((shared, *tools))


def _kept_by_the_provider(prompt: Prompt) -> list[int]:
    """The marks of the replies and the explicit cache that it names."""
    marks = [mark_of_id(reply) for reply in (prompt.follows, prompt.reply) if reply]
    stored = (each.value for each in prompt.settings if each.name == "cached_content")
    return [*marks, *[mark("stored", cache_id(name)) for name in stored]]


def _linked(arrivals: list[Arrival]) -> list[tuple[str, Table]]:
    """Most calls find the one before them in their own chunk, and need no more marks."""
    latest: dict[int, int] = {}
    joins: list[tuple[int, int]] = []
    needs: list[tuple[int, int]] = []
    heads: Counter[tuple[Blocks, int]] = Counter()
    for _, _, bundle, turns, head, head_mark in arrivals:
        if turns[1:] and (before := latest.get(turns[1].exact)) is not None:
            joins.append((before, bundle))
        else:
            needs += [(each, bundle) for turn in turns[1:] for each in (turn.exact, *turn.rough())]
            heads[head, head_mark] += 1
        if turns:
            latest[turns[0].exact] = bundle

    continued, gives = {before for before, _ in joins}, []
    for _, _, bundle, turns, _, _ in arrivals:
        for turn in turns[:1]:
            rough = () if bundle in continued else turn.rough()
            gives += [(each, bundle) for each in (turn.exact, *rough)]
    pieces = [(piece, own, calls) for (head, own), calls in heads.items() for piece in sketch(head)]
    return [
        ("joins", table_of(joins, "other", "bundle")),
        ("needs", table_of(needs, "mark", "bundle")),
        ("gives", table_of(gives, "mark", "bundle")),
        ("pieces", table_of(pieces, "mark", "head", "calls")),
    ]
