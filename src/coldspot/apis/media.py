"""Audio, and images that a model draws, are billed at rates of their own.

Each such part of a usage is priced as if by another model, such as "gpt-audio (audio)".
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from coldspot.model.calls import Call, Usage
from coldspot.providers.names import with_medium

MEDIA = re.compile(r"audio|image", re.IGNORECASE)
_MAY_HOLD_MEDIA = re.compile(rf"{MEDIA.pattern}|details|modality", re.IGNORECASE)
_NO_TOKENS = re.compile(r"cost|usd|price|second|duration")
_SIDES = {
    "read": re.compile(r"(?<!un)cache"),
    "output": re.compile(r"output|completion|candidates"),
    "input": re.compile(r"input|prompt"),
}
"""What a count is of, by the first of these that its name has."""


def set_media_apart(call: Call, counts: Mapping[str, Any]) -> None:
    """Give a call the parts of its usage that are not text, as any log's own counts name them.

    An image in a prompt costs what text does, and stays with it.
    """
    found: dict[tuple[str, str], int] = {}
    for name, tokens in _media_counts(counts, ""):
        medium = MEDIA.search(name)
        side = next((side for side, words in _SIDES.items() if words.search(name)), "")
        if medium and side and (medium[0] == "audio" or side == "output"):
            found[medium[0], side] = max(tokens, found.get((medium[0], side), 0))
    if not found or call.usage is None:
        return
    parts = []
    for name in sorted({name for name, _ in found}):
        read, output, whole = (found.get((name, side), 0) for side in _SIDES)
        parts.append((with_medium(call.model, name), _part_of(call.usage, whole, read, output)))
    call.clues = replace(call.clues, other_models=(*call.clues.other_models, *parts))


def _part_of(usage: Usage, whole: int, read: int, output: int) -> Usage:
    """Where a log does not say how much audio was read, it is what the uncached cannot hold."""
    uncached = min(max(whole - read, 0), usage.uncached)
    read = min(max(read, whole - uncached), usage.read)
    return Usage(uncached, read, output=min(output, usage.output))


def _media_counts(counts: Mapping[str, Any], prefix: str) -> list[tuple[str, int]]:
    """Each count above zero that may be of a medium, with its whole path in lower case."""
    found = []
    for key in filter(counts.get, _telling_keys(tuple(counts))):
        value, name = counts[key], prefix + key.lower()
        if isinstance(value, dict):
            found += _media_counts(value, f"{name}.")
        elif isinstance(value, list):
            found += _media_counts(_by_modality(value), f"{name}.")
        elif (digits := str(value).removesuffix(".0")).isdecimal() and int(digits):
            found.append((name, int(digits)))
    return found


def _by_modality(details: list[Any]) -> dict[str, Any]:
    """Google lists its counts, each with the name of its medium."""
    return {
        str(each.get("modality")): each.get("tokenCount")
        or each.get("token_count")
        or each.get("tokens")
        for each in details
        if isinstance(each, dict)
    }


@lru_cache(maxsize=1024)
def _telling_keys(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if _MAY_HOLD_MEDIA.search(key) and not _NO_TOKENS.search(key)]
