"""Which calls are reported on, and how they are grouped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache

from msgspec import Struct

from coldspot.link.steps import App, Step
from coldspot.model.calls import NO_LABELS, InputError

DAY = 86_400
MOST_LISTED = 12


class View(Struct, frozen=True):
    since: float | None = None
    until: float | None = None
    """Exclusive."""
    where: Mapping[str, str] = {}
    by: str | None = None
    quote: bool = True
    is_in_program: bool = False
    """The current folder is that of the program which made the calls."""


EVERYTHING = View(where=NO_LABELS)


def moment(time: float | None) -> datetime | None:
    return None if time is None else datetime.fromtimestamp(time, UTC)


@cache
def _date(day: float) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()


Label = Callable[[Step], str | None]

BUILT_IN: dict[str, Label] = {
    "model": lambda step: step.call.model,
    "day": lambda step: None if step.call.time is None else _date(step.call.time // DAY),
    "session": lambda step: step.call.session,
}


def app_name(app: App, view: View) -> str:
    return app.name if view.quote else app.plain_name


def label(name: str, steps: Sequence[Step], view: View) -> Label:
    """How to read this label off a call, whatever the letter case of its name."""
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    names = {known for step in steps for known in step.call.labels}
    alike = [known for known in sorted(names) if known.lower() == name.lower()]
    if alike:  # A log's own `app` label comes before the apps that coldspot finds.
        spelt = name if name in names else alike[0]
        return lambda step: step.call.labels.get(spelt)
    if name.lower() == "app":
        return lambda step: app_name(step.app, view) if step.app else None
    known = _listed([*BUILT_IN, *sorted(names - {"app"}), "app"])
    raise InputError(f"No call has the label {name!r}. Use one of: {known}.")


def in_period(steps: Sequence[Step], view: View) -> Sequence[Step]:
    if view.since is None and view.until is None:
        return steps
    since = float("-inf") if view.since is None else view.since
    until = float("inf") if view.until is None else view.until
    timed = [(step.call.time, step) for step in steps if step.call.time is not None]
    if chosen := [step for time, step in timed if since <= time < until]:
        return chosen
    if not (times := [time for time, _ in timed]):
        raise InputError("This log has no times. Leave out --since and --until.")
    raise InputError(
        f"No call lies in that period. The log runs from {moment(min(times)):%Y-%m-%d %H:%M} "
        f"to {moment(max(times)):%Y-%m-%d %H:%M} UTC."
    )


def choose(steps: Sequence[Step], view: View) -> Sequence[Step]:
    """The calls that the view asks for, earliest first."""
    chosen = in_period(steps, view)
    for name, value in view.where.items():
        read = label(name, steps, view)
        matching = [step for step in chosen if read(step) == value]
        if not matching and name.lower() == "app":
            matching = [step for step in chosen if step.app and _is_called(step.app, value)]
        if not matching:
            values = sorted({found for step in chosen if (found := read(step))})
            advice = f"Use one of: {_listed(values)}." if values else "Leave that filter out."
            raise InputError(f"No call has {name}={value}. {advice}")
        chosen = matching
    return chosen


def _is_called(app: App, name: str) -> bool:
    return name in (app.name, app.plain_name, app.key)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
