"""What reading has yielded so far: calls, and notes on what was left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import is_
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from coldspot.logs.pages import ExportPage, missing_pages
from coldspot.model.calls import Call, Usage
from coldspot.model.text import plain

MAX_NOTES = 20
FEW_BAD = 5
"""So few bad records do not show that a file is misread, even if it has fewer good ones."""
_USAGE = Call.__struct_fields__.index("usage")


class RecordCounts(Struct):
    """How many of a file's records could be read. A line of other text is no record."""

    good: int = 0
    bad: int = 0

    @property
    def is_mostly_bad(self) -> bool:
        return self.bad > max(self.good, FEW_BAD)

    def refusal(self, format: str) -> str:
        return (
            f"{self.bad:,} of its {self.good + self.bad:,} records cannot be read as {format}, "
            "so the rest would mislead. Mend them, or give a file without them"
        )


class Notes:
    """Skipped records and other warnings: all are counted, the first few are kept."""

    def __init__(self) -> None:
        self.skipped = 0
        self.skips: list[tuple[str, int, str]] = []
        self.warnings: dict[tuple[str, str], None] = {}
        self.pages: dict[str, list[ExportPage]] = defaultdict(list)
        """By the name of their format."""
        self.counted: Counter[str] = Counter()
        """Warnings that start with a number, by the words that follow it."""
        self.withdrawn: set[str] = set()
        """Files whose warnings proved needless."""
        self.corrections: dict[str, None] = {}
        """Where the counts were read otherwise than the log says."""
        self.handed_over = 0
        """The calls that left their file's `Found` while it was read."""
        self.tally = RecordCounts()
        """Of one file, or one range of it."""
        self.merged = 0
        self._merged_files = ""

    def skip(self, file: str, line: int, reason: str) -> None:
        self.skipped += 1
        if len(self.skips) < MAX_NOTES:
            self.skips.append((file, line, reason))

    def warn(self, file: str, message: str) -> None:
        self.warnings[file, message] = None

    def merge(self, file: str, other: str) -> None:
        """Count a record of `other` that tells of a call in `file`."""
        self.merged += 1
        self._merged_files = self._merged_files or f"{file} and {other}"

    def extend(self, other: "Notes", lines_before: int = 0) -> None:
        self.skipped += other.skipped
        self.skips += [(file, line + lines_before, why) for file, line, why in other.skips]
        del self.skips[MAX_NOTES:]
        self.warnings |= other.warnings
        self.counted += other.counted
        self.withdrawn |= other.withdrawn
        self.corrections |= other.corrections
        self.merged += other.merged
        self._merged_files = self._merged_files or other._merged_files
        for format, pages in other.pages.items():
            self.pages[format] += pages

    def lines(self) -> list[str]:
        lines = [f"{file}:{line}: skipped: {reason}" for file, line, reason in self.skips]
        if self.skipped > len(self.skips):
            lines.append(f"and {self.skipped - len(self.skips):,} more skipped records")
        if self.merged:
            lines.append(
                f"{self.merged:,} duplicate record(s) merged: a call that is in several files, "
                f"such as {self._merged_files}, counts once"
            )
        for format, pages in self.pages.items():
            if missing := missing_pages(pages):
                lines.append(
                    f"{pages[-1].file}: pages are missing from this reply ({format}): {missing}, "
                    "so the totals are too low. Fetch every page, and give them together"
                )
        warnings = [
            f"{file}: {message}" if file else message
            for file, message in self.warnings
            if file not in self.withdrawn
        ]
        warnings += [f"{count:,} {words}" for words, count in self.counted.items()]
        lines += warnings[:MAX_NOTES]
        if len(warnings) > MAX_NOTES:
            lines.append(f"and {len(warnings) - MAX_NOTES:,} more warnings")
        return [plain(line) for line in (*lines, *self.corrections)]


class Found:
    """The yield of one file or, in a format's `finish`, of all its files in order."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.extras: list[Any] = []
        """For each call, what its reader passed along with it."""
        self.facts: list[Any] = []
        """Anything picklable that is no call but that `finish` needs, such as a parent span."""
        self.notes = Notes()

    def extend(self, other: "Found", lines_before: int = 0) -> None:
        """With the other's records, but not its notes."""
        if lines_before:
            for call in other.calls:
                call.line += lines_before
        self.calls += other.calls
        self.extras += other.extras
        self.facts += other.facts

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_columns, (CallColumns.of(self), self.notes)


class CallColumns(Struct):
    """Records field by field, which pickle much faster than Structs do."""

    count: int
    calls: list[Sequence[Any]]
    """For each field of a Call, its values, or one that all calls have. A usage is a flag."""
    usages: list[Sequence[Any]]
    """The same, for each field of a Usage."""
    extras: Sequence[Any]
    facts: Sequence[Any]

    @classmethod
    def of(cls, found: Found) -> "CallColumns":
        calls = _columns(found.calls)
        usages = _columns([call.usage or Usage() for call in found.calls])
        if calls:
            calls[_USAGE] = _shortened([call.usage is not None for call in found.calls])
        return cls(len(found.calls), calls, usages, _shortened(found.extras), found.facts)

    def take(self, calls: Sequence[int], facts: Sequence[int]) -> "CallColumns":
        """Only the records at these positions."""

        def taken(column: Sequence[Any]) -> Sequence[Any]:
            return column if len(column) == 1 else [column[at] for at in calls]

        columns = [*map(taken, self.calls)], [*map(taken, self.usages)], taken(self.extras)
        return CallColumns(len(calls), *columns, [self.facts[at] for at in facts])

    def found(self) -> Found:
        def whole(column: Sequence[Any]) -> Iterable[Any]:
            return repeat(column[0], self.count) if len(column) == 1 else column

        found = Found()
        if self.count:
            columns = [*map(whole, self.calls)]
            usages = zip(map(Usage, *map(whole, self.usages)), columns[_USAGE], strict=True)
            columns[_USAGE] = [usage if is_there else None for usage, is_there in usages]
            found.calls, found.extras = [*map(Call, *columns)], [*whole(self.extras)]
        found.facts = list(self.facts)
        return found


def _columns(records: Sequence[Struct]) -> list[Sequence[Any]]:
    return [_shortened(column) for column in zip(*map(astuple, records), strict=True)]


def _shortened(column: Sequence[Any]) -> Sequence[Any]:
    """Only its first value, if all are that very object."""
    is_constant = column and all(map(is_, column, repeat(column[0])))
    return column[:1] if is_constant else column


def _from_columns(columns: CallColumns, notes: Notes) -> Found:
    found = columns.found()
    found.notes = notes
    return found
