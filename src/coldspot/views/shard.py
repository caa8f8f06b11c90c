"""Some whole conversations of a log, judged. A small log is one shard."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from coldspot.engine import Verdicts
from coldspot.link.steps import Step
from coldspot.providers import Catalog
from coldspot.views.view import Label, label

Rank = tuple[float, int]


@dataclass(frozen=True)
class Shard:
    verdicts: Verdicts
    """Also on the neighbours: calls of other shards that are here to keep the cache as it was."""
    catalog: Catalog
    steps: Sequence[Step]
    """Its own, earliest first. Only these are added up."""
    number: int = 0
    label_names: Collection[str] | None = None
    """Those of the whole log, where it has other shards."""

    @property
    def is_whole_log(self) -> bool:
        return self.label_names is None

    def label(self, name: str) -> Label:
        return label(name, self._names)

    @cached_property
    def _names(self) -> Collection[str]:
        if self.label_names is None:
            return {name for step in self.steps for name in step.call.labels}
        return self.label_names

    def among(self, steps: Sequence[Step]) -> Collection[Step] | None:
        """These steps as a set, or None where they are all that the engine saw."""
        return None if len(steps) == len(self.verdicts.steps) else set(steps)

    @cached_property
    def own(self) -> Collection[Step] | None:
        return self.among(self.steps)

    def owned(self, steps: Sequence[Step]) -> Sequence[Step]:
        own = self.own
        return steps if own is None else [step for step in steps if step in own]

    def conversations(self, steps: Sequence[Step]) -> set[int]:
        """Those of these steps, but for any that a neighbour began: its shard counts that."""
        return {step.conversation for step in steps} - self._begun_elsewhere

    @cached_property
    def _begun_elsewhere(self) -> set[int]:
        own = self.own
        return set() if own is None else {s.number for s in self.verdicts.steps if s not in own}


def rank(step: Step) -> Rank:
    """Puts the steps of all shards in one order, earliest first."""
    return -inf if step.time is None else step.time, step.number
