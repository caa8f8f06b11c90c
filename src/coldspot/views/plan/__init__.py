"""What each marker and lifetime policy would have cost, and the floor under them."""

from collections.abc import Iterator, Sequence
from math import fsum

import numpy as np

from coldspot.apis.spelling import sentence, spelling
from coldspot.causes import CAUSES
from coldspot.engine import Verdicts
from coldspot.engine.advice import marker_steps
from coldspot.engine.verdicts import AppVerdict
from coldspot.link.steps import App, Step
from coldspot.model.report import PlacedMarker, Plan, PlannedCall, PolicyCost
from coldspot.remedies.remedy import fixes_of
from coldspot.views.plan import capacity, keep_alive
from coldspot.views.plan.floor import floor
from coldspot.views.plan.policies import (
    AS_SENT,
    BEST,
    POLICIES,
    SETTINGS,
    AppPolicies,
    Policy,
)
from coldspot.views.view import View, app_name

MOST_STEPS = 6

Extras = dict[Policy, float]
"""What each policy adds to the bill."""


def compare_policies(
    verdicts: Verdicts,
    chosen: Sequence[Step],
    view: View,
    current: float | None,
    replicas: int | None = None,
) -> Plan:
    """`current` is what the chosen calls cost. Each policy is priced by what it changes."""
    is_chosen = np.zeros(len(verdicts.steps), np.bool_)
    is_chosen[[step.position for step in chosen]] = True
    present = {step.app for step in chosen}
    apps = {
        app: AppPolicies(own, is_chosen) for app, own in verdicts.apps.items() if app in present
    }
    replayed = [own for own in apps.values() if own.has_markers_to_place]
    only_agents = all(app.agent for app in apps)
    extras = {app: _extras(own, only_agents) for app, own in apps.items()}
    above_floor = fsum(
        max(floor(own.trial.traffic, own.counted), -extras[own.app][BEST]) for own in replayed
    )

    rules = {step.rules for step in chosen}
    total = {p: round(fsum(own[p] for own in extras.values()), 10) for p in POLICIES}
    offered = [p for p in POLICIES if p.applies(bool(replayed), any(each.long for each in rules))]
    if BEST not in offered and total[BEST] < min(map(total.__getitem__, offered)):
        offered.append(BEST)
    if only_agents:  # What would cost less than its own settings is beyond its user's reach.
        is_counted = not any(verdicts.apps[app].traffic.requests for app in apps)
        offered = [p for p in offered if p != BEST and (is_counted or not p.lifetime)]
        offered = [p for p in offered if total[p] >= total[BEST]]
        offered[:0] = [SETTINGS] * (total[BEST] < 0)
        total[SETTINGS] = total[BEST]
    offered.sort(key=total.__getitem__)
    best = offered[0]
    costs = [] if current is None else [(p, current + total[p]) for p in offered]
    is_whole = replayed and len(chosen) == len(verdicts.steps) == len(verdicts.predicted)
    is_whole = is_whole and not any(app.agent for app in apps)
    pings = {
        app: found
        for app, own in apps.items()
        if not (app.agent or app.sampled) and (found := keep_alive.keep_alive(own))
    }
    under_best = {app: own[best] for app, own in extras.items()}
    on_pings = keep_alive.advice(pings, under_best, current, view) if current else ()
    own_server = [step for step in chosen if step.rules.self_hosted]
    hosted = [step for step in chosen if not step.rules.self_hosted]
    sizes = capacity.hit_rates(own_server, verdicts, replicas)
    return Plan(
        current_usd=current,
        floor_usd=min(current - above_floor, costs[0][1]) if is_whole and current else None,
        best=best.name(rules),
        policies=[PolicyCost(p.name(rules), p.description, cost) for p, cost in costs],
        calls=_markers(chosen, replayed, best),
        steps=_steps(verdicts, apps, extras, best, view),
        notes=[*_limits(verdicts, hosted), *on_pings, *capacity.notes(own_server, verdicts)],
        warnings=[capacity.NO_REPLICAS] if replicas and not sizes else [],
        capacity=sizes,
        replicas=replicas if sizes else None,
    )


def _extras(app: AppPolicies, only_agents: bool) -> Extras:
    """Beside other apps, a coding agent has its own settings under every policy."""
    extras = {policy: app.extra(made) for policy, made in app.remedies.items()}
    if app.app.agent and not only_agents:
        extras |= dict.fromkeys(POLICIES[1:], extras[BEST])
    return extras | {SETTINGS: extras[BEST]}


def _cheapest(extras: Extras) -> Policy:
    return min(POLICIES[:-1], key=lambda policy: round(extras[policy], 10))


def _markers(
    chosen: Sequence[Step], replayed: Sequence[AppPolicies], best: Policy
) -> list[PlannedCall]:
    placed = {}
    for app in replayed:
        for request in app.trial.replayer.requests(fixes_of(app.remedies[best])):
            layout = request.layout
            placed[request.step] = [
                PlacedMarker(layout.path(end - 1), layout.rules.lifetime(long).name)
                for end, long in request.markers
            ]
    return [PlannedCall(step.name, placed[step]) for step in chosen if step in placed]


def _steps(
    verdicts: Verdicts,
    apps: dict[App, AppPolicies],
    extras: dict[App, Extras],
    best: Policy,
    view: View,
) -> list[str]:
    """What each app must change, the one that gains most first."""
    words: dict[App, str] = {}
    for app in sorted(apps, key=lambda each: extras[each][best]):
        own = apps[app]
        if app.agent:
            words[app] = _settings(verdicts.apps[app])
        elif own.has_markers_to_place:
            words[app] = " ".join(marker_steps(own.trial.replayer, fixes_of(own.remedies[best])))
        else:
            words[app] = _without_bodies(app, _cheapest(extras[app]) if best == BEST else best)
    if len(set(words.values())) == 1:
        return list(filter(None, set(words.values())))
    steps = [f"For {app_name(app, view)}: {step}" for app, step in words.items() if step]
    if len(steps) > MOST_STEPS:
        return [*steps[:MOST_STEPS], "For the others, add `--where app=NAME`."]
    return steps


def _settings(verdict: AppVerdict) -> str:
    return " ".join(
        f"{fault.detail['setting']}{' It loses detail.' * (fault.risk == 'review')}"
        for fault in verdict.faults
        if "setting" in fault.detail and fault.shares.saving.sum() > 0
    )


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
        if not wanted.isdisjoint(fault.missed)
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
