"""A private temporary folder. Prompts lie in it, so it is removed however the process ends."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

_JANITOR = 'read _; mv "$0" "$0.old" && rm -rf "$0.old"'
"""Waits for its input to close. The move keeps a worker from adding a file in the meantime."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="coldspot-", ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        with _janitor(folder) if Path("/bin/sh").exists() else nullcontext():
            yield folder


def _janitor(folder: Path) -> "subprocess.Popen[bytes]":
    """Another process, since this one may be killed, or run out of memory."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": f"{os.environ.get('PATH', os.defpath)}:{os.defpath}"},
        start_new_session=True,
    )
