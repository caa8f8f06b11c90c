"""What reading has yielded so far: calls, and notes on what was left out."""

from collections import defaultdict
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple

from coldspot.logs.pages import Page, missing_pages
from coldspot.model.calls import Call, Usage

MAX_NOTES = 20


class Notes:
    """Skipped records and other warnings: all are counted, the first few are kept."""

    def __init__(self) -> None:
        self.skipped = 0
        self.skips: list[tuple[str, int, str]] = []
        self.warnings: dict[tuple[str, str], None] = {}
        self.pages: dict[str, list[Page]] = defaultdict(list)
        """By the name of their format."""
        self.merged = 0
        self._merged_files = ""

    def skip(self, file: str, line: int, reason: str) -> None:
        self.skipped += 1
        if len(self.skips) < MAX_NOTES:
            self.skips.append((file, line, reason))

    def warn(self, file: str, message: str) -> None:
        self.warnings[file, message] = None

    def merge(self, file: str, other: str) -> None:
        """Count a record of `other` that tells of a call in `file`. For use after reading."""
        self.merged += 1
        self._merged_files = self._merged_files or f"{file} and {other}"

    def extend(self, other: "Notes", lines_before: int = 0) -> None:
        self.skipped += other.skipped
        self.skips += [(file, line + lines_before, why) for file, line, why in other.skips]
        del self.skips[MAX_NOTES:]
        self.warnings |= other.warnings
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
        warnings = [f"{file}: {message}" if file else message for file, message in self.warnings]
        lines += warnings[:MAX_NOTES]
        if len(warnings) > MAX_NOTES:
            lines.append(f"and {len(warnings) - MAX_NOTES:,} more warnings")
        return lines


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
        if lines_before:
            for call in other.calls:
                call.line += lines_before
        self.calls += other.calls
        self.extras += other.extras
        self.facts += other.facts
        self.notes.extend(other.notes, lines_before)

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel between processes as columns, which pickle much faster than Structs do."""
        columns = {name: list(map(attrgetter(name), self.calls)) for name in Call.__struct_fields__}
        columns["usage"] = [usage and astuple(usage) for usage in columns["usage"]]
        return _from_columns, (columns, self.extras, self.facts, self.notes)


def _from_columns(
    columns: dict[str, list[Any]], extras: list[Any], facts: list[Any], notes: Notes
) -> Found:
    columns["usage"] = [counts and Usage(*counts) for counts in columns["usage"]]
    found = Found()
    found.calls = list(map(Call, *columns.values()))
    found.extras, found.facts, found.notes = extras, facts, notes
    return found
