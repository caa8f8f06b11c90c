"""One request, put together again from the stand-ins of its blocks."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from math import fsum

from msgspec import Struct
from msgspec.structs import replace

from coldspot.cache.density import Weights
from coldspot.cache.request import Mark, Request, prefix_sizes
from coldspot.cache.traffic import Traffic
from coldspot.compare.align import Run
from coldspot.compare.edits import Edit, last_reply
from coldspot.compare.rendering import size_of
from coldspot.model.calls import Block, Blocks, block

_MOST_GROWTH, _MOST_RESTORED = 3, 400_000
"""A client that keeps its history still trims it at this many times, or characters more."""


class Orders(Struct, gc=False):
    """All that decides how one call is repaired."""

    inherited: list[Blocks] | None
    """The stand-ins of the call that it continues."""
    swaps: dict[Block, Blocks]
    edits: Sequence[Edit]
    tools: Blocks | None
    gates: Blocks | None


def repair(traffic: Traffic, sent: Request, orders: Orders) -> tuple[list[Blocks], Request]:
    """The stand-ins of each of its blocks, and the request that they make."""
    number = sent.number
    link, swaps, tools = traffic.links[number], orders.swaps, orders.tools
    own: list[Blocks] = list(map(swaps.get, sent.blocks, zip(sent.blocks)))
    if link.conversation != number and link.previous is not None and not link.compacted:
        before = orders.inherited or list(zip(traffic.requests[link.previous].blocks))
        kept = _continued(own, before, number, orders.edits, traffic)
        size = sum(map(size_of, chain.from_iterable(kept)))
        if size <= min(_MOST_GROWTH * sent.sizes[-1], sent.sizes[-1] + _MOST_RESTORED):
            own = kept
    for index, at in enumerate((0, sent.system, sent.messages)):
        own[at] = (orders.gates[index] if orders.gates else sent.blocks[at],)
    if tools is not None:
        slots = sent.system - 1
        own[1 : sent.system] = [*zip(tools), *[()] * slots][:slots]
        own[slots] += tools[slots:]
    weights = traffic.weights(sent.rules)
    moved = fsum(max(0, weights[b] - weights.of(stand_in)) for b, stand_in in swaps.items())
    return own, _rebuilt(sent, own, moved, weights)


def _continued(
    fresh: list[Blocks], before: list[Blocks], number: int, edits: Sequence[Edit], traffic: Traffic
) -> list[Blocks]:
    """Stand-ins are those of the call before, wherever this one agrees or is repaired."""
    own, link = fresh.copy(), traffic.links[number]
    for old, new, length in link.runs or [Run(0, 0, len(before))]:
        own[new : new + length] = before[old : old + length]
    restored: dict[int, Blocks] = defaultdict(tuple)
    for edit in sorted(edits, key=lambda edit: edit.old):
        if edit.place == "tools" or edit.cause == "setting_changed":
            continue
        kept = tuple(chain.from_iterable(before[edit.old : edit.old + edit.removed]))
        if edit.added:
            own[edit.new : edit.new + edit.added] = [kept, *[()] * (edit.added - 1)]
        elif edit.new < len(own) and edit.place != "system":
            restored[edit.new] += kept
    thoughts = [each for kept in restored.values() for each in kept if each.kind == "thinking"]
    prompt = traffic.prompts[number]
    reply = last_reply(prompt)
    if thoughts and reply < len(own) and prompt.blocks[reply].kind != "thinking":
        # The newest reply's thinking was dropped before any request could show it.
        size = sum(map(size_of, thoughts)) // len(thoughts)
        restored[reply] += (block("thinking", "assistant", "", str(number), size),)
    for at, kept in restored.items():
        own[at] = kept + own[at]
    system = traffic.requests[number].system
    own[:system] = fresh[:system]
    return own


def _rebuilt(sent: Request, stand_ins: list[Blocks], moved: float, weights: Weights) -> Request:
    """Its logged tokens change with its size. `moved` tokens now follow the last block."""
    blocks = tuple(chain.from_iterable(stand_ins))
    if blocks == sent.blocks:
        return sent
    ends, sizes = array("i", accumulate(map(len, stand_ins), initial=0)), prefix_sizes(blocks)
    anchors, grown = [(0, 0)], 0.0
    for (start, _), (end, tokens) in pairwise(sent.anchors):
        grown += weights.of(blocks[ends[start] : ends[end]]) - weights.of(sent.blocks[start:end])
        anchors.append((ends[end], max(anchors[-1][1], tokens + round(grown))))
    marks = {ends[mark.end]: mark.long for mark in sent.marks if ends[mark.end]}
    return replace(
        sent,
        blocks=blocks,
        system=ends[sent.system],
        messages=ends[sent.messages],
        sizes=sizes,
        marks=tuple(map(Mark, marks, marks.values())),
        anchors=tuple(anchors),
        total=anchors[-1][1] + sent.total - sent.anchors[-1][1] + round(moved),
        ends=ends,
        stops=(),
    )
