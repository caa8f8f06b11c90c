"""Changes as a few short lines. No credential is shown, and every character is printable."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, takewhile
from operator import eq
from typing import Any

from coldspot.model.report import DiffLine
from coldspot.model.text import plain
from coldspot.views.diff.changes import ABSENT, Path, RequestChange

MOST_CHANGES = 6
"""As many as fit on a screen beside the fix's own words."""
ROOM = 74
"""Characters. With its sign and an indent, a line fits a terminal of 80."""
_CONTEXT = 16
"""Characters kept on each side of a change: a few words, by which to find the place."""

# All that is shown without content: the API's own words, of which no prompt is made.
_KEYWORD_FIELDS = {
    *("type", "role", "ttl", "mode", "model", "modelId", "effort", "reasoning_effort", "speed"),
    *("verbosity", "service_tier", "tool_choice", "prompt_cache_retention", "budget_tokens"),
    *("thinkingBudget", "thinkingLevel", "max_tokens", "anthropic-beta", "anthropic_beta"),
}
_KEYWORD = re.compile(r"[\w.:/@,-]{1,80}", re.ASCII)
_USERS_FIELD = re.compile(
    r"(?i).*schema|parameters|input|input_examples|args|arguments|actions?|json"
    r"|response|result|metadata|variables"
)
"""Under these, even the keys are the user's own."""

_SECRET = re.compile(
    r"\b(?:[sp]k[-_]|AIza|gh[pousr]_|xox[a-z]-|AKIA|ASIA|eyJ)[\w.-]{12,}"
    r"|(?<=Bearer )[\w.~+/=-]{12,}|(?<=://)[^/\s@\"]+(?=@)"
)
_QUERY = re.compile(r"(://[^\s?\"]{1,2000}\?)[^\s\"]+")
_WORD = re.compile(r"\w{1,24}(?:[-:./]\w{1,24}){0,5}|.", re.DOTALL)
"""A date or a time is one word. Text without spaces, such as base64, is cut where it must be."""


def diff_lines(
    found: Iterable[RequestChange], *, content: bool = True, most: int = MOST_CHANGES
) -> list[DiffLine]:
    """Without `content`, prompt text is given only by its length."""
    lines: list[DiffLine] = []
    last: list[DiffLine] = []
    changes = iter(found)
    for change in changes:
        group = list(_lines(change) if content else _lines_without_content(change))
        if group != last:
            lines, last, most = lines + group, group, most - 1
        if not most:
            break
    if more := len(list(changes)):
        lines.append(DiffLine("note", f"and {more:,} more change{'s' * (more > 1)}"))
    return lines


def _path(path: Path) -> DiffLine:
    steps = (f"[{step}]" if isinstance(step, int) else f".{_fold(step, 40)}" for step in path)
    return DiffLine("path", "".join(steps).removeprefix(".") or "the request")


def _lines(change: RequestChange) -> Iterator[DiffLine]:
    yield _path(change.path)
    if change.is_order:
        yield from _sides(*(", ".join(map(str, names)) for names in (change.old, change.new)))
    elif isinstance(change.old, str) and isinstance(change.new, str):
        yield from _sides(change.old, change.new, quote='"')
    else:
        yield from _values(change.old, change.new)


def _lines_without_content(change: RequestChange) -> Iterator[DiffLine]:
    path = change.path
    ends = (n + 1 for n, step in enumerate(path) if _is_users(step, is_top=not n))
    end = next(ends, None)
    yield _path(path[:end])
    if change.is_order:
        yield DiffLine("note", "the same, in another order")
    elif end is not None:
        yield DiffLine("note", "changed")
    else:
        key = next((step for step in reversed(path) if isinstance(step, str)), "")
        yield from _values(_hidden(change.old, key), _hidden(change.new, key))


def _is_users(key: str | int, *, is_top: bool = False) -> bool:
    """At the top, `input` is the conversation. Anywhere else it is a tool's input."""
    return bool(_USERS_FIELD.fullmatch(str(key))) and not (is_top and key == "input")


def _hidden(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {k: "…" if _is_users(k) else _hidden(item, k) for k, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, key) for item in value]
    if value is ABSENT or isinstance(value, bool | None):
        return value
    if key in _KEYWORD_FIELDS and _KEYWORD.fullmatch(str(value)):
        return value
    return f"({len(str(value)):,} characters)"


def _values(old: Any, new: Any) -> Iterator[DiffLine]:
    if old is not ABSENT:
        yield DiffLine("removed", _json(old))
    if new is not ABSENT:
        yield DiffLine("added", _json(new))


def _json(value: Any) -> str:
    """On one line. Its strings are folded before its structure is, which says what it is."""
    for room in (ROOM - 2, ROOM // 2, ROOM // 4):
        text = _spelt(value, room)
        if len(text) <= ROOM:
            return text
    return _fold(text, ROOM)


def _spelt(value: Any, room: int) -> str:
    if isinstance(value, dict):
        members = (f"{_spelt(key, ROOM)}: {_spelt(item, room)}" for key, item in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_spelt(item, room) for item in value) + "]"
    return f'"{_fold(value, room)}"' if isinstance(value, str) else json.dumps(value)


def _sides(old: str, new: str, quote: str = "") -> Iterator[DiffLine]:
    """Two texts, each folded around the words in which they differ."""
    was, now = _words(old), _words(new)
    if was == now:
        yield DiffLine("note", "only a credential or a URL's query differs")
        return
    same_start = _common(was, now)
    same_end = _common(was[same_start:][::-1], now[same_start:][::-1])
    before = _last(was[:same_start], _CONTEXT)
    after = _first(was[len(was) - same_end :], _CONTEXT)
    room = ROOM - len(before + after) - 2 * len(quote)
    removed, added = (_middle(side[same_start : len(side) - same_end], room) for side in (was, now))
    yield DiffLine("removed", f"{quote}{before}{removed}{after}{quote}")
    yield DiffLine("added", f"{quote}{before}{added}{after}{quote}")


def _common(one: list[str], other: list[str]) -> int:
    """How many words two texts start with alike."""
    return sum(takewhile(bool, map(eq, one, other)))


def _words(text: str) -> list[str]:
    masked = _QUERY.sub(r"\1…", _SECRET.sub("…", text))
    return list(map(plain, _WORD.findall(masked)))


def _fold(text: str, room: int) -> str:
    return _middle(_words(text), room)


def _fitting(words: list[str], room: int) -> int:
    return sum(end <= room for end in accumulate(map(len, words[:room])))


def _first(words: list[str], room: int) -> str:
    count = _fitting(words, room)
    return "".join(words[:count]) + "…" * (count < len(words))


def _last(words: list[str], room: int) -> str:
    count = _fitting(words[::-1], room)
    return "…" * (count < len(words)) + "".join(words[len(words) - count :])


def _middle(words: list[str], room: int) -> str:
    """The start and the end of a text that is too long."""
    if _fitting(words, room) == len(words):
        return "".join(words)
    start = _first(words, room * 2 // 3)
    return start + _last(words, room - len(start)).removeprefix("…")
