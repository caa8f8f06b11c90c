"""Misses where the blocks repeat, and another field of an earlier message does not."""

from collections.abc import Iterator
from typing import NamedTuple

from coldspot.caches.misses import Miss, Sign
from coldspot.caches.request import Request
from coldspot.causes.case import Case
from coldspot.causes.shared.clues import earlier
from coldspot.link.steps import FRAMING, layout_of
from coldspot.model.calls import Blocks

ABSENT = "(absent)"


class ChangedField(NamedTuple):
    name: str
    path: str
    was: str
    now: str
    message: Blocks
    is_read: bool
    """The call read past it all the same."""


def changed_fields(case: Case) -> Iterator[tuple[Miss, ChangedField]]:
    """Each miss of a seemingly intact prefix that a field explains, with the first such field."""
    misses = {miss.step: miss for miss in case.unclaimed(Sign.INTACT)}
    changes = {each.step: list(_changes(each)) for each in case.requests if each.step in misses}
    if not any(changes.values()):
        return
    ignored = _ignored(case)
    for step, own in changes.items():
        if found := [each for each in own if each.name not in ignored]:
            yield misses[step], found[0]


def _ignored(case: Case) -> set[str]:
    """The fields that the provider is seen to ignore: a call read past a value that was new."""
    ignored, seen = set(), set()
    for request in case.requests:
        for change in _changes(request):
            if change.is_read and (change.message, change.name, change.now) not in seen:
                ignored.add(change.name)
            seen |= {(change.message, change.name, value) for value in (change.was, change.now)}
    return ignored


def _changes(request: Request) -> Iterator[ChangedField]:
    """The fields that differ from the earlier call's, as far as the two have the same blocks."""
    layout, before, count = request.layout, earlier(request.step), 0
    if not (before and before.body):
        return
    for old, new in zip(layout_of(before).prompt.parts, layout.prompt.parts, strict=False):
        if old.blocks != new.blocks:
            return
        first, count = count, count + len(new.blocks)
        if old.fields == new.fields or not new.blocks:
            continue
        was, now = dict(old.fields), dict(new.fields)
        message = layout.prompt.path(first).removesuffix(new.places[0])
        is_read = request.step.read > request.tokens(layout.end(count)) + FRAMING
        for place in was | now:
            values = was.get(place, ABSENT), now.get(place, ABSENT)
            if values[0] != values[1]:
                name = place.rpartition(".")[2]
                yield ChangedField(name, message + place, *values, new.blocks, is_read)
