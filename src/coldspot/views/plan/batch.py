"""One batch's part in a plan. It runs on a worker, and gives sums that add up over the log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from coldspot.apis.spelling import sentence, spelling
from coldspot.caches.request import Request
from coldspot.causes import CAUSES
from coldspot.engine import Verdicts
from coldspot.engine.advice import marker_steps
from coldspot.engine.verdicts import AppVerdict
from coldspot.fixes.fix import Fixes
from coldspot.link.heads import of_app
from coldspot.link.steps import App, Step
from coldspot.model.calls import HashedPrompt
from coldspot.model.columns import Flags
from coldspot.model.report import PlacedMarker, PlannedCall
from coldspot.providers import Rules
from coldspot.remedies.remedy import Remedy, fixes_of
from coldspot.remedies.trial import Trial
from coldspot.scale.spool import SortKey
from coldspot.views.plan import capacity
from coldspot.views.plan.floor import PrefixUse, prefix_uses
from coldspot.views.plan.keep_alive import PingPlan, keep_alive
from coldspot.views.plan.policies import AS_SENT, BEST, AppPolicies, Placements, Policy


class Lesson(NamedTuple):
    """What is learnt once for an app, so that all its batches price the same things."""

    placements: Placements
    pings: PingPlan | None


class PlanOrder(NamedTuple):
    left_out: Sequence[int]
    """The numbers of the calls that the view does not ask for."""
    apps: Mapping[int, int]
    """For each app with a chosen call in any batch: its position here, and its number."""
    lessons: Mapping[str, Lesson]
    """By the key of each app that has a sample."""


class AppCosts(NamedTuple):
    """One app under each policy, in one batch."""

    calls: int
    has_markers_to_place: bool
    has_bodies: bool
    extras: dict[Policy, float]
    """What each adds to the bill of the chosen calls."""
    overall: dict[Policy, float]
    """What all the calls cost under each, chosen or not."""
    fixes: dict[Policy, Fixes]
    steps: dict[Policy, str]
    settings: Counter[str]
    """What each of a coding agent's settings saves, by its words."""
    pings: tuple[float, str] | None
    """What they add to the bill of the chosen calls, and how to send them."""


class Limits(NamedTuple):
    """What keeps the chosen calls from gaining more."""

    unmended: set[str]
    """Causes that no marker mends."""
    agents: set[str]
    bare: int
    """Calls without a body."""
    unmarked: set[str]
    """Models that take no markers."""
    bare_on_own_server: int
    unmended_on_own_server: set[str]


class BatchPlan(NamedTuple):
    apps: dict[int, AppCosts]
    """By their numbers in the whole log."""
    rules: set[Rules]
    limits: Limits
    uses: list[tuple[SortKey, tuple[int, PrefixUse]]] | None
    """Each with its app. None where a call is left out, has no body, or is a coding agent's."""
    traced: list[tuple[SortKey, HashedPrompt]]
    hashed: list[tuple[SortKey, HashedPrompt]]
    """The self-hosted prompts of a trace and those with bodies, each with when it came."""


def learn(verdicts: Verdicts) -> dict[str, Lesson]:
    """From a sample, by each app's key."""
    return {app.key: _lesson(AppPolicies(own)) for app, own in verdicts.apps.items()}


def _lesson(policies: AppPolicies) -> Lesson:
    can_ping = not (policies.app.agent or policies.app.sampled)
    return Lesson(policies.placements, keep_alive(policies) if can_ping else None)


def price_policies(order: PlanOrder, verdicts: Verdicts) -> BatchPlan:
    chosen = verdicts.steps.own(but=order.left_out)
    is_chosen = np.isin(verdicts.steps.positions, chosen.positions)
    has_floor = not order.left_out and all(step.body and not step.app.agent for step in chosen)
    apps, uses = {}, list[tuple[SortKey, tuple[int, PrefixUse]]]()
    for position, verdict in enumerate(verdicts.apps.values()):
        if (number := order.apps.get(position)) is not None:
            counted = is_chosen[verdict.traffic.calls.position] & verdict.traffic.is_priced
            apps[number] = _costs(verdict, counted, of_app(order.lessons, verdict.app.key))
            if has_floor:
                own = prefix_uses(verdict.traffic, counted)
                uses += [(_arrival(request), (number, use)) for request, use in own]
    own_server = [step for step in chosen if step.rules.self_hosted]
    traced = ((step.number, step.call.clues.hashed_prompt) for step in own_server)
    hashed = capacity.hashed_prompts(own_server, verdicts)
    return BatchPlan(
        apps=apps,
        rules={step.rules for step in chosen},
        limits=_limits(verdicts, chosen),
        uses=uses if has_floor else None,
        traced=[((prompt.order, number), prompt) for number, prompt in traced if prompt],
        hashed=[(_arrival(request), prompt) for request, prompt in hashed],
    )


def _arrival(request: Request) -> SortKey:
    """Sorts the calls of all batches, earliest first. Of two at one time, the shorter is first."""
    step = request.step
    if step.time is None:
        return inf, 0, step.number
    return step.time, len(request.keys), step.number


def _costs(verdict: AppVerdict, counted: Flags, lesson: Lesson | None) -> AppCosts:
    policies = AppPolicies(verdict, lesson.placements if lesson else None)
    app, trial, pings = verdict.app, policies.trial, (lesson or _lesson(policies)).pings

    def extra(made: Sequence[Remedy]) -> float:
        return float((trial.costs(made) - trial.costs(()))[counted].sum())

    fixes = {policy: fixes_of(made) for policy, made in policies.remedies.items()}
    return AppCosts(
        calls=int(np.count_nonzero(~verdict.traffic.calls.is_neighbour)),
        has_markers_to_place=policies.has_markers_to_place,
        has_bodies=bool(verdict.traffic.requests),
        extras={policy: extra(made) for policy, made in policies.remedies.items()},
        overall={policy: trial.cost(made) for policy, made in policies.remedies.items()},
        fixes=fixes,
        steps={
            policy: " ".join(marker_steps(trial.replayer, made))
            if policies.has_markers_to_place
            else _without_bodies(app, policy)
            for policy, made in fixes.items()
        },
        settings=_settings(verdict),
        pings=(extra(pings.remedies), pings.words) if pings else None,
    )


def _settings(verdict: AppVerdict) -> Counter[str]:
    savings = Counter[str]()
    for fault in (each for each in verdict.faults if "setting" in each.detail):
        words = f"{fault.detail['setting']}{' It loses detail.' * (fault.risk == 'review')}"
        savings[words] += fault.shares.saving.sum()
    return savings


def _without_bodies(app: App, policy: Policy) -> str:
    sender = app.steps[0].sender
    if policy in (AS_SENT, BEST) or not sender.rules.uses_markers or app.sampled:
        return ""
    say = spelling(sender.route, sender.rules)
    step = {"": say.off, "long": say.long, "short": say.short}.get(policy.lifetime)
    return sentence(step) if step else ""


def _limits(verdicts: Verdicts, chosen: Sequence[Step]) -> Limits:
    own_server = {step for step in chosen if step.rules.self_hosted}
    hosted = set(chosen) - own_server
    own_code = [step for step in hosted if not step.call.route.agent]
    return Limits(
        unmended={
            fault.cause
            for fault in verdicts.faults
            if CAUSES[fault.cause].risk != "none" or fault.cause == "parallel_race"
            if not hosted.isdisjoint(fault.missed)
        },
        agents={step.call.route.agent for step in hosted} - {""},
        bare=sum(not step.body for step in own_code),
        unmarked={step.rules.model for step in own_code if not step.rules.uses_markers},
        bare_on_own_server=sum(not (s.call.clues.hashed_prompt or s.body) for s in own_server),
        unmended_on_own_server={
            f.cause for f in verdicts.faults if f.fixes and not own_server.isdisjoint(f.missed)
        },
    )


def place_markers(
    left_out: Sequence[int], fixes: Mapping[int, Fixes], verdicts: Verdicts
) -> list[tuple[SortKey, PlannedCall]]:
    """The chosen calls' markers, each with its time. `fixes` are by the positions of the apps."""
    wanted, placed = set(verdicts.steps.own(but=left_out).with_bodies), []
    for position, verdict in enumerate(verdicts.apps.values()):
        if position not in fixes:
            continue
        for request in Trial(verdict.traffic).replayer.requests(fixes[position]):
            step, layout = request.step, request.layout
            markers = [
                PlacedMarker(layout.path(end - 1), layout.rules.lifetime(long).name)
                for end, long in request.markers
            ]
            if step in wanted:
                placed.append((_arrival(request), PlannedCall(step.name, markers)))
    return placed
