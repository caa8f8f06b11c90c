"""Calls known by their counts alone, and the report on them."""

from datetime import UTC, datetime

from coldspot.engine import judge
from coldspot.logs.found import Notes
from coldspot.model.calls import Call, Clues, Route, Usage
from coldspot.providers import Catalog
from coldspot.scale.batches import OneBatch
from coldspot.scale.database import small_database
from coldspot.views import totals
from coldspot.views.analysis import load_tables
from coldspot.views.charts import charts
from coldspot.views.listing import Listing
from coldspot.views.plan import compare_policies
from coldspot.views.tabulate import Question
from coldspot.views.view import EVERYTHING, View

NOON = datetime(2026, 12, 14, 12, tzinfo=UTC).timestamp()
SONNET = "claude-sonnet-5"
INPUT, READ, WRITE, WRITE_LONG, OUTPUT = (price / 1e6 for price in (2, 0.2, 2.5, 4, 10))
CATALOG = Catalog()


def call(at, uncached=0, read=0, write=0, *, long=False, output=200, known=True, **fields):
    """A call `at` seconds after noon. `fields` are those of Call, Route or Clues."""

    def take(kind):
        return kind(**{name: fields.pop(name) for name in kind.__struct_fields__ if name in fields})

    usage = Usage(uncached, read, write, write * long, output, known)
    model, time = fields.pop("model", SONNET), None if at is None else NOON + at
    route, clues = take(Route), take(Clues)
    return Call("log", 0, model, route, usage, time=time, clues=clues, **fields)


def plain(sizes, *, pause=20, start=0, **fields):
    """Calls that use no cache."""
    return [call(start + i * pause, size, **fields) for i, size in enumerate(sizes)]


def loop(turns, *, first=10_000, step=1_000, pauses=(), cold=(), start=0, keeps=0, **fields):
    """A cached conversation, 20 s a turn but for `pauses`. Turns in `cold` read only `keeps`."""
    calls, at = [], start
    for turn in range(turns):
        at += dict(pauses).get(turn, 20 if turn else 0)
        size = first + turn * step
        read = keeps if turn == 0 or turn in cold else size - step
        calls.append(call(at, 0, read, size - read, **fields))
    return calls


def write_rows(path, calls):
    """As a usage CSV."""
    counts = "prompt", "cached", "cache_write", "cache_write_1h", "completion"
    rows = [",".join(["ts", "model", *(f"{name}_tokens" for name in counts), "session"])]
    for each in calls:
        usage = each.usage
        cells = usage.input, usage.read, usage.write, usage.write_long, usage.output
        rows.append(",".join(map(str, (each.time, each.model, *cells, each.session or ""))))
    path.write_text("\n".join(rows) + "\n")
    return path


class Analysis:
    """Calls that are judged as one batch."""

    def __init__(self, calls):
        self.verdicts = judge(calls, CATALOG)

    def tables(self, view=EVERYTHING, **asked):
        log = OneBatch(self.verdicts, Notes())
        return load_tables(small_database(), CATALOG, Question(view, **asked), log)

    def report(self, view=EVERYTHING):
        return totals.report(self.tables(view))

    def plan(self):
        return compare_policies(self.tables())


def analysis(calls):
    for line, each in enumerate(calls, 1):
        each.line = line
    return Analysis(calls)


def report(calls, **view):
    return analysis(calls).report(View(**view))


def charts_of(calls, **view):
    return charts(analysis(calls).tables(View(**view), explains=True))


def explained(calls):
    return list(Listing(analysis(calls).tables(explains=True)).calls())


def causes(calls):
    return [finding.cause for finding in report(calls).findings]
