"""Add up the chosen calls' shares of each fault, and word them as a finding."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from coldspot.causes import CAUSES
from coldspot.link.heads import same_app
from coldspot.model.report import Example, Finding
from coldspot.views.activity import stopped_faults
from coldspot.views.batch import FaultWording
from coldspot.views.diff import diff_lines
from coldspot.views.sources import Sources
from coldspot.views.tables import FaultKey, Tables
from coldspot.views.view import app_name, moment
from coldspot.views.waits import SavedTime

_SUMS = """
select fault, count_if(missed) as calls,
    fsum(shares.cost_usd), fsum(saving_usd), fsum(tokens), fsum(saving_tokens),
    min(time) filter (missed), max(time) filter (missed), min(turn) filter (missed)
from shares join chosen using (number) group by fault having calls > 0 order by fault
"""
_ORIGINS = """
select fault, arg_max(origin, (calls, -first)) from (
    select fault, origin, count(*) as calls, min(rank) as first
    from shares join chosen using (number) where missed and origin is not null group by all
) group by fault
"""
_FIGURES = """
select fault, name, fsum(value) as total from figures semi join chosen using (number)
group by fault, name having total is not null order by min(figures.rowid)
"""


class FaultSums(NamedTuple):
    """A row of _SUMS. The dollars are None where no call is priced."""

    calls: int
    cost: float | None
    saving: float | None
    tokens: float
    saving_tokens: float
    first_seen: float | None
    last_seen: float | None
    earliest_turn: int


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


def findings(tables: Tables, times: Mapping[int, SavedTime]) -> dict[int, Finding]:
    """Of the faults that made a chosen call miss, in their order. They lack a monthly figure."""
    if not tables.wordings:
        return {}
    all_sums = {fault: FaultSums(*row) for fault, *row in tables.db.rows(_SUMS)}
    view, figures, stopped = tables.view, _figures(tables), stopped_faults(tables.db)
    origins = dict(tables.db.rows(_ORIGINS))
    ids = {fault: tables.finding_ids[fault] for fault in all_sums}
    id_of = {tables.faults[fault]: id for fault, id in ids.items()}
    sources = Sources(is_in_program=view.is_in_program)
    found = {}
    for fault, sums in all_sums.items():
        key, wording = tables.faults[fault], tables.wordings[fault]
        first, is_priced = wording.first, sums.cost is not None
        # A filter may keep the calls that pay for a fix, and none of those that gain by it.
        saving = max(0.0, sums.saving or 0.0)
        needed = (FaultKey(key.app, *other) for other in wording.fix_with)
        quoted = first.change if view.quote else None
        lost = round(sums.tokens)
        lost_tokens = {"lost_tokens": lost} if lost and not is_priced else {}
        found[fault] = Finding(
            id=ids[fault],
            cause=key.cause,
            title=first.title,
            path=first.path,
            calls=sums.calls,
            cost_usd=None if sums.cost is None else max(0.0, sums.cost),
            saving_usd=saving,
            saving_tokens=round(sums.saving_tokens),
            saving_seconds=times[fault].total if fault in times else None,
            sooner_seconds=times[fault].typical if fault in times else None,
            monthly_usd=None,
            evidence=wording.evidence,
            estimated=wording.estimated,
            quality_risk=wording.risk,
            fix=_advice(wording, sums.calls),
            fix_with=sorted(id_of[other] for other in needed if other in id_of),
            first_seen=moment(sums.first_seen),
            last_seen=moment(sums.last_seen),
            earliest_turn=sums.earliest_turn,
            example=(
                Example(first.call.source, quoted.was or None, quoted.now or None)
                if quoted
                else Example(first.call.source)
            ),
            detail={**figures[fault], **lost_tokens, **wording.detail},
            app=app_name(key.app, view),
            app_key=key.app.key,
            place=key.place,
            active=sums.first_seen is None or fault not in stopped,
            origin=origins.get(fault),
            recipe=wording.recipe,
            text_origin=sources.text_origin(first.call, first.change),
            diff=diff_lines(wording.rewritten, content=view.quote and wording.is_quotable),
        )
    ranked = sorted(found.items(), key=lambda item: item[1].standing)
    return {fault: replace(each, action=_action(each)) for fault, each in ranked}


def _figures(tables: Tables) -> dict[int, dict[str, float]]:
    figures: dict[int, dict[str, float]] = defaultdict(dict)
    for fault, name, total in tables.db.rows(_FIGURES):
        figures[fault][name] = total if name.endswith("_usd") else round(total)
    return figures


def _advice(wording: FaultWording, calls: int) -> str:
    if 0 < wording.counted < calls:
        part = f"the part of the log that has {wording.counted:,} of its {calls:,} calls"
        return f"{wording.first.advice} These counts are from {part}."
    return wording.first.advice


def _action(finding: Finding) -> str | None:
    cause = CAUSES[finding.cause]
    own = (words for figure, words in cause.action_with.items() if finding.detail.get(figure))
    return next(own, cause.action) if finding.saves else None
