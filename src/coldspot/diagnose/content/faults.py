"""Write one traffic's faults into the ledger, each worded for the first call that it hit."""

from collections.abc import Sequence

from coldspot.cache.traffic import Traffic
from coldspot.compare import describe, path_of
from coldspot.compare.edits import Edit
from coldspot.diagnose.causes import PREMIUMS
from coldspot.diagnose.content import kinds
from coldspot.diagnose.content.kinds import Kind
from coldspot.diagnose.content.markers import Naming, name
from coldspot.diagnose.content.trial import Switches, Trial
from coldspot.diagnose.ledger import Fault, Ledger


class Faults:
    def __init__(self, ledger: Ledger, indices: Sequence[int], traffic: Traffic) -> None:
        self._ledger, self._indices, self._traffic = ledger, indices, traffic
        self._faults: dict[Kind, Fault] = {}
        self._firsts: dict[Kind, int] = {}

    def blame(
        self, trial: Trial, on: Switches, switch: Kind, number: int, cost: float, saving: float
    ) -> Fault:
        """Give a call's share to the fault that this switch repairs. No cost, no break."""
        # A call that the switch leaves alone is named as the first one that it changes.
        if edits := trial.repairs.edits.get(switch):
            shown = number if number in edits else next(iter(edits))
            return self.blame_edit(edits[shown][0], shown, number, cost, saving)
        move = trial.moves.get(switch)
        naming = name(trial, on, switch, number if not move or number in move else min(move))
        if naming.kind[0] in PREMIUMS:
            cost = max(saving, 0)  # Nothing is missed: the loss is the premium itself.
        return self.claim(naming, number, cost, saving)

    def blame_edit(self, edit: Edit, shown: int, number: int, cost: float, saving: float) -> Fault:
        """`shown` is the call that has the edit."""
        kind, prompts = kinds.kind_of(edit), self._traffic.prompts
        previous = self._traffic.links[shown].previous
        assert previous is not None
        before, after = prompts[previous], prompts[shown]
        if not (cost and self._is_first(kind, number)):
            path = path_of(edit, before, after) if cost else None
            return self.claim(Naming(kind, path, "", ""), number, cost, saving)
        found = describe(edit, before, after)
        naming = Naming(kind, found.path, *kinds.words(edit, before, found.path))
        fault = self.claim(naming, number, cost, saving)
        fault.was, fault.now = found.was or None, found.now or None
        return fault

    def claim(self, naming: Naming, number: int, cost: float, saving: float = 0.0) -> Fault:
        kind = naming.kind
        if (fault := self._faults.get(kind)) is None:
            fault = self._faults[kind] = Fault(*kind, "content", naming.title, naming.fix)
            self._ledger.faults.append(fault)
        if cost and self._is_first(kind, number):
            self._firsts[kind], fault.title, fault.fix = number, naming.title, naming.fix
        usage = self._traffic.calls[number].usage
        fault.estimated |= not (usage and usage.cache_known)
        fault.claims.add(self._indices[number], cost, saving, naming.path, missed=cost > 0)
        return fault

    def _is_first(self, kind: Kind, number: int) -> bool:
        return number < self._firsts.get(kind, len(self._indices))
