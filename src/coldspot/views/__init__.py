"""The main job: read the logs, diagnose every call, and total what a view asks for."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from coldspot.diagnose import diagnose
from coldspot.diagnose.ledger import Ledger
from coldspot.logs import Log, read
from coldspot.model.report import Charts, Explanation, Plan, Report
from coldspot.providers import Catalog, load_config
from coldspot.views.bill import Bill
from coldspot.views.caveats import estimates, warnings
from coldspot.views.charts import charts
from coldspot.views.explain import explain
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
    return Analysis(log, catalog, diagnose(log.calls, catalog, executor))


@dataclass(frozen=True)
class Analysis:
    """A diagnosed log. A view chooses what is shown; every call has been judged."""

    log: Log
    catalog: Catalog
    ledger: Ledger

    def report(self, view: View = EVERYTHING) -> Report:
        return report(self.log, self.ledger, view, self.catalog)

    def explain(self, view: View = EVERYTHING) -> Explanation:
        chosen = choose(self.ledger, view)
        return Explanation(
            calls=explain(self.ledger, chosen, self.catalog),
            warnings=warnings(self.log, self.ledger, chosen, self.catalog),
        )

    def charts(self, view: View = EVERYTHING) -> Charts:
        return charts(self.ledger, choose(self.ledger, view), self.catalog)

    def plan(self, view: View = EVERYTHING) -> Plan:
        from coldspot.plan import compare_policies

        chosen = choose(self.ledger, view)
        bill = Bill(self.ledger, chosen, self.catalog)
        plan = compare_policies(self.ledger, chosen, self.catalog, bill.cost)
        plan.notes.extend(estimates(bill))
        plan.warnings[:0] = warnings(self.log, self.ledger, chosen, self.catalog)
        return plan
