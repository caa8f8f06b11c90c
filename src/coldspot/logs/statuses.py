"""Whether a call failed, however a log spells its status."""

import re
from functools import lru_cache

_CODE = re.compile(r"\b([1-5]\d\d|0)\b")
_SUCCESS = re.compile(r"|none|true|ok|succe\w+|completed?|done|finished")
_FAILURE = re.compile(r"fail|err|exception|timed?.?out|overload|limit|unavailable|denied|reject")


@lru_cache(maxsize=256)
def has_failed(status: str) -> bool | None:
    """None for a status that does not tell, such as "cancelled": then the usage does."""
    status = status.strip().lower()
    if code := _CODE.search(status):
        return not 200 <= int(code[0]) < 400
    if _SUCCESS.fullmatch(status):
        return False
    return True if _FAILURE.search(status) else None
