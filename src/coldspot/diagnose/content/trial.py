"""Replay one family with each repair switched on or off, and keep those that pay."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from coldspot.cache.placement import NO_MARKERS, Move, Placement, changes, place
from coldspot.cache.request import Request
from coldspot.cache.traffic import Bill, Traffic
from coldspot.diagnose.content.kinds import Kind
from coldspot.diagnose.content.repairs import Repairs

Switches = frozenset[Kind]
"""Kinds of content fault, and beside them ("markers", a move), ("lifetime", which) and WAIT."""
WAIT = "parallel_race", "start"
NOTHING: Switches = frozenset()

_FEWEST_TOKENS = 64
"""A broken conversation is reported if its repair saves the price of this much input."""
_WORTH_TOKENS, _WORTH_SHARE = 256, 0.02
"""Any other change must save this much, and this share of what the calls that it touches cost."""
_MANY = 4
"""Calls that must write in vain before that is more than chance."""


class Trial:
    def __init__(self, traffic: Traffic, numbers: Sequence[int]) -> None:
        self.traffic, self.numbers = traffic, numbers
        self.repairs = Repairs(traffic, numbers)
        self.moves: dict[Kind, Move] = {}
        self._repaired = lru_cache(2)(self.repairs.apply)
        costs = [traffic.costs[number] for number in numbers]
        self._bills = {NOTHING: Bill([traffic.billed[n] for n in numbers], costs, sum(costs))}

    def propose(self, content: Iterable[Kind]) -> Switches:
        """These content repairs, and all else that may help once they are made."""
        traffic, kinds = self.traffic, frozenset(content)
        requests = self._repaired(kinds)
        placement = Placement(requests, traffic.links)
        moves = placement.moves()
        writers = [n for n in self.numbers if traffic.billed[n].write]
        if len(writers) < _MANY and not placement.forks:
            moves.pop("drop", None)
        elif len(writers) >= _MANY and placement.mostly_lone:
            moves["off"] = {r.number: NO_MARKERS for r in requests if r.marks}
        # One call whose markers had no effect is the provider's slip, not a gateway's habit.
        if len(slips := traffic.ignored.intersection(self.numbers)) == 1:
            moves = {k: {n: move[n] for n in move.keys() - slips} for k, move in moves.items()}
        self.use(moves)
        races = any(
            r.previous is not None and r.seen < traffic.requests[r.previous].ready for r in requests
        )
        return kinds.union(self.moves, [WAIT] * races) - {("markers", "off")}

    def use(self, moves: dict[str, Move]) -> None:
        self.moves = {("markers", name): move for name, move in moves.items() if move}
        self._bills = {on: bill for on, bill in self._bills.items() if not on}

    def requests(self, on: Switches) -> list[Request]:
        requests = self._repaired(on.intersection(self.repairs.edits))
        moves = [move for switch, move in self.moves.items() if switch in on]
        lifetime = next((name for sort, name in on if sort == "lifetime"), "")
        moved = set(self.numbers) if lifetime else set().union(*moves)
        return [
            place(r, changes(moves, r.number), lifetime) if r.number in moved else r
            for r in requests
        ]

    def bill(self, on: Switches) -> Bill:
        if on not in self._bills:
            self._bills[on] = self.traffic.bill(self.requests(on), patient=WAIT in on)
        return self._bills[on]

    def cheapest(self, on: Switches, given: Switches) -> Switches:
        """Of all these switches, of none, and of no caching at all. `given` ones stay on."""
        off = [given | {("markers", "off")}] * (("markers", "off") in self.moves)
        return min([given, on | given, *off], key=lambda each: self.bill(each).total)

    def settle(self, on: Switches, given: Switches) -> Switches:
        """The switches that pay. Markers are judged again if a content repair does not."""
        if not (on or self.moves):
            return given
        kept = self.prune(on | given, given)
        content = kept.intersection(self.repairs.edits)
        if content != on.intersection(self.repairs.edits):
            kept = self.prune(self.propose(content) | given, given)
        best = self.cheapest(kept, given)
        return best if best == kept else self.prune(best, given)

    def breaks_conversations(self, switch: Kind) -> bool:
        """As opposed to a change of markers, or a difference between siblings."""
        links = self.traffic.links
        return any(links[number].continues for number in self.repairs.edits.get(switch, ()))

    def prune(self, on: Switches, given: Switches) -> Switches:
        # Of two repairs with one effect, the one that is tried last stays.
        def rank(switch: Kind) -> tuple[int, Kind]:
            doubtful = switch[0] in ("tools_changed", "setting_changed") or "text" in switch[1]
            if switch not in self.repairs.edits:
                return 1, switch
            return 0 if doubtful and not self.breaks_conversations(switch) else 2, switch

        for switch in sorted(on - given, key=rank):
            if self.bill(on - {switch}).total - self.bill(on).total < self._worth(switch, on):
                on -= {switch}
        return on

    def _worth(self, switch: Kind, on: Switches) -> float:
        price = self.traffic.rates[self.numbers[0]].input
        if self.breaks_conversations(switch):
            return _FEWEST_TOKENS * price
        costs = zip(self.bill(on).costs, self.bill(on - {switch}).costs, strict=True)
        touched = sum(without for cost, without in costs if cost != without)
        return max(_WORTH_TOKENS * price, _WORTH_SHARE * touched)
