"""What stands between a fixer and live traffic, so that no fix can cost a program its call."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Protocol

from coldspot.capture.tap.flight import SERVER_ERROR, Rewritten

# The names of headers that come with a signature or a checksum of the body.
_SEALED = re.compile("x-amz-date|signature|digest|sha256|md5")
_SIGNED_THINKING = re.compile(rb'"signature": ?"[^"]')

turns = RLock()
"""Held while any fixer works. A fork waits for it, so that no child has a fixer stopped halfway."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=turns.acquire, after_in_parent=turns.release, after_in_child=turns.release
    )


class StaleFix(str):
    """The warning that a fix has stopped working. It must not wait for a service to end."""


class Fixer(Protocol):
    """Applies fixes to live requests. Its methods are called one at a time, from any thread."""

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        """What to send in place of this body, or None to leave it alone."""

    def refused(
        self, ids: Sequence[str], url: str, headers: Mapping[str, str], original_body: bytes
    ) -> None:
        """The provider has refused this request with these fixes, and has taken it without."""

    def news(self) -> Sequence[str]:
        """The warnings that have come up since it was last asked."""


class SafeFixer:
    """A fixer that any thread can call, that never raises, and that spares a sealed request."""

    def __init__(self, fixer: Fixer, warn: Callable[[str], None]) -> None:
        self._fixer, self._warn = fixer, warn
        self._suspects: set[str] = set()
        """The fixes whose last request met a server error, which its original did not."""

    def rewrite(
        self, url: str, headers: Mapping[str, str], body: bytes, labels: Mapping[str, str]
    ) -> Rewritten | None:
        """What to send in place of this body. On any doubt it is None."""
        headers = _in_lower_case(headers)
        new = None
        if "content-encoding" in headers:
            self._warn("Compressed requests were sent without fixes.")
        elif any(map(_SEALED.search, headers)):
            self._warn("Signed requests were sent without fixes, which would break the signature.")
        else:
            with self._turn():
                new = self._fixer.rewrite(url, headers, body, labels)
        if not new or new.body == body:
            return None
        if _SIGNED_THINKING.search(body):
            # The thinking may be bound to the rewritten prefix. Then the original would turn an
            # error that the client retries into one that it does not.
            return new._replace(refusals=[each for each in new.refusals if each != SERVER_ERROR])
        return new

    def accepted(self, ids: Sequence[str]) -> None:
        """The provider has taken a request with these fixes."""
        self._suspects.difference_update(ids)

    def refused(
        self, ids: Sequence[str], status: int, url: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        """The provider has answered the rewritten request with this status, and taken `body`.

        A server error can be chance, so it counts only the second time in a row.
        """
        if status == SERVER_ERROR and not self._suspects.issuperset(ids):
            self._suspects.update(ids)
            return
        self._warn(
            f"The provider refused a request with {', '.join(ids)} (status {status}), "
            "and took the original."
        )
        with self._turn():
            self._fixer.refused(ids, url, _in_lower_case(headers), body)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with turns:
                yield
                news = self._fixer.news()
            for message in news:
                self._warn(message)
        except Exception as error:  # Its text could quote the prompt.
            self._warn(f"Requests were sent without fixes, after a {type(error).__name__}.")


def _in_lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
