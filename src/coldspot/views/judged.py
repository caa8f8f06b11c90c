"""The views that need only sums, and so work on a log of any size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from coldspot.link.steps import Step
from coldspot.model.charts import Charts
from coldspot.model.report import Report
from coldspot.providers import Catalog
from coldspot.views.caveats import Doubts
from coldspot.views.charts import Drawings
from coldspot.views.listing import Listing, Openings, Page, pages
from coldspot.views.selection import Selection, select
from coldspot.views.shard import Shard
from coldspot.views.summary import Summary
from coldspot.views.sums import merge
from coldspot.views.totals import report
from coldspot.views.view import EVERYTHING, View

Take = Callable[[Shard, Sequence[Step], View], Iterable[object]]
"""What a view takes from the chosen calls of one shard. It may run on a worker."""


class Judged(ABC):
    """A log, in memory or in shards. What reading left out is known once a view has been made."""

    catalog: Catalog

    @abstractmethod
    def take(self, take: Take, view: View) -> Iterator[object]:
        """What `selected` gives for each shard."""

    @property
    @abstractmethod
    def skipped_records(self) -> int: ...

    @property
    @abstractmethod
    def reading_warnings(self) -> list[str]: ...

    def add_up(self, take: Take, view: View, listing: Listing | None = None) -> dict[type, Any]:
        """The merged sums, by their type. Single calls are no sums, and go into the listing."""
        sums: dict[type, Any] = {}
        for value in self.take(take, view):
            if listing and isinstance(value, Page | Openings):
                listing.add(value)
            else:
                merge(sums, {type(value): value})
        sums[Selection].require_calls(view)
        return sums

    def report(self, view: View = EVERYTHING) -> Report:
        return self.worded(self.add_up(_summary, view), view)

    def page(self, view: View = EVERYTHING) -> tuple[Report, Charts]:
        sums = self.add_up(_summary_and_drawings, view)
        return self.worded(sums, view), sums[Drawings].charts(view)

    def explain(self, view: View = EVERYTHING) -> Listing:
        listing = Listing()
        listing.close(self._warnings(self.add_up(pages, view, listing)[Doubts], view))
        return listing

    def worded(self, sums: dict[type, Any], view: View) -> Report:
        summary = sums[Summary]
        warnings = self._warnings(summary.doubts, view)
        return report(summary, sums[Selection], view, self.skipped_records, warnings)

    def _warnings(self, doubts: Doubts, view: View) -> list[str]:
        return [*self.reading_warnings, *doubts.warnings(view, self.catalog)]


def selected(take: Take, view: View, shard: Shard) -> Iterator[object]:
    chosen, selection = select(shard, view)
    yield selection
    yield from take(shard, chosen, view)


def _summary(shard: Shard, chosen: Sequence[Step], view: View) -> Iterator[Summary]:
    yield Summary.of(shard, chosen, view)


def _summary_and_drawings(shard: Shard, chosen: Sequence[Step], view: View) -> Iterator[object]:
    yield Summary.of(shard, chosen, view)
    yield Drawings.of(shard, chosen, view)
