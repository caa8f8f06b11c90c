"""A trend as charts: the hit rate with its changes, and the dollars or tokens."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

from coldspot.model.charts import Amount, Period, Trend
from coldspot.model.report import Window
from coldspot.render.figures import (
    count,
    dates,
    day,
    minute,
    percent,
    rough_number,
    spent_and_lost,
    usd,
)
from coldspot.render.html.plot import (
    HoverStrip,
    Plot,
    PlotMark,
    Tick,
    box,
    dots,
    hint,
    line,
    spaced,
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
        said = hint(
            when, f"hit rate {percent(period.hit_rate)}", spent_and_lost(period.cost, period.lost)
        )
        return HoverStrip(left, self.at(period.end) - left, said)

    def points(self, trend: Trend) -> list[tuple[float, float]]:
        return [
            ((self.at(period.start) + self.at(period.end)) / 2, 100 * period.hit_rate)
            for period in trend.periods
            if period.hit_rate is not None
        ]

    def marks(self, events: Sequence[PlotEvent]) -> list[PlotMark]:
        return spaced(PlotMark(self.at(e.time), e.style, e.label, e.hint, e.link) for e in events)

    def rules(self, events: Sequence[PlotEvent]) -> dict[str, str]:
        """An upright line for each event, also where its mark has no room."""
        rules: dict[str, str] = defaultdict(str)
        for event in events:
            rules[f"rule {event.style}"] += f"M{self.at(event.time):.2f} 0V100"
        return rules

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
    plots = [hit_rate(trend, events)] if has_rates else []
    return plots + _costs(trend)


def hit_rate(trend: Trend, events: Sequence[PlotEvent]) -> Plot:
    axis = _Axis(trend)
    points = axis.points(trend)
    return Plot(
        title=f"Hit rate {_in_each(trend)}",
        paths={"rate": line(points), "rate-dots": dots(points), **axis.rules(events)},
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
    paths = {"rate": line(points), "rate-dots": dots(points[-1:]), **axis.rules(events)}
    return Plot("Hit rate over time", paths)


def _costs(trend: Trend) -> list[Plot]:
    """In dollars or, where no call has a price, in tokens. Nothing if there are none."""
    axis, in_tokens = _Axis(trend), trend.cost.usd is None

    def size(amount: Amount) -> float:
        return amount.tokens if in_tokens else amount.usd or 0

    if not (largest := max(size(period.cost) for period in trend.periods)):
        return []
    slots = list(map(axis.slot, trend.periods))
    top, y_ticks = vertical_axis(largest, rough_number if in_tokens else _round_usd)
    paths = {"spent": "", "lost": ""}
    for slot, period in zip(slots, trend.periods, strict=True):
        paths["spent"] += box(slot, 0, 100 * size(period.cost) / top)
        paths["lost"] += box(slot, 0, 100 * min(size(period.cost), size(period.lost)) / top)
    title = f"{'Tokens computed' if in_tokens else 'Dollars'} {_in_each(trend)}"
    return [Plot(title, paths, axis.ticks(), y_ticks, slots=slots)]


def _round_usd(amount: float) -> str:
    return f"${amount:,.0f}" if amount.is_integer() else usd(amount)


def _in_each(trend: Trend) -> str:
    seconds = trend.period_seconds
    unit, length = next(
        each for each in (("day", DAY), ("hour", HOUR), ("minute", 60)) if seconds >= each[1]
    )
    return f"in each {unit if seconds == length else count(seconds // length, unit)}"
