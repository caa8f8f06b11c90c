"""Describe a chunk's records in a few numbers, from which the cut is found.

A bundle is a call with a body, or the calls without one that a session made in an hour, or those
with no session that one sender made in a minute. The cut moves bundles, never single records.
`threads.py` says what each table and column means.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coldspot.causes.shared.explicit_caches import cache_id
from coldspot.link.counts import owner_labels
from coldspot.link.growth import ROUTED
from coldspot.logs.ties import Ties
from coldspot.model.calls import Call
from coldspot.model.columns import Counts, Distinct, Flags, Groups, Rows
from coldspot.model.table import CallTable, or_none
from coldspot.scale.database import Table, table_of
from coldspot.scale.marks import mark, mark_of_id, mixed
from coldspot.scale.turns import index_bodies

SESSION_SECONDS, POOL_SECONDS = 3_600, 60
UNTIMED_LINES = 64
"""Stand in for either period, where calls have no time."""

Index = list[tuple[str, Table]]
"""Rows for the tables with these names."""


def index_of(
    calls: CallTable, ties: Ties, weights: Counts, fact_weight: int, may_have_copies: bool
) -> tuple[Index, Rows]:
    """Also gives the bundle of each call, and then of each fact. Like facts are one bundle."""
    has_body = calls.has_body
    tasks = Distinct.each(ties.tasks) if ties.tasks else calls.task_or_session
    series, period = _series(calls, tasks, has_body)
    groups = Groups(period, has_body.cumsum() * has_body)
    of_facts = Distinct.each(ties.of_facts).kinds() + len(groups)
    bundle_of = np.concatenate([groups.numbers, of_facts])
    count = bundle_of.max() + 1

    def of_bundles(column: NDArray[Any]) -> NDArray[Any]:
        return np.pad(column[groups.firsts], (0, count - len(groups)))

    time = np.full(count, np.nan)
    np.fmin.at(time, groups.numbers, calls.time)
    all_weights = np.concatenate([weights, np.full(len(of_facts), fact_weight)])
    kinds = calls.by(_kind, calls.model, calls.route, calls.labels)
    bundles = {
        "bundle": np.arange(count),
        "time": np.nan_to_num(time),
        "calls": np.bincount(groups.numbers, minlength=count),
        "weight": np.bincount(bundle_of, all_weights).astype(np.int64),
        "kind": of_bundles(_marks(kinds) * ~has_body),
        "series": of_bundles(series),
        "period": of_bundles(period),
    }

    # Calls with a body have no period to keep a row and its repetition together.
    copied = np.flatnonzero(has_body | may_have_copies)
    named = {(name, groups.numbers.item(at)) for at, name in ties.of_calls}
    for names, bundle in zip(ties.of_facts, of_facts.tolist(), strict=True):
        named.update((name, bundle) for name in names)
    tied = [*_by_the_log(calls, groups), *_ids(calls, copied, bundle_of)]
    tied += [(mark_of_id(name), bundle) for name, bundle in named]
    index: Index = [("bundles", bundles), ("ties", table_of(tied, "mark", "bundle"))]
    if may_have_copies:
        index.append(("sizes", _sizes(calls, bundle_of)))
    if len(bodies := np.flatnonzero(has_body)):
        index += index_bodies(calls[bodies], bundle_of[bodies])
    return index, bundle_of


def _series(
    calls: CallTable, tasks: Distinct[str | None], has_body: Flags
) -> tuple[Counts, Counts]:
    """The marks of each call's series, and of its period in that."""
    has_task = tasks.is_set
    series = tasks.column(lambda task: mark_of_id(task) if task else 0, np.int64)
    if (is_pooled := ~(has_task | has_body)).any():
        pools = calls.by(_pool, calls.model, calls.route, calls.clues, calls.labels)
        series = np.where(is_pooled, _marks(pools), series)
    by_time = calls.time // np.where(has_task, SESSION_SECONDS, POOL_SECONDS)
    period = np.where(np.isnan(by_time), calls.line // UNTIMED_LINES, by_time).astype(np.int64)
    return series, mixed(series, period) * ~has_body


def _marks(marks: Distinct[int]) -> Counts:
    return marks.column(int, np.int64)


def _pool(call: Call) -> int:
    scope = "" if ROUTED in call.labels else call.route.scope
    return mark(call.model, scope, call.clues.prefix_hash, *call.labels.items())


def _kind(call: Call) -> int:
    """A coding agent's settings are chosen for all its models and projects together."""
    agent, owner = call.route.agent, owner_labels(call.labels)
    return mark(agent, owner) if agent else mark(call.model, owner, call.labels.get("project"))


def _by_the_log(calls: CallTable, bundles: Groups) -> Iterator[tuple[int, int]]:
    """The marks of a recording, of a session that the log links, and of an explicit cache."""
    has_parent = calls.parent.column(lambda parent: parent is not None, bool)
    is_traced = calls.clues.column(lambda clues: clues.hashed_prompt is not None, bool)
    # The log's own links lead from one task of a session to another.
    is_linked = calls.route.column(lambda route: bool(route.agent), bool) | (
        has_parent & ~is_traced
    )
    is_recorded = calls.route.column(lambda route: bool(route.recording), bool)
    rows = bundles.firsts[(is_linked | is_recorded)[bundles.firsts]]
    for row, call in zip(rows.tolist(), calls.tolist(rows), strict=True):
        if is_recorded[row]:
            yield mark(call.route.recording), bundles.numbers.item(row)
        if is_linked[row]:
            yield mark("linked", call.session or call.file), bundles.numbers.item(row)
    is_stored = calls.clues.column(lambda clues: clues.stored_hours is not None, bool)
    for row in np.flatnonzero(is_stored).tolist():
        yield mark("stored", cache_id(json.dumps(calls.id.at(row)))), bundles.numbers.item(row)


def _sizes(calls: CallTable, bundle_of: Rows) -> Table:
    usage = calls.usage
    rows = np.flatnonzero(calls.route.column(lambda route: bool(route.agent), bool) & usage.is_set)
    return {"mark": mixed(usage.input, usage.read)[rows], "bundle": bundle_of[rows]}


def _ids(calls: CallTable, rows: Rows, bundle_of: Rows) -> Iterator[tuple[int, int]]:
    """What a copy of each call in another file has too. A mock gives many calls one id."""
    ids = zip(calls.response_id.tolist(rows), calls.request_id.tolist(rows), strict=True)
    numbers = rows.tolist(), bundle_of[rows].tolist(), calls.usage.input[rows].tolist()
    for own, time, row, bundle, size in zip(ids, or_none(calls.time[rows]), *numbers, strict=True):
        for id in own if any(own) else [f"{time or calls.line[row]} {calls.id.at(row)}"]:
            if id:
                yield mark_of_id(id, size), bundle
