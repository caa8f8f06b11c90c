"""A stamp is a value that a machine writes into a prompt: a time, a date, a number or an id."""

import calendar
import re

STAMP = 200
"""Characters. A line that only carries a stamp is no longer than this."""
SLOT = "{}"

_NAMES = "|".join(
    filter(
        None, (*calendar.day_name, *calendar.month_name, *calendar.day_abbr, *calendar.month_abbr)
    )
)
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = r"(?<![A-Za-z0-9])(?:0x)?(?=[a-fA-F]{0,64}\d)[0-9a-fA-F]{4,128}(?![A-Za-z0-9])"
_CLOCK = r"\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z\b| [A-Z]{1,4}T\b| UTC\b)?"
_NUMBER = r"(?:(?<!\w)[-+])?\d+(?:(?:st|nd|rd|th)\b|[年月日时時分秒])?"
_PART = rf"(?:{_UUID}|{_CLOCK}|\d{{4}}(?=-\d\d-)|{_HEX}|{_NUMBER}|\b(?:{_NAMES})\b)"
_RUN = re.compile(rf"{_PART}(?:[-:./,+T ]{{0,2}}{_PART})*")
_DIGIT = re.compile(r"\d")
_TIME = re.compile(rf"\d:\d\d|\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d.-])|{_NAMES}|[月日时時分]")
_SECONDS = re.compile(r"\d:\d\d:\d\d")


def shape_of(text: str) -> str:
    """The text with a slot for each stamp, so that two values of one template are equal.

    "Today is Friday, 1 May 2026, ticket 7f3a91" gives "Today is {}, ticket {}". A month's name
    with no number beside it may be a person's, and stays.
    """
    return _RUN.sub(lambda run: SLOT if _DIGIT.search(run[0]) else run[0], text)


def has_only_stamps(text: str) -> bool:
    """Whether the text is one or more stamps, and no words."""
    shape = shape_of(text)
    return SLOT in shape and not any(map(str.isalpha, shape))


def has_only_times(text: str) -> bool:
    """Whether each stamp in the text is a time or a date."""
    return all(_TIME.search(run) for run in _RUN.findall(text) if _DIGIT.search(run))


def has_seconds(text: str) -> bool:
    return bool(_SECONDS.search(text))
