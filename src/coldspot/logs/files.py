"""Finds the files that paths name, and opens them as plain bytes."""

import codecs
import glob
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from xopen import xopen

from coldspot.calls import InputError
from coldspot.logs.found import Notes

HEAD = 2**18
STDIN = "<stdin>"

_NO_LOGS = {".git", ".DS_Store", ".coldspot-key"}

Paths = Iterable[str | os.PathLike[str]]


class File(NamedTuple):
    name: str
    location: str
    """Where any worker finds it: an absolute path or a URL. Empty for standard input."""
    size: int | None
    """None for a pipe, which only this process can read, and only once."""
    named: bool
    """Asked for by name, not met in a folder."""


def find_files(paths: Paths, notes: Notes) -> list[File]:
    """Each file once, in the order given, and by name within a folder."""
    files: dict[object, File] = {}
    for path in map(os.fspath, paths):
        for identity, file in _remote(path) if "://" in path else _local(path, notes):
            first = files.setdefault(identity, file)
            if file.named:
                files[identity] = first._replace(named=True)
    return list(files.values())


def _local(path: str, notes: Notes) -> Iterator[tuple[object, File]]:
    if path == "-":
        yield path, File(STDIN, "", None, named=True)
        return
    path = os.path.expanduser(path)  # noqa: PTH111
    if os.path.lexists(path):
        yield from _walk(Path(path), notes, set(), named=True)
        return
    matches = sorted(glob.glob(path, recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"{path}: no such file or folder. Check the path.")
    for match in matches:
        yield from _walk(Path(match), notes, set(), named=False)


def _walk(
    path: Path, notes: Notes, folders: set[object], *, named: bool
) -> Iterator[tuple[object, File]]:
    try:
        status = path.stat()
        identity = (status.st_dev, status.st_ino or path.resolve())
        children = sorted(path.iterdir()) if path.is_dir() else None
    except OSError as error:
        if named:
            raise unreadable(str(path), error) from None
        notes.warn(str(path), f"not read: {error.strerror}")
        return
    if children is None:
        size = status.st_size if path.is_file() else None
        if named or size is not None:
            yield identity, File(str(path), str(path.absolute()), size, named)
        else:
            notes.warn(str(path), "not read: not a regular file")
    elif identity in folders:
        notes.warn(str(path), "not followed: it links to a folder that is read already")
    else:
        folders.add(identity)
        for child in children:
            if child.name not in _NO_LOGS:
                yield from _walk(child, notes, folders, named=False)


def _remote(url: str) -> Iterator[tuple[object, File]]:
    try:
        system, path = _fsspec().core.url_to_fs(url)
        if glob.has_magic(path):
            entries = system.glob(path, detail=True)
        else:
            entries = {path: system.info(path)}
        for folder in [name for name, entry in entries.items() if entry["type"] == "directory"]:
            entries |= system.find(folder, detail=True, on_error="raise")
    except InputError:
        raise
    except Exception as error:  # Each store has errors of its own.
        raise unreadable(url, error) from None
    if not entries:
        raise InputError(f"{url}: nothing matches. Check the path.")
    for name, entry in sorted(entries.items()):
        if entry["type"] != "directory":
            location = system.unstrip_protocol(name)
            yield location, File(location, location, entry["size"], named=name == path)


def _fsspec() -> Any:
    try:
        import fsspec  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("To read a URL, run: pip install 'coldspot[cluster]'") from None
    return fsspec


def unreadable(name: str, error: Exception) -> InputError:
    reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
    return InputError(f"{name}: cannot be read ({reason}). Check the path and your access to it.")


class Content(io.RawIOBase):
    """A file's decompressed bytes. Where compressed data is damaged or cut off, they end there."""

    def __init__(self, stream: Any, is_compressed: bool) -> None:
        self.is_compressed = is_compressed
        self.is_cut = False
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        try:
            while size < len(buffer) and not self.is_cut:
                # A read that fails loses all it had decompressed, so read1 and not read.
                data = self._stream.read1(len(buffer) - size)
                if not data:
                    break
                buffer[size : size + len(data)] = data
                size += len(data)
        except Exception as error:  # Each codec has errors of its own.
            if not self.is_compressed or getattr(error, "errno", None):
                raise
            self.is_cut = True
        return size


@contextmanager
def open_file(file: File) -> Iterator[BinaryIO]:
    """The bytes as they are stored."""
    if not file.location:
        yield sys.stdin.buffer
    elif "://" in file.location:
        with _fsspec().open(file.location, "rb") as remote:
            yield io.BufferedReader(remote)
    else:
        with Path(file.location).open("rb") as local:
            yield local


@contextmanager
def open_content(file: File) -> Iterator[tuple[io.BufferedReader, Content]]:
    """The bytes decompressed, and in UTF-8 where they were in UTF-16."""
    with ExitStack() as stack:
        stored = stack.enter_context(open_file(file))
        plain = xopen(stored, "rb", threads=0)
        content = Content(plain, is_compressed=plain is not stored)
        stream = io.BufferedReader(content, HEAD)
        if stream.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            recoded: Any = codecs.EncodedFile(cast(BinaryIO, stream), "utf-8", "utf-16", "replace")
            stream = io.BufferedReader(io.BytesIO(recoded.read(2**28)), HEAD)
        yield stream, content
