"""The requests that a client would have sent without some of its content faults.

Each block as sent has its stand-ins: the blocks that take its place once repaired.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from coldspot.cache.families import groups
from coldspot.cache.request import Request
from coldspot.cache.traffic import Traffic
from coldspot.compare.edits import Edit
from coldspot.compare.rendering import gates
from coldspot.diagnose.content.kinds import REORDERED, RETOOLED, Kind, kind_of
from coldspot.diagnose.content.repairs.rebuild import Orders, repair
from coldspot.diagnose.content.repairs.swaps import Swaps
from coldspot.diagnose.content.repairs.tools import Toolbox
from coldspot.model.calls import Block, Blocks


class Repairs:
    def __init__(self, traffic: Traffic, numbers: Sequence[int]) -> None:
        self._traffic, self._numbers = traffic, numbers
        self.edits: dict[Kind, dict[int, list[Edit]]] = {}
        """The family's faults, each with its edits in each call."""
        for number in numbers:
            link = traffic.links[number]
            for edit in () if link.compacted else link.edits:
                self.edits.setdefault(kind_of(edit), {}).setdefault(number, []).append(edit)
        self._swaps = Swaps(traffic, numbers, self.edits)
        self._tied = {
            kind: self._tie(kind)
            for kind in sorted(self.edits)
            if kind in (REORDERED, RETOOLED) or kind[0] == "setting_changed"
        }
        self._first_done: dict[int, tuple[Orders, list[Blocks], Request]] = {}

    def apply(self, kinds: Collection[Kind]) -> list[Request]:
        traffic = self._traffic
        repaired = [traffic.requests[number] for number in self._numbers]
        if not kinds:
            return repaired
        swaps = self._swaps.choose(kinds)
        offers, gated = self._offers(kinds, swaps), self._gates(kinds)
        edits: dict[int, list[Edit]] = defaultdict(list)
        for kind in sorted(kinds):
            for number, own in self.edits[kind].items():
                edits[number] += own
        held = self._swaps.held
        touched = {*edits, *offers, *gated, *(n for n in held if swaps.keys() & held[n])}

        stand_ins: dict[int | None, list[Blocks]] = {}
        for at, number in enumerate(self._numbers):
            link = traffic.links[number]
            inherited = stand_ins.get(link.previous) if link.conversation != number else None
            if not (inherited or number in touched):
                continue
            swapped = {each: swaps[each] for each in held.get(number, ()) if each in swaps}
            orders = Orders(
                inherited, swapped, edits.get(number, ()), offers.get(number), gated.get(number)
            )
            # Most calls are repaired alike whichever other fault is left in.
            done = self._first_done.get(number)
            if not done or done[0] != orders:
                done = orders, *repair(traffic, repaired[at], orders)
                self._first_done.setdefault(number, done)
            _, stand_ins[number], repaired[at] = done
        return repaired

    def _tie(self, kind: Kind) -> dict[int, int]:
        """For each conversation with this fault, the first of those that it should agree with."""
        links = self._traffic.links
        return groups(
            (links[previous].conversation, links[number].conversation)
            for number in self.edits[kind]
            if (previous := links[number].previous) is not None
        )

    @cached_property
    def _tools(self) -> dict[tuple[int, Blocks], list[int]]:
        """The calls of each conversation with each list of tools."""
        calls = defaultdict(list)
        for number in self._numbers:
            sent, link = self._traffic.requests[number], self._traffic.links[number]
            calls[link.conversation, sent.blocks[1 : sent.system]].append(number)
        return calls

    def _offers(self, kinds: Collection[Kind], swaps: dict[Block, Blocks]) -> dict[int, Blocks]:
        if REORDERED not in kinds and RETOOLED not in kinds:
            return {}
        offered = Toolbox(self._tools, kinds, self._tied, swaps).offered
        return {
            number: tools
            for numbers, tools in zip(self._tools.values(), offered, strict=True)
            if tools is not None
            for number in numbers
        }

    def _gates(self, kinds: Collection[Kind]) -> dict[int, Blocks]:
        """Of the calls whose settings differ from those that they should have held."""
        held = {
            k[1]: own for k, own in self._tied.items() if k in kinds and k[0] == "setting_changed"
        }
        prompts = self._traffic.prompts
        found: dict[int, Blocks] = {}
        for number in self._numbers if held else ():
            rules, settings = prompts[number].rules, prompts[number].settings
            for name, firsts in held.items():
                first = prompts[firsts.get(self._traffic.links[number].conversation, number)]
                if first.settings.get(name) == settings.get(name):
                    continue
                if name == "model":
                    rules, settings = first.rules, {**first.settings, "scope": settings["scope"]}
                else:
                    settings = {key: value for key, value in settings.items() if key != name}
                    settings |= {key: value for key, value in first.settings.items() if key == name}
            if settings is not prompts[number].settings:
                found[number] = gates(rules, settings.values())
        return found
