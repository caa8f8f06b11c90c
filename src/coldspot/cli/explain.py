"""coldspot explain"""

import click

from coldspot.cli.options import Logs, reads_logs, text_or_json
from coldspot.cli.output import show_in_parts, warn


@click.command()
@text_or_json
@reads_logs
def explain(logs: Logs, format: str) -> None:
    """Show each call: observed, predicted, and what broke.

    A PATH is a log file, a folder, or - for stdin.

    \b
    Examples:
      coldspot explain agent.jsonl
      coldspot explain logs/ --where session=4f2a --format json
    """
    from coldspot.render.explain import explanation_json, explanation_text

    with logs.open() as log:
        listing = log.explain(logs.view())
    warn(listing.warnings)
    show_in_parts(explanation_json(listing) if format == "json" else explanation_text(listing))
