"""How every format spells money, shares, counts and dates."""

from datetime import datetime
from math import floor, log10

from coldspot.model.charts import Amount
from coldspot.model.report import Window

UNKNOWN = "n/a"


def usd(amount: float | None) -> str:
    """Cents, or two significant digits where cents would hide the amount."""
    if amount is None:
        return "unpriced"
    size = abs(amount)
    if size < 1e-9:
        return "$0"
    digits = max(2, 1 - floor(log10(float(f"{size:.2g}"))))
    return f"{'-' if amount < 0 else ''}${size:,.{digits}f}"


def rough_usd(amount: float) -> str:
    """For a projection, which cents would make look exact."""
    return f"${amount:,.0f}" if amount >= 10 else usd(amount)


def percent(share: float | None) -> str:
    """Never rounded to all or nothing."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def rough_number(value: float) -> str:
    """Three digits at most, for a column or a heading: 950, 16K, 1.25M."""
    rounded = float(f"{value:.3g}")
    for unit, size in ("B", 1e9), ("M", 1e6), ("K", 1e3):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{unit}"
    return f"{rounded:.0f}"


def tokens(value: float) -> str:
    return count(round(value), "token")


def saved(dollars: float, in_tokens: int) -> str:
    """A saving in dollars or, where it has none, in tokens."""
    return tokens(in_tokens) if in_tokens > 0 and not dollars else usd(dollars)


def priced(amount: Amount) -> str:
    """In dollars or, with no price, in tokens: "$1.20", "over $1.20", "16K tokens"."""
    if amount.usd is None:
        return f"{rough_number(amount.tokens)} tokens"
    return ("over " if amount.is_partial else "") + usd(amount.usd)


def spent_and_lost(cost: Amount, lost: Amount) -> str:
    said = f"{'computed' if cost.usd is None else 'spent'} {priced(cost)}"
    return (
        f"{said} · lost {priced(lost)}" if lost.usd or (lost.usd is None and lost.tokens) else said
    )


def count(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in ("d", 86_400), ("h", 3_600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def wait(seconds: float | None) -> str:
    """A duration that can be short: 85 ms, 1.4 s, 3 min."""
    if seconds is None:
        return UNKNOWN
    if seconds >= 10:
        return duration(seconds)
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def day(time: datetime, window: Window) -> str:
    """With its year only where the window has several."""
    is_one_year = window.start and window.end and window.start.year == window.end.year
    return f"{time.day} {time:%b}" if is_one_year else f"{time.day} {time:%b %Y}"


def minute(time: datetime, window: Window) -> str:
    return f"{day(time, window)} {time:%H:%M}"


def instant(time: datetime) -> str:
    """In full, but midnight is only its date."""
    date = f"{time.day} {time:%b %Y}"
    return f"{date} {time:%H:%M} UTC" if time.hour or time.minute else date


def dates(window: Window) -> str:
    """Such as "3–5 Nov 2026": the start leaves out what the end repeats."""
    start, end = window.start, window.end
    if start is None or end is None:
        return ""
    last = f"{end.day} {end:%b %Y}"
    if start.year != end.year:
        return f"{start.day} {start:%b %Y} – {last}"
    if start.month != end.month:
        return f"{start.day} {start:%b} – {last}"
    return last if start.day == end.day else f"{start.day}–{last}"
