"""One lifetime for the whole log: a client cannot know which conversation will pause."""

from collections.abc import Mapping

from coldspot.cache.traffic import Traffic
from coldspot.diagnose.content.trial import NOTHING, Switches, Trial

_FEWEST_CALLS = 4
"""Below this, a log does not show that nobody pauses."""
_WORTH = 0.01


def choose_lifetime(traffic: Traffic, trials: Mapping[Trial, Switches]) -> Switches:
    """The switch to turn on in every family, if any. Each is judged with its other repairs on."""
    options = [frozenset({("lifetime", name)}) for name in worth_trying(traffic)]
    if not options:
        return NOTHING
    costs = {
        given: sum(trial.bill(trial.cheapest(on, given)).total for trial, on in trials.items())
        for given in (NOTHING, *options)
    }
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < (1 - _WORTH) * costs[NOTHING] else NOTHING


def worth_trying(traffic: Traffic) -> list[str]:
    requests = traffic.requests
    paused = {
        link.continues
        for request, link in zip(requests, traffic.links, strict=True)
        if link.previous is not None and (rules := request.rules).long
        if rules.short.seconds < request.time - requests[link.previous].time <= rules.long.seconds
    }
    long = sum(
        call.time is not None and any(mark.long for mark in request.marks)
        for call, request in zip(traffic.calls, requests, strict=True)
    )
    reasons = {"short": long >= _FEWEST_CALLS, "long": paused, "mixed": False in paused}
    return [name for name, holds in reasons.items() if holds]
