"""Which earlier call each call continues, told from links, exact reads and growth."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, starmap
from math import inf, sqrt
from statistics import quantiles

from coldspot.diagnose.counts.traffic import Family, Traffic
from coldspot.diagnose.ledger import NONE
from coldspot.model.calls import Block, Prompt

WINDOWS = (1, 4, 16, 64)
"""How many conversations may be open at once."""
SESSION_WINDOW = 16
HEAP = 20
"""A session of this many calls with no trend of growth is a batch, and no conversation."""
SAMPLE = 1_000
"""Stretches on which a group is tested for growth."""
SIGMAS = 3.3
"""Chance gives this much growth to one group in two thousand."""
SHORTEST_RUN = 4
"""Calls. Where only some of a group is conversations, shorter runs are left to chance."""
ROUTED = "model_group"
"""The label of calls whose deployment a gateway chose."""
_SENTENCE = re.compile(r"[^.\n]+")


def link(traffic: Traffic) -> None:
    """Fill in `ledger.previous`."""
    calls, previous = traffic.calls, traffic.ledger.previous
    linked_by_log = any(call.parent for call in calls)
    by_id: dict[tuple[str, str | None], int] = {}
    latest: dict[str | None, int] = {}
    named: dict[object, array[int]] = defaultdict(lambda: array("i"))
    unnamed: dict[object, array[int]] = defaultdict(lambda: array("i"))
    pools = _pools(traffic.families)
    for index in traffic.indices:
        call = calls[index]
        if call.parent is not None:
            # A call that was sent before its parent builds on what its task had sent by then.
            fallback = latest.get(call.task, NONE) if call.parent and call.task else NONE
            previous[index] = by_id.get((call.route.recording, call.parent), fallback)
        elif name := call.task or call.session:
            named[call.route.recording, name].append(index)
        else:
            unnamed[pools[traffic.family[index]], call.clues.prefix_hash].append(index)
        if linked_by_log:
            by_id[call.route.recording, call.id] = latest[call.task] = index

    followed = bytearray(len(calls))
    for group in named.values():
        if len(group) > 1:
            Stretches(traffic, group, followed, named=True).join_session()
            _follow_router(traffic, group)

    groups = [Stretches(traffic, group, followed) for group in unnamed.values() if len(group) > 1]
    # One short run that only grows is a conversation, but one in every six is luck.
    whole = [group.whole_run() for group in groups if len(group.group) >= 3]
    trust_whole = 2 * sum(whole) >= len(whole)
    for stretches in groups:
        stretches.join_unnamed(trust_whole)

    for index in traffic.indices:
        prompt, before = calls[index].prompt, previous[index]
        if prompt and before != NONE and not traffic.read[index]:
            earlier = calls[before].prompt
            if earlier and not _repeats_most_of(prompt, earlier):
                previous[index] = NONE


def _pools(families: Iterable[Family]) -> dict[Family, Family]:
    """One family for all the deployments over which a gateway spreads a program's calls."""
    firsts: dict[object, Family] = {}
    return {
        f: firsts.setdefault((f.rules, *f.labels.items()) if ROUTED in f.labels else f, f)
        for f in families
    }


def _follow_router(traffic: Traffic, session: Sequence[int]) -> None:
    """A call that changes deployment reads an older turn's entry, but continues the latest turn."""
    size, previous, family = traffic.size, traffic.ledger.previous, traffic.family
    for before, index in pairwise(session):
        was, now = family[before], family[index]
        if was.route.scope != now.route.scope and was.rules is now.rules and ROUTED in now.labels:
            is_further = previous[index] == NONE or size[previous[index]] < size[before]
            if is_further and size[before] + traffic.reply[before] <= size[index]:
                previous[index] = before


def _repeats_most_of(prompt: Prompt, earlier: Prompt) -> bool:
    """A sub-agent's prompt can look like the next turn by its size, but not by a tracer's text."""
    now, was = ({b for part in each.parts for b in part.blocks} for each in (prompt, earlier))
    new = set(_sentences(now - was))
    lost = sum(len(text) for role, text in _sentences(was - now) if (role, text) not in new)
    return 2 * lost <= sum(len(block.text) for block in was)


def _sentences(blocks: Iterable[Block]) -> Iterable[tuple[str, str]]:
    return ((block.role, text) for block in blocks for text in _SENTENCE.findall(block.text))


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
        size, held, read, write = traffic.size, traffic.held, traffic.read, traffic.write
        previous, firsts, lasts = traffic.ledger.previous, self.firsts, self.lasts
        stretches = array("i")
        entries: dict[int, int] = {}  # by size, the position of the latest call to hold one
        shadowed: dict[int, int] = {}  # an earlier unread entry of the same size
        for position, index in enumerate(group):
            family, stretch = traffic.family[index], NONE
            if (holder := entries.get(read[index])) is not None:
                before = group[holder]
                if family.blind:
                    fits = not followed[before] and size[index] >= size[before]
                else:
                    # Reading without writing proves nothing: any call can read a system prompt.
                    fits = write[index] > 0 or size[index] == size[before]
                    if named and followed[before]:  # a rewind, unless the prompt went on growing
                        fits = fits and size[index] <= size[group[position - 1]]
                if fits:
                    previous[index], followed[before], stretch = before, True, stretches[holder]
                    lasts[stretch] = position
                    if holder in shadowed:
                        entries[read[index]] = shadowed.pop(holder)
            if write[index] or family.blind or stretch != NONE:
                key = held[index] - held[index] % family.rules.step
                if key in entries and not followed[group[entries[key]]]:
                    shadowed[position] = entries[key]
                entries[key or NONE] = position
            if stretch == NONE:
                stretch = len(firsts)
                firsts.append(position)
                lasts.append(position)
            stretches.append(stretch)

    def join_session(self) -> None:
        everything = range(len(self.firsts))
        if len(everything) < 2:
            return
        if self._creeps():
            self._commit((later, later - 1) for later in everything[1:])
            return
        window, joins = 1, self._joins(everything, 1)
        if len(joins) < len(everything) - 1 or self._jumps(joins):
            wide = self._joins(everything, SESSION_WINDOW)
            # Where most calls are linked exactly, the session is no heap of unrelated ones.
            exact = 2 * len(everything) <= len(self.group)
            related = exact or len(everything) <= SHORTEST_RUN or self._has_trend()
            if related and self._tokens(wide) > 1.02 * self._tokens(joins):
                window, joins = SESSION_WINDOW, wide
            elif not related and len(everything) >= HEAP:
                return
        self._commit(self._rejoined(joins, window).items())

    def whole_run(self) -> bool:
        return all(pair[1] in self._joins(pair, 1) for pair in pairwise(range(len(self.firsts))))

    def join_unnamed(self, trust_whole: bool) -> None:
        """Join only where the group grows clearly more than chance would have it."""
        count = len(self.firsts)
        if count < 2 or len(self.group) < 3 or self._creeps():
            return
        self._learn_step()
        if trust_whole and self.whole_run():
            self._commit((later, later - 1) for later in range(1, count))
            return
        best, chosen, hits = 2.0, 0, self.longest_step < inf
        for window in (w for w in WINDOWS if w < 4 * count):
            tested, forward, backward = self._both_ways(window)
            ratio = (tested - backward) / (tested - forward)
            # (n + 1) / 3 is the variance of rises less falls among n values in random order.
            clear = forward - backward >= SIGMAS * sqrt((tested + 1) / 3)
            if hits and forward >= max(3, 4 * backward):
                clear, ratio = True, ratio + 1
            if clear and ratio > best:
                best, chosen = ratio, window
            if 50 * forward >= 49 * tested:
                break
        if chosen:
            joins = self._rejoined(self._joins(range(count), chosen), chosen)
            self._commit(joins.items() if hits or best >= SHORTEST_RUN else _in_long_runs(joins))

    def _both_ways(self, window: int) -> tuple[int, int, int]:
        """Unrelated calls find a predecessor too, but just as often with time run backward."""
        sample = range(min(len(self.firsts), SAMPLE))
        return len(sample), len(self._joins(sample, window)), len(self._joins(sample[::-1], window))

    def _has_trend(self) -> bool:
        tests = map(self._both_ways, (1, SESSION_WINDOW))
        return any(tested - back >= 1.5 * (tested - forward) for tested, forward, back in tests)

    def _ends(self, later: int, earlier: int) -> tuple[int, int]:
        return self.group[self.firsts[later]], self.group[self.lasts[earlier]]

    def _tokens(self, joins: dict[int, int]) -> int:
        return sum(self.traffic.size[self.group[self.lasts[each]]] for each in joins.values())

    def _jumps(self, joins: dict[int, int]) -> bool:
        size = self.traffic.size
        return any(size[a] > 2 * size[b] for a, b in starmap(self._ends, joins.items()))

    def _creeps(self) -> bool:
        """Whether the calls are of one size, or drift up by less than a reply, as a batch does."""
        size, reply = self.traffic.size, self.traffic.reply
        steps = list(pairwise(self.group[:SAMPLE]))
        small = sum(0 <= size[b] - size[a] < reply[a] for a, b in steps)
        return small >= 0.9 * len(steps)

    def _learn_step(self) -> None:
        """A call that missed has grown by about as much as those that hit."""
        size, previous = self.traffic.size, self.traffic.ledger.previous
        steps = [size[i] - size[previous[i]] for i in self.group[:SAMPLE] if previous[i] != NONE]
        if 4 * len(steps) >= len(self.group[:SAMPLE]) and len(steps) >= 3:
            self.longest_step = 2 * quantiles(steps, n=10)[-1]

    def _lapsed(self, index: int, before: int) -> bool:
        now, then = self.traffic.calls[index].time, self.traffic.calls[before].time
        short = self.traffic.family[index].rules.short.seconds
        return now is not None and then is not None and now - then > short

    def _rejoined(self, joins: dict[int, int], window: int) -> dict[int, int]:
        """Where most misses follow a pause, a close fit with a live call is the coincidence."""
        if window > 1:
            sample = list(starmap(self._ends, islice(joins.items(), SAMPLE)))
            if 2 * sum(starmap(self._lapsed, sample)) > len(sample):
                return self._joins(range(len(self.firsts)), window, slow=True)
        return joins

    def _joins(self, stretches: Iterable[int], window: int, slow: bool = False) -> dict[int, int]:
        """For each stretch, the largest of the open ones that its first call has outgrown."""
        traffic, group, firsts, lasts = self.traffic, self.group, self.firsts, self.lasts
        size, reply, families, step = traffic.size, traffic.reply, traffic.family, self.longest_step
        joins: dict[int, int] = {}
        heads: list[tuple[int, int, int]] = []
        for stretch in stretches:
            position = firsts[stretch]
            index, best, best_score = group[position], None, 0.0
            now, family = size[index], families[index]
            for head in heads:
                was, other, before = head
                if was > now or was <= best_score or now - was > step:
                    continue
                if other < stretch and lasts[other] > position:  # it was still running
                    continue
                score: float = was
                grew = now - was >= reply[before]
                if families[before].rules is not family.rules:
                    score *= grew and 2 * was >= now
                elif not grew:
                    # Reasoning is not always sent back, so a reply can take less room than it did.
                    going = bool(traffic.read[before] and traffic.write[before])
                    score *= 0.9 * (self.named and (going or family.blind or now == was))
                if slow and not self._lapsed(index, before):
                    score /= 2
                if score > best_score:
                    best, best_score = head, score
            if best:
                joins[stretch] = best[1]
                heads.remove(best)
            last = group[lasts[stretch]]
            heads.append((size[last], stretch, last))
            if len(heads) > window:
                del heads[0]
        return joins

    def _commit(self, joins: Iterable[tuple[int, int]]) -> None:
        previous, group = self.traffic.ledger.previous, self.group
        for later, earlier in joins:
            previous[group[self.firsts[later]]] = group[self.lasts[earlier]]


def _in_long_runs(joins: dict[int, int]) -> Iterable[tuple[int, int]]:
    runs: dict[int, list[tuple[int, int]]] = {}
    for later, earlier in joins.items():
        runs[later] = runs.pop(earlier, [])
        runs[later].append((later, earlier))
    return (join for run in runs.values() if len(run) + 1 >= SHORTEST_RUN for join in run)
