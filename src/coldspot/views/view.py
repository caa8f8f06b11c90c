"""Which calls are reported on, and how they are grouped."""

from collections.abc import Callable, Collection, Mapping, Sequence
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


def utc(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def moment(time: float | None) -> datetime | None:
    return None if time is None else utc(time)


@cache
def _date(day: float) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()


Key = str | App | None
"""The value of a label. An app that coldspot found has its name only once all shards are in."""
Label = Callable[[Step], Key]

BUILT_IN: dict[str, Label] = {
    "model": lambda step: step.call.model,
    "day": lambda step: None if step.call.time is None else _date(step.call.time // DAY),
    "session": lambda step: step.call.session,
}


def app_name(app: App, view: View) -> str:
    return app.name if view.quote else app.plain_name


def key_name(key: Key, view: View) -> str | None:
    return app_name(key, view) if isinstance(key, App) else key


def label(name: str, names: Collection[str]) -> Label:
    """How to read this label off a call, whatever its letter case. The log has these `names`."""
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    if spelt := spelling(name, names):
        return lambda step: step.call.labels.get(spelt)
    return lambda step: step.app


def spelling(name: str, names: Collection[str]) -> str | None:
    """Which of the log's labels this is. None for one that coldspot makes itself."""
    if name.lower() in BUILT_IN:
        return None
    alike = [known for known in sorted(names) if known.lower() == name.lower()]
    if alike:  # A log's own `app` label comes before the apps that coldspot finds.
        return name if name in names else alike[0]
    if name.lower() == "app":
        return None
    known = listed([*BUILT_IN, *sorted({*names} - {"app"}), "app"])
    raise InputError(f"No call has the label {name!r}. Use one of: {known}.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_LISTED]) + (" and more" if names[MOST_LISTED:] else "")
