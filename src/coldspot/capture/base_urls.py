"""What `run --proxy` sets, so that a program in any language sends its calls through a proxy."""

from collections.abc import Mapping

VARIABLES = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}
DEFAULTS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
LOOPBACK = "127.0.0.1"


def base_url(variable: str, environment: Mapping[str, str]) -> str:
    """Where a client that reads this variable sends its calls."""
    return environment.get(variable, "").strip() or DEFAULTS[variable]


def side_variables(proxied: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """What must be set beside these base URLs, so that they change nothing else."""
    changes = {}
    # An HTTP proxy would get the key in clear. Clients differ in which spelling they read first.
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        for name, other in ("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy"):
            hosts = environment.get(name) or environment.get(other) or ""
            changes[name] = hosts if hosts == "*" else f"{hosts},{LOOPBACK}".lstrip(",")
    # Claude Code turns tool search off under any base URL of the user's own.
    is_first_url = "ANTHROPIC_BASE_URL" in proxied and not environment.get("ANTHROPIC_BASE_URL")
    if is_first_url and "ENABLE_TOOL_SEARCH" not in environment:
        changes["ENABLE_TOOL_SEARCH"] = "true"
    return changes
