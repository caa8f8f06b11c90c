"""The main job: read the logs, judge every call, and total what a view asks for."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from coldspot.engine import Verdicts, judge
from coldspot.engine.verdicts import PricedFault
from coldspot.link.steps import Step
from coldspot.logs import Log
from coldspot.logs.files import Paths
from coldspot.model.report import Plan, Report
from coldspot.providers import Catalog, load_config
from coldspot.shards import read_or_cut
from coldspot.shards.judging import Shards
from coldspot.shards.spill import spill_folder
from coldspot.views.bill import Bill
from coldspot.views.caveats import Doubts, estimates
from coldspot.views.faults import FaultKey, Part, parts
from coldspot.views.findings import finding_ids
from coldspot.views.judged import Judged, Take, selected
from coldspot.views.selection import select
from coldspot.views.shard import Shard
from coldspot.views.sharded import Sharded
from coldspot.views.view import EVERYTHING, View
from coldspot.workers import Crew

__all__ = ["Analysis", "Judged", "View", "analyze", "examine", "open_log"]


def analyze(*paths: str | os.PathLike[str], config: str | os.PathLike[str] | None = None) -> Report:
    """Report on the log files and folders at `paths`.

    `config` is the path of a coldspot.toml; the default is the one in the working directory.
    Raises InputError if no call can be read.
    """
    catalog = Catalog(load_config(None if config is None else Path(config)))
    with spill_folder() as folder:
        return open_log(paths, catalog, folder, Crew()).report()


def open_log(paths: Paths, catalog: Catalog, folder: Path, crew: Crew) -> Judged:
    """In flat memory. The folder and the crew must last until its view has been made."""
    log = read_or_cut(paths, folder, crew)
    if isinstance(log, Shards):
        return Sharded(log, catalog)
    crew.tell("Judging", 0, 0)
    return examine(log, catalog)


def examine(log: Log, catalog: Catalog) -> "Analysis":
    return Analysis(log, catalog, judge(log.calls, catalog))


@dataclass(frozen=True)
class Analysis(Judged):
    """A log in memory whose every call has been judged. A view chooses what is shown."""

    log: Log
    catalog: Catalog
    verdicts: Verdicts

    @property
    def steps(self) -> Sequence[Step]:
        return self.verdicts.steps

    @property
    def faults(self) -> list[PricedFault]:
        return self.verdicts.faults

    @cached_property
    def shard(self) -> Shard:
        return Shard(self.verdicts, self.catalog, self.steps)

    @property
    def skipped_records(self) -> int:
        return self.log.skipped_records

    @property
    def reading_warnings(self) -> list[str]:
        return self.log.warnings

    def take(self, take: Take, view: View) -> Iterator[object]:
        return selected(take, view, self.shard)

    def chosen(self, view: View) -> Sequence[Step]:
        """The calls that the view asks for, earliest first."""
        chosen, selection = select(self.shard, view)
        selection.require_calls(view)
        return chosen

    def parts(self, view: View = EVERYTHING) -> dict[str, Part]:
        """The faults behind the report's findings, by their ids."""
        shown = [fault for fault in self.faults if fault.missed]
        ids = finding_ids(list(map(FaultKey.of, shown)))
        found = parts(self.shard, self.chosen(view))
        return {ids[FaultKey.of(part.fault)]: part for part in found if part.missed}

    def warnings(self, view: View = EVERYTHING) -> list[str]:
        return self._warnings(Doubts.of(self.chosen(view), self.verdicts), view)

    def plan(self, view: View = EVERYTHING, replicas: int | None = None) -> Plan:
        from coldspot.views.plan import compare_policies

        chosen = self.chosen(view)
        bill = Bill.of(chosen, self.verdicts)
        plan = compare_policies(self.verdicts, chosen, view, bill.cost, replicas)
        plan.notes.extend(estimates(bill))
        plan.warnings[:0] = self.warnings(view)
        return replace(plan, unpriced_calls=bill.unpriced, calls_with_fees=bill.with_fees)
