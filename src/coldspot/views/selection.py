"""The calls that a view asks for, and what to say if no shard has any."""

from collections.abc import Sequence
from math import inf

from msgspec import Struct

from coldspot.link.steps import App, Step
from coldspot.model.calls import InputError
from coldspot.views.shard import Shard
from coldspot.views.sums import Least, Span
from coldspot.views.view import MOST_LISTED, View, key_name, listed


class Selection(Struct):
    """What each of a view's filters leaves."""

    log: Span
    period: Span
    """Before `--where` narrows it."""
    left: dict[str, int]
    """By the name of a label: the calls that pass its filter and those before."""
    values: dict[str, Least[str]]
    """Of a label whose filter leaves none."""
    untimed: int
    """The calls that a period leaves out because they have no time."""

    def require_calls(self, view: View) -> None:
        if _has_period(view) and not self.period.days:
            if not self.log.days:
                raise InputError("This log has no times. Leave out --since and --until.")
            window = self.log.window
            raise InputError(
                f"No call lies in that period. The log runs from {window.start:%Y-%m-%d %H:%M} "
                f"to {window.end:%Y-%m-%d %H:%M} UTC."
            )
        for name, value in view.where.items():
            if not self.left[name]:
                values = self.values[name].values
                advice = f"Use one of: {listed(values)}." if values else "Leave that filter out."
                raise InputError(f"No call has {name}={value}. {advice}")


def select(shard: Shard, view: View) -> tuple[Sequence[Step], Selection]:
    """The shard's own calls that the view asks for, earliest first. There may be none."""
    chosen = _in_period(shard.steps, view)
    period = Span.of(step.call.time for step in chosen)
    log = Span.of(step.call.time for step in shard.steps) if _has_period(view) else period
    untimed = sum(step.call.time is None for step in shard.steps) if _has_period(view) else 0
    selection = Selection(log, period, {}, {}, untimed)
    for name, value in view.where.items():
        matching = _with_label(shard, chosen, name, value)
        selection.left[name] = len(matching)
        if not matching:
            keys = set(map(shard.label(name), chosen))
            values = {found: found for key in keys if (found := key_name(key, view))}
            selection.values[name] = Least(values, MOST_LISTED + 1)
        chosen = matching
    return chosen, selection


def _has_period(view: View) -> bool:
    return view.since is not None or view.until is not None


def _in_period(steps: Sequence[Step], view: View) -> Sequence[Step]:
    if not _has_period(view):
        return steps
    since = -inf if view.since is None else view.since
    until = inf if view.until is None else view.until
    return [s for s in steps if s.call.time is not None and since <= s.call.time < until]


def _with_label(shard: Shard, steps: Sequence[Step], name: str, value: str) -> list[Step]:
    read, apps = shard.label(name), set[App | None]()
    if name.lower() == "app":
        found = iter(shard.verdicts.apps)
        apps = {app for app in found if value in (app.name, app.plain_name, app.key)}
    return [step for step in steps if read(step) == value or step.app in apps]
