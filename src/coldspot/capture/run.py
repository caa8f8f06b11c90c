"""Record a program from outside: with a tap in Python and in Node, or else through a proxy."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from coldspot.capture import base_urls, unseen
from coldspot.capture.collector import Collector
from coldspot.capture.recording import Recording
from coldspot.capture.tap import attempts, channel, messages
from coldspot.model.calls import InputError

_PYTHON_BOOT = Path(__file__).parent / "tap" / "boot"
_NODE_BOOT = Path(__file__).parent / "node" / "boot.cjs"


@contextmanager
def listening(
    recording: Recording,
    proxied: Sequence[str] = (),
    announce: Callable[[str], None] = lambda _: None,
) -> Iterator[dict[str, str]]:
    """Gives the environment in which a program is recorded. `proxied` holds names of vendors."""
    collector = Collector(recording)
    given = (value for name, value in os.environ.items() if re.fullmatch(unseen.VARIABLES, name))
    collector.unseen.add_models(given)
    with collector.running(), ExitStack() as stack:
        urls = _start_proxies(proxied, recording, stack, announce) if proxied else {}
        collector.proxies.update(map(unseen.host_port, urls.values()))
        sides = base_urls.side_variables(urls, os.environ) if urls else {}
        yield {**os.environ, **_tap_variables(collector), **urls, **sides}


def _tap_variables(collector: Collector) -> dict[str, str]:
    """The variables that load both taps, ahead of whatever the user loads in the same way."""
    settings = {
        "port": collector.port,
        "token": collector.token,
        "log": str(collector.recording.log.path),
        "has_fixes": collector.recording.fixer is not None,
        "variables": unseen.VARIABLES,
        # So that the tap for Node has no copies of them.
        "may_generate": attempts.MAY_GENERATE,
        "credential": attempts.CREDENTIAL,
        "patience_seconds": channel.PATIENCE_SECONDS,
        "most_waiting_bytes": channel.MOST_WAITING_BYTES,
    }
    paths = filter(None, [str(_PYTHON_BOOT), os.environ.get("PYTHONPATH")])
    script = json.dumps(str(_NODE_BOOT), ensure_ascii=False)  # Node reads quotes and backslashes.
    return {
        messages.VARIABLE: json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(paths),
        "NODE_OPTIONS": f"--require {script} {os.environ.get('NODE_OPTIONS', '')}".rstrip(),
    }


def _start_proxies(
    vendors: Sequence[str], recording: Recording, stack: ExitStack, announce: Callable[[str], None]
) -> dict[str, str]:
    """The base URLs of a new proxy for each vendor, by the names of their variables."""
    try:
        from coldspot.capture.proxy import in_background
        from coldspot.capture.upstream import Upstream, parse_url
    except ModuleNotFoundError as error:
        raise InputError(
            f"--proxy needs {error.name}. Install it with: pip install 'coldspot[proxy]'"
        ) from error

    variables = [base_urls.VARIABLES[vendor] for vendor in dict.fromkeys(vendors)]
    urls = {name: parse_url(base_urls.base_url(name, os.environ), name) for name in variables}
    upstreams = [Upstream.as_a_program_reaches(url) for url in urls.values()]
    addresses = stack.enter_context(in_background(upstreams, recording))
    for name, upstream in zip(variables, upstreams, strict=True):
        announce(f"{name} leads to a proxy that forwards to {upstream}.")
    return {
        name: address + url.raw_path.rstrip("/")
        for (name, url), address in zip(urls.items(), addresses, strict=True)
    }
