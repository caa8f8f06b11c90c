"""Prefix breaks as offences: one for each fault, however many calls have it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

from coldspot.causes import CAUSES
from coldspot.engine.verdicts import PricedFault
from coldspot.link.steps import Step
from coldspot.model.calls import InputError
from coldspot.render.verdict import Offence
from coldspot.views.activity import stopped_at
from coldspot.views.sources import Sources
from coldspot.views.view import moment


def offences(
    faults: Iterable[PricedFault],
    counts: Callable[[PricedFault, Step], bool],
    *,
    quote: bool = True,
    apps: int = 1,
) -> list[Offence]:
    """Of the breaks that `counts` accepts, in the order of the log. Each cassette has its own."""
    found: dict[tuple[PricedFault, str], list[Step]] = defaultdict(list)
    for fault in faults:
        for step in fault.breaks:
            if counts(fault, step):
                found[fault, step.call.route.recording].append(step)
    ordered = sorted(found.items(), key=lambda item: item[1][0].number)
    sources = Sources(is_in_program=True)
    return [offence(fault, steps, quote, sources, apps) for (fault, _), steps in ordered]


def offence(
    fault: PricedFault, steps: Sequence[Step], quote: bool, sources: Sources, apps: int
) -> Offence:
    """`apps` is how many made the calls that were checked."""
    first = steps[0]
    change = fault.locate(first) if fault.locate else None
    found = change if quote else None
    before = first.body.closest if first.body and first.body.edits else None
    name = fault.app.name if quote else fault.app.plain_name
    return Offence(
        fault.cause,
        fault.path(first),
        fault.title_at(first),
        fault.advice_at(first),
        found.was if found else None,
        found.now if found else None,
        first.call.file,
        first.call.line,
        calls=len(set(steps)),
        previous=before.call.source if before else None,
        origin=first.call.origin,
        text_origin=sources.text_origin(first.call, change),
        app=name if apps > 1 else None,
        stopped=moment(stopped_at(fault)),
    )


def require_known(cause: str) -> None:
    """An exemption with a misspelt cause would never apply, and nobody would know why."""
    if cause not in CAUSES:
        close = get_close_matches(cause, CAUSES, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(CAUSES)}."
        raise InputError(f"Cannot exempt {cause!r}: there is no such cause. {advice}")
