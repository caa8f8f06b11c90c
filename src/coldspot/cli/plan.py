"""coldspot plan"""

import click

from coldspot.cli.options import Logs, reads_logs, text_or_json
from coldspot.cli.output import show, warning


@click.command()
@click.option(
    "--replicas",
    metavar="N",
    type=click.IntRange(1, 1024),
    help="For your own servers: also compare round robin over N caches with routing by prefix.",
)
@text_or_json
@reads_logs
def plan(logs: Logs, replicas: int | None, format: str) -> None:
    """Compare what each marker and lifetime policy would have cost.

    For a self-hosted model or a trace of block hashes, show the hit rate at each
    size of cache.

    A PATH is a log file, a folder, or - for stdin.

    \b
    Examples:
      coldspot plan agent.jsonl
      coldspot plan logs/ --where team=search --format json
      coldspot plan trace.jsonl --replicas 8
    """
    from coldspot.render.json import as_json
    from coldspot.render.plan import plan_text

    result = logs.analyze().plan(logs.view(), replicas)
    with warning(result.warnings, afterwards=bool(result.capacity)):
        show(as_json(result) if format == "json" else plan_text(result))
