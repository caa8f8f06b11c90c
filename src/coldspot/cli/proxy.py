"""`coldspot proxy`."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Option

from coldspot.calls import InputError
from coldspot.cli.options import ConfigFile
from coldspot.cli.output import show, warn


def proxy(
    upstream: Annotated[str, Option(metavar="URL", help="The provider's base URL.")],
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")
    ] = 8787,
    log: Annotated[Path, Option(metavar="FILE", help="The exchange log to append to.")] = Path(
        "coldspot.jsonl"
    ),
    no_content: Annotated[
        bool, Option("--no-content", help="Log keyed hashes in place of the prompt's text.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Record any client's calls, and print each cache miss as it happens.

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
