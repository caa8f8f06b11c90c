"""The hit rate at each size of cache, as a chart."""

from coldspot.model.report import Capacity, Plan
from coldspot.render.figures import count, rough_number
from coldspot.render.terminal import bar, paint, table, wrap

ENOUGH = 0.95
"""Of the hits that a cache with no limit gets."""
BAR_WIDTH = 30


def capacity_blocks(plan: Plan) -> list[list[str]]:
    """Its paragraphs: the answer, the chart, and what the figures assume."""
    *sized, unlimited = plan.capacity
    header = ["Tokens", "One cache", ""] + ["Round robin", "By prefix"] * bool(plan.replicas)
    rows = [_row(each, unlimited.hit_rate) for each in plan.capacity]
    method = (
        "Hit rates are shares of input tokens, in a cache that drops what was used least "
        "recently. Leave room beside it for running calls and their output."
    )
    answer = [paint(line, "bold") for line in wrap(_enough(sized, unlimited))]
    if plan.replicas:
        answer += wrap(_routing(sized, plan.replicas))
        method += f" The last two columns are for {count(plan.replicas, 'cache')} of that size."
    return [
        answer,
        table([header, *rows], ">><>>"[: len(header)]),
        [paint(line, "dim") for line in wrap(method)],
    ]


def _row(row: Capacity, most: float) -> list[str]:
    size = "no limit" if row.tokens is None else rough_number(row.tokens)
    routed = [f"{rate:.1%}" for rate in (row.round_robin, row.by_prefix) if rate is not None]
    return [size, f"{row.hit_rate:.1%}", bar(row.hit_rate, most, BAR_WIDTH), *routed]


def _enough(sized: list[Capacity], unlimited: Capacity) -> str:
    if not unlimited.hit_rate:
        return "No prompt starts as an earlier one does, so no size of cache gets a hit."
    row = next(each for each in sized if each.hit_rate >= ENOUGH * unlimited.hit_rate)
    return (
        f"A cache of {rough_number(row.tokens or 0)} tokens is enough: it hits {row.hit_rate:.1%}, "
        f"and no size hits over {unlimited.hit_rate:.1%}."
    )


def _routing(sized: list[Capacity], replicas: int) -> str:
    """At the size where routing matters most."""
    row = max(sized, key=_gain)
    if _gain(row) <= 0:
        return f"Over {count(replicas, 'replica')}, routing by prefix gains nothing."
    return (
        f"Over {count(replicas, 'replica')} of {rough_number(row.tokens or 0)}, routing by prefix "
        f"hits {row.by_prefix:.1%}, and round robin {row.round_robin:.1%}."
    )


def _gain(row: Capacity) -> float:
    return (row.by_prefix or 0) - (row.round_robin or 0)
