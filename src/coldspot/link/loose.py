"""Steps while their bodies are being compared. Only this package sees them.

The fields mean what they do in `steps.py`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from coldspot.link.align import Run
from coldspot.link.edits import Edit
from coldspot.link.layout import Layout
from coldspot.link.steps import App
from coldspot.model.calls import Call, Usage
from coldspot.model.table import or_none

if TYPE_CHECKING:
    from coldspot.link.table import StepTable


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
    """One with a body, or a step of its conversation."""

    position: int
    number: int
    time: float | None
    size: int
    is_neighbour: bool
    body: LooseBody | None
    previous: "LooseStep | None" = None
    conversation: int = -1
    app: App | None = None

    @property
    def call(self) -> Call:
        return loose_layout(self).call


class LooseApp(Struct, eq=False):
    app: App
    steps: list[LooseStep]


def loose_body(step: LooseStep | None) -> LooseBody:
    assert step and step.body
    return step.body


def loose_layout(step: LooseStep | None) -> Layout:
    assert step and step.body
    return step.body.layout


def loosen(table: "StepTable") -> list[LooseStep]:
    """All the table's steps if any has a body, and else none."""
    if not any(table.body.values):
        return []
    positions = np.arange(len(table))
    columns = table.number.tolist(), or_none(table.time), table.size.tolist()
    is_neighbour, bodies = table.is_neighbour.tolist(), table.body.tolist(positions)
    return list(map(LooseStep, positions.tolist(), *columns, is_neighbour, bodies))


def take_links(loose: Sequence[LooseStep], table: "StepTable") -> None:
    """The table also has those that counts show."""
    links = table.previous[: len(loose)].tolist(), table.conversation[: len(loose)].tolist()
    for step, previous, conversation in zip(loose, *links, strict=True):
        step.previous, step.conversation = loose[previous] if previous >= 0 else None, conversation


def loose_apps(loose: Sequence[LooseStep], table: "StepTable") -> list[LooseApp]:
    groups = {app: LooseApp(app, []) for app in table.app.values} if loose else {}
    for step, app in zip(loose, table.app.tolist(np.arange(len(loose))), strict=True):
        step.app = app
        groups[app].steps.append(step)
    return list(groups.values())
