"""A conversation is dealt out to several replicas or accounts, each with a cache of its own.

A call then reads just what an older call of its conversation sent: the last one that went there.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from coldspot.caches.misses import Miss, Sign
from coldspot.caches.stale import stale_by
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import IS_UPPER_BOUND, Fault, Option
from coldspot.causes.shared.servers import remedy_on
from coldspot.link.steps import FRAMING, Step, body_of
from coldspot.providers import Rules
from coldspot.remedies.deployment import KeepApart

FEWEST_STALE = 3
"""Calls that read an older call's prompt. One or two may be a retry, or a brief failover."""
STALE_SHARE = 0.2
"""Their least share of the turns that read any history. Caches picked at random give a third."""
OVER_CHANCE = 2
"""So many times as many reads must fit an older prompt as would by chance."""


def _in_misses(case: Case) -> Iterator[Fault]:
    due, sent = case.traffic.log.as_sent.usages, case.traffic.log.as_sent.requests
    expired = {miss.step for miss in case.misses[Sign.EXPIRED] if miss.step.is_replayed}
    turns: dict[Rules, list[Step]] = defaultdict(list)
    for step in (request.step for request in case.requests):
        if _is_plain_turn(step) and not (case.claimed[step.row] or step in expired):
            turns[step.rules].append(step)
    for rules, own in turns.items():
        rendering = sent[own[0]].rendering
        page = rendering.page if rendering else rules.step
        misses = [
            Miss(Sign.INTACT, step, lost, step.usage)
            for step in own
            if step.usage and (lost := due[step].read - step.read) > page + FRAMING
        ]
        lags = Counter(filter(None, (_lag(miss.step, miss.step.read, page) for miss in misses)))
        by_chance = sum(_lag(miss.step, _mid_turn(miss.step), page) > 0 for miss in misses)
        # A host's automatic cache reads an older prompt now and then by itself.
        chances = len(own) if _may_slip(rules) else len(own) - len(misses) + lags.total()
        if lags.total() >= max(FEWEST_STALE, STALE_SHARE * chances, OVER_CHANCE * by_chance):
            yield _fault(case, misses, lags, len(own))


def _may_slip(rules: Rules) -> bool:
    return rules.best_effort and not rules.self_hosted


def _is_plain_turn(step: Step) -> bool:
    """Whether it only adds to the call before it."""
    if not (step.previous and step.is_replayed and step.usage and step.usage.cache_known):
        return False
    body = body_of(step)
    return bool(body.usage and body.continues and not (body.runs or body.excused))


def _lag(step: Step, read: float, page: int) -> int:
    """How many calls back lies the older one whose prompt such a read is, or 0."""
    before = step.previous
    assert before
    # A read that stays as it was may be stuck at an edit.
    if abs(step.read - before.read) <= FRAMING or (lag := stale_by(step, read, page)) < 2:
        return 0
    older = step
    for _ in range(lag):
        older = older.previous or older
    # If a header or a field picks the cache, that is the better thing to name.
    is_picked = step.call.clues.facts == older.call.clues.facts != before.call.clues.facts
    return 0 if is_picked else lag


def _mid_turn(step: Step) -> float:
    """A read that is half a turn shorter than the call's, and so fits a prompt only by chance.

    That is how often a full cache's reads fit one, since it drops a prompt's tail.
    """
    assert step.previous
    return step.read - (step.size - step.previous.size) / 2


def _openers(case: Case, misses: Sequence[Miss], caches: int) -> list[Step]:
    """The openings that would be the first in a cache which a turn now fills."""
    filled = min(sum(miss.step.read <= FRAMING for miss in misses), caches - 1)
    rules = misses[0].step.rules
    openings = (step for step in case.app.steps if step.rules is rules and not step.previous)
    return [step for step in openings if step.read][:filled]


def _fault(case: Case, misses: Sequence[Miss], lags: Counter[int], turns: int) -> Fault:
    sender = misses[0].step.sender
    grounds = (
        f"{len(misses):,} of {turns:,} turns read too little, and {lags.total():,} of them read "
        "just what an older call of their conversation had sent."
    )
    if len(lags) == 1:
        grounds += f" That fits {min(lags)} caches that take turns."
    advice = (
        "Have the gateway or the client keep each conversation on one account, region or machine."
    )
    if sender.rules.self_hosted:
        advice = remedy_on(sender, "scattered")
    elif sender.rules.best_effort:
        advice += " If the host takes a cache key or a session header, send one for each."
    remedy = KeepApart(misses, _openers(case, misses, max(lags)))
    return Fault(
        "scattered",
        sender.rules.model,
        "A conversation is dealt out to several caches",
        f"{grounds} {advice}",
        options=[Option(remedy, detail=IS_UPPER_BOUND if _may_slip(sender.rules) else {})],
        misses=misses,
        grounds=grounds,
        suits_agents=True,
    )


CAUSE = Cause(
    "scattered", "none", in_misses=_in_misses, action="Keep each conversation on one cache"
)
