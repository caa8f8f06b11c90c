"""A private folder for what does not fit in memory. It is removed however the process ends."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from errno import EDQUOT, EFBIG, ENOSPC
from pathlib import Path
from tempfile import gettempdir, mkstemp

from coldspot.logs.scratch import scratch_folder
from coldspot.model.calls import InputError

_NOWHERE = Path(os.devnull, "coldspot")
"""Stands in for a folder that cannot be made. A small log never finds out."""
_NO_ROOM = (ENOSPC, EDQUOT, EFBIG)


@contextmanager
def spill_folder() -> Iterator[Path]:
    """Only this user can enter it. Inside, a failure to use it is an InputError."""
    with ExitStack() as stack:
        try:
            folder, refusal = stack.enter_context(scratch_folder()), None
        except OSError as error:
            folder, refusal = _NOWHERE, error.strerror
        try:
            yield folder
        except OSError as error:
            if error.errno in _NO_ROOM or str(error.filename).startswith(str(folder)):
                raise no_room(refusal or f"{error.strerror} in {gettempdir()}") from None
            raise


def no_room(reason: str) -> InputError:
    return InputError(
        f"A log this large is sorted on disk, and that failed: {reason}. "
        "Free some space, or set TMPDIR to a folder that has more."
    )


def save(folder: Path, name: str, *data: bytes) -> None:
    """The file appears whole or not at all, so a task may die, or run twice."""
    descriptor, draft = mkstemp(dir=folder, prefix=".")
    with os.fdopen(descriptor, "wb") as file:
        file.writelines(data)
    Path(draft).replace(folder / name)
