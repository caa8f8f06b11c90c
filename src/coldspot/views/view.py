"""Which calls are reported on, and how they are grouped."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct

from coldspot.link.steps import App
from coldspot.model.calls import NO_LABELS, Call
from coldspot.model.columns import Distinct
from coldspot.model.table import CallTable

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

    @property
    def has_period(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """Those of `where` that a call alone can answer, which are all but the one on its app."""
        return [(name, value) for name, value in self.where.items() if not is_app(name)]


EVERYTHING = View(where=NO_LABELS)


def utc(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def moment(time: float | None) -> datetime | None:
    return None if time is None else utc(time)


def _day(call: Call) -> str | None:
    return None if call.time is None else utc(call.time // DAY * DAY).date().isoformat()


BUILT_IN: dict[str, Callable[[CallTable], Distinct[Any]]] = {
    "model": attrgetter("model"),
    "day": lambda calls: calls.by(_day, np.nan_to_num(calls.time // DAY, nan=np.inf)),
    "session": attrgetter("session"),
}


def app_name(app: App, view: View) -> str:
    return app.name if view.quote else app.plain_name


def label(name: str, calls: CallTable) -> Distinct[str | None]:
    """Each call's value of this label, whatever its letter case."""
    lower = name.lower()

    def read(labels: Mapping[str, str]) -> str | None:
        if name in labels:
            return labels[name]
        alike = [each for each in labels if each.lower() == lower]
        return labels[min(alike)] if alike else None

    return BUILT_IN[lower](calls) if lower in BUILT_IN else calls.labels.map(read)


def is_app(name: str | None) -> bool:
    """Whether this label names an app. Those that coldspot finds have names only at the end."""
    return name is not None and name.lower() == "app"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_LISTED]) + (" and more" if names[MOST_LISTED:] else "")
