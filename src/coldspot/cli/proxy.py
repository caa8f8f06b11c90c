"""`coldspot proxy`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coldspot.cli.options import config_file
from coldspot.cli.output import show, warn
from coldspot.cli.recording import open_fixes, open_log, records
from coldspot.model.calls import InputError

if TYPE_CHECKING:
    from coldspot.model.report import Risk


@click.command()
@click.option("--upstream", metavar="URL", required=True, help="The provider's base URL.")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8787,
    show_default=True,
    help="On 127.0.0.1. 0 picks a free one.",
)
@records
@config_file
def proxy(
    upstream: str,
    port: int,
    log: Path,
    labels: dict[str, str],
    no_content: bool,
    fixes: Path | None,
    risk: "Risk",
    config: Path | None,
) -> None:
    """Record any client, and print each cache miss as it happens.

    Set the client's base URL to the proxy's. Prometheus counters are at /metrics.

    Start Claude Code with ENABLE_TOOL_SEARCH=true: under a custom base URL it turns tool search
    off, and sends other requests than it otherwise would.

    \b
    Examples:
      coldspot proxy --upstream https://api.anthropic.com --log agent.jsonl
      ANTHROPIC_BASE_URL=http://127.0.0.1:8787 python agent.py
      coldspot proxy --upstream https://api.anthropic.com --fix fixes.toml
    """
    import asyncio

    from coldspot.capture.recording import Recording
    from coldspot.providers import load_config

    try:
        from coldspot.capture.proxy import serve
        from coldspot.capture.upstream import Upstream, parse_url
        from coldspot.capture.watch import LiveView
    except ModuleNotFoundError as error:
        raise InputError(
            f"The proxy needs {error.name}. Install it with: pip install 'coldspot[proxy]'"
        ) from error

    target = Upstream(parse_url(upstream, "--upstream"))
    settings = load_config(config)
    fixer = open_fixes(fixes, settings, risk)
    watch = LiveView(
        settings, on_miss=show, on_warning=_warn, fix_counts=fixer.counts if fixer else dict
    )
    recording = Recording(open_log(log, labels, no_content), _warn, fixer=fixer, on_line=watch.add)

    def announce(address: str) -> None:
        warn([f"listening on {address}, forwarding to {target}, logging to {log}"], "proxy")

    gc.set_threshold(10_000, 10, 10)  # Unlike the other commands, a server makes cycles.
    with watch.running():
        asyncio.run(serve(target, port, recording, watch.metrics, announce))
    if fixer and recording.calls:
        warn(fixer.idle())


def _warn(message: str) -> None:
    warn([message])
