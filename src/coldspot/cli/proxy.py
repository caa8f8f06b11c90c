"""`coldspot proxy`."""

import gc
from pathlib import Path

import click

from coldspot.cli.options import config_file
from coldspot.cli.output import show, warn
from coldspot.model.calls import InputError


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
@click.option(
    "--log",
    metavar="FILE",
    type=Path,
    default="coldspot.jsonl",
    show_default=True,
    help="The log to append to.",
)
@click.option("--no-content", is_flag=True, help="Log keyed hashes in place of the prompt's text.")
@config_file
def proxy(upstream: str, port: int, log: Path, no_content: bool, config: Path | None) -> None:
    """Record any client, and print each cache miss as it happens.

    Set the client's base URL to the proxy's. Prometheus counters are at /metrics.

    \b
    Examples:
      coldspot proxy --upstream https://api.anthropic.com --log agent.jsonl
      ANTHROPIC_BASE_URL=http://127.0.0.1:8787 python agent.py
    """
    import asyncio

    from coldspot.capture.logfile import LogFile
    from coldspot.providers import load_config

    try:
        from coldspot.capture.proxy import parse_upstream, serve
        from coldspot.capture.watch import Watch
    except ModuleNotFoundError as error:
        raise InputError(
            f"The proxy needs {error.name}. Install it with: pip install 'coldspot[proxy]'"
        ) from error

    target = parse_upstream(upstream)
    watch = Watch(load_config(config), on_miss=show, on_warning=lambda text: warn([text]))
    file = LogFile(log, content=not no_content)
    try:
        file.append(b"")
    except OSError as error:
        raise InputError(f"Cannot write {log}: {error.strerror}. Choose another --log.") from error

    def announce(address: str) -> None:
        warn(
            [f"listening on {address}, forwarding to {target.origin()}, logging to {log}"], "proxy"
        )

    gc.set_threshold(10_000, 10, 10)  # Unlike the other commands, a server makes cycles.
    asyncio.run(serve(target, port, file, watch, announce))
