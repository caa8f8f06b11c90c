"""The requests that a client would have sent without some of its content faults.

Each block as sent has its stand-ins: the blocks that take its place once repaired.
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import accumulate, chain, pairwise
from math import fsum

from msgspec import Struct
from msgspec.structs import replace

from coldspot.cache.density import Weights
from coldspot.cache.families import groups
from coldspot.cache.request import Mark, Request, prefix_sizes
from coldspot.cache.traffic import Traffic
from coldspot.calls import Block, block
from coldspot.compare.align import Run
from coldspot.compare.edits import Edit, last_reply, name_of
from coldspot.compare.rendering import gates, size_of
from coldspot.compare.text import STAMP, same_json
from coldspot.diagnose.content.kinds import KEPT_IDS, REORDERED, RETOOLED, Kind, kind_of

Blocks = tuple[Block, ...]
_MOST_GROWTH, _MOST_RESTORED = 3, 400_000
"""A client that keeps its history still trims it at this many times, or characters more."""


class Orders(Struct, gc=False):
    """All that decides how one call is repaired."""

    inherited: list[Blocks] | None
    """The stand-ins of the call that it continues."""
    swaps: dict[Block, Blocks]
    edits: list[Edit]
    tools: Blocks | None
    gates: Blocks | None


_NO_ORDERS = Orders(None, {}, [], None, None)


class Repairs:
    def __init__(self, traffic: Traffic, numbers: Sequence[int]) -> None:
        self._traffic, self._numbers = traffic, numbers
        self.edits: dict[Kind, dict[int, list[Edit]]] = defaultdict(lambda: defaultdict(list))
        """The family's faults, each with its edits in each call."""
        self._first_done: dict[int, tuple[Orders, list[Blocks], Request]] = {}
        for number in numbers:
            link = traffic.links[number]
            for edit in () if link.compacted else link.edits:
                self.edits[kind_of(edit)][number].append(edit)

    def apply(self, kinds: Collection[Kind]) -> list[Request]:
        traffic = self._traffic
        if not kinds:
            return [traffic.requests[number] for number in self._numbers]
        swaps = self._swaps(kinds)
        swapped = set(swaps)
        toolbox = Toolbox(self, kinds, swaps)
        held = {kind[1]: self.tied(kind) for kind in kinds if kind[0] == "setting_changed"}
        edits: dict[int, list[Edit]] = defaultdict(list)
        for kind in sorted(kinds):
            for number, found in self.edits[kind].items():
                edits[number] += found

        repaired = []
        stand_ins: dict[int | None, list[Blocks]] = {}
        for number in self._numbers:
            sent, link = traffic.requests[number], traffic.links[number]
            orders = Orders(
                stand_ins.get(link.previous) if link.conversation != number else None,
                {each: swaps[each] for each in swapped.intersection(sent.blocks)} if swaps else {},
                edits.get(number, []),
                toolbox.offered(sent, link.conversation),
                self._gates(number, held) if held else None,
            )
            if orders == _NO_ORDERS:
                repaired.append(sent)
                continue
            # Most calls are repaired alike whichever other fault is left in.
            done = self._first_done.get(number)
            if not done or done[0] != orders:
                done = orders, *self._repair(sent, orders)
                self._first_done.setdefault(number, done)
            stand_ins[number] = done[1]
            repaired.append(done[2])
        return repaired

    def _repair(self, sent: Request, orders: Orders) -> tuple[list[Blocks], Request]:
        traffic, number = self._traffic, sent.number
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

    def tied(self, kind: Kind) -> dict[int, int]:
        """For each conversation with this fault, the first of those that it should agree with."""
        links = self._traffic.links
        return groups(
            (links[previous].conversation, links[number].conversation)
            for number in self.edits.get(kind, ())
            if (previous := links[number].previous) is not None
        )

    def tools(self) -> list[tuple[int, Blocks]]:
        """Each call's conversation and tools."""
        requests, links = self._traffic.requests, self._traffic.links
        return [
            (links[n].conversation, requests[n].blocks[1 : requests[n].system])
            for n in self._numbers
        ]

    def _swaps(self, kinds: Collection[Kind]) -> dict[Block, Blocks]:
        """One stand-in for all versions of a block, wherever they appear."""
        requests, links = self._traffic.requests, self._traffic.links
        swaps: dict[Block, Blocks] = {}
        for kind in sorted(kinds):
            if kind[0] not in ("keys_reordered", "volatile_text") or kind == KEPT_IDS:
                continue
            common: dict[tuple[Block, Block], int] = {}
            own: dict[Block, Blocks] = {}
            for number, edits in self.edits[kind].items():
                link = links[number]
                if link.continues and kind == ("keys_reordered", "messages"):
                    continue  # The history is taken from the call before.
                assert link.previous is not None
                old, new = requests[link.previous].blocks, requests[number].blocks
                for edit in edits:
                    if edit.added and edit.removed:
                        pair = old[edit.old], new[edit.new]
                        was, now = ((swaps.get(each) or (each,))[0] for each in pair)
                        common[was, now] = max(0, max(map(size_of, pair)) - edit.changed)
                    else:
                        own[new[edit.new] if edit.added else old[edit.old]] = ()
            own |= _stable_parts(common)
            for sent, stand_in in swaps.items():
                own[sent] = own.get(stand_in[0], stand_in) if stand_in else ()
            swaps = own
        return swaps

    def _gates(self, number: int, held: dict[str, dict[int, int]]) -> Blocks | None:
        prompts, conversation = self._traffic.prompts, self._traffic.links[number].conversation
        rules, settings = prompts[number].rules, prompts[number].settings
        for name, firsts in sorted(held.items()):
            first = prompts[firsts.get(conversation, number)]
            if first.settings.get(name) == settings.get(name):
                continue
            if name == "model":
                rules, settings = first.rules, {**first.settings, "scope": settings["scope"]}
            else:
                settings = {key: value for key, value in settings.items() if key != name}
                settings |= {key: value for key, value in first.settings.items() if key == name}
        return None if settings is prompts[number].settings else gates(rules, settings.values())


class Toolbox:
    """The tools that each call offers: one set throughout, in one order."""

    def __init__(
        self, repairs: Repairs, kinds: Collection[Kind], swaps: dict[Block, Blocks]
    ) -> None:
        self._swaps = swaps
        self._firsts = repairs.tied(RETOOLED) if RETOOLED in kinds else {}
        self._shuffling = {} if REORDERED in kinds else repairs.tied(REORDERED)
        self._sorting = REORDERED in kinds
        self._ranks: dict[str, int] = {}
        self._unions: dict[int | None, dict[str, Block]] = defaultdict(dict)
        if self._sorting or self._firsts:
            offers = dict.fromkeys((self._firsts.get(c), tools) for c, tools in repairs.tools())
            for first, tools in offers:
                for tool in self._swapped(tools):
                    self._ranks.setdefault(name_of(tool), len(self._ranks))
                    if first is not None:
                        self._unions[first][name_of(tool)] = tool
        self._offered = cache(self._offer)

    def offered(self, sent: Request, conversation: int) -> Blocks | None:
        """None where they need neither sorting nor filling up."""
        if not self._ranks:
            return None
        tools = sent.blocks[1 : sent.system]
        return self._offered(tools, self._firsts.get(conversation), conversation in self._shuffling)

    def _swapped(self, tools: Blocks) -> list[Block]:
        return [(self._swaps.get(tool) or (tool,))[0] for tool in tools]

    def _offer(self, sent: Blocks, first: int | None, shuffling: bool) -> Blocks | None:
        offered = {name_of(tool): tool for tool in self._swapped(sent)}
        for name, latest in self._unions[first].items():
            if name not in offered or not same_json(offered[name].text, latest.text):
                offered[name] = latest
        names = list(offered)
        if self._sorting or (first is not None and not shuffling):
            names.sort(key=self._ranks.__getitem__)
        tools = tuple(map(offered.__getitem__, names))
        return None if tools == sent else tools


def _stable_parts(common: dict[tuple[Block, Block], int]) -> dict[Block, Blocks]:
    """What stays of each block when all that differs between its versions is moved out."""
    leaders = groups(common)
    stable: dict[Block, int] = {}
    smallest: dict[Block, Block] = {}
    for pair, size in common.items():
        leader = leaders[pair[0]]
        stable[leader] = min(size, stable.get(leader, size))
        smallest[leader] = min(smallest.get(leader, leader), *pair, key=size_of)
    parts = {
        leader: (least,)
        if least.size - stable[leader] <= STAMP
        else (block(least.kind, least.role, least.text[: stable[leader]], "", stable[leader]),)
        for leader, least in smallest.items()
    }
    return {each: parts[leader] for each, leader in leaders.items() if parts[leader] != (each,)}


def _continued(
    fresh: list[Blocks], before: list[Blocks], number: int, edits: list[Edit], traffic: Traffic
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
