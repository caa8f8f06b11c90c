"""Whether a call failed, however a log spells its status."""

import re
from functools import lru_cache
from http import HTTPStatus

_CODE = re.compile(r"(?<!\d)[1-5](?:\d\d|xx)(?!\d)|^0$")
_SUCCESS = re.compile(r"|none|true|succe\w+|completed?|done|finished|ok\b.*|no errors?")
_FAILURE = re.compile(
    "|".join(
        [
            r"fail|error|\berr\b|exception|timed? ?out|overload|(rate|usage) ?limit|throttl|quota",
            r"unavailable|denied|reject|invalid|exhausted|deadline|internal|unauth|unsuccess",
            r"^(false|not ok|limited|limit exceeded)$",
            *(
                rf"\b{status.phrase.lower()}\b"
                for status in HTTPStatus
                if status >= HTTPStatus.BAD_REQUEST
            ),
        ]
    )
)


@lru_cache(maxsize=256)
def has_failed(status: str) -> bool | None:
    """None for a status that does not tell, such as "cancelled": then the usage does."""
    status = status.strip().lower().replace("_", " ").replace("-", " ")
    if _SUCCESS.fullmatch(status):
        return False
    if code := _CODE.search(status):
        return code[0][0] not in "23"
    return True if _FAILURE.search(status) else None
