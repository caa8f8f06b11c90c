"""Labels for the calls that a piece of code makes."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

# Under `coldspot run` this file is loaded twice: by the tap, and with the program's own coldspot.
_labels: ContextVar[Mapping[str, str]] = vars(sys).setdefault(
    "_coldspot_labels", ContextVar("coldspot.labels")
)


@contextmanager
def labels(**names: object) -> Iterator[None]:
    """Put these labels on every call that is recorded inside, also across awaits and in new tasks.

    Blocks nest, and the inner value wins. A value becomes text; None leaves the label as it was.
    """
    given = {name: str(value) for name, value in names.items() if value is not None}
    token = _labels.set({**current_labels(), **given})
    try:
        yield
    finally:
        _labels.reset(token)


def current_labels() -> Mapping[str, str]:
    return _labels.get({})
