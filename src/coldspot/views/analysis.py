"""The main job: read the logs, judge every call, and load the tables that a view adds up."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from coldspot.engine import Verdicts, judge
from coldspot.link.steps import Step
from coldspot.logs import Log
from coldspot.logs.files import Paths
from coldspot.model.report import Plan, Report
from coldspot.providers import Catalog, load_config
from coldspot.scale import cut_log
from coldspot.scale.batches import ReadingOptions
from coldspot.scale.database import database, small_database
from coldspot.scale.spill import spill_folder
from coldspot.scale.workers import Workers
from coldspot.views import caveats
from coldspot.views.bill import whole_bill
from coldspot.views.tables import Tables
from coldspot.views.tabulate import Question, tabulate
from coldspot.views.totals import report
from coldspot.views.view import EVERYTHING, View


def analyze(*paths: str | os.PathLike[str], config: str | os.PathLike[str] | None = None) -> Report:
    """Report on the log files and folders at `paths`.

    `config` is the path of a coldspot.toml; the default is the one in the working directory.
    Raises InputError if no call can be read.
    """
    catalog = Catalog(load_config(None if config is None else Path(config)))
    with open_tables(paths, catalog, Question(), nullcontext(Workers())) as tables:
        return report(tables)


@contextmanager
def open_tables(
    paths: Paths,
    catalog: Catalog,
    question: Question,
    workers: AbstractContextManager[Workers],
    *,
    each_cassette: bool = False,
) -> Iterator[Tables]:
    """The tables of a log of any size. The workers are let go as soon as they are done with."""
    with spill_folder() as folder, ExitStack() as stack, ExitStack() as at_work:
        reading = ReadingOptions(each_cassette, bodies=question.repairs)
        log = cut_log(paths, catalog, reading, folder, at_work.enter_context(workers))
        db = stack.enter_context(database(folder)) if log.is_cut else small_database()
        tables = Tables(db, catalog, question.view, log.judge(partial(tabulate, question)))
        tables.skipped_records, tables.reading_warnings = log.notes.skipped, log.notes.lines()
        tables.judge_again = log.judge_again
        if not question.repairs:
            at_work.close()
        yield tables


def examine(log: Log, catalog: Catalog) -> "Analysis":
    return Analysis(log, catalog, judge(log.calls, catalog))


@dataclass(frozen=True)
class Analysis:
    """A log that is held in memory with its verdicts, for `plan`, which replays them all."""

    log: Log
    catalog: Catalog
    verdicts: Verdicts

    @property
    def steps(self) -> Sequence[Step]:
        return self.verdicts.steps

    def tables(self, view: View = EVERYTHING, *, explains: bool = False) -> Tables:
        batch = tabulate(Question(view, explains), self.verdicts)
        tables = Tables(small_database(), self.catalog, view, [batch])
        tables.skipped_records = self.log.skipped_records
        tables.reading_warnings = self.log.warnings
        return tables

    def report(self, view: View = EVERYTHING) -> Report:
        return report(self.tables(view))

    def chosen(self, tables: Tables) -> Sequence[Step]:
        """The calls that the tables' view asks for, earliest first."""
        [numbers] = tables.db.columns("select number from chosen")
        wanted = set(numbers.tolist())
        return [step for step in self.steps if step.number in wanted]

    def plan(self, view: View = EVERYTHING, replicas: int | None = None) -> Plan:
        from coldspot.views.plan import compare_policies

        tables = self.tables(view)
        bill = whole_bill(tables)
        plan = compare_policies(self.verdicts, self.chosen(tables), view, bill.cost, replicas)
        plan.notes.extend(caveats.estimates(bill))
        plan.warnings[:0] = caveats.warnings(tables)
        return replace(plan, unpriced_calls=bill.unpriced, calls_with_fees=bill.with_fees)
