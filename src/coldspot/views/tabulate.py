"""One batch's verdicts as tables. It runs on a worker, and is all that reads the engine's results.

`tables.py` says what each column means.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from math import inf, nan
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from coldspot.causes import CAUSES
from coldspot.engine import Verdicts
from coldspot.engine.verdicts import PricedFault, Shares
from coldspot.fixes.recipes import recipe
from coldspot.link.columns import Distinct, Flags
from coldspot.link.steps import App, Sender, Step
from coldspot.model.calls import Call, Clues, Usage
from coldspot.model.report import Evidence, Risk
from coldspot.providers import Rates
from coldspot.scale.database import Table, as_utf8, texts
from coldspot.views.checked import idle_seconds, is_compared
from coldspot.views.diff import RequestChange, fault_changes
from coldspot.views.explain import explain, is_break
from coldspot.views.occurrence import Occurrence, bare, occurrence
from coldspot.views.passes import call_cost, passes
from coldspot.views.roster import Sighting
from coldspot.views.view import DAY, EVERYTHING, View, is_app, label

Exempting = Callable[[PricedFault, Step], Sequence[int]]
"""The positions of the exemptions that cover a fault in a call."""

_NO_USAGE = Usage()


class Question(NamedTuple):
    """What a command will ask of the tables."""

    view: View = EVERYTHING
    explains: bool = False
    """It shows single calls."""
    exempting: Exempting | None = None
    """Set by `check`, which also needs each fault's first break."""
    repairs: bool = False
    """Set by `fix`, which needs the requests as they were sent, and judges each batch again."""
    plans: bool = False
    """Set by `plan`, which judges each batch again."""


class BillLine(NamedTuple):
    """The terms on which tokens are added up before they are priced."""

    model: str
    rates: Rates | None
    cache_known: bool


class FaultWording(Struct):
    """All that a finding says beside its sums."""

    first: Occurrence
    counted: int
    """The missed calls that the counts in the advice cover, which are one batch's. 0: no counts."""
    recipe: str | None
    evidence: Evidence
    risk: Risk
    estimated: bool
    detail: Mapping[str, float | int | str]
    fix_with: list[int]
    rewritten: list[RequestChange]
    """What the fix does to that call."""
    is_quotable: bool


class BatchTables(Struct):
    """The columns `app`, `fault` and `line` hold positions in the lists of this batch."""

    tables: dict[str, list[dict[str, NDArray[Any]]]]
    apps: list[Sighting]
    faults: list[tuple[int, str, str]]
    """Each one's app, cause and place."""
    lines: list[BillLine]
    wordings: dict[int, FaultWording]
    """Of each fault that made a chosen call miss."""
    first_breaks: dict[tuple[int, str], Occurrence]
    """By fault and recording."""
    unpriced_examples: dict[str, list[Call]]
    """By model: the latest call on each set of terms."""
    label_names: set[str]
    borrowed: set[int]
    """The conversations that a neighbour began."""


def tabulate(question: Question, verdicts: Verdicts) -> BatchTables:
    """The tables of the batch's own calls. Its neighbours are in none."""
    is_own = np.array([not step.is_neighbour for step in verdicts.steps], bool)
    steps = list(compress(verdicts.steps, is_own.tolist()))
    apps = {app: number for number, app in enumerate(verdicts.apps)}
    filters = _filter_columns([step.call for step in steps], question.view)
    is_chosen = is_own.copy()
    is_chosen[is_own] = filters["passed"] > len(question.view.conditions)
    chosen = list(compress(verdicts.steps, is_chosen.tolist()))
    order, as_sent = _order_columns(verdicts.steps), verdicts.log.as_sent

    batch = BatchTables(
        tables=defaultdict(list),
        apps=list(map(Sighting.of, apps)),
        faults=[(apps[fault.app], fault.cause, fault.place) for fault in verdicts.faults],
        lines=[],
        wordings={},
        first_breaks={},
        unpriced_examples={},
        label_names=set(),
        borrowed=set(
            np.intersect1d(order["conversation"][is_own], order["number"][~is_own]).tolist()
        ),
    )
    calls = {
        "app": _column(np.int32, [apps[step.app] for step in steps]),
        "cold_usd": verdicts.expected[is_own],
        "agrees": np.array([verdicts.agrees.get(step, nan) for step in steps], float),
        "is_shortened": np.array([step in as_sent.shortened for step in steps], bool),
        **filters,
        **{name: column[is_own] for name, column in order.items()},
        **_evidence_columns(steps),
        **_bill_columns(batch, steps, verdicts),
        **_label_columns(batch, steps),
    }
    batch.tables["calls"].append(calls)
    is_unpriced = (calls["has_passes"] | ~calls["is_priced"]) & is_chosen[is_own]
    _add_unpriced(batch, list(compress(steps, is_unpriced.tolist())), verdicts)

    numbers = {(fault.app, fault.key): number for number, fault in enumerate(verdicts.faults)}
    for number, fault in enumerate(verdicts.faults):
        shares = fault.shares.where(is_own[fault.shares.positions])
        _add_shares(batch, number, shares, order["number"][shares.positions])
        if question.explains:
            batch.tables["shares"][-1] |= _break_columns(fault, shares, verdicts.steps)
        _add_breaks(batch, number, fault, question, is_chosen)
        if wording := _wording(fault, numbers, question, is_chosen):
            batch.wordings[number] = wording
    if question.explains:
        _add_explained(batch, verdicts, chosen)
    return batch


def _column(kind: Any, values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(values, kind)


def _each(kind: Any, path: str, records: Iterable[object]) -> NDArray[Any]:
    return _column(kind, map(attrgetter(path), records))


def _nullable(values: list[Any]) -> NDArray[np.float64]:
    return np.array(values, np.float64)


def _filter_columns(calls: Sequence[Call], view: View) -> Table:
    time = _nullable([call.time for call in calls])
    is_left = np.ones(len(calls), np.bool_)
    if view.has_period:
        since, until = -inf if view.since is None else view.since, view.until
        is_left = (since <= time) & (time < (inf if until is None else until))
    columns: dict[str, NDArray[Any]] = {"time": time, "passed": is_left.astype(np.int32)}
    for name, value in view.conditions:
        values = texts(list(map(label(name), calls)))
        columns["refused"] = np.where(is_left, values, columns.get("refused", values))
        is_left = is_left & (values == as_utf8(value))
        columns["passed"] = columns["passed"] + is_left
    if view.by:
        columns["by_label"] = texts(list(map(label(view.by), calls)))
    for name in filter(is_app, view.where):
        columns["app_label"] = texts(list(map(label(name), calls)))
    return columns


def _order_columns(steps: Sequence[Step]) -> Table:
    """`steps` include the neighbours, which are turns of a conversation too."""
    conversation = np.array([step.conversation for step in steps], np.int64)
    in_turn = np.argsort(conversation, kind="stable")
    grouped, turn = conversation[in_turn], np.empty(len(steps), np.int32)
    turn[in_turn] = np.arange(1, len(steps) + 1) - np.searchsorted(grouped, grouped)
    return {
        "number": np.array([step.number for step in steps], np.int64),
        "conversation": conversation,
        "turn": turn,
        # A call without a time stays behind the one before it.
        "clock": np.fmax.accumulate(_nullable([step.time for step in steps])),
    }


def _evidence_columns(steps: Sequence[Step]) -> Table:
    senders = Distinct([step.sender for step in steps])
    clues = Distinct([step.call.clues for step in steps])
    origins = Distinct([step.call.origin for step in steps])
    return {
        "requests": clues.column(lambda each: each.requests if each.bucket else 1, float),
        "is_bucket": clues.column(attrgetter("bucket"), bool),
        "is_summed": clues.column(attrgetter("summed"), bool),
        "has_fees": clues.column(attrgetter("has_fees"), bool),
        "is_stored": clues.column(lambda each: each.stored_hours is not None, bool),
        "is_hashed": clues.column(lambda each: bool(each.prefix_hash), bool),
        "is_own_code": senders.column(lambda each: not each.route.agent, bool),
        "minimum": senders.column(attrgetter("rules.minimum"), np.int32),
        "lifetime": senders.column(attrgetter("rules.short.seconds"), np.float32),
        "provider": senders.column(attrgetter("rules.provider"), object),
        "origin": texts([each or None for each in origins.values])[origins.numbers],
        "has_body": np.array([step.body is not None for step in steps], bool),
        "idle": np.array(list(map(idle_seconds, steps)), float),
        "is_compared": np.array(list(map(is_compared, steps)), bool),
        "follows": np.array([step.previous is not None for step in steps], bool),
        "readable": np.array(list(map(_readable, steps)), np.int64),
        **_time_columns(steps, senders, clues),
    }


def _time_columns(
    steps: Sequence[Step], senders: Distinct[Sender], clues: Distinct[Clues]
) -> Table:
    """A first byte at 0 seconds only stands in for one that the log does not have."""
    first_token = np.array([step.call.first_token or 0 for step in steps], float)
    first_byte = np.array([step.call.first_byte or 0 for step in steps], float)
    wait = np.where(first_token != 0, first_token, first_byte)
    return {
        "wait": np.where((wait > 0) & (wait < DAY), wait, nan),
        "waits_for_output": (first_token == 0) & ~clues.column(attrgetter("streamed"), bool),
        "reads_spare_the_limit": senders.column(attrgetter("rules.reads_spare_the_limit"), bool),
    }


def _readable(step: Step) -> int:
    """The tokens that it could have read of the call before it, where that link is no guess.

    A link that is guessed from counts alone may be lost with the hits, and hide their loss.
    """
    call, previous = step.call, step.previous
    if previous and (call.session or step.body or call.task or call.parent):
        return step.size if step.size < previous.size else previous.size
    return 0


def _bill_columns(batch: BatchTables, steps: Sequence[Step], verdicts: Verdicts) -> Table:
    usages = [step.usage or verdicts.usage(step) or _NO_USAGE for step in steps]
    all_rates = [step.rates or verdicts.rates(step) for step in steps]
    tokens, cache_known = _token_columns(usages), np.array([u.cache_known for u in usages], bool)
    models = Distinct([step.call.model for step in steps])
    terms = (Distinct(all_rates).numbers * len(models.values) + models.numbers) * 2 + cache_known
    _, firsts, of_terms = np.unique(terms, return_index=True, return_inverse=True)
    lines: dict[tuple[str, Rates | None, bool], int] = {}
    keys = [(steps[at].call.model, all_rates[at], usages[at].cache_known) for at in firsts]
    line = np.array([lines.setdefault(key, len(lines)) for key in keys], np.int32)[of_terms]

    _, firsts = np.unique(line, return_index=True)
    prices = [all_rates[at] or steps[at].sender.nominal for at in firsts.tolist()]
    input, read, write, write_long, output = np.array(list(map(astuple, prices))).T[:, line]
    paid = (
        tokens["uncached"] * input
        + tokens["read"] * read
        + (tokens["write"] - tokens["write_long"]) * write
        + tokens["write_long"] * write_long
    )
    has_rates = _column(np.bool_, [rates is not None for _, rates, _ in lines])[line]
    spent = paid + tokens["output"] * output
    cost, is_priced = np.where(has_rates, spent, nan), has_rates.copy()

    has_passes = _column(np.bool_, [bool(step.call.clues.other_models) for step in steps])
    rows = []
    for at in np.flatnonzero(has_passes).tolist():
        step = steps[at]
        cost[at] = nan if (usd := call_cost(step, verdicts)) is None else usd
        for model, rates, part in passes(
            step.call, usages[at], all_rates[at], verdicts.log.catalog
        ):
            is_priced[at] &= rates is not None
            own = lines.setdefault((model, rates, usages[at].cache_known), len(lines))
            rows.append((step.number, own, part))
    if rows:
        numbers, of_lines, parts = zip(*rows, strict=True)
        columns = {"number": _column(np.int64, numbers), "line": _column(np.int32, of_lines)}
        batch.tables["passes"].append(columns | _token_columns(parts))

    batch.lines = [BillLine(*each) for each in lines]
    has_usage = _column(np.bool_, [usage is not _NO_USAGE for usage in usages])
    return {
        **tokens,
        "line": line,
        "has_usage": has_usage,
        "is_estimated": has_usage & _column(np.bool_, [s.usage is None for s in steps]),
        "cache_known": cache_known,
        "has_passes": has_passes,
        "is_priced": is_priced,
        "cost_usd": cost,
        "paid": paid,
        "spent": spent,
        "input_price": input,
        "read_price": read,
    }


def _token_columns(usages: Sequence[Usage]) -> dict[str, NDArray[np.int64]]:
    return {
        "uncached": np.array([usage.uncached for usage in usages], np.int64),
        "read": np.array([usage.read for usage in usages], np.int64),
        "write": np.array([usage.write for usage in usages], np.int64),
        "write_long": np.array([usage.write_long for usage in usages], np.int64),
        "output": np.array([usage.output for usage in usages], np.int64),
    }


def _label_columns(batch: BatchTables, steps: Sequence[Step]) -> Table:
    """Calls share their labels, so each set is listed once, under the number of its first call."""
    sets = Distinct([step.call.labels for step in steps]).numbers
    firsts = [steps[at] for at in np.unique(sets, return_index=True)[1].tolist()]
    rows = [(step.number, *pair) for step in firsts for pair in step.call.labels.items()]
    if rows:
        numbers, names, values = map(list, zip(*rows, strict=True))
        batch.label_names = set(names)
        batch.tables["labels"].append(
            {"labelled": _column(np.int64, numbers), "name": texts(names), "value": texts(values)}
        )
    return {"labelled": _each(np.int64, "number", firsts)[sets]}


def _add_unpriced(batch: BatchTables, steps: Sequence[Step], verdicts: Verdicts) -> None:
    """Which models have no price, in the calls that may have such a one."""
    catalog, numbers, models = verdicts.log.catalog, [], []
    latest: dict[str, dict[object, Call]] = defaultdict(dict)
    for step in steps:
        call = step.call
        if usage := verdicts.usage(step):
            parts = passes(call, usage, verdicts.rates(step), catalog)
            unpriced = [model for model, rates, _ in parts if rates is None]
            for model in map(as_utf8, catalog.unpriced_media(call) or unpriced):
                numbers.append(step.number)
                models.append(model)
                latest[model][call.route, call.clues.stored_hours] = call
    batch.tables["unpriced"].append({"number": _column(np.int64, numbers), "model": texts(models)})
    batch.unpriced_examples = {m: list(map(bare, own.values())) for m, own in latest.items()}


def _add_shares(batch: BatchTables, fault: int, shares: Shares, numbers: NDArray[Any]) -> None:
    def dollars(column: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(shares.priced, column, nan)

    keys = {"fault": np.full(len(numbers), fault), "number": numbers}
    batch.tables["shares"].append(
        {
            **keys,
            "cost_usd": dollars(shares.cost),
            "saving_usd": dollars(shares.saving),
            "lost": shares.cost,
            "saved": shares.saving,
            "tokens": shares.tokens,
            "saving_tokens": shares.saving_tokens,
            "missed": shares.missed,
        }
    )
    for name, terms in shares.figures.items():
        values = dollars(terms) if name.endswith("_usd") else terms
        names = np.full(len(numbers), name, np.object_)
        batch.tables["figures"].append({**keys, "name": names, "value": values})


def _break_columns(fault: PricedFault, shares: Shares, steps: Sequence[Step]) -> Table:
    rows = zip(shares.positions.tolist(), shares.missed.tolist(), strict=True)
    missed = [steps[position] if has_missed else None for position, has_missed in rows]
    return {
        "is_break": _column(np.bool_, [bool(s and is_break(fault.cause, s)) for s in missed]),
        "path": texts([fault.path(step) if step else None for step in missed]),
    }


def _add_breaks(
    batch: BatchTables, number: int, fault: PricedFault, question: Question, is_chosen: Flags
) -> None:
    steps = [step for step in fault.breaks if not step.is_neighbour]
    batch.tables["breaks"].append(
        {
            "fault": np.full(len(steps), number),
            "number": _each(np.int64, "number", steps),
            "recording": texts([step.call.route.recording for step in steps]),
        }
    )
    if not question.exempting:
        return
    chosen = (step for step in (*steps, *fault.missed) if is_chosen[step.position])
    exempt = {step: question.exempting(fault, step) for step in chosen}
    rows = [(at, step.number) for step, positions in exempt.items() for at in positions]
    exemptions, numbers = np.array(rows, np.int64).reshape(-1, 2).T.copy()
    batch.tables["exempt"].append(
        {"fault": np.full(len(rows), number), "number": numbers, "exemption": exemptions}
    )
    for step in steps:
        key = number, as_utf8(step.call.route.recording)
        if step in exempt and not exempt[step] and key not in batch.first_breaks:
            batch.first_breaks[key] = occurrence(fault, step, (_earliness(step),))


def _wording(
    fault: PricedFault,
    numbers: Mapping[tuple[App, tuple[str, str]], int],
    question: Question,
    is_chosen: Flags,
) -> FaultWording | None:
    """At the first chosen miss. Where the fix pays in only some batches, one of those words it."""
    shares = fault.shares.where(is_chosen[fault.shares.positions])
    missed = list(compress(fault.missed, is_chosen[fault.shares.positions[fault.shares.missed]]))
    if not missed:
        return None
    kept = [s for s in missed if not question.exempting(fault, s)] if question.exempting else missed
    first = next((step for step in kept or missed if step.time is not None), (kept or missed)[0])
    pays = shares.saving.sum() > 0
    others = (numbers.get((fault.app, key)) for key in fault.fix_with)
    return FaultWording(
        first=occurrence(fault, first, (not kept, not pays, _earliness(first))),
        counted=len(missed) if fault.grounds else 0,
        recipe=recipe(fault.fixes, fault.beside, first.body.layout) if first.body else None,
        evidence=fault.evidence,
        risk=fault.risk or CAUSES[fault.cause].risk,
        estimated=fault.estimated,
        detail=dict(fault.detail),
        fix_with=[other for other in others if other is not None],
        rewritten=fault_changes(first, fault.fixes, fault.beside),
        is_quotable=bool(first.call.prompt and first.call.prompt.quotable),
    )


def _earliness(step: Step) -> float:
    return inf if step.call.time is None else step.call.time


def _add_explained(batch: BatchTables, verdicts: Verdicts, chosen: Sequence[Step]) -> None:
    batch.tables["explained"].append(
        {
            "number": _each(np.int64, "number", chosen),
            "session": texts([step.call.session for step in chosen]),
            "call": texts(list(map(_as_json, explain(verdicts, chosen)))),
        }
    )


def _as_json(call: Struct) -> str:
    try:
        return msgspec.json.encode(call).decode()
    except UnicodeEncodeError:  # a lone surrogate
        text = json.dumps(msgspec.to_builtins(call), ensure_ascii=False)
        return text.encode(errors="replace").decode()
