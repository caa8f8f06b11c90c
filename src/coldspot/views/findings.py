"""Add up the chosen calls' shares of each fault into a finding."""

from collections import Counter
from collections.abc import Sequence
from math import fsum
from typing import Protocol

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from coldspot.causes import CAUSES
from coldspot.causes.case import Fault, Share
from coldspot.engine import Verdicts
from coldspot.link.heads import same_app
from coldspot.link.steps import Step
from coldspot.model.report import Example, Finding
from coldspot.views.activity import is_active
from coldspot.views.sources import Sources
from coldspot.views.view import View, app_name, moment


class Part(Struct, eq=False):
    """What the chosen calls hold of one fault."""

    id: str
    fault: Fault
    positions: Sequence[int]
    """Of their shares, among the fault's."""
    misses: list[Share]
    priced: list[Share]

    @property
    def saving(self) -> float:
        return max(0.0, fsum(share.saving for share in self.priced))


class Stored(Protocol):
    """A finding of any version's report."""

    @property
    def id(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def place(self) -> str | None: ...
    @property
    def app_key(self) -> str | None: ...


def is_same_fault(stored: Stored, finding: Finding) -> bool:
    """A report that names no app speaks of every app. One with no places has them in its ids."""
    if stored.place:
        is_same = (stored.cause, stored.place) == (finding.cause, finding.place)
    else:
        is_same = stored.id.split("-")[:2] == finding.id.split("-")[:2]
    return is_same and (not stored.app_key or same_app(stored.app_key, finding.app_key))


def finding_ids(faults: Sequence[Fault]) -> dict[Fault, str]:
    """An id names the app only where several apps have the fault."""
    shown = [fault for fault in faults if any(share.missed for share in fault.shares)]
    apps = Counter((fault.cause, fault.place) for fault in shown)
    keys = Counter((fault.cause, fault.place, fault.app.key) for fault in shown)
    ids = {}
    for fault in shown:
        ids[fault] = f"{fault.cause}-{_hash(fault.place)}"
        if apps[fault.cause, fault.place] > 1:
            is_unique = keys[fault.cause, fault.place, fault.app.key] == 1
            ids[fault] += f"-{_hash(fault.app.key if is_unique else fault.app.plain_name)[:6]}"
    return ids


def _hash(text: str) -> str:
    return xxh3_64_hexdigest(text.encode("utf-8", "surrogatepass"))[:8]


def parts(verdicts: Verdicts, chosen: Sequence[Step]) -> list[Part]:
    """Of the faults that made at least one chosen call miss."""
    inside = None if len(chosen) == len(verdicts.steps) else set(chosen)
    found = []
    for fault, name in finding_ids(verdicts.faults).items():
        positions: Sequence[int] = range(len(fault.shares))
        if inside is not None:
            positions = [at for at in positions if fault.shares[at].step in inside]
        shares = [fault.shares[at] for at in positions]
        if misses := [share for share in shares if share.missed]:
            priced = [share for share in shares if share.step.rates]
            found.append(Part(name, fault, positions, misses, priced))
    return found


def findings(found: list[Part], bill: float, per_month: float | None, view: View) -> list[Finding]:
    """Largest first. Together they save no more than `bill`."""
    claimed = fsum(part.saving for part in found)
    scale = bill / claimed if claimed > bill else 1.0
    ids = {part.fault: part.id for part in found}
    sources = Sources(is_in_program=view.is_in_program)
    results = [_finding(part, scale * part.saving, per_month, ids, view, sources) for part in found]
    return sorted(results, key=_rank)


def _rank(finding: Finding) -> tuple[bool, float, int, str]:
    stake = max(finding.cost_usd or 0, finding.saving_usd)
    return not finding.active, -stake, -finding.calls, finding.id


def _finding(
    part: Part,
    saving: float,
    per_month: float | None,
    ids: dict[Fault, str],
    view: View,
    sources: Sources,
) -> Finding:
    fault = part.fault
    missed = list(dict.fromkeys(share.step for share in part.misses))
    timed = {step.call.time: step for step in reversed(missed) if step.call.time is not None}
    first = timed[min(timed)] if timed else missed[0]
    change = fault.locate(first) if fault.locate else None
    quoted = change if view.quote else None
    active = is_active(fault)
    monthly = saving * per_month * active if per_month and part.priced else None
    origins = Counter(step.call.origin for step in missed if step.call.origin)
    return Finding(
        id=part.id,
        cause=fault.cause,
        title=fault.title_at(first),
        path=fault.path(first),
        calls=len(missed),
        cost_usd=max(0.0, fsum(share.cost for share in part.priced)) if part.priced else None,
        saving_usd=saving,
        monthly_usd=monthly,
        evidence=fault.evidence,
        estimated=fault.estimated,
        quality_risk=fault.risk or CAUSES[fault.cause].risk,
        fix=fault.advice_at(first),
        fix_with=sorted(ids[other] for other in fault.fix_with if other in ids),
        first_seen=moment(min(timed, default=None)),
        last_seen=moment(max(timed, default=None)),
        example=(
            Example(first.call.source, quoted.was or None, quoted.now or None)
            if quoted
            else Example(first.call.source)
        ),
        detail=_working(part) | fault.detail,
        app=app_name(fault.app, view),
        app_key=fault.app.key,
        place=fault.place,
        active=active,
        origin=max(origins, key=origins.__getitem__, default=None),
        text_origin=sources.text_origin(first.call, change),
    )


def _working(part: Part) -> dict[str, float | int | str]:
    shares, figures = part.fault.shares, dict[str, float | int | str]()
    for name, terms in part.fault.working.items():
        if not name.endswith("_usd"):
            figures[name] = round(fsum(terms[at] for at in part.positions))
        elif part.priced:
            figures[name] = fsum(terms[at] for at in part.positions if shares[at].step.rates)
    if not part.priced and (tokens := sum(share.tokens for share in part.misses)):
        figures["lost_tokens"] = tokens
    return figures
