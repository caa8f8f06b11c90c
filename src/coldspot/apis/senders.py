"""Tell from a request whether a coding agent made it, in which version, and in which role."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from coldspot.model.calls import NO_LABELS, Prompt
from coldspot.providers.agents import agent_sending, parse_version, spell_version

SUBAGENT_HEADER = "x-claude-code-agent-id"
_BILLED_VERSION = re.compile(r"cc_version=(\d+\.\d+\.\d+)")


def sending_agent(
    headers: Mapping[str, Any], prompt: Prompt | None
) -> tuple[str, Mapping[str, str]]:
    """Its name and its labels. For any other program, nothing and none."""
    user_agent, billing_line = str(headers.get("user-agent") or ""), _billing_line(prompt)
    name = agent_sending(user_agent)
    if not (name or billing_line):
        return "", NO_LABELS
    billed = _BILLED_VERSION.search(billing_line)
    version = user_agent if name else billed[1] if billed else ""
    is_subagent = bool(headers.get(SUBAGENT_HEADER)) or "cc_is_subagent=true" in billing_line
    return name or "Claude Code", _labels(version, is_subagent)


def _billing_line(prompt: Prompt | None) -> str:
    """Claude Code opens its system prompt with one, and that follows the tools."""
    for part in prompt.parts[:2] if prompt else ():
        if part.blocks and part.blocks[0].kind == "billing":
            return part.blocks[0].text
    return ""


@lru_cache(maxsize=256)
def _labels(version: str, is_subagent: bool) -> Mapping[str, str]:
    labels = {"version": spell_version(parse_version(version)), "agent": "subagent" * is_subagent}
    return {name: value for name, value in labels.items() if value}
