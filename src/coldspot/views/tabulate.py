"""One batch's verdicts as tables. It runs on a worker, and is what reads the engine's results.

`tables.py` says what each column means.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coldspot.causes import CAUSES
from coldspot.engine import Verdicts
from coldspot.engine.verdicts import PricedFault, Shares
from coldspot.fixes.recipes import recipe
from coldspot.link.steps import Step
from coldspot.link.table import Steps
from coldspot.model.columns import Flags
from coldspot.scale.database import Table, as_utf8, texts
from coldspot.views.batch import BatchTables, FaultWording
from coldspot.views.call_columns import call_columns, explained_columns
from coldspot.views.diff import fault_changes
from coldspot.views.explain import is_break
from coldspot.views.occurrence import occurrence
from coldspot.views.roster import Sighting
from coldspot.views.view import EVERYTHING, View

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


def tabulate(question: Question, verdicts: Verdicts) -> BatchTables:
    """The tables of the batch's own calls. Its neighbours are in none."""
    steps, apps = verdicts.steps.table, {app: number for number, app in enumerate(verdicts.apps)}
    is_own = ~steps.is_neighbour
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
    calls, is_chosen = call_columns(batch, verdicts, question.view)
    if question.explains:
        calls |= explained_columns(verdicts, is_chosen) | _dearest_columns(verdicts)
    batch.tables["calls"].append({name: column[is_own] for name, column in calls.items()})

    for number, fault in enumerate(verdicts.faults):
        shares = fault.shares.where(is_own[fault.shares.positions])
        _add_shares(batch, number, shares, steps.number[shares.positions])
        if question.explains:
            batch.tables["shares"][-1] |= _break_columns(fault, shares, verdicts.steps)
        _add_breaks(batch, number, fault, question, is_chosen)
        if wording := _wording(fault, question, is_chosen):
            batch.wordings[number] = wording
    return batch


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
        "is_break": np.array([bool(s and is_break(fault.cause, s)) for s in missed], bool),
        "path": texts([fault.path(step) if step else None for step in missed]),
    }


def _dearest_columns(verdicts: Verdicts) -> dict[str, NDArray[Any]]:
    """Of each call's dearest break. One that has none has the fault -1."""
    count = len(verdicts.steps)
    faults, paths, most = np.full(count, -1), np.full(count, None), np.full(count, -inf)
    for number, fault in enumerate(verdicts.faults):
        shares = fault.shares.where(fault.shares.missed)
        worths = np.maximum(shares.cost, shares.saving).tolist()
        for step, worth in zip(fault.missed, worths, strict=True):
            if is_break(fault.cause, step) and worth > most[at := step.position]:
                faults[at], paths[at], most[at] = number, fault.path(step), worth
    return {"dearest": faults, "dearest_path": texts(paths.tolist())}


def _add_breaks(
    batch: BatchTables, number: int, fault: PricedFault, question: Question, is_chosen: Flags
) -> None:
    steps = [step for step in fault.breaks if not step.is_neighbour]
    batch.tables["breaks"].append(
        {
            "fault": np.full(len(steps), number),
            "number": np.array([step.number for step in steps], np.int64),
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


def _wording(fault: PricedFault, question: Question, is_chosen: Flags) -> FaultWording | None:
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
    return FaultWording(
        first=occurrence(fault, first, (not kept, not pays, _earliness(first))),
        counted=len(missed) if fault.grounds else 0,
        recipe=recipe(fault.fixes, fault.beside, first.body.layout) if first.body else None,
        evidence=fault.evidence,
        risk=fault.risk or CAUSES[fault.cause].risk,
        estimated=fault.estimated,
        detail=dict(fault.detail),
        fix_with=fault.fix_with,
        rewritten=fault_changes(first, fault.fixes, fault.beside),
        is_quotable=bool(first.call.prompt and first.call.prompt.quotable),
    )


def _earliness(step: Step) -> float:
    return inf if step.call.time is None else step.call.time
