"""What `expired` and `ttl_too_long` have in common."""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

import numpy as np

from coldspot.apis.spelling import sentence, spelling
from coldspot.caches.request import Request
from coldspot.link.align import common_head
from coldspot.link.steps import App, Sender, Step, body_of
from coldspot.link.table import Steps
from coldspot.providers.agents import agents

MANY = 4
"""Calls that must overpay before that is more than chance."""


def are_many(steps: Steps) -> bool:
    """Within one recording: each cassette of a test suite holds a call or two."""
    recordings = steps.table.call.route[steps.positions].kinds(attrgetter("recording"))
    return bool(np.bincount(recordings).max(initial=0) >= MANY)


def paused(requests: Sequence[Request]) -> list[Step]:
    """The calls that came too late for the short lifetime, but not for the long one."""
    by_step, steps = {request.step: request for request in requests}, []
    for before, request in zip([None, *requests], requests, strict=False):
        step, rules = request.step, request.layout.rules
        closest = body_of(step).closest
        if step.is_neighbour or not (rules.long and closest and closest.time is not None):
            continue
        if not rules.short.seconds < request.time - closest.time <= rules.long.seconds:
            continue
        if not (before and closest in by_step and _keeps_warm(before, request, by_step[closest])):
            steps.append(step)
    return steps


def _keeps_warm(before: Request, request: Request, closest: Request) -> bool:
    """Whether a recent call has a marker just where the request parts from its closest."""
    blocks, end = request.layout.blocks, common_head(closest.layout.blocks, request.layout.blocks)
    end = request.layout.markable(end)
    is_recent = request.time - before.time <= request.layout.rules.short.seconds
    return is_recent and end in dict(before.markers) and before.layout.blocks[:end] == blocks[:end]


def may_keep_only_the_start(requests: Sequence[Request]) -> bool:
    """Whether a conversation opens after such a pause, so that the shared start alone can gain."""
    if not all(body_of(step).continues for step in paused(requests)):
        return True
    return any(
        rules.short.seconds < request.time - before.time <= rules.long.seconds
        for before, request in pairwise(requests)
        if not (request.step.previous or request.step.is_neighbour)
        if (rules := request.layout.rules).long
    )


def is_changed_on_the_way(requests: Sequence[Request], to_long: bool) -> bool:
    """Whether most writes got this lifetime though their requests asked for the other."""
    writers = [request for request in requests if request.step.write and request.layout.markers]
    return 2 * sum(request.gateway.long is to_long for request in writers) > len(writers)


def has_a_setting(app: App) -> bool:
    """Whether it is a coding agent's, whose user can choose its lifetime."""
    agent = agents().get(app.agent)
    return bool(agent and agent.sets_lifetime)


def ask_for(sender: Sender, long: bool) -> str:
    say = spelling(sender.route, sender.rules)
    return sentence(say.long if long else say.short)
