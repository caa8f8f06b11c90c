"""A pause outlasts the entry's lifetime."""

from collections.abc import Iterator

from coldspot.causes import lifetimes
from coldspot.causes.agent_users import tip
from coldspot.causes.case import Case, Cause, Fault, Miss, Remedy, Share, Sign, at_path
from coldspot.causes.marked import last_marker, writer_of
from coldspot.causes.setting_changed import switch
from coldspot.fixes.fix import Fix
from coldspot.fixes.markers import KeepLonger, MendTheWay, SetLifetime
from coldspot.fixes.placement import Placement
from coldspot.link.steps import Sender, Step, body_of
from coldspot.providers import Rules
from coldspot.providers.agents import agents

BREAKS = (
    "Before a long break, finish or compact the conversation; after one, start a new one unless "
    "you need the history."
)


def _fix_content(case: Case) -> Iterator[Remedy]:
    """A cache without markers may have a field for its lifetime."""
    if not any(request.layout.rules.long_setting for request in case.requests):
        return
    for step in lifetimes.paused(case.requests)[:1]:
        advice = f'Set "{{path}}": "{step.rules.lifetime(long=True).name}".'
        fault = case.fault("expired", "short", _title(step.rules), advice)
        fault.locate = at_path("expired", lambda _: "prompt_cache_retention")
        yield Remedy(fault, (KeepLonger(),))


def _fix_markers(case: Case, placement: Placement) -> Iterator[Remedy]:
    paused = lifetimes.paused(placement.requests)
    is_long = {marker.long for request in placement.requests for marker in request.markers}
    if not paused or is_long == {True}:
        return
    rules = paused[0].rules
    long = rules.lifetime(long=True).span
    fixes: list[Fix] = [SetLifetime("long")]
    title, advice = _title(rules), _it_pays(rules)
    if lifetimes.is_changed_on_the_way(case.requests, to_long=False):
        fixes = [MendTheWay()]
        title = f"The lifetime of {long} is lost on the way to the provider"
        advice = (
            f"The requests ask for {long}, yet the usage shows entries of {rules.short.span}. Find "
            'the gateway or proxy that drops the "ttl", and have it pass it on.'
        )
    elif case.app.agent:
        return  # Its lifetime is a setting: see `engine/levers.py`.
    elif not all(body_of(step).continues for step in paused):
        fixes.append(SetLifetime("mixed"))
    fault = case.fault("expired", "short", title, advice)
    fault.locate = at_path("expired", lambda step: last_marker(writer_of(step)))
    yield from (Remedy(fault, (fix,), lifetimes.CHOICE) for fix in fixes)


def _title(rules: Rules, long: bool = False) -> str:
    return f"Pauses outlast the cache's lifetime of {rules.lifetime(long).span}"


def _it_pays(rules: Rules) -> str:
    return f"A lifetime of {rules.lifetime(long=True).span} pays for its dearer writes."


def _explain(case: Case) -> None:
    misses = case.misses[Sign.EXPIRED]
    counted = [miss for miss in misses if not miss.step.is_replayed]
    case.expired = {miss.step for miss in counted}
    case.lapsed = {miss.step: miss.tokens for miss in counted if _could_be_kept(miss)}
    could_pay = case.lapsed or case.ballot.is_shared
    gains = _gains(case) if could_pay and not case.app.agent else {}

    for miss in misses:
        step = miss.step
        if step.is_replayed:
            case.claim(_idle(case, step, miss.long), miss)
        # With no conversation, it is a cold start unless the long lifetime would have kept it.
        elif step.previous or (gains and step in case.lapsed):
            saving = 0.0 if miss.long else gains.get(step, 0.0)
            fault = _counted(case, step.sender, miss.long, pays=bool(gains))
            fault.shares.append(Share(step, miss.cost, saving, True, miss.tokens))
            case.claimed.add(step)
    charged = {miss.step for miss in counted if not miss.long and miss.step in case.claimed}
    for step, gain in gains.items():
        if step not in charged:
            fault = _counted(case, step.sender, long=False, pays=True)
            fault.shares.append(Share(step, 0.0, gain, missed=False))
        assert step.usage
        step.fixed = lifetimes.under_long(step.fixed or step.usage, case.lapsed.get(step, 0))


def _could_be_kept(miss: Miss) -> bool:
    step, long = miss.step, miss.step.rules.long
    if miss.long or step.sender.hides_writes or (step.previous and switch(step)):
        return False
    return bool(long and miss.pause <= long.seconds)


def _gains(case: Case) -> dict[Step, float]:
    """What each call gains by the long lifetime, if that pays its premium on every write."""
    gains = {}
    for step in case.counted:
        if not (step.write and step.usage and step.rules.long):
            continue
        prices, kept = step.prices, min(case.lapsed.get(step, 0), step.write)
        short = step.write - step.usage.write_long
        if short or kept:
            premium = short * (prices.write_long - prices.write)
            gains[step] = kept * (prices.write_long - prices.read) - premium
    # An app has one lifetime. Where it has bodies, the replay has chosen it.
    if case.requests:
        return gains if case.fixed_by_replay("expired") else {}
    return gains if lifetimes.is_chosen(case, "long", gains, bool(case.lapsed)) else {}


def _idle(case: Case, step: Step, long: bool) -> Fault:
    title = f"Pauses outlast the lifetime of {step.rules.lifetime(long).span}"
    fault = case.fault("expired", "idle", title, _no_fix(case, step.sender, long))
    fault.suits_agents = True
    return fault


def _counted(case: Case, sender: Sender, long: bool, pays: bool) -> Fault:
    rules = sender.rules
    title, advice = _title(rules, long), _no_fix(case, sender, long)
    if sender.hides_writes or not rules.long:
        title = "The cache expires during pauses"
    elif pays and not long:
        if shown := case.fixed_by_replay("expired"):
            return shown
        advice = f"{_it_pays(rules)} {lifetimes.ask_for(sender, long=True)}"
    fault = case.counted_fault("expired", sender, title, advice, "long" if long else "short")
    fault.suits_agents = True
    return fault


def outlived(case: Case, step: Step) -> Fault:
    """The fault of this call, whose miss an agent's long lifetime prevents. The setting follows."""
    if step.is_replayed:
        fault = case.fault("expired", "short", _title(step.rules))
    else:
        fault = _counted(case, step.sender, long=False, pays=False)
    fault.advice = _it_pays(step.rules)
    return fault


def beyond_lifetime(case: Case, step: Step, long: bool) -> Fault:
    """The fault of this call, whose miss no lifetime prevents. What else does is to follow."""
    if step.is_replayed:
        fault = _idle(case, step, long)
    else:
        fault = _counted(case, step.sender, long, pays=False)
    fault.advice = _why_no_lifetime(case, step.sender, long)
    return fault


def _no_fix(case: Case, sender: Sender, long: bool) -> str:
    return f"{_why_no_lifetime(case, sender, long)} {BREAKS}{tip(case.app, 'break')}"


def _why_no_lifetime(case: Case, sender: Sender, long: bool) -> str:
    if sender.hides_writes or not sender.rules.long:
        return "The provider drops an idle entry."
    if long:
        return "No lifetime is longer."
    agent = agents().get(case.app.agent)
    if case.app.agent and not (agent and agent.sets_lifetime):
        return f"No setting of {case.app.agent} is known to choose a longer lifetime."
    return f"A lifetime of {sender.rules.long.span} would cost more than it saves."


CAUSE = Cause("expired", "none", _fix_content, _fix_markers, _explain, needs_every_call=True)
