"""What each marker and lifetime policy would have cost, and the floor under them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import fsum

from coldspot.apis.spelling import sentence, spelling
from coldspot.causes import CAUSES
from coldspot.causes.case import Case
from coldspot.causes.lifetimes import relived
from coldspot.engine import Verdicts
from coldspot.engine.advice import marker_steps
from coldspot.link.steps import App, Step
from coldspot.model.calls import Usage
from coldspot.model.report import PlacedMarker, Plan, PlannedCall, PolicyCost
from coldspot.views.plan import agents, keep_alive
from coldspot.views.plan.floor import floor
from coldspot.views.plan.policies import (
    AS_SENT,
    BEST,
    NO_CACHING,
    POLICIES,
    SETTINGS,
    Options,
    Policy,
)
from coldspot.views.view import View, app_name

MOST_STEPS = 6

Extras = dict[Policy, float]
"""What each policy adds to the bill."""


def compare_policies(
    verdicts: Verdicts, chosen: Sequence[Step], view: View, current: float | None
) -> Plan:
    """`current` is what the chosen calls cost. Each policy is priced by what it changes."""
    priced = {step for step in chosen if step.rates}
    apps = {step.app for step in chosen}
    cases = [case for case in verdicts.cases if case.app in apps]
    replayed = {
        case.app: Options(verdicts, case, priced)
        for case in cases
        if not case.app.agent and any(each.step.rules.uses_markers for each in case.requests)
    }
    extras = {case.app: _extras(case, replayed.get(case.app), priced) for case in cases}
    only_agents = all(case.app.agent for case in cases)
    for case in (each for each in cases if each.app.agent):
        settled = agents.extra(case, priced)
        extras[case.app] |= dict.fromkeys([BEST] if only_agents else POLICIES[1:], settled)
    above_floor = 0.0
    for options in replayed.values():
        above_floor += max(floor(options.trial, options.counted), -extras[options.app][BEST])

    rules = {step.rules for step in chosen}
    total = {p: round(fsum(own[p] for own in extras.values()), 10) for p in POLICIES}
    offered = [p for p in POLICIES if p.applies(bool(replayed), any(each.long for each in rules))]
    if BEST not in offered and total[BEST] < min(map(total.__getitem__, offered)):
        offered.append(BEST)
    if only_agents:  # What would cost less than its own settings is beyond its user's reach.
        is_counted = not any(case.requests for case in cases)
        offered = [p for p in offered if p != BEST and (is_counted or not p.lifetime)]
        offered = [p for p in offered if total[p] >= total[BEST]]
        offered[:0] = [SETTINGS] * (total[BEST] < 0)
        total[SETTINGS] = total[BEST]
    offered.sort(key=total.__getitem__)
    best = offered[0]
    costs = [] if current is None else [(p, current + total[p]) for p in offered]
    is_whole = replayed and len(chosen) == len(verdicts.steps) == len(verdicts.replay.usages)
    is_whole = is_whole and not any(case.app.agent for case in cases)
    pings = {
        case.app: found
        for case in cases
        if not (case.app.agent or case.app.sampled)
        if (found := keep_alive.keep_alive(case, replayed.get(case.app), priced))
    }
    under_best = {app: own[best] for app, own in extras.items()}
    on_pings = keep_alive.advice(pings, under_best, current, view) if current else ()
    return Plan(
        current_usd=current,
        floor_usd=min(current - above_floor, costs[0][1]) if is_whole and current else None,
        best=best.name(rules),
        policies=[PolicyCost(p.name(rules), p.description, cost) for p, cost in costs],
        calls=_markers(chosen, list(replayed.values()), best),
        steps=_steps(cases, extras, replayed, best, view),
        notes=[*_limits(verdicts, chosen), *on_pings],
        warnings=[],
    )


def _extras(case: Case, options: Options | None, priced: set[Step]) -> Extras:
    extras: Extras = defaultdict(float)
    usages = {step: step.usage for step in case.app.steps if step.usage}
    for step in priced.intersection(usages):
        extras[NO_CACHING] += _more(step, Usage(usages[step].input))
    if case.app.sampled:  # The calls that the log lacks would pay for any change.
        return defaultdict(float, {NO_CACHING: max(0.0, extras[NO_CACHING])})

    # Without a body, only the lifetime can be varied.
    lifetimes = {name: relived(case, long=name == "long") for name in ("short", "long")}
    for policy in POLICIES[2:-1]:
        varied = lifetimes.get(policy.lifetime, {}).items()
        extras[policy] = fsum(_more(step, usage) for step, usage in varied if step in priced)
        extras[policy] += options.extra(options.fixes[policy]) if options else 0.0
    if options:
        extras[BEST] = options.extra(options.fixes[BEST])
    else:
        extras[BEST] = extras[_cheapest(extras)]
    return extras


def _cheapest(extras: Extras) -> Policy:
    return min(POLICIES[:-1], key=lambda policy: round(extras[policy], 10))


def _more(step: Step, usage: Usage) -> float:
    assert step.usage
    return step.prices.input_cost(usage) - step.prices.input_cost(step.usage)


def _markers(
    chosen: Sequence[Step], replayed: Sequence[Options], best: Policy
) -> list[PlannedCall]:
    placed = {}
    for options in replayed:
        for request in options.trial.requests(options.fixes[best]):
            layout = request.layout
            placed[request.step] = [
                PlacedMarker(layout.path(end - 1), layout.rules.lifetime(long).name)
                for end, long in request.markers
            ]
    return [PlannedCall(step.name, placed[step]) for step in chosen if step in placed]


def _steps(
    cases: Sequence[Case],
    extras: dict[App, Extras],
    replayed: dict[App, Options],
    best: Policy,
    view: View,
) -> list[str]:
    """What each app must change, the one that gains most first."""
    words: dict[App, str] = {}
    for case in sorted(cases, key=lambda each: extras[each.app][best]):
        app = case.app
        if app.agent:
            words[app] = agents.steps(case)
        elif options := replayed.get(app):
            words[app] = " ".join(marker_steps(options.trial, options.fixes[best]))
        else:
            words[app] = _without_bodies(app, _cheapest(extras[app]) if best == BEST else best)
    if len(set(words.values())) == 1:
        return list(filter(None, set(words.values())))
    steps = [f"For {app_name(app, view)}: {step}" for app, step in words.items() if step]
    if len(steps) > MOST_STEPS:
        return [*steps[:MOST_STEPS], "For the others, add `--where app=NAME`."]
    return steps


def _without_bodies(app: App, policy: Policy) -> str:
    sender = app.steps[0].sender
    if policy == AS_SENT or not sender.rules.uses_markers or app.sampled:
        return ""
    say = spelling(sender.route, sender.rules)
    step = {"": say.off, "long": say.long, "short": say.short}.get(policy.lifetime)
    return sentence(step) if step else ""


def _limits(verdicts: Verdicts, chosen: Sequence[Step]) -> Iterator[str]:
    wanted = set(chosen)
    causes = {
        fault.cause
        for fault in verdicts.faults
        if CAUSES[fault.cause].risk != "none" or fault.cause == "parallel_race"
        if any(share.missed and share.step in wanted for share in fault.shares)
    }
    if causes:
        yield (
            f"No marker mends {' or '.join(sorted(causes))}, which caps what any policy can save. "
            "`coldspot report` gives the fix."
        )
    if names := sorted({step.call.route.agent for step in chosen} - {""}):
        yield (
            f"The markers of {', '.join(names)} are not yours to place, so only its own settings "
            "are varied."
        )
    chosen = [step for step in chosen if not step.call.route.agent]
    if bare := sum(not step.body for step in chosen):
        yield (
            f"{bare:,} of the calls have no request body, so only their lifetime can be varied. "
            "`coldspot run` and `coldspot proxy` log the bodies."
        )
    if unmarked := sorted({step.rules.model for step in chosen if not step.rules.uses_markers}):
        yield f"There are no markers to place on {', '.join(unmarked)}."
