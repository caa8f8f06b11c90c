"""zip and tar. A member that cannot be unpacked costs no other."""

import tarfile
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import IO, Any, Self

from coldspot.logs.containers.folder import Folder, TooLarge
from coldspot.logs.files import CUT_MARK, HEAD, reason_of
from coldspot.logs.records import MAX_GAP
from coldspot.model.calls import InputError

MAX_HEADER = 2**20
"""Far more than a name and its attributes take in a tar."""
_AFTER_A_LONG_NAME = "SubsequentHeaderError"
"""A bad header behind the one that holds its member's long name or attributes."""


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


class _Tar(tarfile.TarFile):
    """With what tarfile passes over in silence: it takes any bad header for the end."""

    is_ended = False
    """The last block read was one of the empty ones that close a tar."""
    damaged_at: int | None = None
    passed_over = 0
    """Bytes since the last good header."""


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        start = archive.fileobj.tell()
        try:
            member = super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            kind = type(error).__name__
            _note_bad_header(archive, start, kind)
            if kind == _AFTER_A_LONG_NAME:  # tarfile would give up.
                raise tarfile.InvalidHeaderError(error) from None  # type: ignore[attr-defined]
            raise
        archive.is_ended, archive.passed_over = False, 0
        return member

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read a long name whole, whatever its size."""
        if not self.isfile() and self.size > MAX_HEADER:
            raise tarfile.ReadError("a header is impossibly large")
        return super()._proc_member(archive)  # type: ignore[misc]


def _note_bad_header(archive: _Tar, start: int, error: str) -> None:
    if error == "EmptyHeaderError":  # Nothing is left.
        return
    archive.is_ended = error == "EOFHeaderError"
    if error in ("InvalidHeaderError", _AFTER_A_LONG_NAME) and archive.damaged_at is None:
        archive.damaged_at = start
    archive.passed_over += tarfile.BLOCKSIZE
    if archive.passed_over > MAX_GAP:
        raise tarfile.ReadError(f"no member in {MAX_GAP // 2**20} MB")


def unpack_tar(stream: IO[bytes], folder: Folder) -> None:
    """It goes on past a damaged header, and past the end of the first of several joined tars."""
    with _Tar.open(
        fileobj=stream, mode="r|", errors="replace", tarinfo=_Member, ignore_zeros=True
    ) as archive:
        last = ""
        for member in archive:
            folder.room.take_file()
            folder.room.require(member.size)
            if member.isfile() and not member.issparse():
                _add(folder, member.name, _up_to_a_cut(archive, member.size), member.mtime)
            elif not member.isdir():
                folder.warn(member.name, "not read: not a regular file")
            last = member.name
    if archive.damaged_at is not None:
        raise InputError(f"it is cut off or damaged at byte {archive.damaged_at:,}")
    if not archive.is_ended:
        raise InputError(f"it is cut off after {last}")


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
