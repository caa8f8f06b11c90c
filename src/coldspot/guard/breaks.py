"""Prefix breaks as offences: one for each fault, however many calls have it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

from coldspot.diagnose.breaks import FoundBreak
from coldspot.diagnose.causes import RISKS
from coldspot.model.calls import InputError
from coldspot.render.verdict import Offence

_INDEX = re.compile(r"(?<!^system)\[\d+\]")
"""One that moves from call to call, while the fault stays the same."""


def offences(found: Iterable[FoundBreak], *, quote: bool = True) -> list[Offence]:
    faults = defaultdict(list)
    for each in found:
        faults[each.call.route.recording, each.cause, _INDEX.sub("", each.path)].append(each)
    return [
        Offence(
            first.cause,
            first.path,
            first.title,
            first.fix,
            first.was if quote else None,
            first.now if quote else None,
            first.call.file,
            first.call.line,
            calls=len({id(each.call) for each in (first, *rest)}),
            previous=first.previous.source,
        )
        for first, *rest in faults.values()
    ]


def require_known(cause: str) -> None:
    """An exemption with a misspelt cause would never apply, and nobody would know why."""
    if cause not in RISKS:
        close = get_close_matches(cause, RISKS, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(RISKS)}."
        raise InputError(f"Cannot exempt {cause!r}: there is no such cause. {advice}")
