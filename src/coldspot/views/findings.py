"""Word the sums of each fault as a finding."""

from collections import Counter
from collections.abc import Collection
from typing import Protocol

from xxhash import xxh3_64_hexdigest

from coldspot.link.heads import same_app
from coldspot.model.report import Example, Finding
from coldspot.views.activity import is_active
from coldspot.views.diff import diff_lines
from coldspot.views.faults import FaultKey, Faults, Tally
from coldspot.views.sources import Sources
from coldspot.views.view import View, app_name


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


def finding_ids(shown: Collection[FaultKey]) -> dict[FaultKey, str]:
    """Of all faults that made a call miss. An id names the app only where several apps have it."""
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


def findings(faults: Faults, per_month: float | None, view: View) -> dict[FaultKey, Finding]:
    """Of the faults that made a chosen call miss, largest first."""
    tallies = {key: tally for key, tally in faults.tallies.items() if tally.calls}
    ids = {key: id for key, id in finding_ids(faults.streaks).items() if key in tallies}
    sources = Sources(is_in_program=view.is_in_program)
    found = {}
    for key, tally in tallies.items():
        wording, seen, saving = tally.wording.first, tally.seen.window, _saving(tally)
        quoted = wording.change if view.quote else None
        active = not seen.days or is_active(faults.streaks[key], faults.lengths.get(key.app, {}))
        found[key] = Finding(
            id=ids[key],
            cause=key.cause,
            title=wording.title,
            path=wording.path,
            calls=tally.calls,
            cost_usd=max(0.0, tally.dollars.cost) if tally.dollars else None,
            saving_usd=saving,
            saving_tokens=round(tally.saving_tokens),
            monthly_usd=saving * per_month * active if per_month and tally.dollars else None,
            evidence=wording.evidence,
            estimated=tally.estimated,
            quality_risk=wording.risk,
            fix=_advice(tally),
            fix_with=sorted(ids[other] for other in tally.fix_with if other in ids),
            first_seen=seen.start,
            last_seen=seen.end,
            example=(
                Example(wording.call.source, quoted.was or None, quoted.now or None)
                if quoted
                else Example(wording.call.source)
            ),
            detail=_working(tally) | wording.detail,
            app=app_name(key.app, view),
            app_key=key.app.key,
            place=key.place,
            active=active,
            origin=max(tally.origins, key=tally.origins.__getitem__, default=None),
            recipe=wording.recipe,
            text_origin=sources.text_origin(wording.call, wording.change),
            diff=diff_lines(wording.rewritten, content=view.quote and wording.is_quotable),
        )
    return dict(sorted(found.items(), key=lambda item: _rank(item[1])))


def _advice(tally: Tally) -> str:
    wording = tally.wording.first
    if 0 < wording.counted < tally.calls:
        part = f"the part of the log that has {wording.counted:,} of its {tally.calls:,} calls"
        return f"{wording.advice} These counts are from {part}."
    return wording.advice


def _saving(tally: Tally) -> float:
    """A filter may keep the calls that pay for a fix, and none of those that gain by it."""
    return max(0.0, tally.dollars.saving) if tally.dollars else 0.0


def _rank(finding: Finding) -> tuple[bool, float, int, int, str]:
    stake = max(finding.cost_usd or 0, finding.saving_usd)
    return not finding.active, -stake, -finding.saving_tokens, -finding.calls, finding.id


def _working(tally: Tally) -> dict[str, float | int | str]:
    figures: dict[str, float | int | str] = {
        name: figure if name.endswith("_usd") else round(figure)
        for name, figure in tally.working.items()
    }
    if not tally.dollars and tally.tokens:
        figures["lost_tokens"] = tally.tokens
    return figures
