"""Finds the files that paths name, and opens them as plain bytes."""

import glob
import gzip
import io
import json
import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from xopen import xopen

from coldspot.apis.credentials import safe_url
from coldspot.logs.found import Notes
from coldspot.model.calls import InputError

HEAD = 2**18
STDIN = "<stdin>"
NO_LOGS = {".git", ".DS_Store", "__MACOSX", ".coldspot-key"}
CUT_MARK = "\ufffd".encode()
"""Put where a file is cut off, or half a number would pass for a whole one."""

_DAMAGE = re.compile(r"EOFError|BadGzipFile|LZMAError|ZstdError|error\('Error -|.*Invalid data str")
"""How the codecs, and no store, say that their data is bad. Some of them are optional imports."""

_URL_OR_PATH = re.compile(r"[^\s'\"]*/[^\s'\"]*")

Paths = Iterable[str | os.PathLike[str]]


Proofs = frozenset[tuple[str, str]]
"""A file's name, and what a part of that file shows about the meaning of all its records."""


class File(NamedTuple):
    name: str
    """What messages call it. A URL has no query or password here, since either may be a key."""
    location: str
    """Where any worker finds it: an absolute path or a URL. Empty for standard input."""
    size: int | None
    """None for a pipe, which only this process can read, and only once."""
    named: bool
    """Asked for by name, not met in a folder."""
    bodies: bool = False
    """Its calls are to keep their requests as sent."""
    sink: Callable[[Any, Any], None] | None = None
    """Takes its Format and its records as they are read, so that they need not stay in memory."""
    proven: Proofs = frozenset()
    """What an earlier reading of the log has found."""


def find_files(paths: Paths, notes: Notes) -> list[File]:
    """Each file once, in the order given, and by name within a folder."""
    files: dict[object, File] = {}
    for path in [os.fspath(each) for each in paths]:
        for identity, file in _remote(path) if "://" in path else _local(path, notes):
            first = files.setdefault(identity, file)
            if file.named:
                files[identity] = first._replace(named=True)
    return _named_apart(files.values())


def _named_apart(files: Iterable[File]) -> list[File]:
    """URLs that differ only in their queries are different files, so later ones get a number."""
    met: Counter[str] = Counter()
    apart = []
    for file in files:
        met[file.name] += 1
        number = met[file.name]
        apart.append(file._replace(name=f"{file.name} ({number})") if number > 1 else file)
    return apart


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
            if child.name not in NO_LOGS:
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
        raise InputError(f"{safe_url(url)}: nothing matches. Check the path.")
    for name, entry in sorted(entries.items()):
        if entry["type"] != "directory":
            location = system.unstrip_protocol(name)
            yield location, File(safe_url(location), location, entry["size"], named=name == path)


def _fsspec() -> Any:
    try:
        import fsspec  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("To read a URL, run: pip install 'coldspot[cluster]'") from None
    return fsspec


def inside(name: str, *parts: str) -> str:
    """The name of something within a folder or a container, on disk or in a store."""
    return posixpath.join(name, *parts) if "://" in name else str(Path(name, *parts))


def beside(name: str, relative: str) -> str:
    return inside(posixpath.dirname(name) if "://" in name else str(Path(name).parent), relative)


def reason_of(error: Exception) -> str:
    return _without_keys(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def unreadable(name: str, error: Exception) -> InputError:
    name = safe_url(name) if "://" in name else name
    reason = _without_keys(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")
    return InputError(f"{name}: cannot be read ({reason}). Check the path and your access to it.")


def _without_keys(complaint: str) -> str:
    """A store's complaint quotes the URL, or its path, with the query."""
    return _URL_OR_PATH.sub(lambda found: safe_url(found[0]), complaint)


class _Nameless(io.RawIOBase):
    """A file without the name by which a library could misjudge its content."""

    def __init__(self, stored: Any) -> None:
        self._stored = stored

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        return self._stored.readinto(buffer)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        while size < len(buffer) and (rest := self._rest or memoryview(next(self._chunks, b""))):
            data, self._rest = rest[: len(buffer) - size], rest[len(buffer) - size :]
            buffer[size : size + len(data)] = data
            size += len(data)
        return size


def _stream(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(chunks), HEAD)


class Content:
    """A file's bytes, decompressed and in UTF-8. Where compressed data is damaged, they end.

    `count` is told the size of each decompressed chunk, and may raise to stop the reading.
    """

    def __init__(self, stored: BinaryIO, count: Callable[[int], None] | None = None) -> None:
        self._stored, self._count = stored, count
        self.is_cut = False
        as_stored: io.BufferedReader = io.BufferedReader(_Nameless(stored), HEAD)
        self.stream = as_stored
        plain: Any = xopen(as_stored, "rb", threads=0)
        if isinstance(plain, gzip.GzipFile):
            # xopen's faster gzip throws away the last records before a cut.
            plain = gzip.GzipFile(fileobj=as_stored)
        if plain is not as_stored:
            self.stream = _stream(self._up_to_damage(plain))
        encoding = json.detect_encoding(self.stream.peek()[:4])
        if encoding in ("utf-16", "utf-32"):
            text = io.TextIOWrapper(self.stream, encoding, "replace", newline="")
            self.stream = _stream(iter(lambda: text.read(HEAD).encode(), b""))
        self.is_as_stored = self.stream is as_stored

    def seekable_if_possible(self) -> BinaryIO:
        """The content from its start. Call it in place of reading `stream`."""
        if self.is_as_stored and self._stored.seekable():
            self._stored.seek(0)
            return self._stored
        return self.stream

    def _up_to_damage(self, plain: Any) -> Iterator[bytes]:
        try:
            while chunk := plain.read1(HEAD):
                if self._count:
                    self._count(len(chunk))
                yield chunk
        except Exception as error:
            if not _DAMAGE.match(repr(error)):
                raise
            self.is_cut = True
            yield CUT_MARK


@contextmanager
def open_file(file: File) -> Iterator[Any]:
    """The bytes as they are stored."""
    if not file.location:
        yield sys.stdin.buffer
    elif "://" in file.location:
        with _fsspec().open(file.location, "rb") as remote:
            yield io.BufferedReader(remote, HEAD)
    else:
        with Path(file.location).open("rb", HEAD) as local:
            yield local


@contextmanager
def open_content(file: File, count: Callable[[int], None] | None = None) -> Iterator[Content]:
    with open_file(file) as stored:
        yield Content(stored, count)
