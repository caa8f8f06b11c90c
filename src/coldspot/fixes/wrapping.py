"""Where a line break or a full stop stands amid a sentence, and so is no place to cut a text."""

import re

from coldspot.link.stamps import SLOT, STAMP, shape_of

WRAPPED = 60
"""Characters. A line of this length that stops at a word was broken by the width of an editor."""

_FIELD = re.compile(r"[^\W\d][\w -]{0,40}(?:: |=|\uff1a)")
_ABBREVIATION = re.compile(r"(?:\b[A-Z][a-z]?|\bMrs|\.[a-z]| \d\d?)\. \Z")


def runs_on(text: str, at: int) -> bool:
    """Whether the sentence before this character goes on behind it.

    It does after "Write to Dr. ", and between the lines "Refund at most 50" and "dollars."
    It does not between "Time: 10:00" and "be brief".
    """
    before, after = text[max(0, at - STAMP) : at], text[at : at + STAMP].partition("\n")[0]
    if not before.endswith("\n"):
        return bool(after.strip() and _ABBREVIATION.search(before))
    above, below = shape_of(before[:-1].rpartition("\n")[2].strip()), shape_of(after.strip())
    is_prose = below[:1].isalpha() or below.startswith(SLOT)
    if not is_prose or _FIELD.match(below) or above.startswith("#"):
        return False
    words = above[field.end() :] if (field := _FIELD.match(above)) else above
    if not any(map(str.islower, words)):
        return False
    if above.endswith(","):
        return True
    if above[-1].islower():
        return not below[0].isupper() or len(above) >= WRAPPED
    return below[0].islower() and (above[-1].isalpha() or above.endswith(SLOT))
