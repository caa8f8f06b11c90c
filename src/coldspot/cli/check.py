"""`coldspot check`."""

import os
from functools import reduce
from operator import and_
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coldspot.cli.options import FILE, Logs, reads_logs
from coldspot.cli.output import show, warn

if TYPE_CHECKING:
    from coldspot.render.verdict import Verdict


def _percent(given: str) -> float:
    try:
        if 0 <= (value := float(given.strip().removesuffix("%").replace(",", "."))) <= 100:
            return value
    except ValueError:
        pass
    raise click.BadParameter("Give a percentage from 0 to 100, such as 5.")


@click.command()
@click.option(
    "--max-waste",
    metavar="PERCENT",
    type=_percent,
    help="Fail only if the fixes would save more than this share of the bill.",
)
@click.option(
    "--baseline",
    metavar="REPORT.json",
    type=FILE,
    help="Fail only on a finding that this report lacks, or on more waste than it has.",
)
@click.option(
    "--regressions",
    is_flag=True,
    help="Fail only on a drop in an app's hit rate that has not recovered. For a nightly job.",
)
@reads_logs
def check(logs: Logs, max_waste: float | None, baseline: Path | None, regressions: bool) -> None:
    """Fail, for CI, if a request breaks a cached prefix, or repeats go uncached.

    A PATH is a log file, a folder, or - for stdin. Exemptions come from coldspot.toml.
    On GitHub Actions it annotates the line at fault.

    \b
    Examples:
      coldspot check tests/cassettes
      coldspot check agent.jsonl --max-waste 5
      coldspot check agent.jsonl --baseline baseline.json
      coldspot check logs/ --regressions
    """
    from coldspot.guard.baseline import load_baseline
    from coldspot.guard.exemptions import Exemptions
    from coldspot.guard.gate import check_breaks, check_waste
    from coldspot.guard.regressions import check_regressions
    from coldspot.render.verdict import text
    from coldspot.views.tabulate import Question
    from coldspot.views.totals import report

    exemptions = Exemptions(logs.settings.exemptions)
    earlier = load_baseline(baseline) if baseline else None
    limits_waste = max_waste is not None or earlier is not None
    fails_any_break = not (limits_waste or regressions)
    question = Question(logs.view(), exempting=exemptions.covering)
    with logs.open(question, each_cassette=fails_any_break) as tables:
        if fails_any_break:
            verdict, doubts = check_breaks(tables, exemptions), list(tables.reading_warnings)
        else:
            result = report(tables)
            verdicts = [check_regressions(result)] if regressions else []
            if limits_waste:
                verdicts.append(check_waste(tables, result, exemptions, max_waste, earlier))
            verdict, doubts = reduce(and_, verdicts), result.warnings
    if skipped := tables.skipped_records:
        verdict.notes.append(f"Records that could not be read, and were not checked: {skipped:,}.")

    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(verdict, doubts)
    else:
        warn(doubts)
        show(text(verdict))
    raise SystemExit(0 if verdict.passed else 1)


def _tell_github(verdict: "Verdict", doubts: list[str]) -> None:
    from coldspot.render import github
    from coldspot.render.escape import inert
    from coldspot.render.verdict import text

    warn(doubts)
    checkout = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    show(f"{inert(text(verdict))}\n{github.annotations(verdict, checkout)}")
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(github.summary(verdict))
        except OSError as error:
            warn([f"Cannot write the step summary to {path}: {error.strerror}."])
