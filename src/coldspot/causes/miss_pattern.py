"""The prefix was intact, and the calls that missed share a clue that those which hit lack."""

from collections.abc import Iterator
from functools import partial

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import IS_UPPER_BOUND, Fault, Option
from coldspot.causes.shared.clues import Clue, Kind, earlier, fact, message_at
from coldspot.causes.shared.contrast import intact_patterns
from coldspot.causes.shared.marked import last_marker
from coldspot.causes.shared.patterns import advice_for, describe, diagnoses, evidence
from coldspot.causes.shared.servers import template_faults
from coldspot.link.steps import Step
from coldspot.model.report import Break
from coldspot.remedies.content import ReadAgain

_NOT_IN_THE_REQUEST = (
    Kind.LIFETIME,
    Kind.LOAD,
    Kind.LABEL,
    Kind.OPENS,
    Kind.PAUSE,
    Kind.DIAGNOSIS,
)


def _in_misses(case: Case) -> Iterator[Fault]:
    yield from template_faults(case)
    for pattern in case.once(intact_patterns):
        if not pattern.is_proven:
            continue
        clue, split, advice = pattern.clue, pattern.split, advice_for(pattern)
        misses, first = pattern.misses, pattern.misses[0].step
        grounds = f"{evidence(pattern)} {diagnoses(misses)}".rstrip()
        # Without the clue, these calls would miss as often as the others do.
        hit_rate = 1 - split.others_rate / split.rate if split.others else None
        yield Fault(
            "miss_pattern",
            " ".join(filter(None, [clue.kind.name.lower(), clue.name])),
            advice.title,
            f"{grounds} {advice.words}",
            options=[Option(ReadAgain(misses, hit_rate), detail=IS_UPPER_BOUND)] * advice.saves,
            misses=misses,
            evidence="content" if first.body else "counts",
            risk=advice.risk,
            locate=partial(_locate, clue),
            detail={"clue": describe(clue, first)},
            grounds=grounds,
            suits_agents=clue.kind in _NOT_IN_THE_REQUEST or clue.name == "upstream",
        )


def _locate(clue: Clue, step: Step) -> Break:
    path, was, now, before = "", "", "", earlier(step)
    if clue.kind in (Kind.CHANGED, Kind.HAS, Kind.LACKS):
        path = clue.name.removeprefix("field ")
        if clue.kind is Kind.CHANGED:
            was, now = (fact(each, clue.name) or "(absent)" for each in (before, step))
    elif clue.kind in (Kind.MARKED, Kind.LIFETIME) and before:
        path = last_marker(before) or ""
    elif clue.kind is Kind.ADDS and step.body and before and before.body:
        added = range(len(before.body.layout.blocks), len(step.body.layout.blocks))
        places = [place for place in added if message_at(step, place) == clue.name]
        path = step.body.layout.path(places[0]) if places else ""
    return Break(path, "miss_pattern", was, now)


CAUSE = Cause(
    "miss_pattern", "none", in_misses=_in_misses, action="Remove what the misses have in common"
)
