"""The hit rate and the dollars of some calls, period by period."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

from msgspec import Struct

from coldspot.link.steps import App, Step
from coldspot.model.charts import Period, Trend
from coldspot.views.bill import Bill, total
from coldspot.views.charts.ledger import Ids, Ledger, Losses, by_finding
from coldspot.views.sums import Span, merge
from coldspot.views.view import DAY, Key, Label, View, app_name, utc

MOST_PERIODS = 60
"""So that each is a few pixels wide on a phone. Past so many days, days are merged."""
PERIODS = (60, 300, 900, 3_600, DAY)
"""In seconds. Each divides the next."""


class Interval(Struct, gc=False):
    input: int
    """Of the calls whose cache counts are known."""
    read: int
    spent: float | None
    lost: float

    @classmethod
    def of(cls, steps: Sequence[Step], ledger: Ledger) -> "Interval":
        usages = map(ledger.shard.verdicts.usage, steps)
        usage = total([each for each in usages if each and each.cache_known])
        return cls(usage.input, usage.read, ledger.spent(steps), ledger.lost(steps))

    def period(self, start: float, end: float) -> Period:
        hit_rate = self.read / self.input if self.input else None
        lost = None if self.spent is None else max(0.0, self.lost)
        return Period(utc(start), utc(end), hit_rate, self.spent, lost)


class Series(Struct):
    """A shard's part of a trend."""

    bill: Bill
    span: Span
    intervals: dict[float, Interval]
    """By their start. Each lies within one period, however long the whole log is."""
    untimed: int
    losses: Losses
    apps: set[App | None]

    @classmethod
    def of(cls, steps: Sequence[Step], ledger: Ledger) -> "Series":
        span = Span.of(step.call.time for step in steps)
        seconds, members = min(_period_seconds(span), DAY), defaultdict(list)
        for step in steps:
            if step.call.time is not None:
                members[step.call.time // seconds * seconds].append(step)
        return cls(
            bill=Bill.of(steps, ledger.shard.verdicts),
            span=span,
            intervals={start: Interval.of(own, ledger) for start, own in members.items()},
            untimed=len(steps) - sum(map(len, members.values())),
            losses=ledger.losses(steps),
            apps={step.app for step in steps},
        )

    def trend(self, ids: Ids, view: View) -> Trend:
        seconds = _period_seconds(self.span)
        return Trend(
            calls=self.bill.calls,
            hit_rate=self.bill.hit_rate,
            cost_usd=self.bill.cost,
            unpriced_calls=self.bill.unpriced,
            untimed_calls=self.untimed,
            periods=self._periods(seconds) if self.intervals else [],
            period_seconds=seconds,
            losses=by_finding(self.losses, ids),
            apps=sorted(app_name(app, view) for app in self.apps if app),
        )

    def _periods(self, seconds: int) -> list[Period]:
        """Merged days are counted from the first day with a call, and stop at the last."""
        unit = min(seconds, DAY)
        first, end = self.span.start // unit * unit, (self.span.end // unit + 1) * unit
        merged: dict[float, Interval] = {}
        for start, interval in sorted(self.intervals.items()):
            merged = merge(merged, {start - (start - first) % seconds: interval})
        return [own.period(start, min(start + seconds, end)) for start, own in merged.items()]


def series_by(label: Label, ledger: Ledger) -> dict[Key, Series]:
    members = defaultdict(list)
    for step in ledger.steps:
        members[label(step)].append(step)
    return {key: Series.of(own, ledger) for key, own in members.items()}


def _period_seconds(span: Span) -> int:
    length = max(0, span.end - span.start)
    days = DAY * ceil(length / DAY / MOST_PERIODS)
    return next((seconds for seconds in PERIODS if length <= seconds * MOST_PERIODS), days)
