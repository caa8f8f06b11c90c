"""Among calls whose prefix was intact, find the clues that set the misses apart from the hits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import exp, fsum, lgamma, log
from typing import NamedTuple

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case
from coldspot.causes.shared.clues import Clue, Kind, clues_of, is_suspect
from coldspot.link.steps import FRAMING, Step
from coldspot.providers import Rules

MOSTLY = 0.5
"""The share of the calls with a clue that must miss."""
CONTRAST = 3
"""They must miss this many times as often as the others."""
CHANCE = 0.05
"""How likely it may be that any of the clues on trial fits the misses so well by luck."""
SUSPECT_CHANCE = 0.025
"""How likely it may be that the calls with a suspect clue all but missed by themselves."""
SLIPS, BEST_EFFORT_SLIPS = 0.02, 0.2
"""The share of intact prefixes that a cache misses anyway. Recordings show 1% and up to 17%."""
FEWEST_RUNS = 3
"""Of calls in a row with a clue. One conversation can fare badly throughout, whatever it sends."""

Calls = frozenset[Step]


class Split(NamedTuple):
    """How the calls with a clue fared, and how the others did."""

    missed: int
    calls: int
    others_missed: int
    others: int

    @property
    def rate(self) -> float:
        return self.missed / self.calls

    @property
    def others_rate(self) -> float:
        return self.others_missed / self.others if self.others else 0.0


class Fit(NamedTuple):
    clue: Clue
    split: Split
    is_proven: bool


class Pattern(NamedTuple):
    clue: Clue
    split: Split
    misses: Sequence[Miss]
    is_proven: bool
    """Otherwise the clue fits every miss, but that may be luck."""


def intact_patterns(case: Case) -> list[Pattern]:
    """The patterns in the misses of an intact prefix."""
    return list(find_patterns(case, case.unclaimed(Sign.INTACT)))


def find_patterns(case: Case, misses: Sequence[Miss]) -> Iterator[Pattern]:
    """No miss is in two of them. Each model's cache is judged apart."""
    by_rules: dict[Rules, list[Miss]] = defaultdict(list)
    for miss in misses:
        by_rules[miss.step.rules].append(miss)
    for rules, own in by_rules.items():
        hits = [step for step in case.traffic.calls.steps_where(case.hits) if step.rules is rules]
        missed = {miss.step: miss for miss in own + _stuck(case, own, hits)}
        yield from _patterns(missed, [step for step in hits if step not in missed])


def _stuck(case: Case, misses: Sequence[Miss], hits: Sequence[Step]) -> list[Miss]:
    """Calls that read no more than a miss did, and only pass for hits while they are short."""
    reads = {miss.step.read for miss in misses}
    return [
        Miss(Sign.INTACT, step, case.short_by[step.row], step.usage)
        for step in hits
        if step.read in reads and case.short_by[step.row] > FRAMING and step.usage
        if Clue(Kind.MARKERS) in clues_of(step)
    ]


def _patterns(misses: dict[Step, Miss], hits: Sequence[Step]) -> Iterator[Pattern]:
    clues = {step: clues_of(step) for step in (*misses, *hits)}
    hints = []
    # An opening may read any call's entry, so it says little about the turns of a conversation.
    for among in (_turns, _openings, _all_calls):
        while calls := among(clues):
            found = _best(calls, frozenset(calls.keys() & misses.keys()))
            if found is None:
                break
            clue, split, is_proven = found
            own = [miss for step, miss in misses.items() if _has(clue, clues[step])]
            if not is_proven:
                hints.append(Pattern(clue, split, [m for m in own if m.step in calls], False))
                break
            yield Pattern(clue, split, own, True)
            clues = {step: each for step, each in clues.items() if not _has(clue, each)}
            misses = {step: miss for step, miss in misses.items() if step in clues}
    for hint in hints:
        if all(miss.step in misses for miss in hint.misses):
            yield hint


def _turns(clues: Mapping[Step, set[Clue]]) -> dict[Step, set[Clue]]:
    return {step: own for step, own in clues.items() if step.previous}


def _openings(clues: Mapping[Step, set[Clue]]) -> dict[Step, set[Clue]]:
    return {step: own for step, own in clues.items() if not step.previous}


def _all_calls(clues: Mapping[Step, set[Clue]]) -> dict[Step, set[Clue]]:
    """What is left to ask is whether the openings fare worse than the turns."""
    return {step: own & {Clue(Kind.OPENS)} for step, own in clues.items()}


def _has(clue: Clue, clues: set[Clue]) -> bool:
    if clue.kind is Kind.LACKS:
        return not any(each.kind is Kind.HAS and each.name == clue.name for each in clues)
    return clue in clues


def _best(calls: Mapping[Step, set[Clue]], missed: Calls) -> Fit | None:
    if not missed:
        return None
    bearers, rules = _bearers(calls), next(iter(missed)).rules
    on_trial = len({own for own in bearers.values() if 1 < len(own) < len(calls)})
    fitting = []
    for clue, own in bearers.items():
        own_missed = own & missed
        count = len(own_missed)
        split = Split(count, len(own), len(missed) - count, len(calls) - len(own))
        if split.rate < max(MOSTLY, CONTRAST * split.others_rate):
            continue
        is_known = is_suspect(clue, rules)
        is_proven = is_known and slip_chance(split, rules) <= SUSPECT_CHANCE
        if not is_proven and _runs(own) >= FEWEST_RUNS:
            is_proven = _luck(split) * max(on_trial, 1) <= CHANCE
        if is_proven or _is_worth_a_hint(clue, split, is_known):
            fitting.append(Fit(clue, split, is_proven))
    return min(fitting, key=lambda fit: _rank(fit, rules), default=None)


def _is_worth_a_hint(clue: Clue, split: Split, is_known: bool) -> bool:
    """Every miss has the clue. One that is not known to matter must also fit no hit."""
    if split.others_missed:
        return False
    if is_known:
        return split.missed > 1 or (split.calls == 1 and split.others > 0)
    stands_out = split.others > 0 or clue.kind is Kind.CHANGED
    return stands_out and split.calls == split.missed > 1


def _bearers(calls: Mapping[Step, set[Clue]]) -> dict[Clue, Calls]:
    bearers: dict[Clue, list[Step]] = defaultdict(list)
    stating: dict[str, set[Step]] = defaultdict(set)
    for step, clues in calls.items():
        for clue in clues:
            bearers[clue].append(step)
            if clue.kind is Kind.HAS:
                stating[clue.name].add(step)
    for name, own in stating.items():
        if len(own) < len(calls):
            bearers[Clue(Kind.LACKS, name)] = [step for step in calls if step not in own]
    return {clue: frozenset(own) for clue, own in bearers.items()}


def _runs(calls: Calls) -> int:
    return sum(step.previous not in calls for step in calls)


def _rank(fit: Fit, rules: Rules) -> tuple[object, ...]:
    """The provider's diagnosis follows from the cause, so any other clue says more."""
    clue, split, is_proven = fit
    exceptions = split.calls - split.missed + split.others_missed
    pause = int(clue.value) if clue.kind is Kind.PAUSE else 0
    is_diagnosis = clue.kind is Kind.DIAGNOSIS
    order = not is_suspect(clue, rules), clue.kind.value, -pause, clue.name, clue.value
    return not is_proven, is_diagnosis, exceptions, *order


def slip_chance(split: Split, rules: Rules) -> float:
    """That so many would miss, if they missed as often as the others or as such a cache does."""
    usual = max(BEST_EFFORT_SLIPS, 1 - rules.reliability) if rules.best_effort else SLIPS
    rate, calls = min(max(usual, split.others_rate), 1 - SLIPS), split.calls
    return fsum(
        exp(_ways(calls, missed) + missed * log(rate) + (calls - missed) * log(1 - rate))
        for missed in range(split.missed, calls + 1)
    )


def _luck(split: Split) -> float:
    """That so many of the misses would have the clue if they fell at random: Fisher's test."""
    misses, calls = split.missed + split.others_missed, split.calls + split.others
    return fsum(
        exp(_ways(split.calls, own) + _ways(split.others, misses - own) - _ways(calls, misses))
        for own in range(split.missed, min(misses, split.calls) + 1)
    )


def _ways(items: int, chosen: int) -> float:
    """The logarithm of the binomial coefficient."""
    return lgamma(items + 1) - lgamma(chosen + 1) - lgamma(items - chosen + 1)
