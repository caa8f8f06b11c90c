"""Splits a stream into JSON objects, whether it holds lines, arrays or pretty-printed documents."""

import json
import re
from collections.abc import Iterator
from functools import partial
from io import BufferedReader, BytesIO

import msgspec
from msgspec import Raw

MAX_RECORD = 256 * 2**20
MAX_GAP = 2 * MAX_RECORD
TOO_LARGE = f"the record is over the limit of {MAX_RECORD // 2**20} MB; split it, or use JSON Lines"
TOO_DEEP = "the record is nested too deeply (the limit is about 900 levels)"
BROKEN = "broken or cut-off JSON"
NOISE = "not a JSON object"

_CHUNK = 2**18
_LINE = MAX_RECORD // 2
_BRACE, _ENDS = ord("{"), (b"}\n", b"}\r\n", b"}")
_KEPT = 64
"""Bytes kept behind the position, to tell a line's start and its indent."""
_BETWEEN = re.compile(rb"(?:[\s,\]\x1e]+|\xef\xbb\xbf|\[(?=\s*(?:[{\]]|\Z)))*+")
_INDENT = re.compile(rb"\n([ \t]*)[,\[]?\Z")
_PREFIX = re.compile(rb'[^\n{]{1,500}(?=\{")')
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_skim = msgspec.json.Decoder(Raw).decode
_lenient = json.JSONDecoder(parse_constant=lambda _: None, strict=False).raw_decode


class JsonRecords:
    """Yields each object's line and bytes, or a line and why it is no object."""

    def __init__(self, stream: BufferedReader) -> None:
        self.line = 1
        self._stream = stream
        self._buffer = bytearray(b"\n")
        self._at = 1
        self._gap = 0
        """Bytes passed since the last object."""

    def __iter__(self) -> Iterator[tuple[int, bytes | str]]:
        buffer = self._buffer
        while self._gap < MAX_GAP:
            if self._at == len(buffer) and buffer.endswith(b"\n"):
                self._drop_spent()
                # A line that looks like one object is checked by its reader, so parsed only once.
                for line in iter(partial(self._stream.readline, _CHUNK), b""):
                    if line[0] != _BRACE or not line.endswith(b"}\n"):
                        line = self._whole(line)
                        if line[0] != _BRACE or not line.endswith(_ENDS) or len(line) >= _LINE:
                            buffer += line
                            break
                    yield self.line, line
                    self.line, self._gap = self.line + 1, 0
            is_short = len(buffer) - self._at < _CHUNK // 2
            if is_short and (self._gap > _CHUNK or not buffer.endswith(b"\n")):
                self._fill()
            if self._at == len(buffer):
                return
            if (between := _BETWEEN.match(buffer, self._at)) and between.end() > self._at:
                self._advance(between.end())
            elif buffer.startswith(b"{", self._at):
                yield self.line, self._object()
            else:
                yield self.line, self._noise()
        yield self.line, f"no record in {MAX_GAP // 2**20:,} MB; the rest of the file is not read"

    def _whole(self, start: bytes) -> bytes:
        """A long line. Past the end of its buffer, `readline` would search byte by byte."""
        line, piece = BytesIO(), start
        while line.write(piece) and not piece.endswith(b"\n") and line.tell() < _LINE:
            ahead = self._stream.peek()
            piece = self._stream.read(ahead.find(b"\n") + 1 or len(ahead))
        return line.getvalue()

    def _object(self) -> bytes | str:
        buffer = self._buffer
        while (length := _length(memoryview(buffer)[self._at :])) is None and self._fill():
            pass
        if isinstance(length, int):
            record = bytes(memoryview(buffer)[self._at : self._at + length])
            self._advance(self._at + length)
            self._gap = 0
            return record
        is_large = len(buffer) - self._at >= MAX_RECORD
        if buffer.startswith((b"{\n", b"{\r"), self._at):
            # What lies inside a pretty-printed object is indented further than the next one is.
            indent = _INDENT.search(buffer[max(self._at - _KEPT, 0) : self._at])
            self._pass(b"\n" + (indent[1] if indent else b"") + b"{")
        else:
            self._pass(b"\n")
        return length or (TOO_LARGE if is_large else BROKEN)

    def _noise(self) -> bytes | str:
        """Pass a line that opens no object, but take one that follows a logger's prefix."""
        record = b""
        if prefix := _PREFIX.match(self._buffer, self._at):
            self._at = prefix.end()
            end = self._line_end()
            record = bytes(memoryview(self._buffer)[self._at : end]).rstrip()
        self._pass(b"\n")
        return record if record and _length(record) == len(record) else NOISE

    def _line_end(self) -> int:
        searched = 0
        while (end := self._buffer.find(b"\n", self._at + searched)) < 0:
            searched = len(self._buffer) - self._at
            if not self._fill():
                return len(self._buffer)
        return end

    def _pass(self, mark: bytes) -> None:
        """Move to the last byte of the next `mark`."""
        while (found := self._buffer.find(mark, self._at)) < 0:
            self._advance(max(self._at, len(self._buffer) - len(mark) + 1))
            if self._gap >= MAX_GAP or not self._fill():
                return self._advance(len(self._buffer))
        return self._advance(found + len(mark) - 1)

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count(b"\n", self._at, to)
        self._gap += to - self._at
        self._at = to

    def _drop_spent(self) -> None:
        spent = max(self._at - _KEPT, 0)
        del self._buffer[:spent]
        self._at -= spent

    def _fill(self) -> bool:
        """Hold more, up to the limit. False if nothing was added.

        A document is scanned anew after each fill, so growing eightfold wastes a seventh of that.
        """
        held = len(self._buffer) - self._at
        if held >= MAX_RECORD:
            return False
        self._drop_spent()
        before = len(self._buffer)
        for _ in range(max(1, min(7 * held, MAX_RECORD - held) // _CHUNK)):
            self._buffer += self._stream.read(_CHUNK)
        self._buffer += self._stream.readline(_CHUNK)
        return len(self._buffer) > before


def _length(data: bytes | memoryview) -> int | str | None:
    """The length of the JSON value that `data` starts with; None if it is cut off; or its fault."""
    try:
        return len(_skim(data))
    except RecursionError:
        return TOO_DEEP
    except msgspec.DecodeError as error:
        # msgspec finds the end of a value without building it, but tells it only in this message.
        if trailing := _TRAILING.search(str(error)):
            return int(trailing[1]) - 1
        if "truncated" in str(error):
            return None
    text = str(data, "latin-1")
    try:
        return _lenient(text)[1]
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or error.pos > len(text) - len("-Infinity")
        return None if is_cut else BROKEN
    except (ValueError, RecursionError):
        return BROKEN


def mend(record: bytes | Raw) -> list[bytes]:
    """Strict JSON for a record that is not: NaN, lone surrogates, bad UTF-8, objects run together.

    Empty if it is strict already, or past mending.
    """
    try:
        msgspec.json.decode(record)
    except (msgspec.ValidationError, RecursionError):
        return []
    except ValueError:
        pass
    else:
        return []
    text, pieces, end = str(record, "utf-8", "replace").strip(), [], 0
    try:
        while end < len(text):
            value, end = _lenient(text, end)
            strict = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
            pieces.append(_SURROGATE.sub("\ufffd", strict).encode())
            while text[end : end + 1] in (" ", "\t", "\r", ","):
                end += 1
    except (ValueError, RecursionError):
        return [*pieces, text[end:].encode()] if pieces else []
    return pieces
