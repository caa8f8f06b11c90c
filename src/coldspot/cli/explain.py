"""coldspot explain"""

from collections.abc import Callable, Iterable
from pathlib import Path

import click

from coldspot.cli.options import Logs, output_file, reads_logs
from coldspot.cli.output import show_in_parts, warn

_SUFFIXES = {".json": "json", ".csv": "csv", ".parquet": "parquet"}


@click.command()
@click.option(
    "--format",
    type=click.Choice(["text", "json", "csv", "parquet"], case_sensitive=False),
    help="csv and parquet have one row for each call. Default: as --output's name ends, else text.",
)
@output_file
@reads_logs
def explain(logs: Logs, format: str | None, output: Path | None) -> None:
    """Show each call: observed, predicted, and what broke.

    A PATH is a log file, a folder, or - for stdin.

    \b
    Examples:
      coldspot explain agent.jsonl
      coldspot explain logs/ --where session=4f2a --format json
      coldspot explain logs/ --output calls.parquet
    """
    from coldspot.render.explain import explanation_csv, explanation_json, explanation_text
    from coldspot.views.listing import Listing
    from coldspot.views.tabulate import Question

    output = None if str(output) == "-" else output
    format = format or _SUFFIXES.get(output.suffix.lower() if output else "", "text")
    if format == "parquet" and not output:
        raise click.UsageError("Parquet needs a file. Add --output calls.parquet.")
    logs.protect(output, "--output")

    renderers: dict[str, Callable[[Listing], Iterable[str | bytes]]] = {
        "text": explanation_text,
        "json": explanation_json,
        "csv": explanation_csv,
    }
    with logs.open(Question(logs.view(), explains=True)) as tables:
        listing = Listing(tables)
        warn(listing.warnings)
        if output and format == "parquet":
            listing.write_parquet(output)
        else:
            show_in_parts(renderers[format](listing), output)
