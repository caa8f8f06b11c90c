"""How two texts differ."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from coldspot.compare.align import align, common_head

STAMP = 200
"""Characters. A time or an id is no longer than this."""

_SENTENCE_END = re.compile(r'(?<=\n)|(?<=\. )|(?<=\\n)|(?<=",)')
_JSON_START = re.compile(r'\{\s*"|\[\s*\{')
_decode_start = json.JSONDecoder().raw_decode
_SHORT_SPAN = 120
_EXCERPT, _LEAD = 160, 24


class Change(NamedTuple):
    """In characters."""

    removed: int
    added: int
    behind: int
    """What repeats after the first difference."""


def change(was: str, now: str) -> Change:
    head = common_head(was, now)
    tail = common_head(was[head:][::-1], now[head:][::-1])
    old, new = was[head : len(was) - tail], now[head : len(now) - tail]
    between = 0
    # A time at the top and an id at the bottom leave most of the span between them unchanged.
    if min(len(old), len(new)) > _SHORT_SPAN and _overlap(old, new):
        before, after = _SENTENCE_END.split(old), _SENTENCE_END.split(new)
        for run in align(before, after):
            between += sum(map(len, before[run.old : run.old + run.length]))
    return Change(len(old) - between, len(new) - between, between + tail)


def _overlap(old: str, new: str) -> bool:
    """A quick test that spares most unrelated texts the alignment."""
    return any(old[start : start + 32] in new for start in range(16, len(old), len(old) // 4))


def same_json(was: str, now: str) -> bool:
    """Whether these are one JSON value with its keys in two orders."""
    if len(was) != len(now) or was == now or "{" not in was:
        return False
    with suppress(RecursionError):
        return _opened(was) == _opened(now) or _parsed(was) == _parsed(now)
    return False


def _opened(text: str) -> tuple[str, object, str]:
    """What stands before the first JSON object or list of objects, that value, and the rest."""
    if "{" in text and (opening := _JSON_START.search(text)):
        with suppress(ValueError, RecursionError):
            value, end = _decode_start(text, opening.start())
            return text[: opening.start()], value, text[end:]
    return text, None, ""


def _parsed(value: object) -> object:
    """JSON inside strings is opened too: tool arguments and results travel that way."""
    if isinstance(value, dict):
        return {key: _parsed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parsed(item) for item in value]
    if isinstance(value, str):
        before, inner, rest = _opened(value)
        return before if inner is None else (before, _parsed(inner), _parsed(rest))
    return value


def excerpts(was: str, now: str) -> tuple[str, str]:
    """Each text around the first difference."""
    head = common_head(was, now)
    start = was.rfind("\n", 0, head) + 1
    if head - start > _LEAD:
        start = was.find(" ", head - _LEAD, head) + 1 or head - _LEAD
    lead = "…" if start else ""

    def cut(text: str) -> str:
        end = start + _EXCERPT
        return lead + text[start:end] + ("…" if len(text) > end else "")

    return cut(was), cut(now)
