"""The columns of the table `calls`, with the rows of the small tables that it refers to."""

import json
from collections import defaultdict
from collections.abc import Sequence
from math import inf, nan
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from coldspot.engine import Verdicts
from coldspot.link.growth import listed
from coldspot.link.steps import Step
from coldspot.link.table import StepTable
from coldspot.model.calls import Call, Usage
from coldspot.model.columns import Counts, Distinct, Flags, Groups, Numbering
from coldspot.model.table import CallTable, Usages
from coldspot.remedies.bill import Bill, Prices
from coldspot.scale.database import Table, as_utf8, texts
from coldspot.views.batch import BatchTables, BillLine
from coldspot.views.checked import idle_seconds, is_compared
from coldspot.views.explain import explain
from coldspot.views.occurrence import bare
from coldspot.views.passes import COUNTS, call_cost, passes
from coldspot.views.view import DAY, View, is_app, label


def call_columns(
    batch: BatchTables, verdicts: Verdicts, view: View
) -> tuple[dict[str, NDArray[Any]], Flags]:
    """With a row for each neighbour too. Also gives the calls that the view asks for."""
    steps, apps = verdicts.steps.table, {app: number for number, app in enumerate(verdicts.apps)}
    calls = {
        "app": steps.app.column(apps.__getitem__, np.int32),
        "cold_usd": verdicts.expected,
        **_filter_columns(steps.call, view),
        **_order_columns(steps),
        **_evidence_columns(steps),
        **_replay_columns(verdicts),
        **_bill_columns(batch, verdicts),
        "labelled": _add_labels(batch, steps),
    }
    is_chosen = ~steps.is_neighbour & (calls["passed"] > len(view.conditions))
    is_unpriced = (calls["has_passes"] | ~calls["is_priced"]) & is_chosen
    _add_unpriced(batch, verdicts.steps.at(is_unpriced), verdicts)
    return calls, is_chosen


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
            {"labelled": np.array(numbers, np.int64), "name": texts(names), "value": texts(values)}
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
    batch.tables["unpriced"].append({"number": np.array(numbers, np.int64), "model": texts(models)})
    batch.unpriced_examples = {m: list(map(bare, own.values())) for m, own in latest.items()}


def explained_columns(verdicts: Verdicts, is_chosen: Flags) -> dict[str, NDArray[Any]]:
    calls = np.full(len(is_chosen), None)
    calls[is_chosen] = list(map(_as_json, explain(verdicts, verdicts.steps.at(is_chosen))))
    return {"session": _texts(verdicts.steps.table.call.session), "call": calls}


def _as_json(call: Struct) -> str:
    try:
        return msgspec.json.encode(call).decode()
    except UnicodeEncodeError:  # a lone surrogate
        text = json.dumps(msgspec.to_builtins(call), ensure_ascii=False)
        return text.encode(errors="replace").decode()
