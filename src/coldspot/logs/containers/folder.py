"""Where a container is unpacked, and how far it may expand."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from coldspot.logs.files import NO_LOGS, File, inside
from coldspot.logs.found import Notes
from coldspot.model.calls import InputError

MAX_BYTES = 2 * 2**30
"""What a temporary folder can be expected to have room for."""
MAX_FILES = 100_000
MAX_DEPTH = 3
"""Enough for a workbook in a tar in a zip. An archive can be made to hold itself."""

_SEPARATORS = re.compile(r"[/\\]")
_NOT_IN_A_NAME = re.compile(r'[\0-\x1f<>:"|?*]')


class TooLarge(InputError):
    def __init__(self, limit: str) -> None:
        super().__init__(
            f"it expands past the limit of {limit}; unpack or split it, and give the folder"
        )


class Room:
    """What one container may still expand to, with the containers and compressed files in it."""

    def __init__(self) -> None:
        self._bytes, self._files = MAX_BYTES, MAX_FILES

    def take(self, size: int) -> None:
        self.require(size)
        self._bytes -= size

    def require(self, size: int) -> None:
        if size > self._bytes:
            raise TooLarge(f"{MAX_BYTES // 2**30} GB")

    def take_file(self) -> None:
        if not self._files:
            raise TooLarge(f"{MAX_FILES:,} files")
        self._files -= 1


class Folder:
    """A container's files on disk. Whatever a member is called, it stays under `root`."""

    def __init__(self, container: File, root: Path, room: Room, notes: Notes) -> None:
        self.room = room
        self._container, self._root, self._notes = container.name, root, notes
        self._names: dict[Path, str] = {}
        self._namesakes = 0
        """Members that would have overwritten another. Each gets a folder of its own."""

    def add(self, member: str, chunks: Iterable[bytes], saved: float | None = None) -> None:
        """A member with no name is the container's whole content.

        It keeps the time when it was `saved`, which is all that dates some captures.
        """
        parts = [part for part in _SEPARATORS.split(member) if part.strip(". ")]
        if not NO_LOGS.isdisjoint(parts) or any(part.startswith("._") for part in parts):
            return
        name = inside(self._container, *parts)
        relative = Path(*(_NOT_IN_A_NAME.sub("_", part) for part in parts or ["all"]))
        try:
            path = _created(self._root / "0" / relative)
        except (FileExistsError, NotADirectoryError):
            self._namesakes += 1
            path = _created(self._root / str(self._namesakes) / relative)
            self._notes.warn(name, "its name collides with another member's; both are read")
            name = inside(f"{self._container} ({self._namesakes + 1})", *parts)
        with path.open("wb") as file:
            for chunk in chunks:
                self.room.take(len(chunk))
                file.write(chunk)
        if saved:
            os.utime(path, (saved, saved))
        self._names[path] = name

    def warn(self, member: str, message: str) -> None:
        self._notes.warn(inside(self._container, member.lstrip("/")), message)

    def files(self) -> list[File]:
        """In the order of a folder's files."""
        return [
            File(name, str(path), path.stat().st_size, named=False)
            for path, name in sorted(self._names.items())
        ]


def _created(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)
    return path
