"""Add up the chosen calls' shares of each fault in one shard."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import fsum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from coldspot.causes import CAUSES
from coldspot.causes.case import Case, Fault, Share
from coldspot.engine.trial import fixes_of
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
    def of(cls, fault: Fault) -> "FaultKey":
        return cls(fault.app, fault.cause, fault.place)


class Part(Struct, eq=False):
    """What the chosen calls hold of one fault."""

    fault: Fault
    case: Case
    positions: Sequence[int]
    """Of their shares, among the fault's."""
    misses: list[Share]
    priced: list[Share]


def parts(shard: Shard, chosen: Sequence[Step]) -> list[Part]:
    inside, found = shard.among(chosen), []
    faults = ((case, fault) for case in shard.verdicts.cases for fault in case.faults.values())
    for case, fault in faults:
        positions: Sequence[int] = range(len(fault.shares))
        if inside is not None:
            positions = [at for at in positions if fault.shares[at].step in inside]
        if shares := [fault.shares[at] for at in positions]:
            misses = [share for share in shares if share.missed]
            priced = [share for share in shares if share.step.rates]
            found.append(Part(fault, case, positions, misses, priced))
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

    @classmethod
    def of(cls, shares: Sequence[Share]) -> "Dollars":
        return cls(fsum(share.cost for share in shares), fsum(share.saving for share in shares))


class Tally(Struct):
    """The sums of one fault."""

    calls: int
    """Those that missed. With none, the fault only changes what the chosen calls would pay."""
    dollars: Dollars | None
    """None where no call is priced."""
    by_group: dict[Key, Dollars]
    tokens: int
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
        tallies = {FaultKey.of(each.fault): _tally(each, group_of) for each in parts(shard, chosen)}
        faults = cls(tallies, {}, {})
        for case in shard.verdicts.cases:
            conversations = Conversations(shard.owned(case.app.steps))
            for fault in case.faults.values():
                if missed := shard.owned([share.step for share in fault.shares if share.missed]):
                    streak = conversations.streak(set(missed))
                    faults.streaks[FaultKey.of(fault)] = {shard.number: streak}
            if not shard.is_whole_log:
                faults.lengths[case.app] = {shard.number: conversations.lengths()}
        return faults


def _tally(part: Part, group_of: Label | None) -> Tally:
    missed = list(dict.fromkeys(share.step for share in part.misses))
    groups = defaultdict(list)
    if group_of:
        for share in part.priced:
            groups[group_of(share.step)].append(share)
    dollars = Dollars.of(part.priced) if part.priced else None
    return Tally(
        calls=len(missed),
        dollars=dollars,
        by_group={key: Dollars.of(shares) for key, shares in groups.items()},
        tokens=sum(share.tokens for share in part.misses),
        working=_working(part),
        seen=Span.of(step.call.time for step in missed),
        origins=Counter(step.call.origin for step in missed if step.call.origin),
        estimated=part.fault.estimated,
        fix_with=set(map(FaultKey.of, part.fault.fix_with)),
        wording=_wording(part, missed, pays=bool(dollars and dollars.saving > 0)),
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
        recipe=recipe(fault.fixes, fixes_of(part.case.taken), body.layout) if body else None,
        evidence=fault.evidence,
        risk=fault.risk or CAUSES[fault.cause].risk,
        detail=fault.detail,
        call=replace(first.call, prompt=None, request=None),
        change=fault.locate(first) if fault.locate else None,
        rewritten=fault_changes(first, fault.fixes, fixes_of(part.case.taken)),
        is_quotable=bool(first.call.prompt and first.call.prompt.quotable),
    )
    return Least({(not pays, not timed, min(timed, default=0), first.number): wording})


def _working(part: Part) -> dict[str, float]:
    shares, figures = part.fault.shares, dict(part.fault.totals)
    for name, terms in part.fault.working.items():
        if not name.endswith("_usd"):
            figures[name] = fsum(terms[at] for at in part.positions)
        elif part.priced:
            figures[name] = fsum(terms[at] for at in part.positions if shares[at].step.rates)
    return figures
