"""Which earlier call each call continues, told from links, exact reads and growth."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf, sqrt
from statistics import quantiles

from coldspot.diagnose.counts.traffic import Traffic
from coldspot.diagnose.ledger import NONE

WINDOWS = (1, 4, 16, 64)
"""How many conversations may be open at once."""
SAMPLE = 1_000
"""Stretches on which a group is tested for growth."""
SIGMAS = 3.3
"""Chance gives this much growth to one group in two thousand."""
SHORTEST_RUN = 4
"""Calls. Where only some of a group is conversations, shorter runs are left to chance."""


def link(traffic: Traffic) -> None:
    """Fill in `ledger.previous`."""
    calls, previous = traffic.calls, traffic.ledger.previous
    linked_by_log = any(call.parent for call in calls)
    by_id: dict[tuple[str, str | None], int] = {}
    named: dict[object, array[int]] = defaultdict(lambda: array("i"))
    unnamed: dict[object, array[int]] = defaultdict(lambda: array("i"))
    for index in traffic.indices:
        call = calls[index]
        if call.parent is not None:
            previous[index] = by_id.get((call.route.world, call.parent), NONE)
        elif name := call.task or call.session:
            named[call.route.world, name].append(index)
        else:
            unnamed[traffic.family[index], call.prefix_hash].append(index)
        if linked_by_log:
            by_id[call.route.world, call.id] = index

    followed = bytearray(len(calls))
    for group in named.values():
        if len(group) > 1:
            Stretches(traffic, group, followed, named=True).join_session()

    groups = [Stretches(traffic, group, followed) for group in unnamed.values() if len(group) > 1]
    # One short run that only grows is a conversation, but one in every six is luck.
    whole = [group.whole_run() for group in groups if len(group.group) >= 3]
    trust_whole = 2 * sum(whole) >= len(whole)
    for stretches in groups:
        stretches.join_unnamed(trust_whole)


class Stretches:
    """A group's calls, as stretches in which each call reads just what the one before it held.

    A miss ends a stretch, so what remains is to join stretches by growth. A call that another
    has read exactly is never joined to anything else, which keeps sub-agents apart.
    """

    def __init__(
        self, traffic: Traffic, group: Sequence[int], followed: bytearray, named: bool = False
    ) -> None:
        self.traffic, self.group, self.named = traffic, group, named
        self.firsts, self.lasts = array("i"), array("i")
        """Positions in the group."""
        self.longest_step = inf
        usage, size, held, families = traffic.usage, traffic.size, traffic.held, traffic.family
        previous, firsts, lasts = traffic.ledger.previous, self.firsts, self.lasts
        entries: dict[int, list[tuple[int, int]]] = {}
        for position, index in enumerate(group):
            counts, family, stretch = usage[index], families[index], NONE
            if holders := entries.get(counts.read):
                before, own = holders[-1]
                if family.blind:
                    fits = not followed[before] and size[index] >= size[before]
                else:
                    # Reading without writing proves nothing: any call can read a system prompt.
                    fits = counts.write > 0 or size[index] == size[before]
                    if followed[before] and named:  # a rewind, unless the prompt went on growing
                        fits = fits and size[index] <= size[group[position - 1]]
                if fits:
                    previous[index], followed[before], stretch = before, True, own
                    lasts[stretch] = position
                    if len(holders) > 1:
                        holders.pop()
            if counts.write or family.blind or stretch != NONE:
                key = held[index] - held[index] % family.rules.step
                entry = index, len(firsts) if stretch == NONE else stretch
                if (holders := entries.get(key)) and not followed[holders[-1][0]]:
                    holders.append(entry)
                    del holders[: -WINDOWS[-1]]
                elif key:
                    entries[key] = [entry]
            if stretch == NONE:
                firsts.append(position)
                lasts.append(position)

    def join_session(self) -> None:
        everything = range(len(self.firsts))
        if len(everything) < 2:
            return
        joins = self._joins(everything, 1)
        if len(joins) < len(everything) - 1:
            wide = self._joins(everything, WINDOWS[2])
            if 2 * len(everything) <= len(self.group):  # most calls are linked exactly
                joins = wide
            elif len(wide) > len(joins):
                # Given a choice, even unrelated calls find a predecessor, but as often backward.
                backward = self._joins(everything[::-1], WINDOWS[2])
                unrelated = len(everything) - len(backward) < 1.5 * (len(everything) - len(wide))
                joins = joins if unrelated and len(everything) > SHORTEST_RUN else wide
        self._commit(joins.items())

    def whole_run(self) -> bool:
        return all(self._grows(a, b) for a, b in pairwise(range(len(self.firsts))))

    def _grows(self, earlier: int, later: int) -> bool:
        return later in self._joins((earlier, later), 1)

    def join_unnamed(self, trust_whole: bool) -> None:
        """Join only where the group grows far more than it does read backward, as chance would."""
        count = len(self.firsts)
        if count < 2 or len(self.group) < 3 or self._creeps():
            return
        self._learn_step()
        if trust_whole and self.whole_run():
            self._commit((later, later - 1) for later in range(1, count))
            return
        sample, best, chosen = range(min(count, SAMPLE)), 2.0, 0
        for window in WINDOWS:
            forward, backward = (len(self._joins(way, window)) for way in (sample, sample[::-1]))
            ratio = (len(sample) - backward) / (len(sample) - forward)
            # (n + 1) / 3 is the variance of rises less falls among n values in random order.
            clear = forward - backward >= SIGMAS * sqrt((len(sample) + 1) / 3)
            if self.longest_step < inf and forward >= max(3, 4 * backward):
                clear, ratio = True, ratio + 1
            if clear and ratio > best:
                best, chosen = ratio, window
            if window >= len(sample):
                break
        if chosen:
            joins = self._joins(range(count), chosen)
            self._commit(joins.items() if best >= SHORTEST_RUN else self._in_long_runs(joins))

    def _creeps(self) -> bool:
        """Whether the calls are of one size, or drift up by less than a reply, as a batch does."""
        size, usage = self.traffic.size, self.traffic.usage
        steps = list(pairwise(self.group[:SAMPLE]))
        small = sum(0 <= size[b] - size[a] < (usage[a].output or 1) for a, b in steps)
        return small >= 0.9 * len(steps)

    def _learn_step(self) -> None:
        """A call that missed has grown by about as much as those that hit."""
        size, previous = self.traffic.size, self.traffic.ledger.previous
        steps = [size[i] - size[previous[i]] for i in self.group[:SAMPLE] if previous[i] != NONE]
        if 4 * len(steps) >= len(self.group[:SAMPLE]) and len(steps) >= 3:
            self.longest_step = 2 * quantiles(steps, n=10)[-1]

    def _joins(self, stretches: Iterable[int], window: int) -> dict[int, int]:
        """For each stretch, the largest of the open ones that its first call has outgrown."""
        traffic, group, firsts, lasts = self.traffic, self.group, self.firsts, self.lasts
        size, usage, families, step = traffic.size, traffic.usage, traffic.family, self.longest_step
        joins: dict[int, int] = {}
        heads: list[tuple[int, int]] = []
        for stretch in stretches:
            index, best, best_score = group[firsts[stretch]], None, 0.0
            now, family = size[index], families[index]
            for head in heads:
                other, before = head
                was = size[before]
                if not 0 <= now - was <= step or (
                    other < stretch and lasts[other] > firsts[stretch]
                ):
                    continue
                grew = now - was >= (usage[before].output or 1)
                if families[before] is not family and families[before].rules is not family.rules:
                    score = was if grew and 2 * was >= now else 0.0
                elif grew:
                    score = was
                else:
                    # Reasoning is not always sent back, so a reply can take less room than it did.
                    plausible = self.named and (family.blind or usage[before].read or now == was)
                    score = 0.9 * was if plausible else 0.0
                if score > best_score:
                    best, best_score = head, score
            if best:
                joins[stretch] = best[0]
                heads.remove(best)
            heads.append((stretch, group[lasts[stretch]]))
            if len(heads) > window:
                del heads[0]
        return joins

    def _in_long_runs(self, joins: dict[int, int]) -> Iterable[tuple[int, int]]:
        runs: dict[int, list[tuple[int, int]]] = {}
        for later, earlier in joins.items():
            runs[later] = runs.pop(earlier, [])
            runs[later].append((later, earlier))
        exact = self.longest_step < inf
        return (
            join for run in runs.values() if exact or len(run) + 1 >= SHORTEST_RUN for join in run
        )

    def _commit(self, joins: Iterable[tuple[int, int]]) -> None:
        previous, group = self.traffic.ledger.previous, self.group
        for later, earlier in joins:
            previous[group[self.firsts[later]]] = group[self.lasts[earlier]]
