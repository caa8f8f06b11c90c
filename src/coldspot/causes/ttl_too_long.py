"""The long lifetime is paid for, and few pauses need it."""

from collections.abc import Iterator, Mapping

from coldspot.causes import lifetimes
from coldspot.causes.case import Case, Cause, Fault, Remedy, Share, at_path
from coldspot.causes.clues import Kind
from coldspot.causes.contrast import find_patterns
from coldspot.causes.marked import last_marker, writer_of
from coldspot.fixes.fix import Fix
from coldspot.fixes.markers import MendTheWay, SetLifetime
from coldspot.fixes.placement import Placement
from coldspot.link.steps import Step, body_of
from coldspot.providers import Rules

_TITLE = "The long cache lifetime costs more than it saves"


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    payers = [
        request.step
        for request in placement.requests
        if request.step.time is not None and any(marker.long for marker in request.markers)
    ]
    if not lifetimes.are_many(payers) or _is_lost_on_the_way(case):
        return
    rules = payers[0].rules
    advice = _why(rules)
    fixes: list[Fix] = [SetLifetime("short")]
    if lifetimes.is_changed_on_the_way(case.requests, to_long=True):
        fixes = [MendTheWay()]
        advice += " The requests do not ask for the long one: stop the gateway from adding it."
    elif case.app.agent:
        return  # Its lifetime is a setting: see `engine/levers.py`.
    elif not all(body_of(step).continues for step in lifetimes.paused(placement.requests)):
        fixes.append(SetLifetime("mixed"))
    title = f"The lifetime of {rules.lifetime(long=True).span} costs more than it saves"
    fault = case.fault("ttl_too_long", "markers", title, advice)
    fault.locate = at_path("ttl_too_long", lambda step: last_marker(writer_of(step)))
    yield from (Remedy(fault, (fix,), lifetimes.CHOICE) for fix in fixes)


def _is_lost_on_the_way(case: Case) -> bool:
    return any(each.is_proven and each.clue.kind is Kind.LIFETIME for each in find_patterns(case))


def _why(rules: Rules) -> str:
    return (
        f"Few pauses last between {rules.short.span} and {rules.lifetime(long=True).span}, and the "
        "short lifetime's writes are cheaper."
    )


def _explain(case: Case) -> None:
    """Judged on the calls as already fixed, so that no write is saved twice."""
    shown = case.fixed_by_replay("ttl_too_long")
    is_lengthened = any(
        f.cause == "expired" and any(s.saving for s in f.shares) for f in case.faults.values()
    )
    is_decided = is_lengthened or case.app.agent or (case.requests and not shown)
    if is_decided or not any(step.long for step in case.counted):
        return
    usages = {
        step: usage
        for step in case.counted
        if step.rules.long and not step.sender.hides_writes and (usage := step.fixed or step.usage)
    }
    if any(step.time is None for step in usages):
        return
    shortened = dict(zip(usages, lifetimes.under_short(usages), strict=True))
    gains = {
        step: gain
        for step, usage in usages.items()
        if (gain := step.prices.input_cost(usage) - step.prices.input_cost(shortened[step]))
    }
    if not (shown or lifetimes.is_chosen(case, "short", gains, len(gains) > 1)):
        return
    for step, gain in gains.items():
        sender, prices = step.sender, step.prices
        advice = f"{_why(sender.rules)} {lifetimes.ask_for(sender, long=False)}"
        fault = shown or case.counted_fault("ttl_too_long", sender, _TITLE, advice)
        premium = usages[step].write_long * (prices.write_long - prices.write)
        fault.shares.append(Share(step, premium, gain, missed=gain > 0))
        step.fixed = shortened[step]


def overpaid(case: Case, gains: Mapping[Step, float]) -> Fault:
    """The fault of an agent's calls that gain by the short lifetime. Its saving is to follow."""
    first = max(gains, key=gains.__getitem__)
    if first.is_replayed:
        fault = case.fault("ttl_too_long", "markers", _TITLE, _why(first.rules))
    else:
        fault = case.counted_fault("ttl_too_long", first.sender, _TITLE, _why(first.rules))
    for step, gain in gains.items():
        assert step.usage
        premium = step.usage.write_long * (step.prices.write_long - step.prices.write)
        fault.shares.append(Share(step, premium, missed=gain > 0))
    return fault


CAUSE = Cause(
    "ttl_too_long",
    "none",
    fix_markers=_fix_markers,
    explain=_explain,
    is_premium=True,
    needs_every_call=True,
)
