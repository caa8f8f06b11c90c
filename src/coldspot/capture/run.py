"""Record a program from outside: with the tap where it is Python, and else through a proxy."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from coldspot.capture import base_urls
from coldspot.capture.collector import Collector
from coldspot.capture.recording import Recording
from coldspot.capture.tap import messages

_BOOT = Path(__file__).parent / "tap" / "boot"


@dataclass
class Setup:
    environment: dict[str, str]
    """For the program."""
    proxies: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """Why a program that is not in Python may go unrecorded."""


@contextmanager
def listening(recording: Recording) -> Iterator[Setup]:
    setup, collector = Setup(dict(os.environ)), Collector(recording)
    with collector.running(), ExitStack() as proxies:
        changes = _start_proxies(recording, setup, proxies)
        settings = {
            "port": collector.port,
            "token": collector.token,
            "log": str(recording.log.path),
            "has_fixes": recording.fixer is not None,
            "proxies": setup.proxies,
            "changed": {name: [os.environ.get(name), value] for name, value in changes.items()},
        }
        paths = filter(None, [str(_BOOT), os.environ.get("PYTHONPATH")])
        setup.environment |= changes
        setup.environment["PYTHONPATH"] = os.pathsep.join(paths)
        setup.environment[messages.VARIABLE] = json.dumps(settings)
        yield setup


def _start_proxies(recording: Recording, setup: Setup, stack: ExitStack) -> dict[str, str]:
    """One for each provider. The result is the variables that lead to them."""
    try:
        from coldspot.capture.proxy import in_background, parse_upstream
    except ModuleNotFoundError:
        setup.gaps.append("A program that is not in Python needs: pip install 'coldspot[proxy]'")
        return {}

    urls = {}
    for name in base_urls.DEFAULTS:
        if reason := base_urls.why_left_alone(name, os.environ, Path()):
            setup.gaps.append(f"{name} was not pointed at the proxy: {reason}.")
        else:
            urls[name] = urlsplit(base_urls.base_url(name, os.environ))
    upstreams = [parse_upstream(f"{url.scheme}://{url.netloc}") for url in urls.values()]
    addresses = stack.enter_context(in_background(upstreams, recording))
    setup.proxies = [f"{address}/" for address in addresses]
    changes = {
        name: address + url._replace(scheme="", netloc="").geturl()
        for (name, url), address in zip(urls.items(), addresses, strict=True)
    }
    # Claude Code turns tool search off under any base URL of the user's own.
    is_first_url = "ANTHROPIC_BASE_URL" in changes and not os.environ.get("ANTHROPIC_BASE_URL")
    if is_first_url and "ENABLE_TOOL_SEARCH" not in os.environ:
        changes["ENABLE_TOOL_SEARCH"] = "true"
    return changes
