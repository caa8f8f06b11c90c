"""Where a line break or a full stop stands amid a sentence, and so is no place to cut a text."""

import re

from coldspot.link.stamps import SLOT, STAMP, has_only_times, shape_of

EDITOR_WIDTHS = range(60, 121)
"""A line of so many characters may have been broken only because it was full."""

_FIELD = re.compile(r"[^\W\d][\w -]{0,40}(?:: |=|\uff1a)")
_ABBREVIATION = re.compile(r"(?:\b[A-Z][a-z]?|\bMrs|\.[a-z]| \d\d?)\. \Z")


def runs_on(text: str, at: int) -> bool:
    """Whether the sentence before this character goes on behind it.

    It does after "Write to Dr. ", and between the lines "Refund at most 50" and "dollars."
    It does not between "It is 10:00" and "be brief".
    """
    before, after = text[max(0, at - STAMP) : at], text[at : at + STAMP].partition("\n")[0]
    if not before.endswith("\n"):
        return bool(after.strip() and _ABBREVIATION.search(before))
    above, below = before[:-1].rpartition("\n")[2].strip(), shape_of(after.strip())
    is_prose = (below[:1].isalpha() or below.startswith(SLOT)) and not _FIELD.match(below)
    return is_prose and _leads_into(above, below[0])


def _leads_into(line: str, initial: str) -> bool:
    """Whether a line's sentence goes on in a line of prose that starts with this character."""
    shape = shape_of(line)
    words = shape[field.end() :] if (field := _FIELD.match(shape)) else shape
    if line.startswith("#") or not any(map(str.islower, words)):
        return False
    if line.endswith(","):
        return True
    if len(line) >= EDITOR_WIDTHS.stop:
        return False
    is_full = len(line) in EDITOR_WIDTHS
    if shape.endswith(SLOT):
        return initial.islower() and (is_full or not has_only_times(line))
    if line[-1].islower():
        # A full item of a list often ends with no full stop.
        return not initial.isupper() or (is_full and line[0].isalpha())
    return line[-1].isalpha() and initial.islower()
