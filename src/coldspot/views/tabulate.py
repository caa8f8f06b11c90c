"""One batch's verdicts as tables. It runs on a worker, and is all that reads the engine's results.

`tables.py` says what each column means.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf, nan
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from coldspot.causes import CAUSES
from coldspot.engine import Verdicts
from coldspot.engine.verdicts import PricedFault, Shares
from coldspot.fixes.recipes import recipe
from coldspot.link.growth import listed
from coldspot.link.steps import App, Step
from coldspot.link.table import Steps, StepTable
from coldspot.model.calls import Call, Usage
from coldspot.model.columns import Counts, Distinct, Flags, Groups, Numbering
from coldspot.model.report import Evidence, Risk
from coldspot.model.table import CallTable, Usages
from coldspot.providers import Rates
from coldspot.remedies.bill import Bill, Prices
from coldspot.scale.database import Table, as_utf8, texts
from coldspot.views.checked import idle_seconds, is_compared
from coldspot.views.diff import RequestChange, fault_changes
from coldspot.views.explain import explain, is_break
from coldspot.views.occurrence import Occurrence, bare, occurrence
from coldspot.views.passes import COUNTS, call_cost, passes
from coldspot.views.roster import Sighting
from coldspot.views.view import DAY, EVERYTHING, View, is_app, label

Exempting = Callable[[PricedFault, Step], Sequence[int]]
"""The positions of the exemptions that cover a fault in a call."""


class Question(NamedTuple):
    """What a command will ask of the tables."""

    view: View = EVERYTHING
    explains: bool = False
    """It shows single calls."""
    exempting: Exempting | None = None
    """Set by `check`, which also needs each fault's first break."""
    repairs: bool = False
    """Set by `fix`, which needs the requests as they were sent, and judges each batch again."""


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
    steps, apps = verdicts.steps.table, {app: number for number, app in enumerate(verdicts.apps)}
    is_own, filters = ~steps.is_neighbour, _filter_columns(steps.call, question.view)
    is_chosen = is_own & (filters["passed"] > len(question.view.conditions))

    batch = BatchTables(
        tables=defaultdict(list),
        apps=list(map(Sighting.of, apps)),
        faults=[(apps[fault.app], fault.cause, fault.place) for fault in verdicts.faults],
        lines=[],
        wordings={},
        first_breaks={},
        unpriced_examples={},
        label_names=set(),
        borrowed=set(np.intersect1d(steps.conversation[is_own], steps.number[~is_own]).tolist()),
    )
    calls = {
        "app": steps.app.column(apps.__getitem__, np.int32),
        "cold_usd": verdicts.expected,
        **filters,
        **_order_columns(steps),
        **_evidence_columns(steps),
        **_replay_columns(verdicts),
        **_bill_columns(batch, verdicts),
        "labelled": _add_labels(batch, steps),
    }
    batch.tables["calls"].append({name: column[is_own] for name, column in calls.items()})
    is_unpriced = (calls["has_passes"] | ~calls["is_priced"]) & is_chosen
    _add_unpriced(batch, verdicts.steps.at(is_unpriced), verdicts)

    numbers = {(fault.app, fault.key): number for number, fault in enumerate(verdicts.faults)}
    for number, fault in enumerate(verdicts.faults):
        shares = fault.shares.where(is_own[fault.shares.positions])
        _add_shares(batch, number, shares, steps.number[shares.positions])
        if question.explains:
            batch.tables["shares"][-1] |= _break_columns(fault, shares, verdicts.steps)
        _add_breaks(batch, number, fault, question, is_chosen)
        if wording := _wording(fault, numbers, question, is_chosen):
            batch.wordings[number] = wording
    if question.explains:
        _add_explained(batch, verdicts, verdicts.steps.at(is_chosen))
    return batch


def _column(kind: Any, values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(values, kind)


def _each(kind: Any, path: str, records: Iterable[object]) -> NDArray[Any]:
    return _column(kind, map(attrgetter(path), records))


def _filter_columns(calls: CallTable, view: View) -> Table:
    time, is_left = calls.time, np.ones(len(calls), np.bool_)
    if view.has_period:
        since, until = -inf if view.since is None else view.since, view.until
        is_left = (since <= time) & (time < (inf if until is None else until))
    columns: dict[str, NDArray[Any]] = {"time": time, "passed": is_left.astype(np.int32)}
    for name, value in view.conditions:
        values = _texts(label(name, calls))
        columns["refused"] = np.where(is_left, values, columns.get("refused", values))
        is_left = is_left & (values == as_utf8(value))
        columns["passed"] = columns["passed"] + is_left
    if view.by:
        columns["by_label"] = _texts(label(view.by, calls))
    for name in filter(is_app, view.where):
        columns["app_label"] = _texts(label(name, calls))
    return columns


def _texts(column: Distinct[str | None]) -> NDArray[np.object_]:
    return texts(list(column.values))[column.numbers]


def _order_columns(steps: StepTable) -> Table:
    return {
        "number": steps.number,
        "conversation": steps.conversation,
        "turn": Groups(steps.conversation).ranks.astype(np.int32) + 1,
        # A call without a time stays behind the one before it.
        "clock": np.fmax.accumulate(steps.time),
    }


def _evidence_columns(steps: StepTable) -> Table:
    calls, clues, has_body = steps.call, steps.call.clues, steps.body.is_set
    # A link that is guessed from counts alone may be lost with the hits, and hide their loss.
    is_no_guess = has_body | calls.task_or_session.is_set | calls.parent.is_set
    return {
        "requests": clues.column(lambda each: each.requests if each.bucket else 1, float),
        "is_bucket": clues.column(attrgetter("bucket"), bool),
        "is_summed": clues.column(attrgetter("summed"), bool),
        "has_fees": clues.column(attrgetter("has_fees"), bool),
        "is_stored": clues.column(lambda each: each.stored_hours is not None, bool),
        "is_hashed": clues.column(lambda each: bool(each.prefix_hash), bool),
        "is_own_code": calls.route.column(lambda each: not each.agent, bool),
        "minimum": steps.by_sender("rules.minimum").astype(np.int32),
        "lifetime": steps.by_sender("rules.short.seconds").astype(np.float32),
        "provider": steps.sender.column(attrgetter("rules.provider"), object),
        "origin": _texts(calls.origin.map(lambda origin: origin or None)),
        "has_body": has_body,
        "idle": idle_seconds(steps),
        "is_compared": is_compared(steps),
        "follows": steps.follows,
        "readable": np.minimum(steps.size, steps.size[steps.previous])
        * (steps.follows & is_no_guess),
        **_time_columns(steps),
    }


def _time_columns(steps: StepTable) -> Table:
    """A first byte at 0 seconds only stands in for one that the log does not have."""
    calls = steps.call
    first_token = calls.first_token.column(lambda seconds: seconds or 0, float)
    first_byte = calls.first_byte.column(lambda seconds: seconds or 0, float)
    wait = np.where(first_token != 0, first_token, first_byte)
    return {
        "wait": np.where((wait > 0) & (wait < DAY), wait, nan),
        "waits_for_output": (first_token == 0) & ~calls.clues.column(attrgetter("streamed"), bool),
        "reads_spare_the_limit": steps.by_sender("rules.reads_spare_the_limit"),
    }


def _replay_columns(verdicts: Verdicts) -> Table:
    agrees, is_shortened = np.full(len(verdicts.steps), nan), np.zeros(len(verdicts.steps), bool)
    agrees[[step.position for step in verdicts.agrees]] = list(verdicts.agrees.values())
    is_shortened[[step.position for step in verdicts.log.as_sent.shortened]] = True
    return {"agrees": agrees, "is_shortened": is_shortened}


def _bill_columns(batch: BatchTables, verdicts: Verdicts) -> Table:
    steps, usages, rates = verdicts.steps.table, verdicts.log.usages, verdicts.log.prices
    cache_known = usages.cache_known | ~usages.is_set
    terms, lines = Groups(steps.call.model, rates, cache_known), Numbering[BillLine]()
    own = steps.call.model.tolist(terms.firsts), rates.tolist(terms.firsts)
    numbers = lines.numbers(map(BillLine, *own, cache_known[terms.firsts].tolist()))

    nominal = steps.sender.map(attrgetter("nominal"))
    alike = Groups(rates, nominal)
    pairs = zip(rates.tolist(alike.firsts), nominal.tolist(alike.firsts), strict=True)
    prices = Prices.of(Distinct([own or usual for own, usual in pairs], alike.numbers))
    paid = prices.costs(Bill.of(usages))
    spent = paid + usages.output * prices.output
    columns = {
        **_token_columns(usages),
        "line": np.array(numbers, np.int32)[terms.numbers],
        "has_usage": usages.is_set,
        "is_estimated": usages.is_set & ~steps.usage.is_set,
        "cache_known": cache_known,
        "has_passes": steps.call.clues.column(lambda each: bool(each.other_models), bool),
        "is_priced": rates.is_set,
        "cost_usd": np.where(rates.is_set, spent, nan),
        "paid": paid,
        "spent": spent,
        "input_price": prices.input,
        "read_price": prices.read,
    }
    _add_passes(batch, verdicts, columns, lines)
    batch.lines = list(lines)
    return columns


def _add_passes(
    batch: BatchTables, verdicts: Verdicts, calls: Table, lines: Numbering[BillLine]
) -> None:
    """A call of which parts are billed as other models has a row for each, and its cost mended."""
    numbers, own_lines, parts = [], [], []
    for step in verdicts.steps.at(calls["has_passes"] & ~verdicts.steps.table.is_neighbour):
        usage, usd = verdicts.usage(step) or Usage(), call_cost(step, verdicts)
        calls["cost_usd"][step.position] = nan if usd is None else usd
        for model, rates, part in passes(
            step.call, usage, verdicts.rates(step), verdicts.log.catalog
        ):
            calls["is_priced"][step.position] &= rates is not None
            numbers.append(step.number)
            own_lines.append(BillLine(model, rates, usage.cache_known))
            parts.append(part)
    if parts:
        keys = {"number": np.array(numbers), "line": np.array(lines.numbers(own_lines), np.int32)}
        batch.tables["passes"].append(keys | _token_columns(Usages.of(parts)))


def _token_columns(usages: Usages) -> dict[str, NDArray[Any]]:
    return {name: getattr(usages, name) for name in COUNTS}


def _add_labels(batch: BatchTables, steps: StepTable) -> Counts:
    """Calls share their labels, so each set is listed once, under the number of its first call."""
    sets = Groups(steps.call.labels.kinds(listed), steps.is_neighbour)
    firsts = sets.firsts[~steps.is_neighbour[sets.firsts]]
    labelled = zip(steps.number[firsts].tolist(), steps.call.labels.tolist(firsts), strict=True)
    if rows := [(number, *pair) for number, labels in labelled for pair in labels.items()]:
        numbers, names, values = map(list, zip(*rows, strict=True))
        batch.label_names = set(names)
        batch.tables["labels"].append(
            {"labelled": _column(np.int64, numbers), "name": texts(names), "value": texts(values)}
        )
    return steps.number[sets.firsts][sets.numbers]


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


def _break_columns(fault: PricedFault, shares: Shares, steps: Steps) -> Table:
    own = iter(steps.at(shares.positions[shares.missed]))
    missed = [next(own) if has_missed else None for has_missed in shares.missed.tolist()]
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
    missed = fault.missed.at(is_chosen[fault.missed.positions])
    if not missed:
        return None
    kept = missed
    if exempting := question.exempting:
        kept = missed.at(np.array([not exempting(fault, step) for step in missed]))
    shown = kept or missed
    first = shown[int(np.isnan(shown.table.time[shown.positions]).argmin())]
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
