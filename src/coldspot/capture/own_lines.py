"""The lines that one `run` has written, in a log that may hold those of other runs too."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from coldspot.capture.logfile import Written
from coldspot.model.calls import InputError


class OwnLines:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._places: list[tuple[int, int, int]] = []
        """Of each line: its file's inode, its start and its size."""

    def add(self, written: Written) -> None:
        size = sum(map(len, written.line))
        self._places.append((written.inode, written.end - size, size))

    @contextmanager
    def as_a_file(self) -> Iterator[Path]:
        """Gives the log if it holds nothing else, or else a copy of these lines alone.

        Nothing else of the log is read, so its size costs no time.
        """
        with self._log.open("rb") as log:
            status = os.fstat(log.fileno())
            if any(i != status.st_ino or at + n > status.st_size for i, at, n in self._places):
                raise InputError(
                    f"{self._log.name} was moved or emptied meanwhile. Run `coldspot report` on "
                    "its parts."
                )
            if sum(size for *_, size in self._places) == status.st_size:
                yield self._log
                return
            with TemporaryDirectory(prefix="coldspot-") as folder:
                with (path := Path(folder, "run.jsonl")).open("wb") as copy:
                    for _, start, size in sorted(self._places):
                        log.seek(start)
                        copy.write(log.read(size))
                yield path
