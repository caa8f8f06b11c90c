"""Find the conversations in a group of calls from their token counts alone.

A chain is a run of calls that each read exactly what the one before it held. A miss ends a chain,
so what remains is to join chains by growth: a later turn is larger than an earlier one.
"""

from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from math import inf, sqrt
from statistics import quantiles

from msgspec import Struct

from coldspot.link.table import StepTable
from coldspot.model.columns import Rows
from coldspot.providers import Rules

WINDOWS = (1, 4, 16, 64)
"""How many conversations may be open at once. Each is tried, and the last bounds the work."""
SESSION_WINDOW = 16
"""The same within one session, where they are an agent and its sub-agents."""
FEWEST_SIGNS = 3
"""Calls, hits or joins from which a group without a session shows anything. Two are chance."""
BATCH = 20
"""A session of this many calls with no trend of growth is a batch, and no conversation."""
TESTED_CHAINS = 1_000
"""Bounds the work: the chains on which a group is tested for growth."""
SIGMAS = 3.3
"""Chance gives this much growth to one group in two thousand."""
WITH_HITS = 4
"""Where hits show conversations, this many joins for each with time run backward are enough."""
OFTEN_HITS = 0.25
"""The share of a group's calls that must hit, for their turns to show how large any turn is."""
SHORTEST_RUN = 4
"""Calls. Where only some of a group is conversations, shorter runs are left to chance."""
ALL_JOINED = 0.98
"""Bounds the work: once this share of the chains is joined, no wider window is tried."""
NEARLY_ALL = 0.9
"""Of a group's calls, for a trait to be the group's. A few retries or restarts break any run."""
TREND = 1.5
"""A session grows if it needs this many times as many fresh starts with time run backward."""


class CountedStep(Struct, eq=False, gc=False):
    """What chains need of a `Step`."""

    position: int
    rules: Rules
    hides_writes: bool
    time: float
    """NaN where it has none, which is neither before nor after any other."""
    size: int
    read: int
    write: int
    held: int
    reply: int


def counted_steps(steps: StepTable, rows: Rows) -> list[CountedStep]:
    counts = steps.size, steps.read, steps.write, steps.held, steps.reply
    columns = [
        each[rows].tolist() for each in (steps.by_sender("hides_writes"), steps.time, *counts)
    ]
    return list(map(CountedStep, rows.tolist(), steps.rules.tolist(rows), *columns))


Links = dict[CountedStep, CountedStep]
"""For each step, the one that it follows."""


class Chain(Struct, eq=False, gc=False):
    first: CountedStep
    last: CountedStep
    start: int
    end: int
    """The positions of those two in the group."""


Holding = tuple[CountedStep, Chain]
Joins = dict[Chain, Chain]
"""For each chain, the one that it follows."""


class Chains:
    def __init__(self, steps: Sequence[CountedStep], links: Links, named: bool = False) -> None:
        """`named` is whether the log says that the steps are of one session."""
        self.steps, self._links, self._named = steps, links, named
        self._chains: list[Chain] = []
        self._longest_turn = inf
        self._find_chains()

    def _find_chains(self) -> None:
        """A call that another has read exactly is joined to nothing else: sub-agents stay apart."""
        holders: dict[int, Holding] = {}  # by size, the latest call to hold an entry
        hidden: dict[CountedStep, Holding] = {}  # an earlier unread entry of the same size
        followed: set[CountedStep] = set()
        for position, step in enumerate(self.steps):
            holder = holders.get(step.read) if step.read else None
            if holder and self._follows(position, holder[0], holder[0] in followed):
                before, chain = holder
                self._links[step] = before
                followed.add(before)
                chain.last, chain.end = step, position
                if before in hidden:
                    holders[step.read] = hidden.pop(before)
            else:
                chain = Chain(step, step, position, position)
                self._chains.append(chain)
            if step.write or step.hides_writes or chain.first is not step:
                size = step.held - step.held % step.rules.step
                if size in holders and holders[size][0] not in followed:
                    hidden[step] = holders[size]
                holders[size] = step, chain

    def _follows(self, position: int, holder: CountedStep, is_followed: bool) -> bool:
        """Whether the call at `position` continues the one whose entry it read."""
        step = self.steps[position]
        if step.hides_writes:
            return not is_followed and step.size >= holder.size
        # Reading without writing proves nothing: any call can read a system prompt.
        if not (step.write or step.size == holder.size):
            return False
        # A second reader in a session is a rewind, unless the prompt went on growing.
        return not (self._named and is_followed) or step.size <= self.steps[position - 1].size

    def join_session(self) -> None:
        chains = self._chains
        if len(chains) < 2:
            return
        if self._looks_like_a_batch():
            self._commit(_in_a_row(chains))
            return
        window, joins = 1, self._joins(chains, 1)
        has_jump = any(later.first.size > 2 * earlier.last.size for later, earlier in joins.items())
        if has_jump or len(joins) < len(chains) - 1:
            mostly_exact = 2 * len(chains) <= len(self.steps)
            if mostly_exact or len(chains) <= SHORTEST_RUN or self._has_trend():
                wide = self._joins(chains, SESSION_WINDOW)
                if _tokens_joined(wide) > _tokens_joined(joins):
                    window, joins = SESSION_WINDOW, wide
            elif len(chains) >= BATCH:
                return
        self._commit(self._rejoined(joins, window))

    def only_grows(self) -> bool:
        return all(self._joins(pair, 1) for pair in pairwise(self._chains))

    def join_pool(self, trust_growth: bool) -> None:
        """With no session to go by, join only where the calls grow clearly more than by chance."""
        if len(self._chains) < 2 or len(self.steps) < FEWEST_SIGNS or self._looks_like_a_batch():
            return
        self._learn_longest_turn()
        if trust_growth and self.only_grows():
            self._commit(_in_a_row(self._chains))
            return
        has_hits = self._longest_turn < inf
        window, run_length = self._best_window(has_hits)
        if window:
            joins = self._rejoined(self._joins(self._chains, window), window)
            self._commit(joins if has_hits or run_length >= SHORTEST_RUN else _long_runs(joins))

    def _best_window(self, has_hits: bool) -> tuple[int, float]:
        """The window with most growth beyond chance, or 0, and by how much its runs are longer."""
        best_window, best_ratio = 0, 2.0
        for window in WINDOWS:
            tested, forward, backward = self._both_ways(window)
            ratio = (tested - backward) / (tested - forward)
            # (n + 1) / 3 is the variance of rises less falls among n values in random order.
            is_clear = forward - backward >= SIGMAS * sqrt((tested + 1) / 3)
            if has_hits and forward >= max(FEWEST_SIGNS, WITH_HITS * backward):
                is_clear, ratio = True, ratio + 1
            if is_clear and ratio > best_ratio:
                best_window, best_ratio = window, ratio
            if window >= tested or forward >= ALL_JOINED * tested:
                break
        return best_window, best_ratio

    def _both_ways(self, window: int) -> tuple[int, int, int]:
        """Unrelated calls find a predecessor too, but just as often with time run backward."""
        sample = self._chains[:TESTED_CHAINS]
        return len(sample), len(self._joins(sample, window)), len(self._joins(sample[::-1], window))

    def _has_trend(self) -> bool:
        for window in (1, SESSION_WINDOW):
            tested, forward, backward = self._both_ways(window)
            if tested - backward >= TREND * (tested - forward):
                return True
        return False

    def _looks_like_a_batch(self) -> bool:
        """Whether the calls are of one size, or drift up by less than a reply, as a batch does."""
        pairs = list(pairwise(self.steps[:TESTED_CHAINS]))
        small = sum(0 <= step.size - before.size < before.reply for before, step in pairs)
        return small >= NEARLY_ALL * len(pairs)

    def _learn_longest_turn(self) -> None:
        """Take a call that missed to have grown by at most twice what nine hits in ten did."""
        sample = self.steps[:TESTED_CHAINS]
        turns = [step.size - self._links[step].size for step in sample if step in self._links]
        if len(turns) >= max(FEWEST_SIGNS, OFTEN_HITS * len(sample)):
            self._longest_turn = 2 * quantiles(turns, n=10)[-1]

    def _rejoined(self, joins: Joins, window: int) -> Joins:
        """The joins, made again in favour of lapsed entries if most of them span a long pause.

        A call that missed then more likely continues one whose entry expired, than a live one
        that happens to be closer in size.
        """
        sample = list(islice(joins.items(), TESTED_CHAINS))
        lapses = sum(_lapsed(later.first, earlier.last) for later, earlier in sample)
        if window > 1 and 2 * lapses > len(sample):
            return self._joins(self._chains, window, prefer_lapsed=True)
        return joins

    def _joins(self, chains: Iterable[Chain], window: int, prefer_lapsed: bool = False) -> Joins:
        """For each chain, the largest of the open ones that its first call has outgrown."""
        joins: Joins = {}
        open_chains: list[Chain] = []
        for chain in chains:
            step, best, best_score = chain.first, None, 0.0
            least, most = step.size - self._longest_turn, step.size
            for other in open_chains:
                size = other.last.size
                if size > most or size <= best_score or size < least:
                    continue
                if other.start < chain.start < other.end:  # It was still running.
                    continue
                if not self._fits(step, other.last):
                    continue
                score = size / 2 if prefer_lapsed and not _lapsed(step, other.last) else size
                if score > best_score:
                    best, best_score = other, score
            if best:
                joins[chain] = best
                open_chains.remove(best)
            open_chains.append(chain)
            del open_chains[:-window]
        return joins

    def _fits(self, step: CountedStep, before: CountedStep) -> bool:
        """Whether a call no smaller than `before` passes for its next turn."""
        grew = step.size - before.size >= before.reply
        if step.rules is not before.rules:
            return grew and step.size <= 2 * before.size
        # Reasoning is not always sent back, so a reply can take less room than it did.
        was_going = bool(before.read and before.write)
        is_likely = was_going or step.hides_writes or step.size == before.size
        return grew or (self._named and is_likely)

    def _commit(self, joins: Joins) -> None:
        for later, earlier in joins.items():
            self._links[later.first] = earlier.last


def _in_a_row(chains: Sequence[Chain]) -> Joins:
    return {later: earlier for earlier, later in pairwise(chains) if earlier.end < later.start}


def _tokens_joined(joins: Joins) -> int:
    return sum(earlier.last.size for earlier in joins.values())


def _lapsed(step: CountedStep, before: CountedStep) -> bool:
    return step.time - before.time > step.rules.short.seconds


def _long_runs(joins: Joins) -> Joins:
    runs: dict[Chain, Joins] = {}
    for later, earlier in joins.items():
        runs[later] = runs.pop(earlier, {})
        runs[later][later] = earlier
    long: Joins = {}
    for run in runs.values():
        if len(run) + 1 >= SHORTEST_RUN:
            long |= run
    return long
