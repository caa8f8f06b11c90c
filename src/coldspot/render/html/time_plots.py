"""A trend as charts: the hit rate with its changes, and the dollars."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

from coldspot.model.charts import Period, Trend
from coldspot.model.report import Window
from coldspot.render.figures import count, dates, day, minute, percent, usd
from coldspot.render.html.plot import (
    HoverStrip,
    Plot,
    PlotMark,
    Tick,
    box,
    dots,
    hint,
    line,
    vertical_axis,
)

HOUR, DAY = 3_600, 86_400
TICK_SECONDS = (60, 300, 900, 1_800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)
MOST_TICKS = 5
"""As many dates as fit across a phone. With their years, two fewer."""
LAST_TICK = 88
"""A label that starts further right would stick out."""
_SHARES = [Tick(share, f"{share}%") for share in (0, 50, 100)]


class PlotEvent(NamedTuple):
    time: datetime
    style: str
    label: str
    hint: str
    link: str | None


class _Axis:
    def __init__(self, trend: Trend) -> None:
        self.start, self.end = trend.periods[0].start, trend.periods[-1].end
        self.window = Window(self.start, self.end - timedelta(seconds=1))
        self.period_seconds = trend.period_seconds

    def at(self, time: datetime) -> float:
        return min(100.0, max(0.0, 100 * (time - self.start) / (self.end - self.start)))

    def slot(self, period: Period) -> HoverStrip:
        left = self.at(period.start)
        if self.period_seconds < DAY:
            when = f"{minute(period.start, self.window)}–{period.end:%H:%M} UTC"
        else:
            when = dates(Window(period.start, period.end - timedelta(seconds=1)))
        dollars = f"spent {usd(period.cost_usd)} · lost {usd(period.lost_usd)}"
        said = hint(
            when,
            f"hit rate {percent(period.hit_rate)}",
            usd(None) if period.cost_usd is None else dollars,
        )
        return HoverStrip(left, self.at(period.end) - left, said)

    def points(self, trend: Trend) -> list[tuple[float, float]]:
        return [
            ((self.at(period.start) + self.at(period.end)) / 2, 100 * period.hit_rate)
            for period in trend.periods
            if period.hit_rate is not None
        ]

    def marks(self, events: Sequence[PlotEvent]) -> list[PlotMark]:
        return [PlotMark(self.at(e.time), 100, e.style, e.label, e.hint, e.link) for e in events]

    def ticks(self) -> list[Tick]:
        length = (self.end - self.start).total_seconds()
        most = MOST_TICKS if self.start.year == self.end.year else MOST_TICKS - 2
        least = max(length / most, self.period_seconds)
        periods = self.period_seconds * ceil(least / self.period_seconds)
        fitting = (each for each in TICK_SECONDS if each >= least)
        step = next(fitting, periods) if self.period_seconds <= DAY else periods
        first = -self.start.timestamp() % min(step, DAY)
        times = [self.start + timedelta(seconds=at) for at in range(int(first), int(length), step)]
        return [
            Tick(self.at(t), f"{t:%H:%M}" if t.hour or t.minute else day(t, self.window))
            for t in times
            if self.at(t) <= LAST_TICK
        ]


def over_time(trend: Trend, events: Sequence[PlotEvent]) -> list[Plot]:
    """Nothing where one period holds every call."""
    if len(trend.periods) < 2:
        return []
    has_rates = any(period.hit_rate is not None for period in trend.periods)
    has_dollars = any(period.cost_usd for period in trend.periods)
    plots = [hit_rate(trend, events)] if has_rates else []
    return [*plots, _dollars(trend)] if has_dollars else plots


def hit_rate(trend: Trend, events: Sequence[PlotEvent]) -> Plot:
    axis = _Axis(trend)
    points = axis.points(trend)
    return Plot(
        title=f"Hit rate {_in_each(trend)}",
        paths={"rate": line(points), "rate-dots": dots(points)},
        x_ticks=axis.ticks(),
        y_ticks=_SHARES,
        marks=axis.marks(events),
        slots=list(map(axis.slot, trend.periods)),
    )


def sparkline(trend: Trend, span: Trend, events: Sequence[PlotEvent]) -> Plot:
    """On the axis of `span`."""
    if not span.periods:
        return Plot("", {})
    axis = _Axis(span)
    points = axis.points(trend)
    paths = {"rate": line(points), "rate-dots": dots(points[-1:])}
    return Plot("Hit rate over time", paths, marks=axis.marks(events))


def _dollars(trend: Trend) -> Plot:
    axis = _Axis(trend)
    slots = list(map(axis.slot, trend.periods))
    top, y_ticks = vertical_axis(max(period.cost_usd or 0 for period in trend.periods), _round_usd)
    spent, lost = [], []
    for slot, period in zip(slots, trend.periods, strict=True):
        cost = period.cost_usd or 0
        spent.append(box(slot, 0, 100 * cost / top))
        lost.append(box(slot, 0, 100 * min(cost, period.lost_usd or 0) / top))
    paths = {"spent": "".join(spent), "lost": "".join(lost)}
    return Plot(f"Dollars {_in_each(trend)}", paths, axis.ticks(), y_ticks, slots=slots)


def _round_usd(amount: float) -> str:
    return f"${amount:,.0f}" if amount.is_integer() else usd(amount)


def _in_each(trend: Trend) -> str:
    seconds = trend.period_seconds
    unit, length = next(
        each for each in (("day", DAY), ("hour", HOUR), ("minute", 60)) if seconds >= each[1]
    )
    return f"in each {unit if seconds == length else count(seconds // length, unit)}"
