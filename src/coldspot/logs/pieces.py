"""One worker's share of the reading: a file, or a range of a large file's lines."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from coldspot.logs.containers import Unpacker, unpacker_for
from coldspot.logs.containers.folder import MAX_DEPTH, Folder, Room
from coldspot.logs.files import Content, File, open_content, open_file, reason_of, unreadable
from coldspot.logs.formats import FORMATS
from coldspot.logs.found import Found
from coldspot.logs.reader import BYTES_HELD, Format, Source, fields_of
from coldspot.logs.records import MAX_RECORD, NOISE, JsonRecords, mend
from coldspot.logs.refusals import refusal
from coldspot.logs.scratch import scratch_folder
from coldspot.model.calls import InputError

PIECE_BYTES = 32 * 2**20
TABLE_PIECES = 12
"""A table takes this many times as long to read as JSON of its size, so its pieces are smaller."""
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
    header: bytes = b""
    """Set on a range of a table."""


class Reading(NamedTuple):
    """What came of a piece, or of one file inside it."""

    file: str
    format: Format | None
    found: Found
    lines: int = 0
    proven: frozenset[str] = frozenset()
    """What has come too late for other parts of its file."""


def split(file: File) -> list[Piece]:
    """The same pieces for any number of workers, so that the result is the same."""
    size = file.size or 0
    if size > 2 * PIECE_BYTES and (format := _splittable_format(file)):
        # Each range decodes the history of its conversations anew, so large ones waste less.
        count = max(min(size // PIECE_BYTES, 8), size // (4 * PIECE_BYTES))
        step = -(-size // count)
        return [Piece(file, min(step, size - at), at, format) for at in range(0, size, step)]
    step = PIECE_BYTES // TABLE_PIECES
    if size > step and (table := _splittable_table(file)):
        return [Piece(file, min(step, size - at), at, *table) for at in range(0, size, step)]
    return [Piece(file, size)]


def _splittable_table(file: File) -> tuple[Format, bytes] | None:
    """Its format and its header. Finding that out reads it all, which pays only on a local disk."""
    with suppress(Exception), open_content(file) as content:
        head = content.stream.peek()
        if content.is_as_stored and "://" not in file.location and not unpacker_for(head):
            format = _claiming(file, head) or _sniffed(head)
            if format and format.header and (header := format.header(content.stream)):
                return format, header
    return None


def is_passed_over(file: File) -> bool:
    """Whether a file that lies among logs is neither one of them nor a container."""
    with open_content(file) as content:
        return not (unpacker_for(content.stream.peek()) or _format_in(file, content))


def format_of(file: File) -> Format | None:
    with open_content(file) as content:
        return _format_in(file, content)


def _format_in(file: File, content: Content) -> Format | None:
    head = content.stream.peek()
    return (
        _claiming(file, head) or _sniffed(head) or _recognise(iter(JsonRecords(content.stream)))[0]
    )


def _claiming(file: File, head: bytes) -> Format | None:
    return next((each for each in FORMATS if each.claims and each.claims(file.name, head)), None)


def _sniffed(head: bytes) -> Format | None:
    return next((each for each in FORMATS if each.sniff and each.sniff(head)), None)


def _splittable_format(file: File) -> Format | None:
    # Whatever goes wrong here goes wrong again, and is reported, when the file is read whole.
    with suppress(Exception), open_content(file) as content:
        is_plain = content.is_as_stored and not unpacker_for(content.stream.peek())
        if is_plain and _has_lines(file):
            format, _ = _recognise(iter(JsonRecords(content.stream)))
            return format if format and format.splittable else None
    return None


def _has_lines(file: File) -> bool:
    """Whether it is JSON Lines, and not an array or one document."""
    with open_file(file) as stored:
        *lines, _ = stored.read(2 * _BUFFER).split(b"\n", 100)
    return any(line.startswith(b"{") and line.endswith((b"}", b"}\r")) for line in lines)


def read_pieces(pieces: list[Piece]) -> list[list[Reading]]:
    return [_read_piece(piece) for piece in pieces]


def _read_piece(piece: Piece) -> list[Reading]:
    file = piece.file
    try:
        return [_read_range(piece, piece.format)] if piece.format else _read_file(file, Room())
    except Exception as error:  # Each store has errors of its own.
        # A store's listing shows only what exists, so a failure there would be a smaller total.
        if file.named or piece.format or "://" in file.location or type(error) is FileNotFoundError:
            raise unreadable(file.name, error) from None
        return [_not_read(file, reason_of(error))]


def _not_read(file: File, reason: str) -> Reading:
    found = Found()
    found.notes.warn(file.name, f"not read: {reason}")
    return Reading(file.name, None, found)


def _read_range(piece: Piece, format: Format) -> Reading:
    opener = b"\n" if piece.header else b"\n{"
    with open_file(piece.file) as stored:
        start = _next_record(stored, piece.start, opener) if piece.start else len(piece.header)
        end = _next_record(stored, piece.start + piece.size, opener)
        stored.seek(start)
        if piece.header:
            rows = stored.read(max(0, end - start))
            found = _load_range(format, piece, rows)
            lines = rows.count(b"\n")
        else:
            records = JsonRecords(io.BufferedReader(_Range(stored, end - start), _BUFFER))
            found = _read_records(format, piece.file, iter(records))
            lines = records.line - 1
    found.hand_over()
    return Reading(piece.file.name, format, found, lines, frozenset(found.proven))


def _load_range(format: Format, piece: Piece, rows: bytes) -> Source:
    source = _source(format, piece.file)
    with suppress(InputError):
        if format.load_range and format.load_range(piece.header, rows, source):
            return source
    return _load(format, piece.file, io.BytesIO(piece.header + rows))


class _Range(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader, size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(memoryview(buffer)[: self._left])
        self._left -= size
        return size


def _next_record(stored: BinaryIO, offset: int, opener: bytes) -> int:
    """Where the first record starts, at or after `offset`. The `opener` starts a byte before it."""
    stored.seek(offset - 1)
    last = b""
    while chunk := stored.read(2**16):
        if (found := (last + chunk).find(opener)) >= 0:
            return stored.tell() - len(last + chunk) + found + 1
        last = chunk[-1:]
    return stored.tell()


def _read_file(file: File, room: Room, depth: int = 0) -> list[Reading]:
    """`depth` counts the containers around the file, which share the `room`."""
    with open_content(file, room.take if depth else None) as content:
        head = content.stream.peek()
        claimed = _claiming(file, head)
        if claimed or not (unpack := unpacker_for(head)):
            readings = [_read_log(file, content, claimed)]
        elif depth < MAX_DEPTH:
            readings = _read_container(file, content, unpack, room, depth)
        else:
            readings = [_not_read(file, f"it lies {MAX_DEPTH} archives deep; unpack the outer one")]
    if content.is_cut:
        cut = "the compressed data is cut off or damaged; read up to there"
        readings[0].found.notes.warn(file.name, cut)
    return readings


def _read_container(
    file: File, content: Content, unpack: Unpacker, room: Room, depth: int
) -> list[Reading]:
    own = Found()
    readings = [Reading(file.name, None, own)]
    with scratch_folder() as root:
        folder, fault = Folder(file, root, room, own.notes), ""
        try:
            unpack(content.seekable_if_possible(), folder)
        except InputError as error:
            fault = str(error)
        except MemoryError:
            fault = "it expands past the memory at hand"
        except Exception as error:  # Each library has errors of its own.
            if "://" in file.location and isinstance(error, OSError):
                raise
            fault = f"it is cut off or damaged ({reason_of(error).strip()})"
        members = folder.files()
        if fault or not members:
            extent = "read only in part" if members else "not read"
            own.notes.warn(file.name, f"{extent}: {fault or 'it holds no file or table'}")
        for member in members:
            try:
                alike = member._replace(bodies=file.bodies, sink=file.sink, proven=file.proven)
                readings += _read_file(alike, room, depth + 1)
            except (InputError, OSError) as error:
                readings.append(_not_read(member, reason_of(error)))
    return readings


def _read_log(file: File, content: Content, format: Format | None) -> Reading:
    head = content.stream.peek()
    format = format or _sniffed(head)
    if format and format.load:
        is_on_disk = content.is_as_stored and file.size is not None and "://" not in file.location
        path = Path(file.location) if is_on_disk else None
        source = _load(format, file, content.stream, path)
    else:
        records = iter(JsonRecords(content.stream))
        format, seen = (format, []) if format else _recognise(records)
        if not format:
            return Reading(file.name, None, _unrecognised(file, head, seen))
        source = _read_records(format, file, chain(seen, records))
    source.drop_if_misread()
    too_late = frozenset(source.proven if source.notes.handed_over else ())
    source.hand_over()
    return Reading(file.name, format, source, proven=too_late)


def _source(format: Format, file: File, path: Path | None = None) -> Source:
    source = Source(file.name, format, path, file.location, file.bodies, file.sink)
    source.proven |= {fact for name, fact in file.proven if name == file.name}
    return source


def _load(format: Format, file: File, stream: BinaryIO, path: Path | None = None) -> Source:
    source = _source(format, file, path)
    assert format.load
    try:
        format.load(stream, source)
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
    source = _source(format, file)
    assert format.read
    notes, read, attempt = source.notes, format.read, source.attempt
    skipped = in_a_row = held = 0
    for source.line, record in records:
        if isinstance(record, bytes):
            attempt(read, record)
            if (held := held + len(record)) > BYTES_HELD:
                source.between_records()
                held = 0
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


def _unrecognised(file: File, head: bytes, seen: list[Record]) -> Found:
    found = Found()
    faults = [(line, why) for line, why in seen if isinstance(why, str) and why != NOISE]
    if not seen:
        found.notes.warn(file.name, "not read: the file is empty")
    elif faults and len(seen) == len(faults) and not head.lstrip().startswith(b"{'"):
        found.notes.skip(file.name, *faults[0])
    else:
        records = [record for _, record in seen if isinstance(record, bytes)]
        found.notes.warn(file.name, f"not read: {refusal(head, records)}")
    return found
