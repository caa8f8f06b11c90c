"""Sort conversations into apps: by their heads where the log has bodies, else by their labels."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence

import numpy as np

from coldspot.link.counts import OWNER_LABELS, owner_of
from coldspot.link.edits import What
from coldspot.link.groups import group_by_heads
from coldspot.link.growth import ROUTED
from coldspot.link.heads import app_key, head_of
from coldspot.link.loose import LooseBody, LooseStep, loose_body, loose_layout
from coldspot.link.steps import App, Sender
from coldspot.link.table import StepTable
from coldspot.model.calls import Blocks
from coldspot.model.columns import Distinct, Groups, Rows

COUNT_LABELS = (*OWNER_LABELS, "agent", "project")
"""Without a body, calls that differ in one of these are of different apps."""
_SAMPLED_HEADS = 32
"""Bounds the work of making an app's key."""


def find_apps(steps: StepTable, loose: Sequence[LooseStep]) -> Distinct[App]:
    """The app of each of these linked steps. The apps are earliest first, as the steps are."""
    openings: dict[int, LooseStep] = {}  # the first body of each conversation
    for step in loose:
        if step.body and step.conversation not in openings:
            openings[step.conversation] = step
    continued = {step.conversation for step in loose if step.previous}
    app_of = _by_heads(openings.values(), continued)

    conversations = Groups(steps.conversation)
    numbers, firsts = steps.conversation[conversations.firsts], conversations.firsts
    others = firsts[~np.isin(numbers, list(app_of))]
    app_of.update(zip(steps.number[others].tolist(), _by_labels(steps, others), strict=True))
    apps = Distinct.of(list(map(app_of.__getitem__, numbers.tolist())))
    apps = Distinct(apps.values, apps.numbers[conversations.numbers])
    for app, rows in zip(apps.values, Groups(apps).rows(), strict=True):
        heads = _some_heads(steps.body.tolist(rows)) if openings and not app.lone else []
        app.key = app_key(app.labels, heads)
    return apps


def _by_labels(steps: StepTable, rows: Rows) -> list[App]:
    """The app of the conversation that each of these steps opens."""
    apps: dict[Hashable, App] = {}

    def app_of(sender: Sender, own: Mapping[str, str]) -> App:
        agent, scope = sender.route.agent, "" if ROUTED in own else sender.route.scope
        # One setting of a coding agent holds for all its models.
        route = {"client": agent, "model": "" if agent else sender.rules.model, "scope": scope}
        labels = {name: own[name] for name in COUNT_LABELS if name in own}
        labels |= {name: value for name, value in route.items() if value}
        key = tuple(labels.items())
        return apps.get(key) or apps.setdefault(key, App(labels))

    alike = Groups(steps.sender.numbers[rows], steps.call.labels.numbers[rows])
    firsts = rows[alike.firsts]
    found = list(map(app_of, steps.sender.tolist(firsts), steps.call.labels.tolist(firsts)))
    return [found[number] for number in alike.numbers.tolist()]


def _by_heads(openings: Iterable[LooseStep], continued: Container[int]) -> dict[int, App]:
    """The app of each conversation that has a body."""
    by_owner: dict[Hashable, list[LooseStep]] = defaultdict(list)
    for step in openings:
        by_owner[*_sender_labels(step).items()].append(step)

    app_of: dict[int, App] = {}
    for own in by_owner.values():
        labels = _sender_labels(own[0])
        forks = {step: parent for step in own if (parent := _forked_from(step))}
        loners = App(labels, lone=True)
        for group in group_by_heads(step for step in own if step not in forks):
            first = group.openings[0]
            is_known = first.conversation in continued and loose_layout(first).messages > 2
            app = App(labels) if is_known or len(group.openings) > 1 else loners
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


def _some_heads(own: Iterable[LooseBody | None]) -> list[Blocks]:
    bodies = list(filter(None, own))
    spacing = len(bodies) // _SAMPLED_HEADS + 1
    return [head_of(body.layout) for body in bodies[::spacing]]
