"""What a worker sends of one batch. `tables.py` says what each column means."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from numpy.typing import NDArray

from coldspot.model.calls import Call
from coldspot.model.report import Evidence, Risk
from coldspot.providers import Rates
from coldspot.views.diff import RequestChange
from coldspot.views.occurrence import Occurrence
from coldspot.views.roster import Sighting


class BillLine(NamedTuple):
    """The terms on which tokens are added up before they are priced."""

    model: str
    rates: Rates | None
    cache_known: bool


class FaultWording(Struct):
    """All that a finding says beside its sums."""

    first: Occurrence
    counted: int
    """The missed calls that the counts in the advice cover, which are one batch's. 0: no counts."""
    recipe: str | None
    evidence: Evidence
    risk: Risk
    estimated: bool
    detail: Mapping[str, float | int | str]
    fix_with: Sequence[tuple[str, str]]
    """The causes and places of other faults of its app."""
    rewritten: list[RequestChange]
    """What the fix does to that call."""
    is_quotable: bool


class BatchTables(Struct):
    """The columns `app`, `fault`, `dearest` and `line` hold positions in its lists."""

    tables: dict[str, list[dict[str, NDArray[Any]]]]
    apps: list[Sighting]
    faults: list[tuple[int, str, str]]
    """Each one's app, cause and place."""
    lines: list[BillLine]
    wordings: dict[int, FaultWording]
    """Of each fault that made a chosen call miss."""
    first_breaks: dict[tuple[int, str], Occurrence]
    """By fault and recording."""
    unpriced_examples: dict[str, list[Call]]
    """By model: the latest call on each set of terms."""
    label_names: set[str]
    borrowed: set[int]
    """The conversations that a neighbour began."""
