"""Steps while they are being linked. Only this package sees them: `settle` gives the frozen ones.

The fields mean what they do in `steps.py`.
"""

from collections.abc import Sequence

from msgspec import Struct, field

from coldspot.link.align import Run
from coldspot.link.edits import Edit
from coldspot.link.layout import Layout
from coldspot.link.steps import App, Body, Sender, Step
from coldspot.model.calls import Call, Usage
from coldspot.providers import Rates, Rules


class LooseBody(Struct, eq=False):
    layout: Layout
    usage: Usage | None
    closest: "LooseStep | None" = None
    continues: bool = False
    runs: Sequence[Run] = ()
    edits: Sequence[Edit] = ()
    compacted: bool = False
    excused: bool = False
    is_certain: bool = True


class LooseStep(Struct, eq=False):
    call: Call
    number: int
    sender: Sender
    rules: Rules
    usage: Usage | None
    rates: Rates | None
    time: float | None
    size: int = 0
    read: int = 0
    write: int = 0
    held: int = 0
    reply: int = 0
    long: bool = False
    body: LooseBody | None = None
    previous: "LooseStep | None" = None
    conversation: int = -1
    app: "LooseApp | None" = None
    is_neighbour: bool = False

    @property
    def pause(self) -> float:
        if self.previous is None or self.time is None or self.previous.time is None:
            return 0.0
        return self.time - self.previous.time


class LooseApp(Struct, eq=False):
    app: App
    """Its steps are filled in when they are settled."""
    steps: list[LooseStep] = field(default_factory=list)


def loose_body(step: LooseStep | None) -> LooseBody:
    assert step and step.body
    return step.body


def loose_layout(step: LooseStep | None) -> Layout:
    assert step and step.body
    return step.body.layout


def settle(loose: Sequence[LooseStep]) -> list[Step]:
    """The frozen steps, in the same order, each also added to its app."""
    settled: dict[LooseStep | None, Step] = {}
    for position, each in enumerate(loose):
        assert each.app
        app, before, body = each.app.app, each.previous, each.body
        settled[each] = step = Step(  # Keywords would take twice as long.
            each.call,
            each.number,
            position,
            len(app.steps),
            app,
            each.sender,
            each.rules,
            each.usage,
            each.rates,
            each.time,
            each.size,
            each.read,
            each.write,
            each.held,
            each.reply,
            each.long,
            _settled_body(body, settled.get(body.closest)) if body else None,
            settled.get(before),
            each.conversation,
            each.pause,
            each.is_neighbour,
        )
        app.steps.append(step)
    for each in loose:  # They refer to their apps and back, and counting references frees no cycle.
        each.app = None
    return list(settled.values())


def _settled_body(body: LooseBody, closest: Step | None) -> Body:
    return Body(
        layout=body.layout,
        usage=body.usage,
        closest=closest,
        continues=body.continues,
        runs=body.runs,
        edits=body.edits,
        compacted=body.compacted,
        excused=body.excused,
        is_certain=body.is_certain,
    )
