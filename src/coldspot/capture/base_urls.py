"""The variables that send a program in any language through a proxy."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

DEFAULTS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")


def base_url(name: str, environment: Mapping[str, str]) -> str:
    return environment.get(name, "").strip() or DEFAULTS[name]


def why_left_alone(name: str, environment: Mapping[str, str], folder: Path) -> str | None:
    """Why setting this variable could send the program's calls, and its key, somewhere else."""
    if name not in environment and (file := _dotenv_that_sets(name, folder)):
        return f"{file.name} sets it, and would be overruled. Export it first"
    try:
        url = urlsplit(base_url(name, environment))
        host, _ = url.hostname, url.port
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https"):
        return "it is not a URL"
    if url.scheme in getproxies() and not (_LOOPBACK.fullmatch(host) or proxy_bypass(host)):
        return f"{url.scheme.upper()}_PROXY is set, which coldspot's proxy would bypass"
    return None


def _dotenv_that_sets(name: str, folder: Path) -> Path | None:
    for file in sorted(folder.glob(".env*")):
        if file.is_file() and file.suffix not in (".example", ".sample", ".template"):
            with suppress(OSError):
                text = file.read_text("utf-8-sig", "replace")
                if re.search(rf"^\s*(export\s+)?{name}\s*=", text, re.MULTILINE):
                    return file
    return None
