"""Hold each call without a body against the one that it follows, and sort it by its counts."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from coldspot.caches.entries import follow_entries
from coldspot.caches.hit_rates import Intact
from coldspot.caches.misses import Miss, Sign
from coldspot.link.columns import Columns
from coldspot.link.first_edit import first_edit
from coldspot.link.idle import HABIT_ALONE, IDLE, USUALLY
from coldspot.link.steps import FRAMING, Step
from coldspot.link.tallies import Tallies, Tally
from coldspot.model.columns import Column, Flags
from coldspot.providers import Catalog, Rules

PARTIAL = 0.2
"""A smaller share of the prompt lost is blamed only as a habit. Real rewrites lose over 40%."""
MOSTLY_PAUSES = 4
"""With so many expiries for each other miss, a guessed link is likelier wrong than that miss.

Without sessions, a call whose entry expired is easily taken for another conversation's next turn.
"""


class Counted(NamedTuple):
    """What an app's counts show."""

    misses: Sequence[Miss]
    hits: Flags
    short_by: Column
    """The few tokens by which each hit fell short."""
    continued: Flags
    """A later call builds on it."""
    intact: Intact


def counted_misses(calls: Columns, catalog: Catalog, tallies: Tallies) -> Counted:
    nothing = np.zeros(len(calls), np.bool_)
    if not calls.is_counted.any():
        return Counted((), nothing, np.zeros(len(calls)), nothing, {})
    turns = Turns(calls)
    expired, unread = _expired_early(calls, turns, tallies)
    live = turns.hits | unread
    is_habit = _habits(calls, live, unread, tallies)
    misses = [
        *_misses(Sign.COLD, calls, turns, turns.cold, _cold_tokens(calls)),
        *_misses(Sign.UNCACHED, calls, turns, turns.uncached, calls.size[calls.previous]),
        *_misses(Sign.UNMARKED, calls, turns, turns.unmarked, turns.left_out),
        *_misses(Sign.LOOKALIKE, calls, turns, turns.lookalike, turns.lost),
        *_misses(Sign.EXPIRED, calls, turns, expired, turns.lost),
        *_misses(Sign.SWITCHED, calls, turns, turns.switched, turns.lost),
    ]
    tally = Tally(expired=calls.own(expired), others=calls.own(unread & ~turns.is_partial))
    are_pauses = tallies.count(_are_mostly_pauses, tally, calls.app)
    for miss in _misses(Sign.UNREAD, calls, turns, unread, turns.lost):
        row = miss.step.row
        if _is_blamed(miss.step, turns.is_partial[row], is_habit[row], are_pauses):
            misses.append(_told_apart(miss, is_habit[row], catalog))

    continued = nothing.copy()
    continued[calls.previous[turns.could_read & (calls.grew | (calls.read > 0))]] = True
    more, leaders = follow_entries(calls, misses, continued)
    continued |= calls.flags_of(leaders)
    intact = _intact(calls, live & ~is_habit, unread & ~turns.is_partial)
    return Counted([*misses, *more], turns.hits, np.maximum(turns.lost, 0), continued, intact)


class Turns:
    """Each counted call, by how it stands to the one before it. Most flags exclude each other."""

    def __init__(self, calls: Columns) -> None:
        before, size, read, pause = calls.previous, calls.size, calls.read, calls.pause
        held = calls.held[before]
        self.lost = np.minimum(held, size) - read
        self.left_out = size[before] - held
        self.is_partial = self.lost < PARTIAL * size

        # A best-effort cache that rounds its reads cannot be counted on right at its minimum.
        rounding = calls.by_sender(lambda s: s.rules.step * s.rules.best_effort) * (read == 0)
        was_cacheable = size[before] >= calls.by_sender(attrgetter("rules.minimum")) + rounding
        was_cacheable &= calls.by_sender(attrgetter("rules.has_cache"))
        is_new_start = ~calls.follows | calls.is_compacted | (2 * size < size[before])
        self.could_read = calls.is_counted & was_cacheable & ~is_new_start

        is_in_reach = pause <= calls.by_sender(attrgetter("rules.longest"))
        is_turn = self.could_read & calls.grew
        self.uncached = is_turn & (calls.held == 0) & is_in_reach & ~calls.is_switched
        is_stuck = (self.left_out > FRAMING) & (abs(calls.held - held) <= FRAMING)
        self.unmarked = is_turn & (calls.held > 0) & is_stuck

        caches = self.could_read & (calls.held > 0)
        self.hits = caches & (read > 0) & (self.lost <= calls.slack)
        self.was_long = _entries_are_long(calls, self.hits)[before]
        rest = caches & ~self.hits & (held > 0)
        self.lookalike = rest & ~(calls.grew | (read[before] > 0) | calls.has_parent)
        rest &= ~self.lookalike
        self.expired = rest & (pause > calls.lifetime(self.was_long))
        rest &= ~self.expired
        self.switched = rest & calls.is_switched
        rest &= ~self.switched
        # On a person's turn, the provider drops the last turn's reasoning.
        drops_reasoning = calls.by_sender(attrgetter("automatic")) & (self.lost < read)
        drops_reasoning &= rest & calls.is_user_turn
        self.unread = rest & ~drops_reasoning
        had_nothing = caches & ~self.hits & (held == 0)
        self.cold = (calls.is_counted & ~self.could_read) | had_nothing | drops_reasoning


def _entries_are_long(calls: Columns, hits: Flags) -> Flags:
    """Whether what each call leaves in the cache has the long lifetime.

    A call that writes nothing keeps the lifetime that it found. Where the log does not give it, a
    hit after twice the short lifetime shows it, for the rest of that conversation.
    """
    wrote = calls.write > 0
    long = calls.inherited(calls.wrote_long, wrote)
    is_proof = hits & wrote & (calls.pause > 2 * calls.lifetime(False)) & ~long[calls.previous]
    if not is_proof.any():
        return long
    return long | calls.inherited(is_proof, is_proof)


def _expired_early(calls: Columns, turns: Turns, tallies: Tallies) -> tuple[Flags, Flags]:
    """The expired and the unread calls, once those are moved that an eager cache had dropped.

    That is where the sender's entries go early, and this app's calls hit when it is busy.
    """
    expired, missed = turns.expired.copy(), turns.unread & ~turns.is_partial
    was_idle = calls.pause > IDLE * calls.lifetime(False)
    for number, sender in enumerate(calls.senders):
        if sender.automatic:
            own = calls.sender == number
            busy = own & (turns.hits | turns.unread) & ~was_idle
            tally = Tally(calls=calls.own(busy), missed=calls.own(busy & missed))
            hit_when_busy = tallies.count(_mostly_hit, tally, calls.app, sender.key)
            if sender.drops_idle and hit_when_busy():
                expired |= own & missed & was_idle
    return expired, turns.unread & ~expired


def _mostly_hit(tally: Tally) -> bool:
    return 2 * tally["missed"] < tally["calls"]


def _mostly_miss(tally: Tally) -> bool:
    return tally["missed"] > max(1, tally["calls"] / 2)


def _are_mostly_pauses(tally: Tally) -> bool:
    return tally["expired"] > MOSTLY_PAUSES * tally["others"]


def _habits(calls: Columns, live: Flags, unread: Flags, tallies: Tallies) -> Flags:
    """Whether each call is of a conversation that nearly always misses."""
    tally = Tally(calls=calls.own(live), missed=calls.own(unread))
    app_fails = tallies.count(_mostly_miss, tally, calls.app)
    if not unread.any():
        return unread
    _, conversation = np.unique(calls.conversation, return_inverse=True)
    chances, failures = (np.bincount(conversation, each)[conversation] for each in (live, unread))
    is_often: Flags = (failures > 0) & (failures >= USUALLY * chances)
    is_brief = is_often & (failures < HABIT_ALONE)
    return is_often if is_brief.any() and app_fails() else is_often & ~is_brief


def _is_blamed(
    step: Step, is_partial: bool, is_habit: bool, are_mostly_pauses: Callable[[], bool]
) -> bool:
    """Whether a live entry that went unread counts as a miss, and not as a wrongly guessed link."""
    call, sender = step.call, step.sender
    is_guessed = not (call.parent or call.task or call.session)
    if is_partial:
        return is_habit and not (sender.hides_writes and is_guessed)
    return not (is_guessed and not sender.automatic and are_mostly_pauses())


def _told_apart(miss: Miss, is_habit: bool, catalog: Catalog) -> Miss:
    """The miss with its sign. On an automatic cache, only a habit is the client's doing."""
    step, before, sign, traced = miss.step, miss.step.previous, Sign.UNREAD, None
    assert before
    if step.call.prompt and before.call.prompt:
        traced = first_edit(before.call, step.call, catalog)
    if traced:
        sign = Sign.EDITED
    elif step.call.clues.miss_reason == "tools_changed":
        return miss
    elif step.size == before.size and not step.read:
        sign = Sign.LOOKALIKE
    elif step.sender.automatic and not is_habit:
        sign = Sign.INTACT
    elif step.sender.automatic and not (step.read or step.write) and step.grew:
        sign = Sign.UNCACHED
    return Miss(sign, step, miss.tokens, miss.usage, miss.long, miss.pause, None, traced)


def _cold_tokens(calls: Columns) -> Column:
    """What each call would have paid to be cached, if it had nothing to read."""
    if not calls.hides_writes.any():
        return calls.write
    minimum, before = calls.by_sender(attrgetter("rules.minimum")), calls.previous
    is_hidden = (calls.write == 0) & calls.hides_writes & calls.cache_known
    is_hidden &= calls.size >= minimum
    resent = np.maximum(0, np.minimum(calls.held[before], calls.size) - calls.read)
    first = np.where(calls.read > 0, 0, calls.size)
    hidden = np.where(calls.follows & (calls.size[before] >= minimum), resent, first)
    return np.where(is_hidden, hidden, calls.write)


def _misses(
    sign: Sign, calls: Columns, turns: Turns, flags: Flags, tokens: Column
) -> Iterator[Miss]:
    found = zip(
        calls.steps_where(flags),
        tokens[flags].tolist(),
        turns.was_long[flags].tolist(),
        strict=True,
    )
    for step, lost, was_long in found:
        assert step.usage
        yield Miss(sign, step, lost, step.usage, was_long and step.previous is not None, step.pause)


def _intact(calls: Columns, live: Flags, missed: Flags) -> Intact:
    """Counts do not show how much of a prefix was intact, so each call weighs the same."""
    found: dict[Rules, Tally] = {}
    for number, sender in enumerate(calls.senders):
        own = live & (calls.sender == number)
        chances, hits = calls.own(own), calls.own(own & ~missed)
        found.setdefault(sender.rules, Tally()).update(calls=chances, due=chances, read=hits)
    return found
