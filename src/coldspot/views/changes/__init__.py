"""Lasting shifts in each app's hit rate: when, what they cost, and what came with them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from coldspot.link.steps import App
from coldspot.model.report import Change, Finding, Window
from coldspot.views.changes.dollars import days_of, explanation, extra_cost
from coldspot.views.changes.hours import HOUR, Hours, Level, hours_by_app, summed
from coldspot.views.changes.labels import new_values
from coldspot.views.changes.levels import FEWEST_DAYS, is_lasting, least_shift, levels
from coldspot.views.tables import Tables
from coldspot.views.view import DAY, View, app_name, moment, utc

YOUNG = 3
"""Hours with calls. A shift that came with a new label is told after so few, without waiting."""
LEFT = 0.25
"""An app has handed over to another once its calls a day fall below this share."""
_ROUTE = ("model", "scope")
_DAYS = f"select distinct floor(time / {DAY}) from chosen where time is not null"


class Shift(Struct):
    """A change, before it is worded."""

    app: App
    hours: Hours
    before: Level
    after: Level
    recovered: int | None
    replaced: App | None = None
    """The app whose traffic this one took over."""

    @property
    def time(self) -> int:
        return self.after[0]


def changes(tables: Tables, findings: Mapping[int, Finding], window: Window) -> list[Change]:
    """Those of the chosen calls. Drops that have not recovered come first, dearest first."""
    if window.days < FEWEST_DAYS:
        return []
    apps, view = hours_by_app(tables), tables.view
    days = [day for [day] in tables.db.rows(_DAYS)]
    shifts = [shift for app, hours in apps.items() for shift in _shifts(app, hours)]
    shifts += _handovers(apps, shifts)
    found = [_change(shift, findings, days, view) for shift in shifts]
    return sorted(found, key=_rank)


def _rank(change: Change) -> tuple[bool, float, float, str]:
    dollars = change.usd_per_day if change.is_open else 0
    return not change.is_open, -(dollars or 0), -change.time.timestamp(), change.app


def _shifts(app: App, hours: Hours) -> Iterator[Shift]:
    found = levels(hours)
    if len(found) > 1 and not _has_settled(hours, *found[-2:]):
        found.pop()
    rates = [_hit_rate(hours, level) for level in found]
    for number, (before, after) in enumerate(pairwise(found)):
        was, now = rates[number : number + 2]
        later = zip(found[number + 2 :], rates[number + 2 :], strict=True)
        back = (level[0] for level, rate in later if now < was and _is_back(was, rate))
        yield Shift(app, hours, before, after, next(back, None))


def _has_settled(hours: Hours, before: Level, last: Level) -> bool:
    return is_lasting(hours, last) or (len(last) >= YOUNG and bool(new_values(hours, before, last)))


def _hit_rate(hours: Hours, level: Level) -> float:
    return sum(hours[start].read for start in level) / sum(hours[start].input for start in level)


def _is_back(was: float, now: float) -> bool:
    return was - now < least_shift(was, now)


def _handovers(apps: Mapping[App, Hours], known: Sequence[Shift]) -> list[Shift]:
    """Another model, or a prompt written anew, makes a new app. So one owner's are pooled too."""
    kin: dict[frozenset[tuple[str, str]], dict[App, Hours]] = defaultdict(dict)
    for app, hours in apps.items():
        if app.labels:
            kin[frozenset(each for each in app.labels.items() if each[0] not in _ROUTE)][app] = (
                hours
            )
    found = []
    for own in (each for each in kin.values() if len(each) > 1):
        starts = {start for hours in own.values() for start in hours}
        pooled = {at: summed(hours[at] for hours in own.values() if at in hours) for at in starts}
        for shift in _shifts(next(iter(own)), pooled):
            was, now = (_tokens_a_day(own, level) for level in (shift.before, shift.after))
            old = max(own, key=lambda app: (was[app] - now[app], app.key))
            new = max(own, key=lambda app: (now[app] - was[app], app.key))
            has_moved = now[old] < LEFT * was[old] and was[new] < LEFT * now[new]
            is_known = any(s.app is new and abs(s.time - shift.time) < DAY for s in known)
            if has_moved and not is_known:
                found.append(replace(shift, app=new, replaced=old))
    for drop in known:
        was_before = _hit_rate(drop.hours, drop.before)
        for shift in found:
            is_later = shift.replaced is drop.app and shift.time > drop.time
            is_drop = _hit_rate(drop.hours, drop.after) < was_before
            if is_later and is_drop and _is_back(was_before, _hit_rate(shift.hours, shift.after)):
                drop.recovered = drop.recovered or shift.time
    return found


def _tokens_a_day(apps: Mapping[App, Hours], level: Level) -> dict[App, float]:
    days = (level[-1] + HOUR - level[0]) / DAY
    return {
        app: sum(hours[start].input for start in level if start in hours) / days
        for app, hours in apps.items()
    }


def _change(
    shift: Shift, findings: Mapping[int, Finding], days: Collection[float], view: View
) -> Change:
    hours = shift.hours
    before, after = (summed(hours[at] for at in level) for level in (shift.before, shift.after))
    is_priced = not (before.has_unpriced or after.has_unpriced)
    fault = explanation(before, after)
    new = new_values(hours, shift.before, shift.after)
    own = {name: value for name, value in shift.app.labels.items() if name not in _ROUTE}
    return Change(
        time=utc(shift.time),
        app=app_name(shift.app, view),
        app_key=shift.app.key,
        labels=own | new,
        new_labels=list(new),
        hit_rate_before=before.hit_rate,
        hit_rate_after=after.hit_rate,
        usd_per_day=extra_cost(before, after) / days_of(hours, shift.after, days)
        if is_priced
        else None,
        finding=findings[fault].id if fault is not None and fault in findings else None,
        recovered=moment(shift.recovered),
    )
