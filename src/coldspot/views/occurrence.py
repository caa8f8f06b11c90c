"""A fault as one of its calls shows it, for a finding, for `check` and for the fixture."""

from msgspec import Struct
from msgspec.structs import replace

from coldspot.engine.verdicts import PricedFault
from coldspot.link.steps import Step
from coldspot.model.calls import Call
from coldspot.model.report import Break


class Occurrence(Struct):
    rank: tuple[float, ...]
    """Of several batches' occurrences, the one of lowest rank is shown."""
    title: str
    path: str | None
    advice: str
    call: Call
    """Without its prompt."""
    change: Break | None
    previous: str | None
    """The source of the call whose prefix it broke."""


def occurrence(fault: PricedFault, step: Step, rank: tuple[float, ...] = ()) -> Occurrence:
    before = step.body.closest if step.body and step.body.edits else None
    return Occurrence(
        rank=(*rank, step.number),
        title=fault.title_at(step),
        path=fault.path(step),
        advice=fault.advice_at(step),
        call=bare(step.call),
        change=fault.locate(step) if fault.locate else None,
        previous=before.call.source if before else None,
    )


def bare(call: Call) -> Call:
    """The call without its prompt and its request."""
    return replace(call, prompt=None, request=None)
