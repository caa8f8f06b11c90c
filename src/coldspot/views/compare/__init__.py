"""Did the fix work? Hold the findings and totals of one log or report against another's."""

from collections.abc import Iterator

from coldspot.model.comparison import Comparison
from coldspot.model.report import Finding, Report, Totals
from coldspot.views.compare.blindness import why_blind
from coldspot.views.findings import is_same_fault

LIKE_SIZE = 1.25
"""Calls that differ more in their mean size do other work, which also moves the cost of each."""


def compare(was: Report, now: Report) -> Comparison:
    gone = [finding for finding in was.findings if not _has(now, finding)]
    new = [finding for finding in now.findings if not _has(was, finding)]
    unproven = {each.id: why for each in gone if (why := why_blind(now, each, was))}

    warnings = [
        *(f"{id_} may not be gone: AFTER {why}." for id_, why in unproven.items()),
        *(
            f"{each.id} may not be new: BEFORE {why}."
            for each in new
            if (why := why_blind(was, each, now))
        ),
        *_unlike(was, now),
        *(f"BEFORE: {warning}" for warning in was.warnings),
        *(f"AFTER: {warning}" for warning in now.warnings),
    ]
    return Comparison(
        before=was.totals,
        after=now.totals,
        gone=gone,
        new=new,
        kept=[finding for finding in now.findings if _has(was, finding)],
        unproven=unproven,
        warnings=warnings,
    )


def _has(report: Report, finding: Finding) -> bool:
    """Either may be of the version that named no apps and no places."""
    return any(
        is_same_fault(finding, other) if other.app_key else is_same_fault(other, finding)
        for other in report.findings
    )


def _unlike(was: Report, now: Report) -> Iterator[str]:
    """What moves the cost of a call, other than the cache."""
    if set(was.models) != set(now.models):
        yield "The models differ, so the cost of a call changes with more than the cache."
    old, new = _mean_input(was.totals), _mean_input(now.totals)
    if old and new and max(old / new, new / old) > LIKE_SIZE:
        yield (
            f"A call has {old:,.0f} input tokens in BEFORE and {new:,.0f} in AFTER, so its cost "
            "changes with more than the cache. Go by the cost against no caching."
        )
    for name, totals in ("BEFORE", was.totals), ("AFTER", now.totals):
        if totals.estimated_calls:
            yield f"{name} has calls with no usage. Their cost is estimated, and leaves out output."


def _mean_input(totals: Totals) -> float | None:
    return totals.input / totals.calls if totals.calls else None
