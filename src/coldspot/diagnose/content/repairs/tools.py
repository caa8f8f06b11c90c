"""The tools that each call offers once repaired: one set throughout, in one order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from coldspot.compare.edits import name_of
from coldspot.compare.text import same_json
from coldspot.diagnose.content.kinds import REORDERED, RETOOLED, Kind
from coldspot.model.calls import Block, Blocks


class Toolbox:
    def __init__(
        self,
        sent: Iterable[tuple[int, Blocks]],
        kinds: Collection[Kind],
        tied: Mapping[Kind, Mapping[int, int]],
        swaps: Mapping[Block, Blocks],
    ) -> None:
        """`sent` has each conversation with each list of tools that it sent, earliest first."""
        self._swaps = swaps
        self._sorting = REORDERED in kinds
        firsts = tied.get(RETOOLED, {}) if RETOOLED in kinds else {}
        shuffling = {} if self._sorting else tied.get(REORDERED, {})
        cases = {(c, tools): (tools, firsts.get(c), c in shuffling) for c, tools in sent}
        distinct = dict.fromkeys(cases.values())

        self._ranks: dict[str, int] = {}
        self._unions: dict[int | None, dict[str, Block]] = defaultdict(dict)
        for tools, first, _ in distinct:
            for tool in self._swapped(tools):
                self._ranks.setdefault(name_of(tool), len(self._ranks))
                if first is not None:
                    self._unions[first][name_of(tool)] = tool
        offers = {case: self._offer(*case) for case in distinct}
        self.offered = [offers[case] for case in cases.values()]
        """For each of `sent`. None where its tools need neither sorting nor filling up."""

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
