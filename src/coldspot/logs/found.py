"""What reading has yielded so far: calls, and notes on what was left out."""

from collections import Counter, defaultdict
from typing import Any

from msgspec import Struct

from coldspot.logs.pages import ExportPage, missing_pages
from coldspot.model.calls import Call
from coldspot.model.text import plain

MAX_NOTES = 20
FEW_BAD = 5
"""So few bad records do not show that a file is misread, even if it has fewer good ones."""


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
        """Only its notes go to another process. Its records are handed over, as columns."""
        assert not (self.calls or self.facts)
        return Found, (), {"notes": self.notes}
