"""The main job: read the logs, judge every call, and total what a view asks for."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from coldspot.causes.case import Fault
from coldspot.engine import Verdicts, judge
from coldspot.link.steps import Step
from coldspot.logs import Log, read
from coldspot.model.report import Charts, Explanation, Plan, Report
from coldspot.providers import Catalog, load_config
from coldspot.views.bill import Bill
from coldspot.views.caveats import estimates, warnings
from coldspot.views.charts import charts
from coldspot.views.explain import explain
from coldspot.views.findings import Part, parts
from coldspot.views.totals import report
from coldspot.views.view import EVERYTHING, View, choose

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

    def parts(self, view: View = EVERYTHING) -> list[Part]:
        """The faults behind the report's findings."""
        return parts(self.verdicts, choose(self.steps, view))

    def warnings(self, view: View = EVERYTHING) -> list[str]:
        return warnings(self.log, choose(self.steps, view), view, self.catalog)

    def report(self, view: View = EVERYTHING) -> Report:
        return report(self.log, self.verdicts, view, self.catalog)

    def explain(self, view: View = EVERYTHING) -> Explanation:
        calls = explain(self.verdicts, choose(self.steps, view), self.catalog)
        return Explanation(calls=calls, warnings=self.warnings(view))

    def charts(self, view: View = EVERYTHING) -> Charts:
        return charts(self.verdicts, choose(self.steps, view), self.catalog)

    def plan(self, view: View = EVERYTHING) -> Plan:
        from coldspot.views.plan import compare_policies

        chosen = choose(self.steps, view)
        bill = Bill(chosen, self.catalog)
        plan = compare_policies(self.verdicts, chosen, view, bill.cost)
        plan.notes.extend(estimates(bill))
        plan.warnings[:0] = self.warnings(view)
        return plan
