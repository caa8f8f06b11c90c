"""How two texts differ."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from coldspot.link.align import align, common_head

_SENTENCE = re.compile(r"(?:[^\n.!?。]++|[.!?](?! ))*+(?:\n|[.!?] |。\n?|\Z)")
_JSON_BREAK = re.compile(r'(?<=\n)|(?<=\. )|(?<=\\n)|(?<=",)')
_WORD = re.compile(r"[^\W_]+")
_NO_FRACTION = re.compile(r"(?<=\d)\.0+\b")
_SIGNATURE = re.compile(
    r"""(://[^\s?"']{1,2000})\?(?=[^\s"']{0,4000}?(?:sig|token|expires|hmac))[^\s"')\]]+"""
    r"|(://\S{1,2000}) [0-9a-f]{16}(?=\])",
    re.IGNORECASE,
)
_REASONING = re.compile(r"\A\s*<(think|thinking|thought|reasoning)>.*?</\1>", re.DOTALL)
_SHORT_SPAN = 120
"""Bounds the work: a shorter difference is not searched for text that stayed."""
_EXCERPT, _LEAD, _LONGEST_WORD = 160, 24, 60
"""Characters of a quotation, and of what leads up to its difference. They steer no verdict."""


class TextChange(NamedTuple):
    """In characters."""

    removed: int
    added: int
    behind: int
    """What repeats after the first difference."""


@lru_cache(maxsize=256)
def sentences(text: str) -> list[str]:
    """The text cut after each sentence and each line. Joined, they are the text again."""
    return list(filter(None, _SENTENCE.findall(text)))


def change(was: str, now: str) -> TextChange:
    head, tail = common_ends(was, now)
    old, new = was[head : len(was) - tail], now[head : len(now) - tail]
    between = 0
    # A time at the top and an id at the bottom leave most of the span between them unchanged.
    if min(len(old), len(new)) > _SHORT_SPAN and _overlap(old, new):
        before, after = _JSON_BREAK.split(old), _JSON_BREAK.split(new)
        for run in align(before, after):
            between += sum(map(len, before[run.old : run.old + run.length]))
    return TextChange(len(old) - between, len(new) - between, between + tail)


def _overlap(old: str, new: str) -> bool:
    """A quick test that spares most unrelated texts the alignment."""
    return any(old[start : start + 32] in new for start in range(16, len(old), len(old) // 4))


def same_words(was: str, now: str) -> bool:
    """Whether only whitespace differs."""
    head, _ = common_ends(was, now)
    at_a_space = was[head : head + 1].isspace() or now[head : head + 1].isspace()
    return at_a_space and squeezed(was) == squeezed(now)


def squeezed(text: str) -> str:
    return "".join(text.split())


def plainly_spelt(json: str) -> str:
    """Without what differs between two languages' ways to print one value."""
    for python, plain in ("'", '"'), ("True", "true"), ("False", "false"), ("None", "null"):
        json = json.replace(python, plain)
    return squeezed(_NO_FRACTION.sub("", json))


def unsigned(text: str) -> str:
    """Without what signs each URL in it, or the digest that stands for that in a tool's result."""
    return _SIGNATURE.sub(r"\1\2", text) if "://" in text else text


def without_reasoning(text: str) -> str:
    """Open models put it in their reply, between tags."""
    return _REASONING.sub("", text).strip()


def is_shuffled(was: str, now: str) -> bool:
    """Whether one text may be the other with its pieces in another order."""
    if len(was) != len(now):
        return False
    old, new = middles(was, now)
    return sorted(_WORD.findall(old)) == sorted(_WORD.findall(new))


def nesting_matters(was: str, now: str) -> bool:
    """Whether a line of fenced code has moved into a block, or out of one."""

    def nesting(text: str) -> list[tuple[bool, bool]]:
        lines = [line for code in text.split("```")[1::2] for line in code.splitlines()[1:]]
        depths = [len(line) - len(line.lstrip()) for line in lines if line.strip()]
        return [(one < next, one > next) for one, next in pairwise(depths)]

    old, new = nesting(was), nesting(now)
    return len(old) == len(new) and old != new


def middles(was: str, now: str) -> tuple[str, str]:
    """Each text from the word of the first difference to the word of the last."""
    head, tail = common_ends(was, now)
    while head and was[head - 1].isalnum():
        head -= 1
    while tail and was[-tail].isalnum():
        tail -= 1
    return was[head : len(was) - tail], now[head : len(now) - tail]


def common_start(texts: Sequence[str]) -> str:
    first = min(texts)
    return first[: common_head(first, max(texts))]


@lru_cache(maxsize=1)
def common_ends(was: str, now: str) -> tuple[int, int]:
    """How many characters agree at the start, and how many of the rest at the end.

    Several tests in a row ask this of one pair.
    """
    head = common_head(was, now)
    return head, common_head(was[head:][::-1], now[head:][::-1])


def excerpts(was: str, now: str) -> tuple[str, str]:
    """Each text around the first difference, in whole words, so that it can be searched for."""
    head = common_head(was, now)
    start = was.rfind("\n", 0, head) + 1
    if head - start > _LONGEST_WORD:
        space = was.rfind(" ", max(start, head - _LONGEST_WORD), head - _LEAD)
        start = space + 1 if space >= 0 else max(start, head - _LONGEST_WORD)
    return _excerpt(was, start, head), _excerpt(now, start, head)


def _excerpt(text: str, start: int, difference: int) -> str:
    lead = "…" if start else ""
    end = start + _EXCERPT
    if len(text) <= end:
        return lead + text[start:]
    space = max(text.rfind(each, difference + 1, end + 1) for each in " \n")
    return f"{lead}{text[start : space if space > 0 else end]}…"
