"""What a report with no finding says. "No cache fault found" has to be earned."""

from collections.abc import Iterator

from coldspot.model.report import Report
from coldspot.render.figures import count, number, usd

ROUNDING = 1e-9
"""The share by which two sums of the same dollars may differ."""


def no_findings(report: Report, gap: str = "") -> str:
    if doubts := [*filter(None, [gap]), *_seen(report), *_unseen(report)]:
        return " ".join(["No finding, but this is no all-clear.", *doubts])
    return " ".join(["No cache fault found in what this log shows.", *_extent(report)])


def _seen(report: Report) -> Iterator[str]:
    totals = report.totals
    if report.checked and (breaks := report.checked.breaks):
        yield (
            f"The prefix breaks in {count(breaks, 'call')}. No fix was found that pays here, but "
            "`coldspot check` fails on it, and shows where."
        )
    cost, plain = totals.cost_usd or 0.0, totals.no_cache_usd or 0.0
    if totals.no_cache_usd is not None and cost > plain * (1 + ROUNDING):
        yield (
            f"Caching cost {usd(cost - plain)} more than it saved. That is right only if later "
            "calls read what these wrote."
        )
    elif totals.hit_rate == 0:
        yield "No call read anything from the cache."


def _unseen(report: Report) -> Iterator[str]:
    if report.totals.hit_rate is None:
        yield "The log has no cache counts, so hits and misses were not checked."
    if report.checked and not report.checked.compared:
        yield "No call could be compared with an earlier one, so no prefix was checked."


def _extent(report: Report) -> Iterator[str]:
    """How far an all-clear goes."""
    checked, calls = report.checked, report.totals.calls
    if not (checked and calls):
        return
    yield f"Compared with an earlier one: {number(checked.compared)} of {count(calls, 'call')}."
    if not checked.timed:
        yield "The log has no times, so lifetimes and races were not checked."
    if report.totals.estimated_calls == calls:
        yield "It has no usage, so what the provider really cached was not checked."
