"""Find the openings that quote a live conversation as text, as a request for a summary may."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from coldspot.link.layout import size_of
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.model.calls import Block

MOSTLY_QUOTED = 0.6
"""The share of an opening's messages that must come from the conversation."""
FEWEST_TURNS = 3
"""That it must quote. Two conversations may well start from one document."""
SHORTEST = 2_000
"""Bounds the work. So few characters are cheaper to send again than a conversation is to read."""
CANDIDATES = 16
"""Bounds the work: the latest conversations that an opening is searched for."""

_STRETCH = 400
"""Bounds the work: one probe stands for so many characters."""
# Whatever quotes a text, as JSON, XML or lines with a prefix, leaves these characters alone.
_PLAIN = re.compile(r"""[^\\"'<>&\n\r\t{}:,]{20,40}""")


class Quote(NamedTuple):
    step: Step
    """The latest call of the conversation that is quoted."""
    rest: int
    """The characters of the opening that are no quotation."""


def find_quotes(steps: Sequence[Step]) -> dict[Step, Quote]:
    """What each such opening quotes."""
    steps, quotes = [step for step in steps if step.body], {}
    latest: dict[int, Step] = {}
    # One that goes on is a fresh start after a compaction, which was meant to drop the history.
    continued = {step.previous for step in steps if body_of(step).continues}
    for step in steps:
        if step.previous and body_of(step).continues:
            latest.pop(step.conversation, None)
            latest[step.conversation] = step
        elif latest and step not in continued and (text := _long_text(step)):
            for other in islice(reversed(latest.values()), CANDIDATES):
                if _is_live(other, step) and (found := _quoted(text, step, other)):
                    quotes[step] = found
                    break
    return quotes


def _long_text(step: Step) -> str:
    """Its messages, but for those that the call which it shares most with has too."""
    body = body_of(step)
    blocks = body.layout.blocks[body.layout.system :]
    if sum(map(size_of, blocks)) < SHORTEST:
        return ""
    known = set(layout_of(body.closest).blocks) if body.closest else ()
    text = "".join(each.text for each in blocks if each.kind == "text" and each not in known)
    return text if len(text) >= SHORTEST else ""


def _is_live(other: Step, step: Step) -> bool:
    layout = layout_of(other)
    is_long = any(marker.long for marker in layout.markers)
    lifetime = other.rules.lifetime(is_long) if layout.markers else layout.lifetime
    is_recent = (
        step.time is None or other.time is None or step.time - other.time <= lifetime.seconds
    )
    return is_recent and (other.rules.model, other.call.route) == (
        step.rules.model,
        step.call.route,
    )


def _quoted(text: str, step: Step, other: Step) -> Quote | None:
    layout = layout_of(other)
    history = layout.blocks[layout.messages + 1 :]
    if sum(map(size_of, history)) < MOSTLY_QUOTED * len(text):
        return None
    ends = (*history[:2], *history[len(history) // 2 :][:2], *history[-2:])
    if not any(probe in text for each in ends for probe, _ in _probes(each)[:1]):
        return None
    found = [sum(size for probe, size in _probes(each) if probe in text) for each in history]
    quoted = {turn for turn, size in zip(_turns(history), found, strict=True) if size}
    if len(quoted) < FEWEST_TURNS or sum(found) < MOSTLY_QUOTED * len(text):
        return None
    return Quote(other, rest=max(0, len(text) - sum(map(size_of, history))))


def _turns(history: Sequence[Block]) -> Iterator[int]:
    turn = 0
    for before, each in zip((history[0], *history), history, strict=False):
        turn += each.role != before.role
        yield turn


@lru_cache(maxsize=4096)
def _probes(block: Block) -> list[tuple[str, int]]:
    """A few words of each stretch of its text, with the length of that stretch."""
    text, probes = block.text, []
    for start in range(0, len(text) if block.kind != "media" else 0, _STRETCH):
        if found := _PLAIN.search(text, start, start + _STRETCH):
            probes.append((found[0], min(_STRETCH, len(text) - start)))
    return probes
