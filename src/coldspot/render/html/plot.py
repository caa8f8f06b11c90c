"""A chart as plain geometry. Every position is a percentage of its width or height.

So the browser stretches it to any screen or sheet, and its text keeps its size.
"""

from collections.abc import Callable, Iterable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

MOST_STEPS = 3
"""Of a vertical axis."""
BAR_GAP = 0.08
"""The share of a bar's slot that stays empty on each side."""
WIDEST_SLOT = 8.0
MARK_GAP, MARK_GAP_ON_A_PHONE = 5.0, 12.0
"""The share of a chart's width that a mark of 24 pixels takes, on a tablet and on a phone."""


class Tick(NamedTuple):
    at: float
    text: str


class PlotMark(NamedTuple):
    """A sign above a chart, which leads to what happened there."""

    x: float
    style: str
    text: str
    hint: str
    link: str | None
    is_crowded: bool = False
    """A phone has no room for it."""


class HoverStrip(NamedTuple):
    """A strip that gives its figures under the pointer."""

    left: float
    width: float
    hint: str


class Plot(NamedTuple):
    title: str
    paths: dict[str, str]
    """SVG path data, by CSS class."""
    x_ticks: Sequence[Tick] = ()
    y_ticks: Sequence[Tick] = ()
    marks: Sequence[PlotMark] = ()
    slots: Sequence[HoverStrip] = ()


def spaced(marks: Iterable[PlotMark]) -> list[PlotMark]:
    """Those that can be touched without touching another. Earlier ones have the right of way."""
    kept: list[PlotMark] = []
    for mark in marks:
        if all(abs(mark.x - other.x) >= MARK_GAP for other in kept):
            near = (other for other in kept if abs(mark.x - other.x) < MARK_GAP_ON_A_PHONE)
            kept.append(mark._replace(is_crowded=any(not other.is_crowded for other in near)))
    return sorted(kept, key=lambda mark: mark.x)


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on, or their tenths, that is at least `least`."""
    power = 10.0 ** floor(log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def vertical_axis(largest: float, spell: Callable[[float], str]) -> tuple[float, list[Tick]]:
    """The value at its top, and its ticks."""
    step = round_step(largest / MOST_STEPS)
    steps = ceil(largest / step)
    return step * steps, [Tick(100 * n / steps, spell(n * step)) for n in range(steps + 1)]


def box(slot: HoverStrip, bottom: float, top: float) -> str:
    if top <= bottom:
        return ""
    left, width = slot.left + BAR_GAP * slot.width, (1 - 2 * BAR_GAP) * slot.width
    return f"M{left:.2f} {100 - bottom:.1f}V{100 - top:.1f}h{width:.2f}V{100 - bottom:.1f}z"


def line(points: Iterable[tuple[float, float]]) -> str:
    steps = "L".join(f"{x:.2f} {100 - y:.1f}" for x, y in points)
    return steps and f"M{steps}"


def dots(points: Iterable[tuple[float, float]]) -> str:
    """Lines of no length. Their round caps stay round however the chart is stretched."""
    return "".join(f"M{x:.2f} {100 - y:.1f}h0" for x, y in points)


def hint(*lines: str) -> str:
    return "\n".join(filter(None, lines))
