"""Where two JSON values differ."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from msgspec import UNSET

from coldspot.apis.blocks import MARKER_KEYS

ABSENT: Any = UNSET
Path = tuple[str | int, ...]


class Change(NamedTuple):
    path: Path
    """As it is afterwards. For what is taken out, the last step is as it was before."""
    old: Any = ABSENT
    new: Any = ABSENT
    is_order: bool = False
    """`old` and `new` are the names of the same keys or elements, in their two orders."""


def changes(old: Any, new: Any, path: Path = ()) -> Iterator[Change]:
    if _spelt(old) == _spelt(new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _object_changes(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, path)
    elif isinstance(old, str) and isinstance(new, list) and new:
        # A string became a list, to take a marker or a neighbour. That alone is no news.
        yield from _list_changes([_as_element(old, new)], new, path)
    else:
        yield Change(path, old, new)


def _spelt(value: Any) -> str:
    return "" if value is ABSENT else json.dumps(value)


def _as_element(text: str, elements: list[Any]) -> Any:
    like = elements[-1]
    if not isinstance(like, dict):
        return text
    if "role" in like:
        return {"role": "user", "content": text}
    return {key: text if key == "text" else like[key] for key in like if key in ("type", "text")}


def _object_changes(old: dict[str, Any], new: dict[str, Any], path: Path) -> Iterator[Change]:
    old_keys, new_keys = [key for key in old if key in new], [key for key in new if key in old]
    if old_keys != new_keys:
        yield Change(path, old_keys, new_keys, is_order=True)
    for key in old | new:
        yield from changes(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))


def _list_changes(old: list[Any], new: list[Any], path: Path) -> Iterator[Change]:
    old_keys, new_keys = ([_spelt(_unmarked(each)) for each in side] for side in (old, new))
    # A cachePoint that changed its place is better shown as one that went and one that came.
    was, now = ([key for key in keys if key != "{}"] for keys in (old_keys, new_keys))
    if was != now and sorted(old_keys) == sorted(new_keys):
        yield Change(path, list(map(_name, old)), list(map(_name, new)), is_order=True)
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from changes(_markers(before), _markers(after), (*path, index))
        return
    matcher = SequenceMatcher(None, old_keys, new_keys, autojunk=False)
    for _, old_at, old_stop, new_at, new_stop in matcher.get_opcodes():
        for index in range(old_at, old_stop):
            alike = (n for n in range(new_at, new_stop) if _kind(new[n]) == _kind(old[index]))
            match = next(alike, None)
            if match is None:
                yield Change((*path, index), old=old[index])
                continue
            yield from (Change((*path, n), new=new[n]) for n in range(new_at, match))
            yield from changes(old[index], new[match], (*path, match))
            new_at = match + 1
        yield from (Change((*path, n), new=new[n]) for n in range(new_at, new_stop))


def _unmarked(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if key not in MARKER_KEYS}


def _markers(value: Any) -> dict[str, Any]:
    return {key: value[key] for key in MARKER_KEYS if isinstance(value, dict) and key in value}


def _kind(value: Any) -> Any:
    """Elements of one kind are compared with each other. Others just came or went."""
    if not isinstance(value, dict):
        return type(value)
    return value.get("role") or value.get("type") or set(_unmarked(value)) & {"text"} or None


def _name(value: Any) -> Any:
    """What tells an element from its neighbours: a tool's name, a call's id, or else its text."""
    if not isinstance(value, dict):
        return value
    for key in ("tool_use_id", "tool_call_id", "toolUseId", "call_id", "id", "name", "text"):
        if isinstance(value.get(key), str):
            return value[key]
    inner = next((item for item in _unmarked(value).values() if isinstance(item, dict)), None)
    return _name(inner) if inner else value.get("type") or next(iter(value), "")
