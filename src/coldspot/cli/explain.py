"""coldspot explain"""

import click

from coldspot.cli.options import Logs, reads_logs, text_or_json
from coldspot.cli.output import show, warn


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
    from coldspot.render.explain import explanation_text
    from coldspot.render.json import as_json

    result = logs.analyze().explain(logs.view())
    warn(result.warnings)
    show(as_json(result) if format == "json" else explanation_text(result))
