"""Sort conversations into apps: by their heads where the log has bodies, else by their labels."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from coldspot.link.counts import OWNER_LABELS, owner_of
from coldspot.link.edits import What
from coldspot.link.groups import group_by_heads
from coldspot.link.growth import ROUTED
from coldspot.link.heads import app_key, head_of
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout
from coldspot.link.steps import App
from coldspot.model.calls import Blocks

COUNT_LABELS = (*OWNER_LABELS, "agent", "project")
"""Without a body, calls that differ in one of these are of different apps."""
_SAMPLED_HEADS = 32
"""Bounds the work of making an app's key."""


def find_apps(steps: Sequence[LooseStep]) -> list[LooseApp]:
    """The steps are linked, and earliest first. So are the apps."""
    openings: dict[int, LooseStep] = {}  # the first body of each conversation
    for step in steps:
        if step.body and step.conversation not in openings:
            openings[step.conversation] = step
    app_of = _by_heads(openings.values(), steps) if openings else {}

    by_labels: dict[Hashable, LooseApp] = {}
    for step in steps:
        app = app_of.get(step.conversation)
        if app is None:
            app = app_of[step.conversation] = _by_labels(step, by_labels)
        step.app = app
        app.steps.append(step)
    apps = list(dict.fromkeys(step.app for step in steps if step.app))
    for app in apps:
        app.app.key = app_key(app.app.labels, [] if app.app.lone else _some_heads(app))
    return apps


def _by_labels(step: LooseStep, apps: dict[Hashable, LooseApp]) -> LooseApp:
    call = step.call
    scope = "" if ROUTED in call.labels else call.route.scope
    # One setting of a coding agent holds for all its models.
    model = "" if call.route.agent else step.rules.model
    key = call.route.agent, model, scope, *map(call.labels.get, COUNT_LABELS)
    if key not in apps:
        labels = {name: call.labels[name] for name in COUNT_LABELS if name in call.labels}
        route = {"client": call.route.agent, "model": model, "scope": scope}
        apps[key] = LooseApp(App(labels | {name: value for name, value in route.items() if value}))
    return apps[key]


def _by_heads(openings: Iterable[LooseStep], steps: Sequence[LooseStep]) -> dict[int, LooseApp]:
    """The app of each conversation that has a body."""
    continued = {step.conversation for step in steps if step.previous}
    by_owner: dict[Hashable, list[LooseStep]] = defaultdict(list)
    for step in openings:
        by_owner[*_sender_labels(step).items()].append(step)

    app_of: dict[int, LooseApp] = {}
    for own in by_owner.values():
        labels = _sender_labels(own[0])
        forks = {step: parent for step in own if (parent := _forked_from(step))}
        loners = LooseApp(App(labels, lone=True))
        for group in group_by_heads(step for step in own if step not in forks):
            first = group.openings[0]
            is_known = first.conversation in continued and loose_layout(first).messages > 2
            app = LooseApp(App(labels)) if is_known or len(group.openings) > 1 else loners
            app_of.update((step.conversation, app) for step in group.openings)
        for step, parent in forks.items():
            app_of[step.conversation] = app_of.get(parent.conversation, loners)
    return app_of


def _sender_labels(step: LooseStep) -> dict[str, str]:
    """A coding agent stands apart from its user's code, and its sub-agents from its main loop."""
    call, labels = step.call, dict(owner_of(step.call))
    if call.route.agent:
        labels["client"] = call.route.agent
        if call.labels.get("agent") == "subagent":
            labels["agent"] = "subagent"
    return labels


def _forked_from(step: LooseStep) -> LooseStep | None:
    """The call whose messages this one repeats under other tools or settings."""
    body = loose_body(step)
    is_fork = any(e.alike and e.what in (What.TOOLS, What.SETTING) for e in body.edits)
    return body.closest if is_fork else None


def _some_heads(app: LooseApp) -> list[Blocks]:
    bodies = [step.body for step in app.steps if step.body]
    spacing = len(bodies) // _SAMPLED_HEADS + 1
    return [head_of(body.layout) for body in bodies[::spacing]]
