"""What a log format must provide, and where its reader puts what it finds."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import msgspec
from msgspec import Raw, Struct

from coldspot.apis import Body
from coldspot.apis.credentials import KEY, safe_url
from coldspot.logs.found import Found
from coldspot.logs.pages import ExportPage
from coldspot.logs.records import BROKEN, NOISE, TOO_DEEP, mend
from coldspot.logs.sent import Bodies
from coldspot.model.calls import Call, Clues, InputError, Route

if TYPE_CHECKING:
    from coldspot.model.table import CallTable

MAX_TOKENS = 10**9
MAX_BUCKET_TOKENS = 10**16
ROWS_HELD, BYTES_HELD = 2**13, 2**21
"""How much of a file is read between two calls of `Source.between_records`."""
IMPOSSIBLE = "a token count is negative, or the cached part exceeds the input"

Fields = Mapping[str, Raw]
"""A JSON object, decoded one level deep."""

Record = TypeVar("Record")
Finish = Callable[[Found], list[Call]] | None

_API_KEY = re.compile(r"\b(sk-|AIza)[\w-]{16,}([\w-]{4})")
_OPAQUE = re.compile(r"(?=.*\d)[A-Za-z\d+/=.]{32,}")
"""A key with no issuer's prefix, as Azure's and Mistral's are. A key's name or id is shorter."""


class Format(Struct, frozen=True, kw_only=True):
    """A log format. It has `recognise` and `read` if it is JSON, else `sniff` and `load`."""

    name: str
    recognise: Callable[[Fields], bool] | None = None
    """Whether a record is of this format. The first one recognised decides for its file."""
    read: Callable[[bytes, "Source"], None] | None = None
    """Reads one JSON object: a line, an element of the file's array, or a whole document.

    Any exception skips that record. Decode before changing `source.state`: a record that only
    a lenient parser accepts is mended and read again.
    """
    sniff: Callable[[bytes], bool] | None = None
    """Whether a file that starts with these bytes (256 KB, decompressed) is of this format.

    A JSON format may have it too, to spare a large document one pass.
    """
    claims: Callable[[str, bytes], bool] | None = None
    """Like `sniff`, but asked first and given the file's name too, where content cannot tell.

    A claimed file goes to its format whole, even if it is an archive, as Inspect's `.eval` is.
    """
    load: Callable[[BinaryIO, "Source"], None] | None = None
    """Reads a whole file, guarding each record with `source.attempt` or `source.each`."""
    state: Callable[[], Any] | None = None
    """Makes `source.state`, once for each file."""
    close: Callable[["Source"], None] | None = None
    """Runs after a file's last record."""
    settle: Callable[["Source"], bool] | None = None
    """Does the work of `close` on the calls so far. False if that must wait for later records."""
    finish: Finish = None
    """Merges and links the calls of all files. Formats that share it are finished together.

    A large log is finished in parts. `logs/ties.py` says which records must be in the same one.
    """
    source_rank: int = 0
    """Above 0, it retells what an agent's own log may hold too. The lower one's call stays."""
    splittable: bool = False
    """Records stand alone, so ranges of a large file's lines may be read as if they were files.

    `Call.line` is corrected before `finish`, so copy it nowhere else until then.
    """
    companions: tuple[str, ...] = ()
    """Globs, within a log's folder, for the files that are read with it though none names them."""
    header: Callable[[BinaryIO], bytes] | None = None
    """A table's first line, if any range of its other lines can be loaded under it. Else empty."""
    load_range: Callable[[bytes, bytes, "Source"], bool] | None = None
    """A quicker `load` for such a header and range. False, or InputError: it has read nothing."""


class Source(Found):
    """One file while it is read."""

    def __init__(
        self,
        file: str,
        format: Format,
        path: Path | None = None,
        location: str = "",
        bodies: bool = False,
        sink: "Callable[[Format, Found | CallTable], None] | None" = None,
    ) -> None:
        super().__init__()
        self.file = file
        self.path = path
        """For `load`: the file on this machine's disk, if it is stored just as it is read."""
        self.location = location
        """Its path or URL, for finding the files beside it. In an archive, `file` is no path."""
        self.bodies = Bodies() if bodies else None
        """Set where calls are to keep their requests as sent."""
        self.line = 1
        """Where the record being read starts."""
        self.state: Any = format.state() if format.state else None
        self.proven: set[str] = set()
        """What its records have shown about the meaning of all, those in other ranges too."""
        self._format, self._sink = format, sink
        self._record: object = None

    def on_trial(self) -> "Source":
        """Another source of this file, whose records and notes count for nothing."""
        return Source(self.file, self._format)

    def add(self, call: Call, extra: Any = None) -> None:
        """Keep a call, with anything picklable that `finish` needs to know about it."""
        self.check(call)
        self.calls.append(call)
        self.extras.append(extra)

    def check(self, call: Call) -> None:
        """Raise InputError on counts that cannot be true."""
        if usage := call.usage:
            if min(usage.uncached, usage.read, usage.write, usage.write_long, usage.output) < 0:
                raise InputError(IMPOSSIBLE)
            limit = MAX_BUCKET_TOKENS if call.clues.bucket else MAX_TOKENS
            if usage.uncached + usage.read + usage.write + usage.output > limit:
                raise InputError("a token count is impossibly large")

    def keep(
        self, call: Call, body: Body, url: str = "", headers: Mapping[str, Any] | None = None
    ) -> None:
        """Give a call its request as sent, if that was asked for. The body must be whole."""
        if self.bodies and call.prompt and body:
            call.request = self.bodies.sent(body, url, headers or {})

    def between_records(self) -> None:
        """Hand over the records so far, if the format has no more to do to them."""
        format = self._format
        if self.notes.tally.is_mostly_bad:
            return  # They may yet be dropped.
        if self._sink and (format.settle(self) if format.settle else format.splittable):
            self.hand_over()

    def hand_over(self) -> None:
        if self._sink:
            self._sink(self._format, self)
            self.notes.handed_over += len(self.calls)
            self.calls, self.extras, self.facts = [], [], []
            self.bodies = self.bodies and Bodies()  # It would keep their text alive.

    def hand_over_table(self, calls: "CallTable") -> None:
        """In place of the calls so far. Their format must have no `finish`."""
        self.calls = [] if self._sink else calls.tolist()
        self.extras = [None] * len(self.calls)
        if self._sink:
            self._sink(self._format, calls)
            self.notes.handed_over += len(calls)

    def drop_if_misread(self) -> None:
        """Give up the calls of a whole file of which most records could not be read."""
        if self.notes.tally.is_mostly_bad:
            self.calls, self.extras, self.facts = [], [], []
            self.warn(f"not read: {self.notes.tally.refusal(self._format.name)}")

    def skip(self, reason: str) -> None:
        """Count the current record as lost. The reason must not quote it: logs hold secrets."""
        self.notes.skip(self.file, self.line, reason)
        self.notes.tally.bad += reason != NOISE

    def warn(self, message: str) -> None:
        """Say something about this file, once."""
        self.notes.warn(self.file, message)

    def page(self, *, has_more: object, number: object = None, total: object = None) -> None:
        """Note that the current record is one page of an API's reply, as its fields tell."""
        page = ExportPage(self.file, bool(has_more))
        with suppress(ValueError):
            at, last = msgspec.convert((number, total), tuple[int, int], strict=False)
            page = ExportPage(self.file, page.has_more or at < last, at, last)
        self.notes.pages[self._format.name].append(page)

    def attempt(self, read: Callable[[Record, "Source"], None], record: Record) -> None:
        """Read one record. Whatever is wrong with it costs that record alone."""
        outer, self._record = self._record, record
        kept, tally = len(self.calls), self.notes.tally
        counted = tally.good + tally.bad
        try:
            read(record, self)
            # A record that holds others is counted by them.
            tally.good += tally.good + tally.bad == counted
        except Exception as error:
            del self.calls[kept:], self.extras[kept:]
            pieces: list[Any] = mend(record) if isinstance(record, bytes | Raw) else []
            for piece in pieces:
                self.attempt(read, type(record)(piece))  # type: ignore[call-arg]
            if not pieces:
                self.skip(self._reason(error))
        finally:
            self._record = outer

    def each(self, read: Callable[[Record, "Source"], None], records: Iterable[Record]) -> None:
        """Attempt the records inside the current one. Those given as Raw get their own line."""
        first, outer, start, end = self.line, self._record, 0, 0
        text = bytes(outer) if isinstance(outer, bytes | Raw) else b""
        has_lines = text.find(b"\n", 0, -1) >= 0
        for record in records:
            if has_lines and isinstance(record, Raw):
                # A search for the whole record is slow, and its first bytes nearly always tell.
                at = text.find(memoryview(record)[:16], end)
                if text.startswith(record, at) or (at := text.find(record, end)) >= 0:
                    self.line += text.count(b"\n", start, at)
                    start, end = at, at + len(record)
            self.attempt(read, record)
        self.line = first

    def _reason(self, error: Exception) -> str:
        if isinstance(error, InputError):
            return str(error)
        if isinstance(error, RecursionError):
            return TOO_DEEP
        if isinstance(error, msgspec.ValidationError):
            # Its other messages quote the value.
            if str(error).startswith(("Expected", "Object missing")):
                return f"not a valid {self._format.name} record: {error}"
        elif isinstance(error, msgspec.DecodeError):
            return BROKEN
        return f"not a valid {self._format.name} record"


fields_of = msgspec.json.Decoder(dict[str, Raw]).decode
elements_of = msgspec.json.Decoder(list[Raw]).decode
object_of = msgspec.json.Decoder(dict[str, Any]).decode


def at(record: Fields, key: str, *path: str | int) -> Raw | None:
    """What lies at a path of keys and indices, undecoded. None where nothing does."""
    try:
        raw = record[key]
        for step in path:
            raw = elements_of(raw)[step] if isinstance(step, int) else fields_of(raw)[step]
    except (LookupError, ValueError):
        return None
    return raw


def text_at(record: Fields, key: str, *path: str | int) -> str | None:
    """The string at a path, if there is one."""
    try:
        return msgspec.json.decode(at(record, key, *path) or b"", type=str)
    except ValueError:
        return None


shared_route = lru_cache(maxsize=4096)(Route)
"""Route(...), as one object for all the calls that have it."""


@lru_cache(maxsize=65536)
def hashed(clues: Clues, prefix_hash: str) -> Clues:
    """With this hash, as one object for all the calls that have it."""
    return msgspec.structs.replace(clues, prefix_hash=prefix_hash)


def shared_labels(labels: Mapping[str, str | None]) -> Mapping[str, str]:
    """The labels that have a value, API keys masked, as one object for all calls that have them."""
    return _labels(tuple(labels.items()))


@lru_cache(maxsize=65536)
def _labels(items: tuple[tuple[str, str | None], ...]) -> Mapping[str, str]:
    return {name: _masked(name, value) for name, value in items if value}


def _masked(name: str, value: str) -> str:
    if "://" in value:
        return safe_url(value)
    if name.lower().endswith("key") and _OPAQUE.fullmatch(value):
        return f"…{value[-4:]}"
    return KEY.sub(r"\1…\2", _API_KEY.sub(r"\1…\2", value))
