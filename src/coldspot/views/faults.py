"""Add up the chosen calls' shares of each fault in one shard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import fsum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coldspot.causes import CAUSES
from coldspot.engine.verdicts import PricedFault, Shares
from coldspot.fixes.recipes import recipe
from coldspot.link.steps import App, Step
from coldspot.model.calls import Call
from coldspot.model.report import Break, Evidence, Risk
from coldspot.views.activity import Conversations, Lengths, Streak
from coldspot.views.diff import RequestChange, fault_changes
from coldspot.views.shard import Shard
from coldspot.views.sums import Least, Span
from coldspot.views.view import Key, Label


class FaultKey(NamedTuple):
    """Names a fault in every shard."""

    app: App
    cause: str
    place: str

    @classmethod
    def of(cls, fault: PricedFault) -> "FaultKey":
        return cls(fault.app, fault.cause, fault.place)


class Part(Struct, eq=False):
    """What the chosen calls hold of one fault."""

    fault: PricedFault
    shares: Shares
    missed: Sequence[Step]


def parts(shard: Shard, chosen: Sequence[Step]) -> list[Part]:
    steps, found = shard.verdicts.steps, []
    is_chosen = np.full(len(steps), len(chosen) == len(steps))
    if len(chosen) < len(steps):
        is_chosen[[step.position for step in chosen]] = True
    for fault in shard.verdicts.faults:
        shares = fault.shares.where(is_chosen[fault.shares.positions])
        if len(shares.positions):
            missed = list(map(steps.__getitem__, shares.positions[shares.missed].tolist()))
            found.append(Part(fault, shares, missed))
    return found


class Wording(Struct):
    """A fault as one of its calls shows it."""

    title: str
    path: str | None
    advice: str
    counted: int
    """The missed calls that the counts in the advice cover, which are one shard's. 0: no counts."""
    recipe: str | None
    evidence: Evidence
    risk: Risk
    detail: dict[str, float | int | str]
    call: Call
    """Without its prompt."""
    change: Break | None
    rewritten: list[RequestChange]
    """What the fix does to that call."""
    is_quotable: bool


class Dollars(Struct):
    cost: float
    saving: float


class Tally(Struct):
    """The sums of one fault."""

    calls: int
    """Those that missed. With none, the fault only changes what the chosen calls would pay."""
    dollars: Dollars | None
    """None where no call is priced."""
    by_group: dict[Key, Dollars]
    tokens: int
    saving_tokens: float
    tokens_by_group: dict[Key, float]
    working: dict[str, float]
    seen: Span
    origins: Counter[str]
    estimated: bool
    fix_with: set[FaultKey]
    wording: Least[Wording]


class Faults(Struct):
    tallies: dict[FaultKey, Tally]
    streaks: dict[FaultKey, dict[int, Streak]]
    """Of each fault that made any call miss, chosen or not, by the number of the shard."""
    lengths: dict[App, dict[int, Lengths]]

    @classmethod
    def of(cls, shard: Shard, chosen: Sequence[Step], group_of: Label | None) -> "Faults":
        tallies = {
            FaultKey.of(each.fault): _tally(shard, each, group_of) for each in parts(shard, chosen)
        }
        faults = cls(tallies, {}, {})
        for app, verdict in shard.verdicts.apps.items():
            conversations = Conversations(shard.owned(app.steps))
            for fault in verdict.faults:
                if fault.missed:
                    streak = conversations.streak(set(fault.missed))
                    faults.streaks[FaultKey.of(fault)] = {shard.number: streak}
            if not shard.is_whole_log:
                faults.lengths[app] = {shard.number: conversations.lengths()}
        return faults


def _tally(shard: Shard, part: Part, group_of: Label | None) -> Tally:
    fault, shares, missed = part.fault, part.shares, part.missed
    groups: dict[Key, Dollars] = defaultdict(lambda: Dollars(0.0, 0.0))
    tokens: dict[Key, float] = defaultdict(float)
    if group_of:
        rows = zip(*(column.tolist() for column in shares[:-1]), strict=True)
        for position, cost, _, saving, saving_tokens, _, is_priced in rows:
            key = group_of(shard.verdicts.steps[position])
            tokens[key] += saving_tokens
            if is_priced:
                groups[key].cost += cost
                groups[key].saving += saving
    cost, saving = shares.dollars(shares.cost), shares.dollars(shares.saving)
    return Tally(
        calls=len(missed),
        dollars=None if cost is None or saving is None else Dollars(cost, saving),
        by_group=dict(groups),
        tokens=round(shares.tokens.sum()),
        saving_tokens=float(shares.saving_tokens.sum()),
        tokens_by_group=dict(tokens),
        working=_working(part),
        seen=Span.of(step.call.time for step in missed),
        origins=Counter(step.call.origin for step in missed if step.call.origin),
        estimated=fault.estimated,
        fix_with={FaultKey(fault.app, *key) for key in fault.fix_with},
        wording=_wording(part, missed, pays=bool(saving and saving > 0)),
    )


def _wording(part: Part, missed: Sequence[Step], pays: bool) -> Least[Wording]:
    """At the first miss. Where the fix pays in only some shards, one of those words it."""
    if not missed:
        return Least({})
    timed = {step.call.time: step for step in reversed(missed) if step.call.time is not None}
    first = timed[min(timed)] if timed else missed[0]
    fault, body = part.fault, first.body
    wording = Wording(
        title=fault.title_at(first),
        path=fault.path(first),
        advice=fault.advice_at(first),
        counted=len(missed) if fault.grounds else 0,
        recipe=recipe(fault.fixes, fault.beside, body.layout) if body else None,
        evidence=fault.evidence,
        risk=fault.risk or CAUSES[fault.cause].risk,
        detail=dict(fault.detail),
        call=replace(first.call, prompt=None, request=None),
        change=fault.locate(first) if fault.locate else None,
        rewritten=fault_changes(first, fault.fixes, fault.beside),
        is_quotable=bool(first.call.prompt and first.call.prompt.quotable),
    )
    return Least({(not pays, not timed, min(timed, default=0), first.number): wording})


def _working(part: Part) -> dict[str, float]:
    shares = part.shares
    figures = {
        name: shares.dollars(terms) if name.endswith("_usd") else fsum(terms)
        for name, terms in shares.figures.items()
    }
    return {name: figure for name, figure in figures.items() if figure is not None}
