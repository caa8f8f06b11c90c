"""What diagnosis learns about each call, in columns: a log can hold millions."""

from array import array
from collections.abc import Sequence

from msgspec import Struct, field

from coldspot.calls import Call, Usage
from coldspot.report import Evidence

NONE = -1


class Claim(Struct, frozen=True, gc=False):
    """One call's share of a fault."""

    call: int
    cost: float
    """What its miss cost over a hit."""
    saving: float
    """What the repair takes off its bill: negative where it makes this call pay for a write."""
    path: str | None = None
    missed: bool = True
    """False where the call is no break itself, and only its bill changes with the repair."""


class Fault(Struct, eq=False):
    """A finding before it is totalled. Faults with one `key` are one finding."""

    cause: str
    place: str
    """What tells two faults of one cause apart, run after run: a path with no message index."""
    evidence: Evidence
    title: str
    fix: str
    was: str | None = None
    now: str | None = None
    estimated: bool = False
    detail: dict[str, float | int | str] = field(default_factory=dict)
    hidden_by: set[tuple[str, str]] = field(default_factory=set)
    """The keys of the faults that must be fixed too before this fix pays."""
    claims: list[Claim] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str]:
        return self.cause, self.place


class Usages:
    """A column of input splits, each of which may be unknown."""

    def __init__(self, length: int) -> None:
        self._counts = array("i", [NONE]) * (4 * length)

    def __setitem__(self, index: int, usage: Usage) -> None:
        counts = usage.uncached, usage.read, usage.write, usage.write_long
        self._counts[4 * index : 4 * index + 4] = array("i", counts)

    def __getitem__(self, index: int) -> Usage | None:
        uncached, read, write, write_long = self._counts[4 * index : 4 * index + 4]
        return None if uncached == NONE else Usage(uncached, read, write, write_long)


class Ledger:
    """Every column is indexed as `calls` is."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.previous = array("i", [NONE]) * len(calls)
        """The call that each one continues."""
        self.predicted = Usages(len(calls))
        """What the replay expected of the call as it was sent."""
        self.repaired = Usages(len(calls))
        """What it would be billed with every finding fixed, where that differs."""
        self.expected = array("d", [0.0]) * len(calls)
        """What its cold start or compaction cost over a hit, where no repair avoids that."""
        self.estimated: dict[int, Usage] = {}
        """The replay's figures for calls that have no usage of their own."""
        self.compared = bytearray(len(calls))
        """0: the prediction cannot be held against the provider's; 1: it differs; 2: it agrees."""
        self.faults: list[Fault] = []
        self.notes: list[str] = []
