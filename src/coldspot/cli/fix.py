"""coldspot fix"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from coldspot.cli.options import FILE, Logs, reads_logs, text_or_json
from coldspot.cli.output import show, warn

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
@click.option("--output", type=FILE, help="Write the fixes file, for run --fix and proxy --fix.")
@click.option("--requests", type=FILE, help="Write the log as the fixed client would have sent it.")
@text_or_json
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

    \b
    Examples:
      coldspot fix agent.jsonl
      coldspot fix agent.jsonl --output fixes.toml
      coldspot fix agent.jsonl --risk review --requests repaired.jsonl
    """
    from coldspot.capture.repaired import repaired_line
    from coldspot.fixes.file import write_fixes
    from coldspot.render.figures import usd
    from coldspot.render.fixes import fixes_text
    from coldspot.render.json import as_json
    from coldspot.views.fixes import Fixing

    fixing = Fixing(logs.analyze(bodies=True), logs.view(), risk, only)
    result = fixing.result()
    if output:
        comments = (f"Saves {usd(each.saving_usd)}. {each.title}" for each in result.fixes)
        show(write_fixes(zip(fixing.entries, comments, strict=True)).encode(), output)
    if requests:
        with requests.open("wb") as file:
            for step in sorted(fixing.steps, key=lambda step: step.number):
                sent, delay = fixing.requests.get(step, (step.call.request, 0.0))
                file.write(repaired_line(step.call, step.name, sent, delay, (), None))
    warn(result.warnings)
    show(as_json(result) if format == "json" else fixes_text(result))
