"""Hold each call without a body against the one that it follows, and sort it by its counts."""

from collections import Counter
from collections.abc import Iterable

from coldspot.causes.case import Case, Miss, Sign
from coldspot.causes.setting_changed import switch
from coldspot.link.breaks import locate
from coldspot.link.idle import was_idle
from coldspot.link.steps import FRAMING, Step
from coldspot.providers import Rules

PARTIAL = 0.2
"""A smaller share of the prompt lost is blamed only as a habit. Real rewrites lose over 40%."""
HABIT = 0.75
"""The share of calls that must miss. OpenAI misses about one intact prefix in six."""
HABIT_ALONE = 5
"""Misses that make a habit even where the calls around them hit."""
ENOUGH_CHANCES = 20
"""Calls on an intact prefix from which the log's own hit rate beats the default."""


def find_counted_misses(case: Case) -> None:
    sorter = Sorter(case)
    for step in case.counted:
        sorter.sort(step)
    if sorter.unread:
        sorter.expire_early()
        sorter.judge_unread()


class Sorter:
    def __init__(self, case: Case) -> None:
        self._case, self._misses = case, case.misses
        self.live: list[Step] = []
        """The calls that could have read the earlier prompt."""
        self.unread: list[Miss] = []
        """Those of them that did not."""
        self._proven_long: set[int] = set()
        """Conversations whose lifetime the log does not give, but that hit after a long pause."""

    def sort(self, step: Step) -> None:
        before, rules, usage = step.previous, step.rules, step.call.usage
        assert usage
        if before is None:
            self._misses[Sign.COLD].append(Miss(step, _cold_tokens(step), usage))
            return
        if before.long and (not step.write or step.conversation in self._proven_long):
            step.long = True
        is_new_start = step.call.clues.compacted or 2 * step.size < before.size
        # A best-effort cache that rounds its reads cannot be counted on right at its minimum.
        minimum = rules.minimum + (rules.step if rules.best_effort and not step.read else 0)
        if is_new_start or before.size < minimum or not rules.has_cache:
            self._misses[Sign.COLD].append(Miss(step, _cold_tokens(step), usage))
            return

        pause, grew = step.pause, step.grew
        lost = min(before.held, step.size) - step.read
        if grew or step.read:
            self._case.continued.add(before)
        if not step.held:
            if grew and pause <= rules.longest and not switch(step):
                self._misses[Sign.UNCACHED].append(Miss(step, before.size, usage))
            return
        if grew and before.size - before.held > FRAMING >= abs(step.held - before.held):
            self._misses[Sign.UNMARKED].append(Miss(step, before.size - before.held, usage))
        if step.read and lost <= step.sender.slack:
            self.live.append(step)
            self._case.hits[step] = max(lost, 0)
            if pause > 2 * rules.short.seconds and step.write and not before.long:
                self._proven_long.add(step.conversation)
                step.long = True
            return

        miss = Miss(step, lost, usage, before.long, pause)
        sign = _sign(step, before, lost)
        if sign is Sign.UNREAD:
            self.live.append(step)
            self.unread.append(miss)
            return
        if sign is Sign.COLD:
            miss.tokens = _cold_tokens(step)
        self._misses[sign].append(miss)

    def expire_early(self) -> None:
        """Where the sender's entries go early, and this app's calls hit when it is busy."""
        missed = [miss for miss in self.unread if not _is_partial(miss)]
        expired: set[Step] = set()
        for sender in dict.fromkeys(m.step.sender for m in missed if m.step.sender.drops_idle):
            busy = sum(not was_idle(step) for step in self.live if step.sender is sender)
            own = [miss for miss in missed if miss.step.sender is sender]
            idle = [miss for miss in own if was_idle(miss.step)]
            if 2 * (len(own) - len(idle)) < busy:
                self._misses[Sign.EXPIRED] += idle
                expired.update(miss.step for miss in idle)
        self.live = [step for step in self.live if step not in expired]
        self.unread = [miss for miss in self.unread if miss.step not in expired]

    def judge_unread(self) -> None:
        """With markers a miss is the client's. On an automatic cache, only a habit is."""
        habits = self._habits()
        self._learn_hit_rates(habits)
        # Where most misses follow a pause, the few others may be joined to the wrong conversation.
        whole = sum(not _is_partial(miss) for miss in self.unread)
        mostly_pauses = len(self._misses[Sign.EXPIRED]) > 4 * whole
        for miss in self.unread:
            step, sender = miss.step, miss.step.sender
            is_habit, is_guessed = step.conversation in habits, _is_guessed(step)
            if _is_partial(miss):
                # Where reads are rounded, a small loss may come of a wrongly guessed link.
                if not is_habit or (sender.hides_writes and is_guessed):
                    continue
            elif mostly_pauses and is_guessed and not sender.automatic:
                continue
            self._misses[self._sign_of_unread(miss, is_habit)].append(miss)

    def _sign_of_unread(self, miss: Miss, is_habit: bool) -> Sign:
        step, before = miss.step, miss.step.previous
        assert before
        if step.call.prompt and before.call.prompt:
            miss.found = locate(before.call, step.call, self._case.catalog)
        if miss.found:
            return Sign.EDITED
        if step.call.clues.miss_reason == "tools_changed":
            return Sign.UNREAD
        if step.size == before.size and not step.read:
            return Sign.LOOKALIKE
        if step.sender.automatic and not is_habit:
            return Sign.INTACT
        return (
            Sign.UNCACHED if step.sender.automatic and not step.read and step.grew else Sign.UNREAD
        )

    def _habits(self) -> set[int]:
        """The conversations that nearly always miss."""
        chances = Counter(step.conversation for step in self.live)
        failures = Counter(miss.step.conversation for miss in self.unread)
        app_fails = len(self.unread) > max(1, len(self.live) / 2)
        return {
            conversation
            for conversation, count in failures.items()
            if count >= HABIT * chances[conversation] and (count >= HABIT_ALONE or app_fails)
        }

    def _learn_hit_rates(self, habits: set[int]) -> None:
        def by_model(steps: Iterable[Step]) -> Counter[Rules]:
            return Counter(step.rules for step in steps if step.conversation not in habits)

        failures = by_model(miss.step for miss in self.unread if not _is_partial(miss))
        for rules, chances in by_model(self.live).items():
            if chances >= ENOUGH_CHANCES:
                self._case.hit_rates[rules] = 1 - failures[rules] / chances


def _sign(step: Step, before: Step, lost: int) -> Sign:
    """Of a call that did not read all that the one before it held."""
    if not before.held:
        return Sign.COLD
    if not (step.grew or before.read or step.call.parent):
        return Sign.LOOKALIKE
    if step.pause > step.rules.lifetime(before.long).seconds:
        return Sign.EXPIRED
    if switch(step):
        return Sign.SWITCHED
    if step.sender.automatic and step.call.clues.user_turn and lost < step.read:
        return Sign.COLD  # The provider drops the last turn's reasoning.
    return Sign.UNREAD


def _cold_tokens(step: Step) -> int:
    """What a call with nothing to read paid to be cached."""
    usage, before, minimum = step.call.usage, step.previous, step.rules.minimum
    assert usage
    if step.write or not (step.sender.hides_writes and usage.cache_known and step.size >= minimum):
        return step.write
    if before and before.size >= minimum:
        return max(0, min(before.held, step.size) - step.read)
    return 0 if step.read else usage.uncached


def _is_partial(miss: Miss) -> bool:
    return miss.tokens < PARTIAL * miss.step.size


def _is_guessed(step: Step) -> bool:
    """Whether only its size says which conversation a call is in."""
    call = step.call
    return not (call.parent or call.task or call.session)
