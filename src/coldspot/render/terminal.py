"""Layout for 80 columns. Colour is always written; the command line drops it where unwanted."""

import textwrap
from collections.abc import Sequence

from coldspot.model.report import DiffLine
from coldspot.render.escape import plain, plain_lines
from coldspot.render.wording import marked, recipe_parts

WIDTH = 80
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34}


def paint(text: str, style: str) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if text and style else text


def clip(text: str, width: int) -> str:
    text = plain(text)
    return text if len(text) <= width else text[: width - 1] + "…"


def wrap(text: str, indent: int = 0, width: int = WIDTH) -> list[str]:
    """Long words stay whole, so that a path or a field can be copied."""
    margin = " " * indent
    wrapper = textwrap.TextWrapper(
        width, margin, margin, break_long_words=False, break_on_hyphens=False
    )
    return [line for part in plain_lines(text).split("\n") for line in wrapper.wrap(part)]


def pack(phrases: Sequence[str], indent: int = 0, between: str = " ") -> list[str]:
    """As `wrap`, but a line ends between two phrases, not within one that could stay whole."""
    lines: list[str] = []
    for phrase in map(plain, phrases):
        if lines and indent + len(lines[-1] + between + phrase) <= WIDTH:
            lines[-1] += between + phrase
        else:
            lines.append(phrase)
    return [part for line in lines for part in wrap(line, indent)]


def bar(value: float | None, largest: float, width: int) -> str:
    return "█" * max(1, round(width * value / largest)) if value and value > 0 else ""


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """The first row is the header. The first column gives way where the rows are too wide."""
    widths = [max(len(plain(field)) for field in column) for column in zip(*rows, strict=True)]
    widths[0] = min(widths[0], max(12, WIDTH - sum(width + 2 for width in widths[1:])))
    header, *body = (
        "  ".join(
            f"{clip(field, width):{side}{width}}"
            for field, side, width in zip(row, align, widths, strict=True)
        ).rstrip()
        for row in rows
    )
    return [paint(header, "dim"), *body]


def was_now(was: str | None, now: str | None, indent: int) -> list[str]:
    """Two lines, cut so that the first difference is in view."""
    if not was and not now:
        return []
    room = WIDTH - indent - len("was  ")
    old, new = plain(was or ""), plain(now or "")
    same = next((i for i, char in enumerate(old) if char != new[i : i + 1]), len(old))
    skip = min(same - room // 3, max(len(old), len(new)) - room + 1)
    if skip > 1:
        old, new = "…" + old[skip:], "…" + new[skip:]
    sides = marked(clip(old, room), clip(new, room))
    return [
        f"{' ' * indent}{paint(label, 'dim')}  "
        + "".join(paint(text, colour if changed else "") for text, changed in side)
        + paint("" if side else "(nothing)", "dim")
        for label, colour, side in zip(("was", "now"), ("red", "green"), sides, strict=True)
    ]


def coloured(diff: Sequence[DiffLine], indent: int = 0) -> list[str]:
    styles = {"path": "bold", "removed": "red", "added": "green", "note": "dim"}
    return [" " * indent + paint(str(line), styles[line.kind]) for line in diff]


def recipe_lines(recipe: str | None, indent: int) -> list[str]:
    """Code is never wrapped, so that it can be copied."""
    lines: list[str] = []
    for text, is_code in recipe_parts(recipe):
        code = (" " * (indent + 2) + paint(plain(line), "blue") for line in text.split("\n"))
        lines += code if is_code else wrap(text, indent)
    return lines


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
