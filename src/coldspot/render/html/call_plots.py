"""A conversation as charts: one stacked bar for each call, as billed and once fixed."""

from collections.abc import Sequence

from coldspot.model.charts import Bar, Conversation
from coldspot.model.report import Tokens
from coldspot.render.explain import long_pause, split, what_broke
from coldspot.render.figures import rough_number, usd
from coldspot.render.html import anchors
from coldspot.render.html.plot import (
    WIDEST_SLOT,
    HoverStrip,
    Plot,
    PlotMark,
    Tick,
    box,
    hint,
    round_step,
    spaced,
    vertical_axis,
)

MOST_TICKS = 5
"""As many numbers as fit across a phone."""
STRIPE = 101, 105
"""From and to which height a call that missed is marked, above the chart."""
_PARTS = ("read", "written", "uncached")


def call_by_call(conversation: Conversation) -> list[Plot]:
    bars = conversation.bars
    billed = [bar.call.observed or bar.call.predicted for bar in bars]
    fixed = [bar.call.repaired or tokens for bar, tokens in zip(bars, billed, strict=True)]
    largest = max(sum(split(tokens)) for tokens in billed + fixed)
    if not largest:
        return []
    top, y_ticks = vertical_axis(max(largest, 10), rough_number)
    width = min(WIDEST_SLOT, 100 / len(bars))
    slots = [HoverStrip(width * at, width, _hint(bar, billed[at])) for at, bar in enumerate(bars)]
    x_ticks = [] if conversation.is_lone else _positions(conversation, width)

    marks = _marks(conversation, slots)
    stripes = (box(slot, *STRIPE) for bar, slot in zip(bars, slots, strict=True) if bar.call.breaks)
    paths = _stacks(slots, billed, top) | {
        "pause": _pauses(bars, slots),
        "missed": "".join(stripes),
    }
    plots = [Plot("Input tokens as sent", paths, x_ticks, y_ticks, marks, slots)]
    if list(map(split, fixed)) != list(map(split, billed)):
        slots = [
            slot._replace(hint=hint(f"Call {bar.position:,}, once fixed", _counts(tokens)))
            for slot, bar, tokens in zip(slots, bars, fixed, strict=True)
        ]
        plots.append(Plot("Once fixed", _stacks(slots, fixed, top), x_ticks, y_ticks, slots=slots))
    return plots


def _stacks(
    slots: Sequence[HoverStrip], calls: Sequence[Tokens | None], top: float
) -> dict[str, str]:
    paths = dict.fromkeys(_PARTS, "")
    for slot, tokens in zip(slots, calls, strict=True):
        bottom = 0.0
        for name, part in zip(_PARTS, split(tokens), strict=True):
            paths[name] += box(slot, bottom, bottom + 100 * part / top)
            bottom += 100 * part / top
    return paths


def _pauses(bars: Sequence[Bar], slots: Sequence[HoverStrip]) -> str:
    """A pause that did no harm is only a tick: a long session has dozens."""
    return "".join(
        f"M{slot.left:.2f} 0V{100 if bar.call.breaks else 7}"
        for bar, slot in zip(bars, slots, strict=True)
        if long_pause(bar.call)
    )


def _marks(conversation: Conversation, slots: Sequence[HoverStrip]) -> list[PlotMark]:
    """Each leads to the line of a miss. Where they crowd, the dearest is kept."""
    slot_of = {bar.number: slot for bar, slot in zip(conversation.bars, slots, strict=True)}
    return spaced(
        PlotMark(slot.left + slot.width / 2, "miss", "", slot.hint, f"#{anchors.of_miss(miss)}")
        for miss in sorted(conversation.misses, key=lambda miss: miss.lost.size, reverse=True)
        if (slot := slot_of.get(miss.number))
    )


def _positions(conversation: Conversation, width: float) -> list[Tick]:
    step = int(round_step(max(1, conversation.length / MOST_TICKS)))
    return [
        Tick(width * (position - 0.5) / conversation.calls_per_bar, f"{position:,}")
        for position in range(step, conversation.length + 1, step)
    ]


def _hint(bar: Bar, billed: Tokens | None) -> str:
    call, pause = bar.call, long_pause(bar.call)
    when = f" · {call.time.day} {call.time:%b %H:%M:%S} UTC" if call.time else ""
    cost = "" if call.cost_usd is None else f" · {usd(call.cost_usd)}"
    return hint(
        f"Call {bar.position:,}{when}",
        f"{call.model}{cost}{'' if call.observed else ' (estimated)'}",
        _counts(billed),
        pause and f"after {pause}",
        *what_broke(call),
    )


def _counts(tokens: Tokens | None) -> str:
    if tokens is None:
        return "no token counts"
    return "{:,} read · {:,} written · {:,} uncached".format(*split(tokens))
