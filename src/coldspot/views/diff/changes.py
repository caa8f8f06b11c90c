"""Where two drafts of one request differ. A place is named by its path in the request as sent."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from msgspec import UNSET

from coldspot.apis.rejections import marker_field
from coldspot.apis.rewriting.markers import NEW_MARKERS
from coldspot.fixes.draft import Draft
from coldspot.link.difference import name_of
from coldspot.model.calls import Block

ABSENT: Any = UNSET
Path = tuple[str | int, ...]
Match = tuple[int | None, int | None]
"""A block's index before and after. None on one side: it came, or it went."""

_SECOND_HALF: Path = ("a new block after it",)


class RequestChange(NamedTuple):
    path: Path
    old: Any = ABSENT
    new: Any = ABSENT
    is_order: bool = False
    """`old` and `new` are the names of the same blocks, in their two orders."""
    is_marker: bool = False


def changes(before: Draft, after: Draft) -> list[RequestChange]:
    """The changes to the settings and the text, and then those to the markers."""
    found = [*_settings(before, after), *_blocks(before, after), _top_level(before, after)]
    real = (change for change in found if change.old != change.new)
    return sorted(real, key=lambda change: change.is_marker)


def _settings(before: Draft, after: Draft) -> Iterator[RequestChange]:
    yield RequestChange(("model",), before.call.model, after.call.model)
    was, now = before.outline.settings, after.outline.settings
    for name in was | now:
        if name != "model":
            old, new = (json.loads(each[name]) if name in each else ABSENT for each in (was, now))
            yield RequestChange(_steps(before.sent.setting_path(name) or name), old, new)


def _blocks(before: Draft, after: Draft) -> Iterator[RequestChange]:
    old, new = before.blocks, after.blocks
    if _is_reordered(before, after):
        yield _order(before, after)
        return
    matches = list(_matches(old, new))
    for number, (was, now) in enumerate(matches):
        if was is not None and now is not None:
            yield from _block(before, was, after, now)
        elif was is not None:
            yield RequestChange(_steps(before.path(was)), old=old[was].text)
        elif now is not None:
            previous = matches[number - 1][0] if number else None
            is_half = previous is not None and _is_split(old[previous], new[now - 1 : now + 1])
            is_last = all(later is None for later, _ in matches[number:])
            path = _SECOND_HALF if is_half else _new_place(after, now, is_last)
            yield RequestChange(path, new=new[now].text)
            if not is_half:  # That keeps the marker of the whole.
                yield _marker(after, path, None, after.outline.markers.get(now))


def _block(before: Draft, was: int, after: Draft, now: int) -> Iterator[RequestChange]:
    old, new, path = before.blocks[was], after.blocks[now], _steps(before.path(was))
    if old.text == new.text:
        yield RequestChange((*path, "id"), old.tag, new.tag)
    else:
        yield RequestChange(path, old.text, new.text)
    is_split = _is_split(old, after.blocks[now : now + 2])
    had = None if is_split else before.outline.markers.get(was)
    yield _marker(after, path, had, after.outline.markers.get(now))
    if is_split:
        had, has = before.outline.markers.get(was), after.outline.markers.get(now + 1)
        yield _marker(after, _SECOND_HALF, had, has)


def _is_split(whole: Block, halves: Sequence[Block]) -> bool:
    is_cut = len(halves) == 2 and halves[0] is not whole
    return is_cut and halves[0].text + halves[1].text == whole.text


def _is_reordered(before: Draft, after: Draft) -> bool:
    """Whether blocks of one role have only changed places with each other."""
    old, new = before.blocks, after.blocks
    if old == new or Counter(old) != Counter(new):
        return False
    keeps_roles = all(was.role == now.role for was, now in zip(old, new, strict=True))
    return keeps_roles and before.outline.markers == after.outline.markers


def _order(before: Draft, after: Draft) -> RequestChange:
    """Of the blocks from the first that has another place to the last. Markers keep theirs."""
    old, new = before.blocks, after.blocks
    moved = [at for at, block in enumerate(old) if block is not new[at]]
    was, now = (list(map(name_of, each[moved[0] : moved[-1] + 1])) for each in (old, new))
    return RequestChange(_steps(before.path(moved[0]))[:-1], was, now, is_order=True)


def _matches(old: Sequence[Block], new: Sequence[Block]) -> Iterator[Match]:
    """Each block with itself, or else with the next one of its kind and role that is new."""
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    for _, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        for was in range(old_start, old_stop):
            sort = old[was].kind, old[was].role
            alike = (
                at for at in range(new_start, new_stop) if (new[at].kind, new[at].role) == sort
            )
            if (now := next(alike, None)) is not None:
                yield from ((None, at) for at in range(new_start, now))
                new_start = now + 1
            yield was, now
        yield from ((None, at) for at in range(new_start, new_stop))


def _new_place(draft: Draft, at: int, is_last: bool) -> Path:
    """The name of a place that the request as sent does not have."""
    is_system = draft.blocks[at].role == "system"
    if is_last and draft.section("messages"):
        return ("a system message after the last" if is_system else "the end of the last message",)
    if at + 1 == draft.section("system").stop and is_system:
        return ("the end of the system prompt",)
    return _steps(f"before {draft.path(at)}")


def _steps(path: str) -> Path:
    return tuple(int(n) if n else key for n, key in re.findall(r"\[(\d+)\]|([^.\[]+)", path))


def _marker(draft: Draft, path: Path, was_long: bool | None, long: bool | None) -> RequestChange:
    """The change from one lifetime to another. None stands for no marker."""
    field = marker_field(draft.call.route.api, draft.rules) or "cache_control"
    old, new = (
        ABSENT if each is None else NEW_MARKERS[field] | _lifetime(draft, each)
        for each in (was_long, long)
    )
    return RequestChange((*path, field), old, new, is_marker=True)


def _top_level(before: Draft, after: Draft) -> RequestChange:
    outlines = before.outline, after.outline
    if not after.rules.implicit:
        was_long, long = (each.automatic_long if each.automatic else None for each in outlines)
        return _marker(after, (), was_long, long)
    old, new = (
        {"mode": "explicit" if each.automatic is False else "implicit"}
        | _lifetime(after, each.automatic_long)
        for each in outlines
    )
    return RequestChange(("prompt_cache_options",), old, new, is_marker=True)


def _lifetime(draft: Draft, long: bool) -> dict[str, str]:
    return {"ttl": draft.rules.lifetime(long).name} if long else {}
