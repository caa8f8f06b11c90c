"""Faults as offences: one for each fault, however many calls have it."""

from collections.abc import Iterable
from difflib import get_close_matches

from coldspot.causes import CAUSES
from coldspot.engine.verdicts import PricedFault
from coldspot.model.calls import InputError
from coldspot.render.verdict import Offence
from coldspot.views.occurrence import Occurrence, occurrence
from coldspot.views.sources import Sources


def offences(faults: Iterable[PricedFault]) -> list[Offence]:
    """Of those that break a prefix, in the order of their first breaks."""
    sources = Sources(is_in_program=True)
    broken = sorted((each for each in faults if each.breaks), key=lambda f: f.breaks[0].number)
    return [
        offence(fault.cause, occurrence(fault, fault.breaks[0]), len(fault.breaks), sources)
        for fault in broken
    ]


def offence(
    cause: str, first: Occurrence, calls: int, sources: Sources, quote: bool = True
) -> Offence:
    quoted = first.change if quote else None
    return Offence(
        cause,
        first.path,
        first.title,
        first.advice,
        quoted.was if quoted else None,
        quoted.now if quoted else None,
        first.call.file,
        first.call.line,
        calls=calls,
        previous=first.previous,
        origin=first.call.origin,
        text_origin=sources.text_origin(first.call, first.change),
    )


def require_known(cause: str) -> None:
    """An exemption with a misspelt cause would never apply, and nobody would know why."""
    if cause not in CAUSES:
        close = get_close_matches(cause, CAUSES, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(CAUSES)}."
        raise InputError(f"Cannot exempt {cause!r}: there is no such cause. {advice}")
