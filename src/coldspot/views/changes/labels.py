"""The labels that took a new value with a change."""

from coldspot.views.changes.hours import Hour, Hours, Level, summed
from coldspot.views.view import DAY

NEAR = 12
"""Conversations on each side of a change. In so many, no one user stands out by chance."""
COMMON = 0.4
"""The share of them that must have a new value. A release may go to only some at first."""
RISE_NEAR, RISE_IN_ALL = 3, 10
"""A value is new if it is so many times commoner than just before, and than in all before."""
AT_ONCE = 4
"""Conversations, among which it must first show. A release that came later caused nothing."""

Label = tuple[str, str]


def new_values(hours: Hours, before: Level, after: Level) -> dict[str, str]:
    whole = summed(hours[start] for start in before)
    opening = _first(hours, after, AT_ONCE, 0)
    found: dict[str, str] = {}
    for seconds in 0, DAY:  # A switch shows at once, and a rollout within a day.
        was, now = (_first(hours, side, NEAR, seconds) for side in (before[::-1], after))
        new = [label for label in now.labels if _is_new(label, now, was, whole)]
        names = {name for name, value in new if _share(now, (name, value)) >= COMMON}
        # One release may follow another closely, so the value is that of the opening.
        for name, value in sorted(new, key=lambda label: (-opening.labels[label], label)):
            if name in names and opening.labels[name, value]:
                found.setdefault(name, value)
    return dict(sorted(found.items()))


def arrives(hours: Hours, before: Level, after: Level) -> bool:
    """Whether a new value first shows in the very first hour of `after`."""
    fresh = hours[after[0]].labels.keys() - hours[before[-1]].labels.keys()
    return bool(fresh) and not fresh.isdisjoint(new_values(hours, before, after).items())


def _is_new(label: Label, now: Hour, was: Hour, whole: Hour) -> bool:
    usual = max(RISE_NEAR * _share(was, label), RISE_IN_ALL * _share(whole, label))
    return _share(now, label) >= usual


def _first(hours: Hours, starts: Level, conversations: int, seconds: int) -> Hour:
    """The fewest of these hours, from the first on, with so many conversations and seconds."""
    taken, count = [], 0
    for start in starts:
        if count >= conversations and abs(start - starts[0]) >= seconds:
            break
        taken.append(hours[start])
        count += hours[start].conversations
    return summed(taken)


def _share(hour: Hour, label: Label) -> float:
    return hour.labels[label] / hour.conversations
