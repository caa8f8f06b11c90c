"""A stamp is a value that a machine writes into a prompt: a time, a date, a number or an id."""

import re

from coldspot.link.calendar_names import MONTHS, SHORT_NAMES, WEEKDAYS

STAMP = 200
"""Characters. A line that only carries a stamp is no longer than this."""
SLOT = "{}"

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# It has a digit, or is longer than any word that is spelt with these letters.
_HEX = r"(?<![A-Za-z0-9])(?:0x)?(?=[a-fA-F]{0,7}\d|[a-fA-F]{8})[0-9a-fA-F]{4,128}(?![A-Za-z0-9])"
_HALF_DAY = r"\s?(?:[AaPp][Mm]\b|[ap]\.\s?m\b)"
_ZONE = r"Z\b| [A-Z]{1,4}T\b| UTC\b"
_CLOCK = rf"\d{{1,2}}[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_HALF_DAY})?(?:{_ZONE})?"
_YEAR = r"\d{4}(?:(?=-\d\d-)|[年년])"
_UNITS = "年月日时時分秒년월일시분초"
_NUMBER = rf"(?:(?<!\w)[-+])?\d+(?:(?:st|nd|rd|th|er)\b|[{_UNITS}])?"
_EASTERN_DAY = (
    r"(?:星期|[周週])[一二三四五六日天]|[月火水木金土日]曜日?|[(\uff08][月火水木金土日][)\uff09]"
    r"|[월화수목금토일]요일"
)
_EASTERN_HALF_DAY = "[上下]午|午[前後]|오[전후]"


def _any_of(*names: str) -> str:
    """A pattern for any of these words, with or without a capital."""
    by_initial: dict[str, list[str]] = {}
    for name in sorted(set(names), key=lambda name: (-len(name), name)):
        by_initial.setdefault(name[0], []).append(name[1:])
    groups = (f"[{c}{c.upper()}](?:{'|'.join(rests)})" for c, rests in by_initial.items())
    return rf"\b(?:{'|'.join(groups)})\b"


_WEEKDAY = f"{_any_of(*WEEKDAYS)}|{_EASTERN_DAY}"
_NAME = f"{_any_of(*WEEKDAYS, *MONTHS, *SHORT_NAMES)}|{_EASTERN_DAY}|{_EASTERN_HALF_DAY}"
_PART = rf"(?:{_UUID}|{_CLOCK}|{_YEAR}|{_HEX}|{_NUMBER}|{_NAME})"
_GAP = r"(?: (?:of|de) |[-:./,+T ]{0,2})"
# These are compiled only when they are first used, since that takes long.
_RUN = rf"{_PART}(?:{_GAP}{_PART})*"
_STAMP = rf"\d|[a-fA-F]{{8}}|{_WEEKDAY}"
_DATE = r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.-])|\d{8}T\d{4}"
_TIME = rf"\d[:h]\d\d|{_DATE}|{_NAME}|[{_UNITS}]"
_SECONDS = re.compile(r"\d:\d\d:\d\d")


def shape_of(text: str) -> str:
    """The text with a slot for each stamp, so that two values of one template are equal.

    "Today is Friday, 1 May 2026, ticket 7f3a91" gives "Today is {}, ticket {}". A month's name
    with no number beside it may be a person's, and stays.
    """
    return re.sub(_RUN, lambda run: SLOT if re.search(_STAMP, run[0]) else run[0], text)


def has_only_stamps(text: str) -> bool:
    """Whether the text is one or more stamps, and no words."""
    shape = shape_of(text)
    return SLOT in shape and not any(map(str.isalpha, shape))


def has_only_times(text: str) -> bool:
    """Whether each stamp in the text is a time or a date."""
    return all(re.search(_TIME, run) for run in re.findall(_RUN, text) if re.search(_STAMP, run))


def has_seconds(text: str) -> bool:
    return bool(_SECONDS.search(text))
