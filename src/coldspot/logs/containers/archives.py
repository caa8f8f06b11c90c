"""zip and tar. A member that cannot be unpacked costs no other."""

import tarfile
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import IO, Any

from coldspot.logs.containers.folder import Folder, TooLarge
from coldspot.logs.files import CUT_MARK, HEAD, reason_of

MAX_HEADER = 2**20
"""Far more than a name and its attributes take in a tar."""


def unpack_zip(archive: zipfile.ZipFile, folder: Folder) -> None:
    # The small ones first, so that they are not lost to one that is past the limit.
    for member in sorted(archive.infolist(), key=attrgetter("file_size")):
        folder.room.take_file()
        folder.room.require(member.file_size)
        if member.flag_bits & 1:
            folder.warn(member.filename, "not read: it has a password; unpack it first")
        elif not member.is_dir():
            saved = time.mktime((*member.date_time, 0, 0, -1))
            _add(folder, member.filename, _zipped(archive, member), saved)


def _zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(member) as stream:
        yield from iter(partial(stream.read, HEAD), b"")


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read a long name whole, whatever its size."""
        if not self.isfile() and self.size > MAX_HEADER:
            raise tarfile.ReadError("a header is impossibly large")
        return super()._proc_member(archive)  # type: ignore[misc]


def unpack_tar(stream: IO[bytes], folder: Folder) -> None:
    with tarfile.open(fileobj=stream, mode="r|", errors="replace", tarinfo=_Member) as archive:
        for member in archive:
            folder.room.take_file()
            folder.room.require(member.size)
            if member.isfile() and not member.issparse():
                _add(folder, member.name, _up_to_a_cut(archive, member.size), member.mtime)
            elif not member.isdir():
                folder.warn(member.name, "not read: not a regular file")


def _up_to_a_cut(archive: tarfile.TarFile, size: int) -> Iterator[bytes]:
    """`extractfile` would throw away the last records before a cut."""
    assert archive.fileobj
    while size and (chunk := archive.fileobj.read(min(size, HEAD))):
        size -= len(chunk)
        yield chunk
    if size:
        yield CUT_MARK


def _add(folder: Folder, member: str, chunks: Iterator[bytes], saved: float) -> None:
    try:
        folder.add(member, chunks, saved)
    except TooLarge:
        raise
    except Exception as error:  # Each codec has errors of its own.
        folder.warn(member, f"not read: {reason_of(error)}")
