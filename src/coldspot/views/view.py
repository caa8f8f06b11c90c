"""Which calls are reported on, and how they are grouped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache

from msgspec import Struct

from coldspot.diagnose.ledger import Ledger
from coldspot.model.calls import NO_LABELS, Call, InputError

DAY = 86_400
MOST_LISTED = 12


class View(Struct, frozen=True):
    since: float | None = None
    until: float | None = None
    """Exclusive."""
    where: Mapping[str, str] = {}
    by: str | None = None
    quote: bool = True


EVERYTHING = View(where=NO_LABELS)


def moment(time: float | None) -> datetime | None:
    return None if time is None else datetime.fromtimestamp(time, UTC)


@cache
def _date(day: float) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()


Label = Callable[[Call], str | None]

BUILT_IN: dict[str, Label] = {
    "model": lambda call: call.model,
    "day": lambda call: None if call.time is None else _date(call.time // DAY),
    "session": lambda call: call.session,
}


def label(name: str, calls: Sequence[Call]) -> Label:
    """How to read this label off a call, whatever the letter case of its name."""
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    names = {known for call in calls for known in call.labels}
    spelt = (
        name if name in names else min((n for n in names if n.lower() == name.lower()), default="")
    )
    if not spelt:
        raise InputError(
            f"No call has the label {name!r}. Use one of: {_listed([*BUILT_IN, *sorted(names)])}."
        )
    return lambda call: call.labels.get(spelt)


def in_period(ledger: Ledger, view: View) -> Sequence[int]:
    if view.since is None and view.until is None:
        return ledger.order
    since = float("-inf") if view.since is None else view.since
    until = float("inf") if view.until is None else view.until
    calls = ledger.calls
    chosen = [i for i in ledger.order if (t := calls[i].time) is not None and since <= t < until]
    if chosen:
        return chosen
    if not (times := [call.time for call in calls if call.time is not None]):
        raise InputError("This log has no times. Leave out --since and --until.")
    raise InputError(
        f"No call lies in that period. The log runs from {moment(min(times)):%Y-%m-%d %H:%M} "
        f"to {moment(max(times)):%Y-%m-%d %H:%M} UTC."
    )


def choose(ledger: Ledger, view: View) -> Sequence[int]:
    """The calls that the view asks for, earliest first."""
    calls, chosen = ledger.calls, in_period(ledger, view)
    for name, value in view.where.items():
        read = label(name, calls)
        if not (matching := [index for index in chosen if read(calls[index]) == value]):
            values = sorted({found for index in chosen if (found := read(calls[index]))})
            advice = f"Use one of: {_listed(values)}." if values else "Leave that filter out."
            raise InputError(f"No call has {name}={value}. {advice}")
        chosen = matching
    return chosen


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
