"""The main job: read the logs, judge every call, and total what a view asks for."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from coldspot.causes.case import Fault
from coldspot.engine import Verdicts, judge
from coldspot.link.steps import Step
from coldspot.logs import Log, read
from coldspot.model.charts import Charts
from coldspot.model.report import Explanation, Plan, Report
from coldspot.providers import Catalog, load_config
from coldspot.views.bill import Bill
from coldspot.views.caveats import Doubts, estimates
from coldspot.views.charts import Drawings
from coldspot.views.explain import explain
from coldspot.views.faults import FaultKey, Part, parts
from coldspot.views.findings import finding_ids
from coldspot.views.selection import select
from coldspot.views.shard import Shard
from coldspot.views.summary import Summary
from coldspot.views.totals import report
from coldspot.views.view import EVERYTHING, View

__all__ = ["Analysis", "View", "analyze", "examine"]


def analyze(*paths: str | os.PathLike[str], config: str | os.PathLike[str] | None = None) -> Report:
    """Report on the log files and folders at `paths`.

    `config` is the path of a coldspot.toml; the default is the one in the working directory.
    Raises InputError if no call can be read.
    """
    catalog = Catalog(load_config(None if config is None else Path(config)))
    return examine(read([os.fspath(path) for path in paths]), catalog).report()


def examine(log: Log, catalog: Catalog, executor: Executor | None = None) -> "Analysis":
    return Analysis(log, catalog, judge(log.calls, catalog))


@dataclass(frozen=True)
class Analysis:
    """A log whose every call has been judged. A view chooses what is shown."""

    log: Log
    catalog: Catalog
    verdicts: Verdicts

    @property
    def steps(self) -> list[Step]:
        return self.verdicts.steps

    @property
    def faults(self) -> list[Fault]:
        return self.verdicts.faults

    @cached_property
    def shard(self) -> Shard:
        return Shard(self.verdicts, self.catalog, self.steps)

    def chosen(self, view: View) -> Sequence[Step]:
        """The calls that the view asks for, earliest first."""
        chosen, selection = select(self.shard, view)
        selection.require_calls(view)
        return chosen

    def parts(self, view: View = EVERYTHING) -> dict[str, Part]:
        """The faults behind the report's findings, by their ids."""
        shown = [fault for fault in self.faults if any(share.missed for share in fault.shares)]
        ids = finding_ids(list(map(FaultKey.of, shown)))
        found = parts(self.shard, self.chosen(view))
        return {ids[FaultKey.of(part.fault)]: part for part in found if part.misses}

    def warnings(self, view: View = EVERYTHING) -> list[str]:
        return self._warnings(Doubts.of(self.chosen(view), self.catalog), view)

    def _warnings(self, doubts: Doubts, view: View) -> list[str]:
        return [*self.log.warnings, *doubts.warnings(view, self.catalog)]

    def report(self, view: View = EVERYTHING) -> Report:
        chosen, selection = select(self.shard, view)
        selection.require_calls(view)
        summary = Summary.of(self.shard, chosen, view)
        warnings = self._warnings(summary.doubts, view)
        return report(summary, selection, view, self.log.skipped_records, warnings)

    def explain(self, view: View = EVERYTHING) -> Explanation:
        calls = explain(self.verdicts, self.chosen(view), self.catalog)
        return Explanation(calls=calls, warnings=self.warnings(view))

    def charts(self, view: View = EVERYTHING) -> Charts:
        return Drawings.of(self.shard, self.chosen(view), view).charts(view)

    def plan(self, view: View = EVERYTHING) -> Plan:
        from coldspot.views.plan import compare_policies

        chosen = self.chosen(view)
        bill = Bill.of(chosen, self.catalog)
        plan = compare_policies(self.verdicts, chosen, view, bill.cost)
        plan.notes.extend(estimates(bill))
        plan.warnings[:0] = self.warnings(view)
        return plan
