"""What each chosen call of a shard cost, and what each fault took from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import fsum

from msgspec import Struct

from coldspot.engine.verdicts import PricedFault
from coldspot.link.steps import Step
from coldspot.views.bill import call_cost
from coldspot.views.faults import FaultKey, parts
from coldspot.views.shard import Shard

Ids = Mapping[FaultKey, str]
"""Of each fault's finding."""
Losses = dict[FaultKey, float | None]


class Blow(Struct, gc=False):
    """All of one fault's shares in one call."""

    fault: PricedFault
    lost: float | None = None
    tokens: int = 0
    missed: bool = False


class Ledger:
    def __init__(self, shard: Shard, chosen: Sequence[Step]) -> None:
        self.shard, self.steps = shard, chosen
        self._spent = {step: call_cost(step, shard.verdicts) for step in chosen}
        self.blows: dict[Step, dict[FaultKey, Blow]] = defaultdict(dict)
        for part in parts(shard, chosen):
            key = FaultKey.of(part.fault)
            shares = part.shares.where(part.shares.missed)
            columns = (each.tolist() for each in (shares.cost, shares.tokens, shares.priced))
            for step, cost, tokens, is_priced in zip(part.missed, *columns, strict=True):
                self.blows[step][key] = Blow(
                    part.fault, cost if is_priced else None, round(tokens), True
                )

    def spent(self, steps: Iterable[Step]) -> float | None:
        known = [cost for step in steps if (cost := self._spent[step]) is not None]
        return fsum(known) if known else None

    def losses(self, steps: Iterable[Step]) -> Losses:
        found: Losses = {}
        for blows in filter(None, map(self.blows.get, steps)):
            for key, blow in blows.items():
                before = found.get(key)
                found[key] = before if blow.lost is None else (before or 0.0) + blow.lost
        return found

    def lost(self, steps: Iterable[Step]) -> float:
        return total_loss(self.losses(steps))


def total_loss(losses: Losses) -> float:
    return fsum(filter(None, losses.values()))


def by_finding(losses: Losses, ids: Ids) -> dict[str, float | None]:
    """Dearest first."""
    named = {ids[key]: lost for key, lost in losses.items() if key in ids}
    return dict(sorted(named.items(), key=lambda item: (-(item[1] or 0), item[0])))
