"""Coding agents, and what their users can set: the schema of agents.toml, and its look-up."""

import re
from datetime import date
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, toml

Version = tuple[int, ...]
Topic = Literal[
    "break", "model", "effort", "speed", "history", "servers", "billing line", "caching off"
]


class AgentRow(Struct, frozen=True, eq=False, kw_only=True, forbid_unknown_fields=True):
    source: Annotated[str, Meta(pattern="^https://")]
    checked: date
    note: str = ""


class Versioned(AgentRow, frozen=True, kw_only=True):
    words: str
    since: str = ""
    before: str = ""

    def holds_for(self, version: Version) -> bool:
        is_past = bool(self.before) and version >= parse_version(self.before)
        return version >= parse_version(self.since) and not is_past


class PingLimits(Struct, frozen=True, forbid_unknown_fields=True):
    """Of an agent that decides by itself when to stop."""

    idle: float
    """Seconds after the last call, while it waits for its user."""
    busy: float
    """The same, while it waits for a tool."""
    chance_of_return: float
    """What it assumes of an idle user."""
    least_gain: float
    """Dollars that it must expect of a ping."""


class Pings(Struct, frozen=True, forbid_unknown_fields=True):
    """Requests that renew an entry through a pause."""

    every: float
    """Seconds between them, on an entry with the short lifetime."""
    every_long: float
    question: int = 0
    """Tokens that each adds to the prompt."""
    output: int = 0
    provider: str = ""
    """The only one that is pinged."""
    not_while_thinking: str = ""
    """A pattern of the models whose thinking has a budget, which a ping cannot repeat."""
    limits: PingLimits | None = None
    """Without these, the user chooses how many pings a pause gets."""


class Compaction(Struct, frozen=True, forbid_unknown_fields=True):
    """An idle conversation is summarised just before its long-lived entry expires."""

    after: float
    """Idle seconds."""
    from_tokens: int


class Lever(Versioned, frozen=True, kw_only=True):
    """A setting that a replay can price. It has one of `lifetime`, `pings` and `compaction`.

    In its words, {file} is the settings file, and {pings} and {minutes} how long to ping.
    """

    lifetime: Literal["", "short", "long"] = ""
    pings: Pings | None = None
    compaction: Compaction | None = None
    reach: Literal["all", "main", "subagent"] = "all"
    caveat: str = ""


class Tip(Versioned, frozen=True, kw_only=True):
    """Whole sentences that put a finding's advice in this agent's terms."""

    topic: Topic


class Agent(AgentRow, frozen=True, kw_only=True, rename={"levers": "lever", "tips": "tip"}):
    name: str
    user_agents: tuple[str, ...] = ()
    """How its `user-agent` header starts."""
    command: str = ""
    """What starts it, if no header names it."""
    settings: str = ""
    project_settings: str = ""
    levers: tuple[Lever, ...] = ()
    """Of two that do the same job, the milder comes first."""
    tips: tuple[Tip, ...] = ()

    @property
    def sets_lifetime(self) -> bool:
        return any(lever.lifetime for lever in self.levers)


class _AgentsFile(Struct, forbid_unknown_fields=True):
    agent: tuple[Agent, ...]


@cache
def agents() -> dict[str, Agent]:
    table = toml.decode(Path(__file__).with_name("agents.toml").read_bytes(), type=_AgentsFile)
    return {agent.name: agent for agent in table.agent}


def parse_version(text: str) -> Version:
    """The first dotted number in the text. Empty where there is none."""
    found = re.search(r"\d{1,9}(\.\d{1,9})+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def spell_version(version: Version) -> str:
    return ".".join(map(str, version))


@lru_cache(maxsize=256)
def agent_sending(user_agent: str) -> str:
    """The name of the agent with this `user-agent` header, or nothing."""
    known = (each for each in agents().values() if user_agent.startswith(each.user_agents))
    return next((each.name for each in known), "") if user_agent else ""


def agent_started_by(command: str) -> str:
    """The name of the agent that this command starts, or nothing."""
    program = Path(command).name.removesuffix(".exe").removesuffix(".cmd")
    return next((each.name for each in agents().values() if each.command == program != ""), "")
