"""One worker's share of the reading: a file, or a range of a large file's lines."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from coldspot.logs.files import Content, File, open_content, open_file, unreadable
from coldspot.logs.formats import FORMATS
from coldspot.logs.found import Found
from coldspot.logs.reader import Format, Source, fields_of
from coldspot.logs.records import MAX_RECORD, NOISE, Records, mend
from coldspot.model.calls import InputError

PIECE_BYTES = 32 * 2**20
_BUFFER = 2**21
"""Far longer than a line: `readline` is many times slower across a buffer's end."""
MAX_UNRECOGNISED = 10_000
MAX_SKIPS_IN_A_ROW = 100_000

Record = tuple[int, bytes | str]


class Piece(NamedTuple):
    file: File
    size: int
    start: int = 0
    format: Format | None = None
    """Set on a range, which cannot tell its file's format itself."""


class Reading(NamedTuple):
    format: Format | None
    found: Found
    lines: int = 0


def split(file: File) -> list[Piece]:
    """The same pieces for any number of workers, so that the result is the same."""
    size = file.size or 0
    if size > 2 * PIECE_BYTES and (format := _splittable_format(file)):
        # Each range decodes the history of its conversations anew, so large ones waste less.
        count = max(min(size // PIECE_BYTES, 8), size // (4 * PIECE_BYTES))
        step = -(-size // count)
        return [Piece(file, min(step, size - at), at, format) for at in range(0, size, step)]
    return [Piece(file, size)]


def _splittable_format(file: File) -> Format | None:
    # Whatever goes wrong here goes wrong again, and is reported, when the file is read whole.
    with suppress(Exception), open_content(file) as content:
        if content.is_as_stored and _has_lines(file):
            format, _ = _recognise(iter(Records(content.stream)))
            return format if format and format.splittable else None
    return None


def _has_lines(file: File) -> bool:
    """Whether it is JSON Lines, and not an array or one document."""
    with open_file(file) as stored:
        *lines, _ = stored.read(2 * _BUFFER).split(b"\n", 100)
    return any(line.startswith(b"{") and line.endswith((b"}", b"}\r")) for line in lines)


def read_pieces(pieces: list[Piece]) -> list[Reading]:
    return [_read_piece(piece) for piece in pieces]


def _read_piece(piece: Piece) -> Reading:
    file = piece.file
    try:
        return _read_range(piece, piece.format) if piece.format else _read_file(file)
    except Exception as error:  # Each store has errors of its own.
        # A store's listing shows only what exists, so a failure there would be a smaller total.
        if file.named or piece.format or "://" in file.location or type(error) is FileNotFoundError:
            raise unreadable(file.name, error) from None
        found = Found()
        found.notes.warn(file.name, f"not read: {getattr(error, 'strerror', None) or error}")
        return Reading(None, found)


def _read_range(piece: Piece, format: Format) -> Reading:
    with open_file(piece.file) as stored:
        start = _next_record(stored, piece.start) if piece.start else 0
        end = _next_record(stored, piece.start + piece.size)
        stored.seek(start)
        records = Records(io.BufferedReader(_Range(stored, end - start), _BUFFER))
        return Reading(format, _read_records(format, piece.file, iter(records)), records.line - 1)


class _Range(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader, size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(memoryview(buffer)[: self._left])
        self._left -= size
        return size


def _next_record(stored: BinaryIO, offset: int) -> int:
    """Where the first line that opens an object starts, at or after `offset`."""
    stored.seek(offset - 1)
    last = b""
    while chunk := stored.read(2**16):
        if (found := (last + chunk).find(b"\n{")) >= 0:
            return stored.tell() - len(last + chunk) + found + 1
        last = chunk[-1:]
    return stored.tell()


def _read_file(file: File) -> Reading:
    with open_content(file) as content:
        stream = content.stream
        head = stream.peek()
        claimed = (each for each in FORMATS if each.claims and each.claims(file.name, head))
        sniffed = (each for each in FORMATS if each.sniff and each.sniff(head))
        format = next(chain(claimed, sniffed), None)
        if format and format.load:
            found: Found = _load(format, file, content)
        else:
            records = iter(Records(stream))
            format, seen = (format, []) if format else _recognise(records)
            if format:
                found = _read_records(format, file, chain(seen, records))
            else:
                found = _unrecognised(file, seen)
    if content.is_cut:
        found.notes.warn(file.name, "the compressed data is cut off or damaged; read up to there")
    return Reading(format, found)


def _load(format: Format, file: File, content: Content) -> Source:
    is_on_disk = content.is_as_stored and file.size is not None and "://" not in file.location
    source = Source(file.name, format, Path(file.location) if is_on_disk else None)
    assert format.load
    try:
        format.load(content.stream, source)
    except InputError as error:
        source.skip(str(error))
    return source


def _recognise(records: Iterator[Record]) -> tuple[Format | None, list[Record]]:
    """The format of the first record that has one, and the records up to there."""
    seen: list[Record] = []
    size = 0
    for line, record in records:
        seen.append((line, record))
        if isinstance(record, bytes) and (format := _format_of(record)):
            return format, seen
        size += len(record)
        if len(seen) > MAX_UNRECOGNISED or size > MAX_RECORD:
            break
    return None, seen


def _format_of(record: bytes) -> Format | None:
    try:
        fields = fields_of(record)
    except (ValueError, RecursionError):
        return next(filter(None, map(_format_of, mend(record))), None)
    for format in FORMATS:
        with suppress(Exception):
            if format.recognise and format.recognise(fields):
                return format
    return None


def _read_records(format: Format, file: File, records: Iterator[Record]) -> Source:
    source = Source(file.name, format)
    assert format.read
    notes, read, attempt = source.notes, format.read, source.attempt
    skipped = in_a_row = 0
    for source.line, record in records:
        if isinstance(record, bytes):
            attempt(read, record)
        else:
            source.skip(record)
        if notes.skipped == skipped:
            in_a_row = 0
            continue
        skipped, in_a_row = notes.skipped, in_a_row + 1
        if in_a_row == MAX_SKIPS_IN_A_ROW:
            source.warn(f"{in_a_row:,} bad records in a row; the rest of the file is not read")
            break
    if format.close:
        format.close(source)
    return source


def _unrecognised(file: File, seen: list[Record]) -> Found:
    found = Found()
    faults = [(line, why) for line, why in seen if isinstance(why, str) and why != NOISE]
    if not seen:
        found.notes.warn(file.name, "not read: the file is empty")
    elif faults and len(seen) == len(faults):
        found.notes.skip(file.name, *faults[0])
    else:
        found.notes.warn(file.name, "not read: not a known log format")
    return found
