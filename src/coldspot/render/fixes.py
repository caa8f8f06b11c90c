"""Each fix as a diff of a real request, and what was left out."""

from coldspot.model.report import FixList, LeftOut, OfferedFix
from coldspot.render.escape import plain
from coldspot.render.figures import usd
from coldspot.render.terminal import coloured, pack, paint, paragraphs, wrap

INDENT = 3


def fixes_text(result: FixList) -> str:
    return paragraphs(
        [f"The fixes save {usd(result.saving_usd)} of {usd(result.cost_usd)}."],
        *(_fix(rank, fix) for rank, fix in enumerate(result.fixes, 1)),
        *map(_left_out, result.left_out),
    )


def _fix(rank: int, fix: OfferedFix) -> list[str]:
    return [
        f"{rank:<2} {paint(f'Save {usd(fix.saving_usd)}', 'green')}  {plain(fix.title)}",
        *pack([f"Id: {fix.id}.", f"Quality risk: {fix.quality_risk}."], INDENT),
        *wrap(fix.fix, INDENT),
        *coloured(fix.diff, INDENT),
    ]


def _left_out(left: LeftOut) -> list[str]:
    return wrap(f"Left out: {left.id}. {left.reason}")
