"""coldspot explain"""

from coldspot.cli.options import Logs, TextOrJson, reads_logs
from coldspot.cli.output import show, warn


@reads_logs
def explain(logs: Logs, format: TextOrJson = "text") -> None:
    """Show each call: observed, predicted, and what broke.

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
