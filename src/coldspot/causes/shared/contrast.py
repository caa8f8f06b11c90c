"""Among calls whose prefix was intact, find the clues that set the misses apart from the hits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import exp, fsum, gcd, lgamma, log
from typing import NamedTuple

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case
from coldspot.causes.shared.clues import Clue, Kind, clues_of, is_suspect, under_load
from coldspot.link.steps import FRAMING, Step
from coldspot.providers import Rules

MOSTLY = 0.5
"""The share of the calls with a clue that must miss."""
SPILLED = 0.8
"""With no quiet calls to compare, load is taken to explain up to this share of misses."""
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
FEWEST_FOR_HABIT = 4
"""Fewer misses than this are no habit, whatever share of the calls they are."""

Calls = frozenset[Step]


class ClueCounts(NamedTuple):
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
    split: ClueCounts
    is_proven: bool


class Pattern(NamedTuple):
    clue: Clue
    split: ClueCounts
    misses: Sequence[Miss]
    is_proven: bool
    """Otherwise the clue fits every miss, but that may be luck."""

    @property
    def rules(self) -> Rules:
        return self.misses[0].step.rules


def intact_patterns(case: Case) -> list[Pattern]:
    """The patterns in the misses of an intact prefix."""
    return list(find_patterns(case, intact_misses(case)))


def intact_misses(case: Case) -> list[Miss]:
    """Those that no cause has taken, with the hits that fall short in a pattern, earliest first.

    One read may fall short by as much as the rules' slack, and still be a hit.
    """
    misses = case.unclaimed(Sign.INTACT)
    is_short = case.hits & ~case.claimed & (case.short_by > FRAMING)
    short = case.traffic.calls.steps_where(is_short)
    for rules in {step.rules for step in short}:
        own = [step for step in short if step.rules is rules]
        reads = Counter(miss.step.read for miss in misses if miss.step.rules is rules)
        misses += [
            Miss(Sign.INTACT, step, case.short_by[step.row], step.usage)
            for step in _short_in_a_pattern(case, own, reads)
            if step.usage
        ]
    return sorted(misses, key=lambda miss: miss.step.row)


def _short_in_a_pattern(case: Case, short: Sequence[Step], missed_at: Counter[int]) -> set[Step]:
    """Of hits that fall short, those that do so by habit, or stop where a miss did.

    They must lack more than the cache's block and the previous reply. A host's block may be larger
    than the rules say, which its reads then show. Where the rules name none, or the platform
    rounds more than they allow for, the sender's slack stands in.
    """
    rules, slack = short[0].rules, short[0].sender.slack
    turns = [step for step in _hits(case, rules) if step.previous]
    known = rules.step if rules.step > 1 and slack == rules.slack else slack
    block = max(known, gcd(*(step.read - short[0].read for step in turns)))
    beyond = {
        step
        for step in short
        if step.previous and step.previous.usage
        if case.short_by[step.row] > block + step.previous.usage.output + FRAMING
    }
    is_habit = len(beyond) >= max(FEWEST_FOR_HABIT, MOSTLY * len(turns))
    # Where many misses stop at one size, the cache is stuck there, whatever its blocks are.
    stuck = {step for step in short if missed_at[step.read] >= FEWEST_FOR_HABIT}
    return stuck | {step for step in beyond if is_habit or missed_at[step.read]}


def _hits(case: Case, rules: Rules) -> list[Step]:
    return [step for step in case.traffic.calls.steps_where(case.hits) if step.rules is rules]


def find_patterns(case: Case, misses: Sequence[Miss]) -> Iterator[Pattern]:
    """No miss is in two of them. Each model's cache is judged apart."""
    by_rules: dict[Rules, dict[Step, Miss]] = defaultdict(dict)
    for miss in misses:
        by_rules[miss.step.rules][miss.step] = miss
    for rules, missed in by_rules.items():
        load = under_load([step for step in case.app.steps if step.rules is rules])
        steps = (*missed, *_hits(case, rules))
        yield from _patterns(missed, {s: clues_of(s) | load.get(s, set()) for s in steps})


def _patterns(misses: dict[Step, Miss], clues: dict[Step, set[Clue]]) -> Iterator[Pattern]:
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
        split = ClueCounts(count, len(own), len(missed) - count, len(calls) - len(own))
        if not _stands_out(clue, split):
            continue
        is_known = is_suspect(clue, rules)
        is_proven = is_known and slip_chance(split, rules) <= SUSPECT_CHANCE
        if not is_proven and _runs(own) >= FEWEST_RUNS:
            is_proven = _luck(split) * max(on_trial, 1) <= CHANCE
        if is_proven or _is_worth_a_hint(clue, split, is_known):
            fitting.append(Fit(clue, split, is_proven))
    return min(fitting, key=lambda fit: _rank(fit, rules), default=None)


def _stands_out(clue: Clue, split: ClueCounts) -> bool:
    """Load only raises the odds of a miss. If a busy app never hits, something else is wrong."""
    if clue.kind is Kind.LOAD:
        is_often = split.missed >= FEWEST_FOR_HABIT and (split.others > 0 or split.rate <= SPILLED)
    else:
        is_often = split.rate >= MOSTLY
    return is_often and split.rate >= CONTRAST * split.others_rate


def _is_worth_a_hint(clue: Clue, split: ClueCounts, is_known: bool) -> bool:
    """Every miss has the clue. One that is not known to matter must also fit no hit."""
    if split.others_missed or split.rate < MOSTLY:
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
    degree = int(clue.value) if clue.kind in (Kind.PAUSE, Kind.LOAD) else 0
    is_diagnosis = clue.kind is Kind.DIAGNOSIS
    order = not is_suspect(clue, rules), clue.kind.value, -degree, clue.name, clue.value
    return not is_proven, is_diagnosis, _luck(split), exceptions, *order


def slip_chance(split: ClueCounts, rules: Rules) -> float:
    """That so many would miss, if they missed as often as the others or as such a cache does."""
    usual = max(BEST_EFFORT_SLIPS, 1 - rules.reliability) if rules.best_effort else SLIPS
    rate, calls = min(max(usual, split.others_rate), 1 - SLIPS), split.calls
    return fsum(
        exp(_ways(calls, missed) + missed * log(rate) + (calls - missed) * log(1 - rate))
        for missed in range(split.missed, calls + 1)
    )


def _luck(split: ClueCounts) -> float:
    """That so many of the misses would have the clue if they fell at random: Fisher's test."""
    misses, calls = split.missed + split.others_missed, split.calls + split.others
    return fsum(
        exp(_ways(split.calls, own) + _ways(split.others, misses - own) - _ways(calls, misses))
        for own in range(split.missed, min(misses, split.calls) + 1)
    )


def _ways(items: int, chosen: int) -> float:
    """The logarithm of the binomial coefficient."""
    return lgamma(items + 1) - lgamma(chosen + 1) - lgamma(items - chosen + 1)
