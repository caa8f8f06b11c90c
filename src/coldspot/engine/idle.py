"""Give the misses that no lifetime prevents to whatever does: pings, or an agent's compaction."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.caches.pauses import Outcome, Pause, find_pauses, own_pings, ping_gains, with_pings
from coldspot.causes import expired, lifetimes
from coldspot.causes.ballot import best_of
from coldspot.causes.case import Case, Fault, Share
from coldspot.causes.setting_changed import switch
from coldspot.link.steps import Step
from coldspot.model.calls import Usage

WORTH = 0.1
"""The share of the misses' cost that must be won back. The log's pauses are only a sample."""
NET = "The saving is net of the pings, also of those after a conversation's last call."
_REFUSE_A_PING = {"thinking": '"enabled"', "tool_choice": '"any"', "output_schema": ""}
"""A request for no output is refused if one of these settings holds this text."""


def pauses_of(case: Case, usages: Mapping[Step, Usage], once_fixed: bool = False) -> list[Pause]:
    """`once_fixed`: the usages are those with the case's edits mended."""

    def repeats(step: Step) -> bool:
        assert step.previous
        if step.call.clues.compacted or switch(step):
            return False
        if not (step.body and step.is_replayed):
            return step in case.expired or step.read + step.sender.slack >= step.previous.held
        body = step.body
        is_mended = (once_fixed and case.fault_of[edit].fixes for edit in body.edits)
        return not (body.compacted or body.excused) and all(is_mended)

    return find_pauses(usages, repeats)


def unsaved(case: Case) -> list[Share]:
    """The misses after a pause that no fix prevents yet."""
    faults = (fault for fault in case.faults.values() if fault.cause == "expired")
    return [s for fault in faults for s in fault.shares if s.missed and s.saving <= 0 < s.cost]


def unsaved_cost(case: Case) -> float:
    return sum(share.cost for share in unsaved(case))


def best_pings(pauses: Sequence[Pause]) -> tuple[Outcome, str]:
    """What a program gains by the best number of pings, and how to send them."""
    ways = _ways_to_ping(pauses) if any(each.lost for each in pauses) else {}
    words = max(ways, key=lambda words: ways[words].gain, default="")
    return ways[words].outcome() if ways else Outcome(), words


class _Way(NamedTuple):
    gain: float
    outcome: Callable[[], Outcome]


def _ways_to_ping(pauses: Sequence[Pause]) -> dict[str, _Way]:
    """By their words."""
    pauses = [each for each in pauses if _takes_pings(each.step)]
    lapsed = [each for each in pauses if each.lost] or pauses
    if not lapsed:
        return {}
    rules = lapsed[0].step.rules
    pings = own_pings(rules)
    pauses = [
        each
        for each in pauses
        if each.seconds > pings.every and each.step.rules.ping == rules.ping
        if each.long == lapsed[0].long or each.long
    ]
    every = pings.every_long if lapsed[0].long else pings.every
    pings = replace(pings, every_long=every)
    ways = {}
    for most, gain in ping_gains(pauses, pings).items():
        times = "once" if most == 1 else f"up to {most} times"
        words = (
            f"in a pause repeat the last request every {every:,g} seconds, {times}, with "
            f"{rules.ping[1:-1]} and no stream"
        )
        ways[words] = _Way(gain, partial(with_pings, pauses, pings, most))
    return ways


def _takes_pings(step: Step) -> bool:
    settings = step.call.prompt.settings if step.call.prompt else ()
    is_refused = "max_tokens" in step.rules.ping and any(
        name in _REFUSE_A_PING and _REFUSE_A_PING[name] in value for name, _, value in settings
    )
    return step.rules.keep_alive and step.call.route.tier != "batch" and not is_refused


def offer_pings(case: Case) -> None:
    """To a program of the user's own."""
    lifetime = case.ballot.taken.get(lifetimes.CHOICE)
    question, ways = f"pings on top of {lifetime and lifetime.name}", {}
    if (cost := unsaved_cost(case)) or case.ballot.decided.get(question):
        usages = {step: _as_fixed(step) for step in case.app.steps if step.usage}
        ways = _ways_to_ping(pauses_of(case, usages, once_fixed=True))
    gains = {words: way.gain - WORTH * cost for words, way in ways.items()}
    words = case.ballot.settle(question, gains, best_of(gains))
    if words in ways and (fault := credit_idle(case, ways[words].outcome())):
        fault.advice += f" Keep the entry alive: {words}. {NET}"


def _as_fixed(step: Step) -> Usage:
    assert step.usage
    return replace(step.fixed, output=step.usage.output) if step.fixed else step.usage


def credit_idle(case: Case, outcome: Outcome) -> Fault | None:
    """The fault of the misses that the outcome prevents, if any, with its saving."""
    rescued = [share.step for share in unsaved(case) if share.step in outcome.rescued]
    if rescued:
        fault = expired.beyond_lifetime(case, rescued[0], outcome.rescued[rescued[0]])
    elif outcome.gains and outcome.total <= 0:  # Those misses lie in other shards.
        step = next(iter(outcome.gains))
        fault = expired.beyond_lifetime(case, step, long=bool(_as_fixed(step).write_long))
    else:
        return None
    fault.fix_with |= _needed(case, set(rescued))
    credit(case, fault, outcome)
    return fault


def _needed(case: Case, rescued: set[Step]) -> set[Fault]:
    """The other fixes that change what these calls, or those before them, write."""
    touched = rescued | {step.previous for step in rescued}
    return {
        fault
        for fault in case.faults.values()
        if fault.fixes or fault.cause in ("expired", "ttl_too_long", "prefix_churn")
        if any(share.saving and share.step in touched for share in fault.shares)
    }


def credit(case: Case, fault: Fault, outcome: Outcome) -> None:
    """Give a fault the outcome's gains, and every expired miss that it prevents."""
    for other in case.faults.values():
        if other.cause == "expired" and other is not fault:
            for share in other.shares:
                if share.missed and share.saving <= 0 and share.step in outcome.rescued:
                    fault.shares.append(replace(share, saving=0.0))
                    share.missed, share.cost, share.tokens = False, 0.0, 0
            other.shares = [share for share in other.shares if share.missed or share.saving]
    own = {share.step: share for share in fault.shares}
    for step, gain in outcome.gains.items():
        if step in own:
            own[step].saving += gain
        else:
            fault.shares.append(Share(step, 0.0, gain, missed=False))
    for step, usage in outcome.usages.items():
        step.fixed = usage
    fault.totals |= outcome.detail
