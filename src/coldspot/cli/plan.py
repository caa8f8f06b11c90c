"""coldspot plan"""

from coldspot.cli.options import Logs, TextOrJson, reads_logs
from coldspot.cli.output import show, warn


@reads_logs
def plan(logs: Logs, format: TextOrJson = "text") -> None:
    """Compare what each marker and lifetime policy would have cost.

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
