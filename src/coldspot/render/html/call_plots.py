"""A conversation as charts: one stacked bar for each call, as billed and once fixed."""

from collections.abc import Mapping, Sequence

from coldspot.model.charts import Bar, Conversation
from coldspot.model.report import Tokens
from coldspot.render.explain import long_pause, split, what_broke
from coldspot.render.figures import usd
from coldspot.render.html.plot import (
    WIDEST_SLOT,
    HoverStrip,
    Plot,
    PlotMark,
    Tick,
    box,
    hint,
    round_step,
    vertical_axis,
)

MOST_TICKS = 8
MOST_NUMBERED = 30
"""With more bars, a miss has no room for the number of its finding."""
_PARTS = ("read", "written", "uncached")


def call_by_call(conversation: Conversation, ranks: Mapping[str, int]) -> list[Plot]:
    bars = conversation.bars
    billed = [bar.call.observed or bar.call.predicted for bar in bars]
    fixed = [bar.call.repaired or tokens for bar, tokens in zip(bars, billed, strict=True)]
    largest = max(sum(split(tokens)) for tokens in billed + fixed)
    if not largest:
        return []
    top, y_ticks = vertical_axis(max(largest, 10), _round_tokens)
    width = min(WIDEST_SLOT, 100 / len(bars))
    slots = [HoverStrip(width * at, width, _hint(bar, billed[at])) for at, bar in enumerate(bars)]
    x_ticks = [] if conversation.is_lone else _positions(conversation, width)

    marks = _marks(conversation, slots, [100 * sum(split(each)) / top for each in billed], ranks)
    paths = _stacks(slots, billed, top) | {"pause": _pauses(bars, slots)}
    plots = [Plot("Input tokens as billed", paths, x_ticks, y_ticks, marks, slots)]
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


def _marks(
    conversation: Conversation,
    slots: Sequence[HoverStrip],
    heights: Sequence[float],
    ranks: Mapping[str, int],
) -> list[PlotMark]:
    dearest_last = sorted(conversation.misses, key=lambda miss: miss.lost_usd or 0)
    rank_of = {miss.number: ranks[miss.finding] for miss in dearest_last}
    is_numbered = len(slots) <= MOST_NUMBERED and len(set(rank_of.values())) > 1
    marks = []
    for bar, slot, height in zip(conversation.bars, slots, heights, strict=True):
        if bar.call.breaks:
            rank = rank_of.get(bar.number)
            text = str(rank) if rank and is_numbered else ""
            link = f"#call-{bar.number}" if rank else None
            marks.append(
                PlotMark(slot.left + slot.width / 2, height, "miss", text, slot.hint, link)
            )
    return marks


def _positions(conversation: Conversation, width: float) -> list[Tick]:
    step = int(round_step(max(1, conversation.length / MOST_TICKS)))
    return [
        Tick(width * (position - 0.5) / conversation.calls_per_bar, f"{position:,}")
        for position in range(step, conversation.length + 1, step)
    ]


def _hint(bar: Bar, billed: Tokens | None) -> str:
    call, pause = bar.call, long_pause(bar.call)
    when = f" · {call.time.day} {call.time:%b %H:%M:%S} UTC" if call.time else ""
    return hint(
        f"Call {bar.position:,}{when}",
        f"{call.model} · {usd(call.cost_usd)}{'' if call.observed else ' (estimated)'}",
        _counts(billed),
        pause and f"after {pause}",
        *what_broke(call),
    )


def _counts(tokens: Tokens | None) -> str:
    if tokens is None:
        return "no token counts"
    return "{:,} read · {:,} written · {:,} uncached".format(*split(tokens))


def _round_tokens(tokens: float) -> str:
    for suffix, size in ("M", 1e6), ("k", 1e3):
        if tokens >= size:
            return f"{tokens / size:g}{suffix}"
    return f"{tokens:g}"
