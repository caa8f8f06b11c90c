"""The outcome of `check` or of a test, and its text."""

import textwrap
from datetime import datetime

from msgspec import Struct

from coldspot.render.escape import plain
from coldspot.render.figures import count, usd
from coldspot.render.wording import code_lines


class Offence(Struct, frozen=True):
    """One fault, shown at the first call that has it."""

    cause: str
    path: str | None
    title: str
    fix: str
    was: str | None
    now: str | None
    file: str
    line: int
    calls: int
    previous: str | None = None
    """The source of the call whose prefix was broken."""
    saving_usd: float | None = None
    origin: str | None = None
    text_origin: str | None = None
    app: str | None = None
    """None where the calls are all of one app."""
    stopped: datetime | None = None
    """When it was last seen, if later calls show that it has stopped."""

    @property
    def heading(self) -> str:
        saving = f", {usd(self.saving_usd)} to save" if self.saving_usd else ""
        place = f" at {self.path}" if self.path else ""
        return f"{self.cause}{place} ({count(self.calls, 'call')}{saving})"

    @property
    def context(self) -> list[str]:
        said = [f"App: {self.app}"] if self.app else []
        if last := self.stopped:
            said.append(f"It has stopped: last seen on {last.day} {last:%b %Y}.")
        return said

    @property
    def quotes(self) -> list[tuple[str, str]]:
        if not (self.was or self.now):
            return []
        return [("was", self.was or "(nothing)"), ("now", self.now or "(nothing)")]


class Drop(Struct, frozen=True):
    """A fall in hit rate that has not recovered."""

    heading: str
    lines: list[str]


class Verdict(Struct, frozen=True):
    passed: bool
    summary: str
    offences: list[Offence]
    notes: list[str]
    drops: list[Drop] = []

    def __and__(self, other: "Verdict") -> "Verdict":
        return Verdict(
            self.passed and other.passed,
            f"{self.summary.removesuffix('.')}; {other.summary}",
            self.offences + other.offences,
            self.notes + other.notes,
            self.drops + other.drops,
        )


def text(verdict: Verdict) -> str:
    closing = [*map(plain, verdict.notes), f"{status(verdict)}: {plain(verdict.summary)}"]
    failures = [*map(_drop_text, verdict.drops), *map(offence_text, verdict.offences)]
    return "\n\n".join([*failures, "\n".join(closing)])


def _drop_text(drop: Drop) -> str:
    lines = [part for line in drop.lines for part in textwrap.wrap(plain(line), 78)]
    return "\n  ".join([plain(drop.heading), *lines])


def status(verdict: Verdict) -> str:
    return "Passed" if verdict.passed else "Failed"


def offence_text(offence: Offence) -> str:
    lines = [
        f"{offence.file}:{offence.line}: {offence.heading}",
        *(f"  {line}" for line in (offence.title, *offence.context)),
        *([f"  compared with {offence.previous}"] if offence.previous else []),
        *(f"  {label}  {quote}" for label, quote in offence.quotes),
        *(f"  {words} {line}" for words, line in code_lines(offence.origin, offence.text_origin)),
        *textwrap.wrap(offence.fix, 80, initial_indent="  fix  ", subsequent_indent=" " * 7),
    ]
    return "\n".join(map(plain, lines))
