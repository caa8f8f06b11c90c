"""Look-ups in records whose shape no schema fixes."""

from functools import cache
from typing import Any

from msgspec import Raw, json


def find(value: Any, paths: str) -> Any:
    """The first thing found at any of these dotted paths, such as "a.0.b c"."""
    if not isinstance(value, dict):
        return None
    for path, first, steps in _paths(paths):
        found = value.get(path)
        if found is None and steps and (found := value.get(first)) is not None:
            for step in steps:
                if isinstance(found, list) and step.isdigit():
                    found = found[int(step)] if int(step) < len(found) else None
                else:
                    found = found.get(step) if isinstance(found, dict) else None
        if found is not None:
            return found
    return None


@cache
def _paths(paths: str) -> list[tuple[str, str, list[str]]]:
    return [(path, path.split(".")[0], path.split(".")[1:]) for path in paths.split()]


def parsed(value: Any) -> Any:
    """Tracers store a structure as it is or as JSON text. Text that is no JSON gives None."""
    try:
        return json.decode(value) if isinstance(value, str | Raw) else value
    except ValueError:
        return None


def opens(raw: Raw, bracket: str) -> bool:
    return memoryview(raw)[0] == ord(bracket)


def count(value: Any) -> int:
    """Zero if absent. Plain `int` would take true, or 1.5, for one token."""
    if value is True or (type(value) is float and value % 1):
        raise ValueError(value)
    return int(value or 0)
