"""CSV as a spreadsheet saves it: any separator, a title row, local numbers and dates."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from typing import BinaryIO

import msgspec

from coldspot.logs.reader import ROWS_HELD, Source
from coldspot.logs.times import DAY_AND_MONTH, epoch
from coldspot.model.calls import Call, InputError

MAX_ROW = 64 * 2**20
MAX_TITLE_ROWS = 20
MAX_EMPTY_ROWS = 2**20

HeaderTest = Callable[[set[str]], bool]
RowReader = Callable[[list[str], Source], None]

_SEPARATORS = ",;\t|"
_BLANKS = {"", "-", "null", "none", "nan", "na", "n/a", "#n/a", r"\n"}
TOTALS = {"Total", "TOTAL", "total", "Totals", "Grand Total", "Grand total", "Sum", "Summe"}
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:([,.'’\s])\d{2,3})?(?:([,.'’\s])\d{3})+(?:[.,]0{1,2})?")
_DECIMAL = re.compile(r"(-?\d{1,18})(?:([.,])0+)?")
_SCIENTIFIC = re.compile(r"\d[.,]?(\d*)[eE]\+?(\d\d?)")
_NUMBER = re.compile(r'(?:^|[,;\t|])[ "]*\d')
"""A cell that starts with a digit. Every row of counts has one, and no header does."""
_NEEDS_OTHER_ROWS = re.compile(rb"(?<![\w/.-])\d\d?([/.-])\d\d?\1\d\d|\d[.,]000\b")
"""A date that may start with its day, or a count whose mark may be a decimal one."""
_SERIAL_DAYS = range(40_000, 60_000)
"""The years 2009 to 2064, as a spreadsheet numbers its days."""
_SERIAL_EPOCH = 25_569


@lru_cache(maxsize=2**16)
def filled(cell: str) -> str:
    """The cell's text. Empty where it says that it has none, as "N/A" and "NULL" do."""
    text = cell.strip()
    return "" if text.lower() in _BLANKS else text


def column_name(cell: str) -> str:
    """One spelling for "Prompt Tokens", "promptTokens" and " PROMPT_TOKENS"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell))).lower()


def has_header(is_header: HeaderTest, head: bytes) -> bool:
    if head.lstrip(b"\xef\xbb\xbf[ \t\r\n").startswith(b"{"):
        return False
    lines = head[: 2**14].decode("utf-8-sig", "replace").splitlines()
    return any(header_cells(line, is_header) for line in lines[: MAX_TITLE_ROWS + 1])


def only_header(is_header: HeaderTest, stream: BinaryIO) -> bytes:
    """The first line, if it is the header and each row can be read without those above it."""
    header, rows = stream.readline(MAX_ROW), stream.readline(MAX_ROW)
    if _NEEDS_OTHER_ROWS.search(rows) or not header_cells(
        header.decode("utf-8-sig", "replace"), is_header
    ):
        return b""
    while rows:
        has_another = b"token" in rows.lower()
        if has_another or (b'"' in rows and any(row.count(b'"') % 2 for row in rows.split(b"\n"))):
            return b""
        rows = stream.read(2**22) + stream.readline(MAX_ROW)
    return header


def possible_headers(head: bytes) -> Iterator[list[str]]:
    """The first rows that have as many cells as the row below them, and more than one."""
    lines = [*filter(None, head[: 2**14].decode("utf-8-sig", "replace").splitlines())]
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            rows = csv.reader(lines[: MAX_TITLE_ROWS + 2], delimiter=separator)
            yield from (row for row, below in pairwise(rows) if len(row) == len(below) > 1)


def header_cells(line: str, is_header: HeaderTest) -> tuple[str, list[str]] | None:
    """The line's separator and its cells, if it is a header."""
    for separator in _SEPARATORS:
        if separator in line and '":' not in line:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if is_header(set(map(column_name, cells))):
                    return separator, cells
    return None


def read_rows(
    stream: BinaryIO,
    source: Source,
    is_header: HeaderTest,
    reader_for: Callable[[list[str]], RowReader],
) -> None:
    """Read each row with the reader for the columns above it.

    Exports that were joined into one file each have their own header, and so their own reader.
    """
    table = _TableRows(stream, source, is_header)
    columns = table.columns
    read = reader_for(columns)
    for number, row in enumerate(table.rows(), 1):
        if table.columns is not columns:
            columns = table.columns
            try:
                read = reader_for(columns)
            except InputError as error:
                read = partial(_refuse, str(error))
        source.attempt(read, row)
        if not number % ROWS_HELD:
            source.between_records()


def _refuse(reason: str, row: list[str], source: Source) -> None:
    source.skip(reason)


class _TableRows:
    """The rows under a header that `has_header` has seen. Reading them moves `source.line`."""

    def __init__(self, stream: BinaryIO, source: Source, is_header: HeaderTest) -> None:
        self._source, self._is_header = source, is_header
        self._text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
        for source.line in range(1, MAX_TITLE_ROWS + 2):
            if self._take_header(self._text.readline(MAX_ROW)):
                break
        else:
            raise InputError("the header row is not readable; save the file as CSV in UTF-8")
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))

    def _take_header(self, line: str) -> bool:
        if header := header_cells(line.removeprefix("\ufeff"), self._is_header):
            self._separator, self._cells = header
            self.columns = [column_name(cell) for cell in self._cells]
        return bool(header)

    def rows(self) -> Iterator[list[str]]:
        """Each row, as wide as the header above it."""
        source, width = self._source, len(self.columns)
        taken: list[str] = []
        again: deque[str] = deque()
        rows, line, empty = self._reader(taken, again), source.line + 1, 0
        while empty < MAX_EMPTY_ROWS:
            try:
                row = next(rows, None)
            except csv.Error:
                row = ["?"] * (width + 1)
            if row is None:
                return
            source.line = line
            if not any(row) and len(taken) == 1:
                empty += 1
            elif not _NUMBER.search(taken[0]) and self._take_header(taken[0]):
                width = len(self.columns)
                rows = self._restart(taken, again)
            elif len(row) != width and (len(taken) > 1 or any(row[width:])):
                # A stray quote takes in the lines after it, which may be good rows.
                source.skip("the row has too many cells or a stray quote, or is cut off")
                self._take_header(self._glued_header(row))
                width = len(self.columns)
                rows = self._restart(taken, again)
            elif row[0] in TOTALS:
                source.warn("a row of totals is left out")
            elif len(row) == width and row[0].strip():
                empty = 0
                yield row
            elif "".join(row).strip():
                empty = 0
                if len(row) < width and not taken[0].endswith("\n"):
                    source.skip("the row is cut off")
                else:
                    yield (row + [""] * width)[:width]
            line += len(taken)
            taken.clear()
        source.warn(f"{empty:,} empty rows in a row; the rest of the file is not read")

    def _glued_header(self, row: list[str]) -> str:
        """What follows a whole row. After an export with no last newline, the next one's header."""
        first, *rest = row[len(self.columns) - 1 :] or [""]
        first = max(filter(first.endswith, self._cells), key=len, default=first)
        return self._separator.join([first, *rest])

    def _restart(self, taken: list[str], again: deque[str]) -> Iterator[list[str]]:
        """Go on from the second line of the current row."""
        again.extendleft(reversed(taken[1:]))
        del taken[1:]
        return self._reader(taken, again)

    def _reader(self, taken: list[str], again: deque[str]) -> Iterator[list[str]]:
        def lines() -> Iterator[str]:
            while line := again.popleft() if again else self._text.readline(MAX_ROW):
                if len(line) == MAX_ROW:
                    self._source.line += 1
                    raise InputError(f"a row is over {MAX_ROW // 2**20} MB; the rest is not read")
                taken.append(line)
                yield line

        return csv.reader(lines(), delimiter=self._separator, skipinitialspace=True, strict=True)


def load_as_json(
    stream: BinaryIO,
    source: Source,
    is_header: HeaderTest,
    read: Callable[[bytes, Source], None],
    keys: Iterable[str] = (),
) -> None:
    """Give each row to a JSON reader as an object of its filled cells.

    A column that is one of `keys`, in any case, is spelled as that key.
    """
    counts = CellCounts()
    spellings = {key.replace("_", "").lower(): key for key in keys}

    def reader_for(columns: list[str]) -> RowReader:
        return partial(read_row, [spellings.get(each.replace("_", ""), each) for each in columns])

    def read_row(names: list[str], row: list[str], source: Source) -> None:
        cells = {
            name: counts[cell] if name.endswith("_tokens") else cell.strip()
            for name, cell in zip(names, row, strict=True)
            if cell
        }
        source.attempt(read, msgspec.json.encode(cells))

    read_rows(stream, source, is_header, reader_for)


class CellCounts(dict[str, int | None]):
    """Looks up a cell's token count, None if it is blank. Equal counts share one int."""

    decimal_mark = ""
    """Once 5000.000 has been seen, 200.000 is two hundred."""

    def __missing__(self, cell: str) -> int | None:
        text = cell.strip()
        grouped, decimal = _GROUPED.fullmatch(text), _DECIMAL.fullmatch(text)
        if grouped and grouped[2] != self.decimal_mark:
            count = int(re.sub(r"[^\d-]", "", text[: grouped.end(2) + 3]))
        elif decimal:
            count, self.decimal_mark = int(decimal[1]), decimal[2] or self.decimal_mark
        elif text.lower() in _BLANKS:
            count = None
        elif (power := _SCIENTIFIC.fullmatch(text)) and len(power[1]) >= int(power[2]):
            count = round(float(text.replace(",", ".")))  # With fewer digits it would be rounded.
        else:
            raise InputError("a token count is not a whole number")
        if len(self) < 2**18:
            self[cell] = count
        return count


class Dates:
    """Times calls from their cells. The whole file decides whether 03/04 is in March."""

    def __init__(self) -> None:
        self._either: list[tuple[Call, float]] = []
        """Calls timed month first, each with its time day first."""
        self._orders: set[str] = set()

    def set(self, call: Call, cell: str) -> None:
        if cell[4:5] == "-" and cell[2] != "-":
            call.time = epoch(cell)
        elif date := DAY_AND_MONTH.fullmatch(cell.strip()):
            self._set_either(call, *date.groups())
        elif "E+" in cell.upper():
            raise InputError("the spreadsheet rounded the time; format that column as text")
        elif cell.strip().lower() not in _BLANKS:
            call.time = epoch(re.sub(r"^(\d+),(\d+)$", r"\1.\2", cell))

    def _set_either(self, call: Call, a: str, mark: str, b: str, year: str, clock: str) -> None:
        def time(month: str, day: str) -> float:
            return epoch(f"{('20' + year)[-4:]}-{month:0>2}-{day:0>2}{clock}") or 0

        if int(a) > 12 or (mark == "." and int(b) <= 12):
            call.time = time(b, a)
            self._orders.add("day")
        else:
            call.time = time(a, b)
            if int(b) > 12:
                self._orders.add("month")
            elif int(a) != int(b):
                self._either.append((call, time(b, a)))

    @property
    def are_ambiguous(self) -> bool:
        return bool(self._either) and len(self._orders) != 1

    def settle(self, source: Source) -> None:
        if all(int(call.time or 0) in _SERIAL_DAYS for call in source.calls):
            for call in source.calls:
                call.time = round(((call.time or 0) - _SERIAL_EPOCH) * 86_400, 3)
        if not self._either:
            return
        day_first = self._orders == {"day"}
        if len(self._orders) != 1:
            by_month = [call.time or 0 for call, _ in self._either]
            by_day = [time for _, time in self._either]
            day_first = max(by_day) - min(by_day) < max(by_month) - min(by_month)
            source.warn(
                f"the dates, as on line {self._either[0][0].line}, are ambiguous and were read as "
                f"{'day/month' if day_first else 'month/day'}; write them as YYYY-MM-DD to be sure"
            )
        if day_first:
            for call, time in self._either:
                call.time = time
        self._either = []
