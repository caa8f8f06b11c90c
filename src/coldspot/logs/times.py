"""Timestamps, however a log spells them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from coldspot.model.calls import Call, InputError

DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b,?(.*)")

_DIGITS_ONLY = re.compile(r"20\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
"""A date with no separators. As a count of any unit it would lie in the 1970s."""
_YEAR_2200 = 7_258_118_400
_ZONES = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4}
_ZONES |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_UNREADABLE = "the time is not readable; write it as ISO 8601 or epoch seconds"


def epoch(value: object) -> float | None:
    """Epoch seconds from a date, or from seconds, ms, µs or ns. None if there is no value.

    A date with no zone is in UTC.
    """
    if isinstance(value, str):
        try:
            is_iso = value[4:5] == "-" or value[-1:] == "Z"
            value = datetime.fromisoformat(value) if is_iso else _number(value)
        except ValueError:
            value = _spelled(str(value))
    if isinstance(value, datetime):
        seconds = (value - (_EPOCH_UTC if value.tzinfo else _EPOCH)).total_seconds()
        if 0 <= seconds < _YEAR_2200:
            return seconds
    elif value is None:
        return None
    elif isinstance(value, int | float) and not isinstance(value, bool):
        for per_second in (1, 10**3, 10**6, 10**9):
            if 0 <= value < _YEAR_2200 * per_second:
                return value / per_second
    raise InputError(_UNREADABLE)


def set_times(call: Call, started: object, answered: object) -> None:
    """From when the request started, and when the response's first byte came."""
    call.time = epoch(started)
    if call.time and (first_byte := epoch(answered)):
        call.first_byte = max(first_byte - call.time, 0)


def _number(text: str) -> float:
    if _DIGITS_ONLY.fullmatch(text):
        raise ValueError(text)
    return float(text)


def _spelled(text: str) -> datetime | None:
    from dateutil.parser import parse

    if not (text := text.strip()):
        return None
    date = DAY_AND_MONTH.match(text)
    if date and date[2] != "." and len({int(date[1]), int(date[3])} & set(range(1, 13))) == 2:
        raise InputError("either number in the date could be the month; write it as YYYY-MM-DD")
    with suppress(ValueError, OverflowError):
        is_day_first = bool(date and date[2] == ".")
        moment = parse(text[:100], default=_EPOCH, tzinfos=_zone, dayfirst=is_day_first)
        if moment.year > _EPOCH.year:
            return moment
    raise InputError(_UNREADABLE)


def _zone(name: str | None, offset: int | None) -> int:
    """Left alone, dateutil reads a zone's name by this machine's own zone, or ignores it."""
    if offset is None and name and name not in _ZONES:
        raise ValueError(name)
    return _ZONES.get(name or "", 0) * 3600 if offset is None else offset
