"""coldspot fix"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from coldspot.cli.options import FILE, Logs, in_a_folder, reads_logs
from coldspot.cli.output import show, warning

if TYPE_CHECKING:
    from coldspot.model.report import Risk


@click.command()
@click.option(
    "--risk",
    type=click.Choice(["none", "low", "review"], case_sensitive=False),
    default="low",
    help="The highest quality risk to include. Default: low.",
)
@click.option(
    "--only",
    metavar="ID",
    multiple=True,
    help="Only this finding and those that it needs, whatever their risk. Can be repeated.",
)
@click.option(
    "--output",
    type=FILE,
    callback=in_a_folder,
    help="Write the fixes file, for run --fix and proxy --fix.",
)
@click.option(
    "--requests",
    type=FILE,
    callback=in_a_folder,
    help="Write the log as the fixed client would have sent it.",
)
@click.option(
    "--format",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    default="text",
    help="What to print. Markdown is a brief for a colleague or a coding agent.",
)
@reads_logs
def fix(
    logs: Logs,
    risk: "Risk",
    only: tuple[str, ...],
    output: Path | None,
    requests: Path | None,
    format: str,
) -> None:
    """Show each fix as a diff of one of your own requests.

    A PATH is a log file, a folder, or - for stdin. Your code and your logs are
    never changed.

    \b
    Examples:
      coldspot fix agent.jsonl
      coldspot fix agent.jsonl --output fixes.toml
      coldspot fix agent.jsonl --format markdown > brief.md
      coldspot fix agent.jsonl --risk review --requests repaired.jsonl
    """
    from coldspot.capture.repaired import write_repaired
    from coldspot.fixes.file import write_fixes
    from coldspot.logs.inputs import is_same_file
    from coldspot.render.brief import brief
    from coldspot.render.fixes import comment, fixes_text
    from coldspot.render.json import as_json
    from coldspot.scale.spool import Spool
    from coldspot.views.fix_list import list_fixes
    from coldspot.views.fixes import RepairedCall
    from coldspot.views.tabulate import Question

    logs.protect(output, "--output")
    logs.protect(requests, "--requests")
    if output and requests and is_same_file(output, requests):
        raise click.BadParameter("--output has that name too.", param_hint="--requests")

    with Spool[RepairedCall]() as repaired:
        with logs.open(Question(logs.view(), repairs=True)) as tables:
            result, entries = list_fixes(tables, risk, only, repaired if requests else None)
        if output:
            commented = zip(entries, map(comment, result.fixes), strict=True)
            show(write_fixes(commented).encode(), output)
        if requests:
            result.warnings.extend(write_repaired(requests, repaired, not logs.no_content))
    with warning(result.warnings, afterwards=result.cost_usd is None):
        if str(output) == "-":
            return
        paths = list(map(str, logs.paths))
        if format == "text":
            show(fixes_text(result, paths, output, requests))
        else:
            show(as_json(result) if format == "json" else brief(result, paths))
