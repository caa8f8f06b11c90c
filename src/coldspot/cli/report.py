"""coldspot report"""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coldspot.cli.agent_logs import find_agent_logs
from coldspot.cli.options import Logs, may_read_logs, output_file
from coldspot.cli.output import show, warning
from coldspot.model.calls import InputError

if TYPE_CHECKING:
    from coldspot.model.charts import Charts
    from coldspot.model.report import Report
    from coldspot.render.commands import Invocation


_SUFFIXES = {".json": "json", ".md": "markdown", ".csv": "csv", ".html": "html", ".htm": "html"}


def choose_format(format: str | None, output: Path | None) -> str:
    format = format or _SUFFIXES.get(output.suffix.lower() if output else "", "text")
    if format == "html" and not find_spec("jinja2"):
        raise InputError("--format html needs an extra. Run: pip install 'coldspot[html]'")
    return format


any_format = click.option(
    "--format",
    type=click.Choice(["text", "json", "markdown", "csv", "html"], case_sensitive=False),
    help="html is one offline page, with charts. Default: as --output's name ends, else text.",
)


@click.command()
@any_format
@output_file
@click.option(
    "--by", metavar="KEY", help="Add totals for each app, model, day, session or value of a label."
)
@may_read_logs
def report(logs: Logs, format: str | None, output: Path | None, by: str | None) -> None:
    """Name each cache miss, its cost, and what its fix saves.

    A PATH is a log file, a folder, or - for stdin. With none, it reads the logs
    that coding agents keep on this machine.

    \b
    Examples:
      coldspot report
      coldspot report agent.jsonl
      coldspot report logs/ --by app
      coldspot report logs/ --by team --since 2026-11-01
      coldspot report logs/ --output report.html
    """
    chosen = choose_format(format, output)
    are_found = not logs.paths
    logs.paths = logs.paths or find_agent_logs()
    logs.protect(output, "--output")
    publish(*examined(logs, by, chosen), by, chosen, output, logs.invocation(are_found))


def examined(logs: Logs, by: str | None, format: str) -> tuple["Report", "Charts | None"]:
    """The report and, for a page, its charts."""
    from coldspot.views import charts, totals
    from coldspot.views.tabulate import Question

    is_page = format == "html"
    with logs.open(Question(logs.view(by), explains=is_page)) as tables:
        return totals.report(tables), charts.charts(tables) if is_page else None


def publish(
    result: "Report",
    charts: "Charts | None",
    by: str | None,
    format: str,
    output: Path | None,
    given: "Invocation",
    banner: str = "",
) -> None:
    from coldspot.render import csv, html, json, markdown, text

    formats: dict[str, Callable[[], str | bytes]] = {
        "text": lambda: text.report_text(result, by, banner, given=given),
        "json": lambda: json.as_json(result),
        "markdown": lambda: markdown.report_markdown(result, by, banner),
        "csv": lambda: csv.report_csv(result, by),
    }
    with warning(result.warnings, afterwards=result.totals.cost_usd is None):
        show(
            html.report_html(result, charts, by, banner, given) if charts else formats[format](),
            output,
        )
