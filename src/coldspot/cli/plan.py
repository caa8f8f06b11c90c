"""coldspot plan"""

import click

from coldspot.cli.options import Logs, reads_logs, text_or_json
from coldspot.cli.output import show, show_in_parts, warning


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
    from coldspot.model.report import PlannedCall
    from coldspot.render.json import as_json_with_calls
    from coldspot.render.plan import plan_text
    from coldspot.scale.spool import Spool
    from coldspot.views.plan import compare_policies
    from coldspot.views.tabulate import Question

    with Spool[PlannedCall]() as calls:
        with logs.open(Question(logs.view())) as tables:
            result = compare_policies(tables, replicas, calls if format == "json" else None)
        with warning(result.warnings, afterwards=bool(result.capacity)):
            if format == "json":
                show_in_parts(as_json_with_calls(result, iter(calls)))
            else:
                show(plan_text(result))
