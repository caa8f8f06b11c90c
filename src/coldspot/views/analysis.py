"""The main job: read the logs, judge every call, and load the tables that a view adds up."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from coldspot.logs.files import Paths
from coldspot.model.report import Report
from coldspot.providers import Catalog, load_config
from coldspot.scale import cut_log
from coldspot.scale.batches import Batches, ReadingOptions
from coldspot.scale.database import MEGABYTES, TEXT_MEGABYTES, Database, database, small_database
from coldspot.scale.spill import spill_folder
from coldspot.scale.workers import Workers
from coldspot.views.tables import Tables
from coldspot.views.tabulate import Question, tabulate
from coldspot.views.totals import report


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
    """The tables of a log of any size."""
    with spill_folder() as folder, workers as at_work:
        reading = ReadingOptions(each_cassette, bodies=question.repairs)
        log = cut_log(paths, catalog, reading, folder, at_work)
        megabytes = TEXT_MEGABYTES if question.explains else MEGABYTES
        while True:
            with database(folder, megabytes) if log.is_cut else nullcontext(small_database()) as db:
                tables = load_tables(db, catalog, question, log)
                if log.is_settled:
                    yield tables
                    return


def load_tables(db: Database, catalog: Catalog, question: Question, log: Batches) -> Tables:
    """The tables, with each batch of the log judged and loaded."""
    tables = Tables(db, catalog, question.view, log.judge(partial(tabulate, question)))
    tables.skipped_records = log.notes.skipped
    tables.reading_warnings = [*log.notes.lines(), *log.caveats]
    tables.batches = log
    return tables
