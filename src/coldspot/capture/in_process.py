"""`use_fixes`: a fixes file, applied inside the process that makes the calls."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, get_args

from coldspot.capture.exchange import asks_a_model
from coldspot.capture.fixing import FileFixer, FixCount
from coldspot.capture.safeguards import SafeFixer, turns
from coldspot.capture.tap.attempts import process_rewriters
from coldspot.capture.tap.flight import Listener, Rewritten
from coldspot.capture.tap.hooks import Tap
from coldspot.capture.tap.labels import current_labels
from coldspot.fixes.file import read_fixes
from coldspot.model.report import Risk
from coldspot.providers import Catalog, load_config

MOST_WARNINGS = 10_000
"""So many are remembered, so that none is given twice."""

_logger = logging.getLogger("coldspot")


def use_fixes(path: str | os.PathLike[str], *, risk: Risk = "low") -> "LiveFixes":
    """The fixes of this file, which from now on apply to every client in the process.

    As a context manager, they apply until the block ends. A bad file raises InputError here.
    After that nothing raises: a request that cannot be fixed is sent as it is, and the logger
    `coldspot` gets a warning. A later call with the same file takes this one's place.
    """
    if risk not in get_args(Risk):
        raise ValueError(f"risk must be 'none', 'low' or 'review', not {risk!r}.")
    file = Path(path).expanduser()
    fixer = FileFixer(read_fixes(file), Catalog(load_config()), risk, spelling='risk="{}"')
    return LiveFixes(file.absolute(), fixer)


class LiveFixes:
    """One file's fixes, in use."""

    def __init__(self, file: Path, fixer: FileFixer) -> None:
        self._file, self._fixer = file, fixer
        self._listener = _FixListener(fixer)
        _switch(file, self._listener)

    @property
    def counts(self) -> dict[str, FixCount]:
        """For each fix's id: how many of its app's requests it has changed, and how many not."""
        return self._fixer.counts()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with turns:
            if _in_use.get(self._file) is self._listener:
                _switch(self._file, None)


class _FixListener(Listener):
    def __init__(self, fixer: FileFixer) -> None:
        self._warned: dict[str, object] = {}
        self._fixer = SafeFixer(fixer, self._warn)
        for message in fixer.news():
            self._warn(message)

    def rewrite(self, url: str, headers: Mapping[str, str], body: bytes) -> Rewritten | None:
        if not asks_a_model(url, body):
            return None
        return self._fixer.rewrite(url, headers, body, current_labels())

    def accepted(self, ids: Sequence[str]) -> None:
        self._fixer.accepted(ids)

    def refused(
        self, ids: Sequence[str], status: int, url: str, headers: Mapping[str, str], body: bytes
    ) -> None:
        self._fixer.refused(ids, status, url, headers, body)

    def _warn(self, message: str) -> None:
        if len(self._warned) >= MOST_WARNINGS:
            self._warned.clear()
        mine = object()
        if self._warned.setdefault(message, mine) is mine:  # Of several threads, only one.
            _logger.warning(message)


class _Deaf(Listener):
    """The tap is there only so that `process_rewriters` are asked."""

    wants_origins = False


_tap = Tap(_Deaf())
_in_use: dict[Path, Listener] = {}


def _switch(file: Path, listener: Listener | None) -> None:
    """Put a listener in use for this file, or none. The tap is in place while any is."""
    with turns:
        if listener is None:
            del _in_use[file]
        else:
            if not _in_use:
                _tap.install()
            _in_use[file] = listener
        process_rewriters[:] = _in_use.values()
        if not _in_use:
            _tap.remove()
