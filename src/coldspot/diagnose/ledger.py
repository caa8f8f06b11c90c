"""What diagnosis learns about each call, in columns: a log can hold millions."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, field

from coldspot.model.calls import Call, Usage
from coldspot.model.report import Evidence
from coldspot.providers.rules import Rates

NONE = -1
MOST_TOKENS = 2**31 - 1
"""What a column of Usages can hold. No prompt comes near it."""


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


class Claims:
    """A list of claims in a fifth of the memory."""

    def __init__(self, claims: Iterable[Claim] = ()) -> None:
        self.calls = array("i")
        self.costs = array("d")
        self.savings = array("d")
        self.paths: dict[int, str] = {}
        self.missed = bytearray()
        self.extend(claims)

    def add(
        self, call: int, cost: float, saving: float, path: str | None = None, missed: bool = True
    ) -> None:
        if path is not None:
            self.paths[len(self.calls)] = path
        self.calls.append(call)
        self.costs.append(cost)
        self.savings.append(saving)
        self.missed.append(missed)

    def append(self, claim: Claim) -> None:
        self.add(claim.call, claim.cost, claim.saving, claim.path, claim.missed)

    def extend(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            self.append(claim)

    def __len__(self) -> int:
        return len(self.calls)

    def __iter__(self) -> Iterator[Claim]:
        paths = map(self.paths.get, range(len(self)))
        return map(Claim, self.calls, self.costs, self.savings, paths, map(bool, self.missed))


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
    claims: Claims = field(default_factory=Claims)
    working: dict[str, Sequence[float]] = field(default_factory=dict)
    """Figures of `detail` with one term for each claim, so that they follow a filter."""

    @property
    def key(self) -> tuple[str, str]:
        return self.cause, self.place


class Usages:
    """A column of input splits, each of which may be unknown."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._counts = array("i")

    def put(self, index: int, uncached: int, read: int, write: int, write_long: int) -> None:
        if not self._counts:
            self._counts = array("i", [NONE]) * (4 * self._length)
        counts, at = self._counts, 4 * index
        counts[at], counts[at + 1] = uncached, read
        counts[at + 2], counts[at + 3] = write, write_long

    def __setitem__(self, index: int, usage: Usage) -> None:
        self.put(index, usage.uncached, usage.read, usage.write, usage.write_long)

    def __getitem__(self, index: int) -> Usage | None:
        if not self._counts or self._counts[4 * index] == NONE:
            return None
        uncached, read, write, write_long = self._counts[4 * index : 4 * index + 4]
        return Usage(uncached, read, write, write_long)


class Ledger:
    """Every column is indexed as `calls` is."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.order: Sequence[int] = range(len(calls))
        """The calls, earliest first."""
        self.rates: list[Rates | None] = []
        """None where a call is unpriced. Dollars claimed on such a call are never shown."""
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
        self.lapsed: dict[int, int] = {}
        """By counts alone: the tokens written again that the long lifetime would have kept."""
        self.compared = bytearray(len(calls))
        """0: the prediction cannot be held against the provider's; 1: it differs; 2: it agrees."""
        self.faults: list[Fault] = []
        self.notes: list[str] = []

    def usage(self, index: int) -> Usage | None:
        """What the call is taken to have been billed."""
        return self.calls[index].usage or self.estimated.get(index)

    def name(self, index: int) -> str:
        """The call's id in `explain` and `plan`."""
        return self.calls[index].id or f"call-{index + 1}"

    def absorb(self, part: "Ledger", indices: Sequence[int]) -> None:
        """Take over what was learnt elsewhere about the calls at `indices`."""
        for local, index in enumerate(indices):
            if (previous := part.previous[local]) != NONE:
                self.previous[index] = indices[previous]
            if predicted := part.predicted[local]:
                self.predicted[index] = predicted
            if repaired := part.repaired[local]:
                self.repaired[index] = repaired
            self.expected[index] = part.expected[local]
            self.compared[index] = part.compared[local]
        self.estimated.update((indices[local], usage) for local, usage in part.estimated.items())
        for fault in part.faults:
            fault.claims.calls = array("i", (indices[local] for local in fault.claims.calls))
        self.faults += part.faults
        self.notes += part.notes
