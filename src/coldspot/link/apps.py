"""Sort conversations into apps: by their heads where the log has bodies, else by their labels."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from msgspec import Struct, field

from coldspot.link.counts import OWNER_LABELS, owner_of
from coldspot.link.growth import ROUTED
from coldspot.link.heads import Pieces, app_key, head_of, mostly_same, pieces_of
from coldspot.link.steps import App, Step, body_of, layout_of
from coldspot.model.calls import Blocks

COUNT_LABELS = (*OWNER_LABELS, "agent", "project")
"""Without a body, calls that differ in one of these are of different apps."""
TEMPLATE_USERS = 4
"""Conversations that must share some text, and little else, for it to be one app's template."""
SHORTEST_TEMPLATE = 200
"""Characters. Unrelated apps may well share a sentence or two, and all their tools."""
_SAMPLED_HEADS = 32
_CANDIDATES = 8


class Group(Struct, eq=False):
    """Conversations whose heads are mostly the same as the first one's."""

    number: int
    pieces: Pieces
    openings: list[Step] = field(default_factory=list)


def find_apps(steps: Sequence[Step]) -> list[App]:
    """The steps are linked, and earliest first. So are the apps."""
    openings: dict[int, Step] = {}  # the first body of each conversation
    for step in steps:
        if step.body and step.conversation not in openings:
            openings[step.conversation] = step
    app_of = _by_heads(openings.values(), steps) if openings else {}

    by_labels: dict[Hashable, App] = {}
    for step in steps:
        app = app_of.get(step.conversation)
        if app is None:
            app = app_of[step.conversation] = _by_labels(step, by_labels)
        step.app = app
        app.steps.append(step)
    apps = list(dict.fromkeys(step.app for step in steps if step.app))
    for app in apps:
        app.key = app_key(app.labels, [] if app.lone else _some_heads(app))
    return apps


def _by_labels(step: Step, apps: dict[Hashable, App]) -> App:
    call = step.call
    scope = "" if ROUTED in call.labels else call.route.scope
    # One setting of a coding agent holds for all its models.
    model = "" if call.route.agent else step.rules.model
    key = call.route.agent, model, scope, *map(call.labels.get, COUNT_LABELS)
    if key not in apps:
        labels = {name: call.labels[name] for name in COUNT_LABELS if name in call.labels}
        route = {"client": call.route.agent, "model": model, "scope": scope}
        apps[key] = App(labels | {name: value for name, value in route.items() if value})
    return apps[key]


def _by_heads(openings: Iterable[Step], steps: Sequence[Step]) -> dict[int, App]:
    """The app of each conversation that has a body."""
    continued = {step.conversation for step in steps if step.previous}
    by_owner: dict[Hashable, list[Step]] = defaultdict(list)
    for step in openings:
        by_owner[*map(step.call.labels.get, OWNER_LABELS)].append(step)

    app_of: dict[int, App] = {}
    for own in by_owner.values():
        labels = owner_of(own[0].call)
        forks = {step: parent for step in own if (parent := _forked_from(step))}
        loners = App(labels, lone=True)
        for group in _join_templates(_group(step for step in own if step not in forks)):
            first = group.openings[0]
            is_known = first.conversation in continued and layout_of(first).messages > 2
            app = App(labels) if is_known or len(group.openings) > 1 else loners
            app_of.update((step.conversation, app) for step in group.openings)
        for step, parent in forks.items():
            app_of[step.conversation] = app_of.get(parent.conversation, loners)
    return app_of


def _forked_from(step: Step) -> Step | None:
    """The call whose messages this one repeats under other tools or settings."""
    body = body_of(step)
    is_fork = any(e.alike and e.cause in ("tools_changed", "setting_changed") for e in body.edits)
    return body.closest if is_fork else None


def _group(openings: Iterable[Step]) -> list[Group]:
    groups = Groups()
    by_head: dict[Blocks, Group] = {}
    for step in openings:
        head = head_of(layout_of(step))
        if head not in by_head:
            by_head[head] = groups.find(pieces_of(head))
        by_head[head].openings.append(step)
    return groups.all


def _join_templates(groups: list[Group]) -> list[Group]:
    """A head may be mostly text of its own, such as search results, around a short template."""
    singles = [group for group in groups if len(group.openings) == 1]
    users = Counter(piece for group in singles for piece in group.pieces)
    templates = Groups()
    for group in singles:
        shared = {p: size for p, size in group.pieces.items() if users[p] >= TEMPLATE_USERS}
        tools = pieces_of(layout_of(group.openings[0]).tools)
        if sum(size for piece, size in shared.items() if piece not in tools) >= SHORTEST_TEMPLATE:
            templates.find(shared).openings += group.openings
    used = [group for group in templates.all if len(group.openings) >= TEMPLATE_USERS]
    joined = {step for group in used for step in group.openings}
    return used + [group for group in groups if group.openings[0] not in joined]


class Groups:
    def __init__(self) -> None:
        self.all: list[Group] = []
        self._holders: dict[int, list[Group]] = defaultdict(list)

    def find(self, pieces: Pieces) -> Group:
        """The group with mostly these pieces. It is made if there is none."""
        votes: Counter[Group] = Counter()
        for piece in pieces.keys() & self._holders.keys():
            for group in self._holders[piece]:
                votes[group] += pieces[piece]
        ranked = sorted(votes, key=lambda group: (-votes[group], group.number))
        for group in ranked[:_CANDIDATES]:
            if mostly_same(pieces, group.pieces):
                return group
        group = Group(len(self.all), pieces)
        self.all.append(group)
        for piece in pieces:
            if len(self._holders[piece]) < _CANDIDATES:
                self._holders[piece].append(group)
        return group


def _some_heads(app: App) -> list[Blocks]:
    bodies = [step.body for step in app.steps if step.body]
    spacing = len(bodies) // _SAMPLED_HEADS + 1
    return [head_of(body.layout) for body in bodies[::spacing]]
