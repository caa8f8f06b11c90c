"""`coldspot compare`."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from coldspot.cli.options import Logs, config_file
from coldspot.cli.output import show, warning

if TYPE_CHECKING:
    from coldspot.model.report import Report


@click.command()
@click.option(
    "--format",
    type=click.Choice(["text", "json", "markdown"], case_sensitive=False),
    default="text",
    help="markdown suits a pull request.",
)
@click.option("--no-content", is_flag=True, help="Quote no prompt text.")
@config_file
@click.argument("before")
@click.argument("after")
def compare(before: str, after: str, format: str, no_content: bool, config: Path | None) -> None:
    """Show whether a fix worked: findings gone, new and kept, and the cost of a call.

    BEFORE and AFTER are each a log file, a folder of logs, a JSON report, or - for stdin.

    \b
    Examples:
      coldspot compare coldspot.jsonl after.jsonl
      coldspot compare baseline.json logs/ --format markdown
    """
    from coldspot.render.compare import comparison_markdown, comparison_text
    from coldspot.render.json import as_json
    from coldspot.views import compare as view

    if before == after == "-":
        raise click.UsageError("Only one of BEFORE and AFTER can be stdin.")
    result = view.compare(_side(before, no_content, config), _side(after, no_content, config))
    with warning(result.warnings, afterwards=result.after.cost_usd is None):
        if format == "text":
            show(comparison_text(result))
        else:
            show(as_json(result) if format == "json" else comparison_markdown(result))


def _side(path: str, no_content: bool, config: Path | None) -> "Report":
    from coldspot.views.compare.stored import stored_report
    from coldspot.views.tabulate import Question
    from coldspot.views.totals import report

    with ExitStack() as stack:
        if path == "-" or Path(path).is_fifo():  # Its start must be read twice.
            pipe = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            path = str(Path(stack.enter_context(TemporaryDirectory()), "piped"))
            with Path(path).open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if stored := stored_report(Path(path), quote=not no_content):
            return stored
        logs = Logs([path], no_content=no_content, config=config)
        with logs.open(Question(logs.view())) as tables:
            return report(tables)
