"""Tell at once that a request holds no credential, where it starts like one that held none.

An agent sends its whole history each time. Even passing over that JSON would take longer than
all else that the recorder does: a twentieth of a loopback call, in the benchmark.
"""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw

from coldspot.apis.credentials import safe_fields

MOST_CONVERSATIONS = 8
UNSETTLED_MESSAGES = 4
"""The last messages change as a marker moves on, so a start ends before them."""

_HISTORIES = ("messages", "input", "contents")
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_messages = msgspec.json.Decoder(list[Raw]).decode


class _CleanStart(NamedTuple):
    text: memoryview
    """A clean request, up to where one of its messages begins."""
    opening: bytes
    """What makes a request of the rest, such as `{"messages":[`."""


_NONE = _CleanStart(memoryview(b""), b"")


class CleanRequests:
    """Those that one log has taken of late. Any thread can use it."""

    def __init__(self) -> None:
        self._starts: deque[_CleanStart] = deque(maxlen=MOST_CONVERSATIONS)

    def is_clean(self, body: bytes) -> bool:
        """Whether it is a JSON object that can be logged as it is."""
        start = next((each for each in self._starts.copy() if body.startswith(each.text)), _NONE)
        unknown = start.opening + body[len(start.text) :]
        try:
            fields = _fields(unknown)
        except (msgspec.DecodeError, RecursionError):
            return False
        if safe_fields(fields) != fields:
            return False
        if longer := _start_of(body, unknown, fields):
            with suppress(ValueError, IndexError):  # It is not there, or another thread was first.
                self._starts.remove(start)
            self._starts.appendleft(longer)
        return True


def _start_of(body: bytes, unknown: bytes, fields: dict[str, Raw]) -> _CleanStart | None:
    """`unknown` is the part of the body that has been decoded into these fields."""
    for name in _HISTORIES:
        with suppress(LookupError, msgspec.ValidationError):
            message = bytes(_messages(fields[name])[-UNSETTLED_MESSAGES])
            if unknown.count(message) == 1 and message.startswith(b'{"'):  # Its place is sure.
                end = len(body) - len(unknown) + unknown.index(message)
                return _CleanStart(memoryview(body)[:end], b'{"%b":[' % name.encode())
    return None
