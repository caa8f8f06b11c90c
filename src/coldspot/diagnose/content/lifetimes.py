"""One lifetime for the whole log: a client cannot know which conversation will pause."""

from collections.abc import Iterable, Mapping

from coldspot.cache.traffic import Traffic
from coldspot.diagnose.content.trial import NOTHING, Switches, Trial

_FEWEST_CALLS = 4
"""Below this, a log does not show that nobody pauses."""
_WORTH = 0.01


def choose_lifetime(traffic: Traffic, trials: Mapping[Trial, Switches]) -> Switches:
    """The switch to turn on in every family, if any. Each is judged with its other repairs on."""
    names = worth_trying(traffic, range(len(traffic.calls)))
    options = [frozenset({("lifetime", name)}) for name in names]
    if not options:
        return NOTHING
    costs = {
        given: sum(trial.bill(trial.cheapest(on, given)).total for trial, on in trials.items())
        for given in (NOTHING, *options)
    }
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < (1 - _WORTH) * costs[NOTHING] else NOTHING


def worth_trying(traffic: Traffic, numbers: Iterable[int]) -> list[str]:
    long, paused = 0, set()
    for number in numbers:
        request, link = traffic.requests[number], traffic.links[number]
        long += traffic.calls[number].time is not None and any(m.long for m in request.marks)
        if link.previous is not None and (rules := request.rules).long:
            pause = request.time - traffic.requests[link.previous].time
            if rules.short.seconds < pause <= rules.long.seconds:
                paused.add("turns" if link.continues else "conversations")
    reasons = {"short": long >= _FEWEST_CALLS, "long": paused, "mixed": "conversations" in paused}
    return [name for name, holds in reasons.items() if holds]
