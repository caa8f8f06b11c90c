"""Whether a file is one that these paths lead to, so that no output overwrites it."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from coldspot.logs.files import File, Paths, find_files
from coldspot.logs.formats import FORMATS
from coldspot.logs.found import Notes
from coldspot.logs.pieces import format_of, is_passed_over


def is_input(target: Path, paths: Paths) -> bool:
    """Whether reading the paths reads this file, by any name or link.

    A file that only lies in a folder and is no log, such as yesterday's report, is no input.
    """
    folders: dict[Path, list[File]] = defaultdict(list)
    for file in find_files(paths, Notes()):
        if not file.location:
            if _is_stdin(target):
                return True
        elif path := _on_this_disk(file):
            if is_same_file(path, target) and (file.named or not _is_no_log(file)):
                return True
            if file.size is not None:  # A look at a pipe would use it up.
                for folder in {path.parent, path.resolve().parent}:
                    folders[folder].append(file)
    return any(_is_companion(target, folder, logs) for folder, logs in folders.items())


def is_same_file(one: Path, other: Path) -> bool:
    """Also through a hard link, and where neither exists yet."""
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _is_stdin(target: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat())
    return False


def _on_this_disk(file: File) -> Path | None:
    location = file.location.removeprefix("file://")
    return None if "://" in location else Path(location)


def _is_no_log(file: File) -> bool:
    with suppress(OSError):
        return is_passed_over(file)
    return False


def _is_companion(target: Path, folder: Path, logs: Iterable[File]) -> bool:
    for format in FORMATS:
        beside = (path for pattern in format.companions for path in folder.glob(pattern))
        if any(is_same_file(path, target) for path in beside):
            with suppress(OSError):
                if format in map(format_of, logs):
                    return True
    return False
