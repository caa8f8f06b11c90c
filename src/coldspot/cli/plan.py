"""coldspot plan"""

import click

from coldspot.cli.options import Logs, reads_logs, text_or_json
from coldspot.cli.output import show, warn


@click.command()
@text_or_json
@reads_logs
def plan(logs: Logs, format: str) -> None:
    """Compare what each marker and lifetime policy would have cost.

    A PATH is a log file, a folder, or - for stdin.

    \b
    Examples:
      coldspot plan agent.jsonl
      coldspot plan logs/ --where team=search --format json
    """
    from coldspot.render.json import as_json
    from coldspot.render.plan import plan_text

    result = logs.analyze().plan(logs.view())
    warn(result.warnings)
    show(as_json(result) if format == "json" else plan_text(result))
