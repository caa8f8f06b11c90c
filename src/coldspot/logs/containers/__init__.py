"""Files that hold other files. They are unpacked into a folder, which is read like any other."""

import tarfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from typing import IO

from coldspot.logs.containers.archives import unpack_tar, unpack_zip
from coldspot.logs.containers.folder import Folder
from coldspot.logs.containers.tables import is_workbook, unpack_parquet, unpack_workbook
from coldspot.logs.files import HEAD

Unpacker = Callable[[IO[bytes], Folder], None]

_TAR_MARKS, _TAR_MARK_AT = (b"ustar\0", b"ustar  \0"), 257


def unpacker_for(head: bytes) -> Unpacker | None:
    """What unpacks a file that starts with these bytes, if it is a container."""
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return partial(_with_seeking, _unpack_zip_or_workbook)
    if head.startswith(b"PAR1"):
        return partial(_with_seeking, unpack_parquet)
    if head.startswith(_TAR_MARKS, _TAR_MARK_AT):  # Even if its first header is damaged.
        return unpack_tar
    with suppress(tarfile.HeaderError):
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
        return unpack_tar
    return None


def _with_seeking(unpack: Unpacker, stream: IO[bytes], folder: Folder) -> None:
    """These keep their index at the end, which a pipe or a decompressor cannot jump to."""
    if stream.seekable():
        unpack(stream, folder)
        return
    with TemporaryFile() as copy:
        for chunk in iter(partial(stream.read, HEAD), b""):
            folder.room.take(len(chunk))
            copy.write(chunk)
        copy.seek(0)
        unpack(copy, folder)


def _unpack_zip_or_workbook(stream: IO[bytes], folder: Folder) -> None:
    with zipfile.ZipFile(stream) as archive:
        if is_workbook(archive):
            folder.room.take(sum(member.file_size for member in archive.infolist()))
            unpack_workbook(stream, folder)
        else:
            unpack_zip(archive, folder)
