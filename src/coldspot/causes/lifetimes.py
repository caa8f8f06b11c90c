"""What `expired` and `ttl_too_long` have in common: one app's calls under the other lifetime."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf

from coldspot.apis.spelling import sentence, spelling
from coldspot.caches.request import Request
from coldspot.causes.case import Case
from coldspot.link.steps import Sender, Step, body_of
from coldspot.model.calls import Usage

CHOICE = "lifetime"
MANY = 4
"""Calls that must overpay before that is more than chance."""


def are_many(steps: Iterable[Step]) -> bool:
    """Within one recording: each cassette of a test suite holds a call or two."""
    recordings = Counter(step.call.route.recording for step in steps)
    return max(recordings.values(), default=0) >= MANY


def is_chosen(case: Case, lifetime: str, gains: Mapping[Step, float], is_shown: bool) -> bool:
    """By counts alone: whether the app is to change to this lifetime."""
    gain = sum(gain for step, gain in gains.items() if not step.is_neighbour)
    own = lifetime if is_shown and gain > 0 else None
    return case.ballot.settle(CHOICE, {lifetime: gain}, own) == lifetime


def paused(requests: Sequence[Request]) -> list[Step]:
    """The calls that came too late for the short lifetime, but not for the long one."""
    steps = []
    for request in requests:
        step, rules = request.step, request.layout.rules
        closest = body_of(step).closest
        if not (rules.long and closest and closest.time is not None):
            continue
        if rules.short.seconds < request.time - closest.time <= rules.long.seconds:
            steps.append(step)
    return steps


def is_changed_on_the_way(requests: Sequence[Request], to_long: bool) -> bool:
    """Whether most writes got this lifetime though their requests asked for the other."""
    writers = [request for request in requests if request.step.write and request.layout.markers]
    return 2 * sum(request.detour.long is to_long for request in writers) > len(writers)


def under_long(usage: Usage, lapsed: int) -> Usage:
    kept = min(lapsed, usage.write)
    return Usage(usage.uncached, usage.read + kept, usage.write - kept, usage.write - kept)


def under_short(usages: Mapping[Step, Usage]) -> Iterator[Usage]:
    """A read that only the long lifetime allowed becomes a write, all of it."""
    last_used: dict[tuple[str, int], float] = {}
    first_read: dict[int, int] = {}  # the prefix that each conversation found cached when it began
    is_long: dict[Step | str | None, bool] = {}
    for step, usage in usages.items():
        model, read = step.call.model, usage.read
        was_long = is_long.get(step.previous, is_long.get(model, False))
        is_long[step] = is_long[model] = usage.write_long > 0 if usage.write else was_long
        if step.time is not None:
            idle = step.time - last_used.get((model, read), -inf)
            if step.previous and step.previous.time is not None:
                idle = min(idle, step.pause)
            if idle > step.rules.short.seconds and (was_long or usage.write_long):
                read = 0
            shared = first_read.setdefault(step.conversation, usage.read)
            for size in (shared, usage.read, usage.read + usage.write):
                last_used[model, size] = step.time
        yield Usage(usage.uncached, read, usage.write + usage.read - read)


def relived(case: Case, long: bool) -> dict[Step, Usage]:
    """The calls that counts judge, as they were billed but for their lifetime."""
    usages = {
        step: step.usage
        for step in case.counted
        if step.usage and step.time is not None and step.rules.long and not step.sender.hides_writes
    }
    if long:
        return {step: under_long(usage, case.lapsed.get(step, 0)) for step, usage in usages.items()}
    return dict(zip(usages, under_short(usages), strict=True))


def ask_for(sender: Sender, long: bool) -> str:
    say = spelling(sender.route, sender.rules)
    return sentence(say.long if long else say.short)
