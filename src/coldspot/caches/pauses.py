"""Replay what a client can do while a conversation is idle: ping its entry, or compact it.

Neither knows how long the pause will be, or that the conversation is over. So both are paid for
after a conversation's last call too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import ceil, fsum, inf

from msgspec import Struct, field

from coldspot.link.steps import Step
from coldspot.model.calls import Usage
from coldspot.providers import Rules
from coldspot.providers.agents import Compaction, Pings

MOST_PINGS = 24
"""In one pause. At the usual prices, so many cost what the expiry does, or more."""
MARGIN = 30
"""Seconds by which a ping comes before the entry would expire."""
SUMMARY = 8_000
"""Tokens of output for a compaction. Real summaries keep about half of that."""
COMPACTED = 35_000
"""Tokens of the next prompt, with tools and system prompt. Real ones had 32,000 and 34,000."""


class Pause(Struct, gc=False):
    """The time after a call, up to the next one of its conversation."""

    step: Step
    usage: Usage
    long: bool
    """The entry that it leaves has the long lifetime."""
    pinged: int
    """If the call is itself a ping: how many the log has since the last real call."""
    after: Step | None = None
    after_usage: Usage = Usage()
    lost: int = 0
    """What the next call would have read too, had the entry still been live."""

    @property
    def seconds(self) -> float:
        return self.after.pause if self.after else inf

    @property
    def held(self) -> int:
        return self.usage.read + self.usage.write

    @property
    def lifetime(self) -> float:
        return self.step.rules.lifetime(self.long).seconds


class Outcome(Struct):
    """What a change does to an app's calls."""

    gains: dict[Step, float] = field(default_factory=lambda: defaultdict(float))
    """What it takes off each one's bill: negative where it adds to it."""
    usages: dict[Step, Usage] = field(default_factory=dict)
    """Of the calls that are billed otherwise."""
    rescued: dict[Step, bool] = field(default_factory=dict)
    """The calls whose miss it prevents or shrinks, with whether their entry was long-lived."""
    detail: dict[str, float] = field(default_factory=lambda: defaultdict(int))

    @property
    def total(self) -> float:
        return fsum(self.gains.values())


def find_pauses(usages: Mapping[Step, Usage], repeats: Callable[[Step], bool]) -> list[Pause]:
    """One after each call that leaves an entry. `usages` is earliest first.

    `repeats` tells whether a call starts with the prompt of the one that it follows.
    """
    pauses: dict[Step | None, Pause] = {}
    for step, usage in usages.items():
        before = pauses.get(step.previous)
        long = 2 * usage.write_long >= usage.write if usage.write else bool(before and before.long)
        is_ping = before and usage.output <= 1 and usage.input == before.usage.input
        if before and not before.after:
            before.after, before.after_usage = step, usage
            if step.pause > before.lifetime and repeats(step):
                lost = min(before.held, usage.input) - usage.read
                before.lost = lost if lost > step.sender.slack else 0
        if step.time is not None and step.rules.uses_markers and not step.sender.hides_writes:
            pauses[step] = Pause(step, usage, long, before.pinged + 1 if before and is_ping else 0)
    return [pause for pause in pauses.values() if pause.held]


def own_pings(rules: Rules) -> Pings:
    """Those that a program can send by itself."""
    return Pings(rules.short.seconds - MARGIN, rules.lifetime(long=True).seconds - MARGIN)


def with_pings(pauses: Iterable[Pause], pings: Pings, most: int) -> Outcome:
    outcome = Outcome()
    for pause, every, cost, limit in _pinged(pauses, pings):
        sent = min(most - pause.pinged, limit)
        if sent <= 0:
            continue
        outcome.gains[pause.step] -= sent * cost
        outcome.detail["pings"] += sent
        outcome.detail["pings_usd"] += sent * cost
        if pause.after and pause.lost and sent >= _needed(pause, every):
            was = pause.after_usage
            outcome.gains[pause.after] += pause.after.prices.over_a_hit(was, pause.lost)
            outcome.usages[pause.after] = _without(was, pause.lost, read=was.read + pause.lost)
            outcome.rescued[pause.after] = pause.long
    return outcome


def ping_gains(pauses: Iterable[Pause], pings: Pings) -> dict[int, float]:
    """The total of `with_pings` for each number that a user can choose, found in one pass."""
    costs = defaultdict[tuple[int, int], float](float)
    rescues = defaultdict[int, float](float)
    for pause, every, cost, limit in _pinged(pauses, pings):
        costs[pause.pinged, limit] += cost
        if pause.after and pause.lost and (needed := _needed(pause, every)) <= limit:
            saved = pause.after.prices.over_a_hit(pause.after_usage, pause.lost)
            rescues[pause.pinged + needed] += saved
    return {
        most: fsum(saved for count, saved in rescues.items() if count <= most)
        - fsum(cost * max(0, min(most - had, limit)) for (had, limit), cost in costs.items())
        for most in range(MOST_PINGS if pings.limits else 1, MOST_PINGS + 1)
    }


def _pinged(pauses: Iterable[Pause], pings: Pings) -> Iterator[tuple[Pause, float, float, int]]:
    """Each with the seconds between its pings, the cost of one, and the most that it can get."""
    for pause in pauses:
        every, seconds = pings.every_long if pause.long else pings.every, pause.seconds
        if seconds > every and _is_pinged(pause.step, pings):
            ping = Usage(pause.usage.uncached + pings.question, pause.held, output=pings.output)
            cost = pause.step.prices.cost(ping)
            allowed = _own_limit(pause, pings, every, cost) - pause.pinged
            yield pause, every, cost, ceil(min(allowed + 1, seconds / every)) - 1


def _needed(pause: Pause, every: float) -> int:
    """The fewest pings that keep the entry alive until the pause ends."""
    return max(1, ceil((pause.seconds - pause.lifetime) / every))


def _is_pinged(step: Step, pings: Pings) -> bool:
    thinks = step.call.clues.effort not in ("", "off")
    if thinks and re.fullmatch(pings.not_while_thinking, step.rules.model):
        return False
    return pings.provider in ("", step.rules.provider)


def _own_limit(pause: Pause, pings: Pings, every: float, cost: float) -> int:
    """How many pings the agent allows itself in this pause."""
    limits, prices = pings.limits, pause.step.prices
    if limits is None:
        return MOST_PINGS
    is_busy = pause.after is not None and not pause.after.call.clues.user_turn
    at_stake = pause.usage.input * (prices.write - prices.read)
    if at_stake * (1 if is_busy else limits.chance_of_return) - cost < limits.least_gain:
        return 0
    return int((limits.busy if is_busy else limits.idle) // every)


def with_compaction(pauses: Iterable[Pause], compaction: Compaction) -> Outcome:
    """The gain is the history that is not written again after each pause.

    Every later call reads less too. That is left out, since the agent may have to fetch again what
    the summary dropped.
    """
    outcome = Outcome()
    dropped: dict[Step | None, int] = {}  # the tokens that summaries have replaced, before a call
    for pause in pauses:
        step, after, prices = pause.step, pause.after, pause.step.prices
        gone = dropped.get(step, dropped.get(step.previous, 0))
        if step.call.clues.compacted or gone >= pause.held:
            gone = 0
        dropped[step] = gone
        size = pause.held - gone
        compacts = (
            pause.long and pause.seconds > compaction.after and size >= compaction.from_tokens
        )
        if compacts and not (after and after.call.clues.compacted):  # Else that was paid anyway.
            cost = prices.cost(Usage(pause.usage.uncached + step.reply, size, output=SUMMARY))
            outcome.gains[step] -= cost
            outcome.detail["compactions"] += 1
            outcome.detail["compactions_usd"] += cost
        if compacts:
            gone = pause.held - COMPACTED
        if not after:
            continue
        was, dropped[after] = pause.after_usage, gone
        if spared := min(gone, pause.lost):
            outcome.gains[after] += after.prices.over_a_hit(was, spared)
            outcome.usages[after] = _without(was, spared, read=was.read)
            outcome.rescued[after] = pause.long
        elif compacts and was.read > COMPACTED:  # It hit, and now writes its summary.
            outcome.gains[after] -= COMPACTED * (prices.write_long - prices.read)
    return outcome


def _without(usage: Usage, tokens: int, read: int) -> Usage:
    """With this many fewer tokens paid for: first writes, then input."""
    written = min(tokens, usage.write)
    write, long = usage.write - written, max(0, usage.write_long - written)
    return Usage(usage.uncached - (tokens - written), read, write, long, usage.output)
