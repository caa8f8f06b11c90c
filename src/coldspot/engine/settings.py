"""Choose a coding agent's settings from what each would gain."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import fsum, inf
from typing import NamedTuple

from coldspot.apis.spelling import sentence
from coldspot.causes.shared.pings import WORTH_PINGING
from coldspot.engine.choice import MUCH_BETTER
from coldspot.providers.agents import Agent, Lever, Version, agents, parse_version, spell_version


class Reach(NamedTuple):
    """A part of an agent's calls, as its settings tell them apart."""

    project: str
    role: str

    def is_within(self, lever: Lever) -> bool:
        return lever.reach in ("all", self.role)


class AgentSetting(NamedTuple):
    lever: int
    """Its position among the agent's."""
    pings: int
    words: str
    reaches_both: bool = False
    """It changes the bill of the main loop and of sub-agents."""
    places: Mapping[str, str] = {}
    """By an app's key: that of the fault which it is credited to, in every batch."""


Owner = tuple[str, ...]
"""Names one owner's copy of an agent: the agent, and the owner's labels."""
Settings = dict[str | None, list[AgentSetting]]
"""The lifetimes, by project. Under None: what covers the pauses, in all projects."""


class SettingGains:
    """What each setting would gain on one owner's copy of an agent. Those of batches add up."""

    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.told: tuple[float, Version] = -inf, ()
        """When the log last tells its version, and that version."""
        self.dollars: dict[tuple[Reach, str], float] = defaultdict(float)
        """By lifetime."""
        self.calls: dict[tuple[Reach, str], float] = defaultdict(float)
        """Those whose bill that lifetime changes."""
        self.idle: dict[tuple[Reach, str, int, int], float] = defaultdict(float)
        """Dollars, by the lifetime that is set first, if any, the lever and the number of pings."""
        self.unsaved: dict[tuple[Reach, str], float] = defaultdict(float)
        """What the misses cost that each lifetime leaves."""
        self.expiries = Counter[tuple[str, str]]()
        """By an app's key, and the place of the fault that has most of them."""

    def add(self, other: "SettingGains") -> None:
        self.told = max(self.told, other.told)
        for name in "dollars", "calls", "idle", "unsaved", "expiries":
            for key, value in getattr(other, name).items():
                getattr(self, name)[key] += value

    @property
    def version(self) -> Version:
        """The one that its user runs now, if the log tells it."""
        return self.told[1]

    def settings(self) -> Settings:
        """First the lifetimes, and then what covers the pauses that those leave."""
        lifetimes = self._lifetimes()
        return lifetimes | {None: self._idle_time(lifetimes)}

    def _lifetimes(self) -> Settings:
        """For each project. An update is asked for only where it saves much more."""
        agent, version = agents()[self.agent], self.version
        levers = [lever for lever in agent.levers if lever.lifetime]
        if not levers:
            return {}
        oldest = min(parse_version(lever.since) for lever in levers)
        at_hand = [lever for lever in levers if lever.holds_for(version or oldest)]
        newest = [lever for lever in levers if not lever.before]
        projects = dict.fromkeys(part.project for part, _ in self.dollars)
        settings: Settings = {project: [] for project in projects}
        for project in projects:
            now, updated = (list(self._best(each, project)) for each in (at_hand, newest))
            is_update_due = self._gain(updated, project) > MUCH_BETTER * self._gain(now, project)
            for lever in updated if is_update_due else now:
                is_local = any(self._gain([lever], other) < 0 for other in projects)
                words = _words(agent, version, lever, is_local=is_local)
                changed = [key for key in self._reached(lever, project) if self.calls[key]]
                at = agent.levers.index(lever)
                settings[project].append(AgentSetting(at, 0, words, len(changed) > 1))
        return settings

    def _idle_time(self, lifetimes: Settings) -> list[AgentSetting]:
        """Pings or idle compaction, where a lifetime has left misses."""
        agent, best, best_gain = agents()[self.agent], None, 0.0
        reached = {(part, self._lifetime_of(part, lifetimes)) for part, _ in self.unsaved}
        idle: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for (part, lifetime, lever, pings), gain in self.idle.items():
            idle[lever][pings] += gain if (part, lifetime) in reached else 0
        places = {app: place for (app, place), _ in reversed(self.expiries.most_common())}
        for at, gains in sorted(idle.items()):
            pings = max(gains, key=gains.__getitem__)
            if gains[pings] > MUCH_BETTER * best_gain:
                words = _words(agent, self.version, agent.levers[at], pings)
                best, best_gain = AgentSetting(at, pings, words, places=places), gains[pings]
        unsaved = fsum(self.unsaved[key] for key in reached)
        return [best] if best and best_gain > WORTH_PINGING * unsaved > 0 else []

    def _lifetime_of(self, part: Reach, lifetimes: Settings) -> str:
        levers = (
            agents()[self.agent].levers[each.lever] for each in lifetimes.get(part.project, ())
        )
        return next((lever.lifetime for lever in levers if part.is_within(lever)), "")

    def _best(self, levers: Sequence[Lever], project: str) -> Iterator[Lever]:
        """For each part of the agent that these levers tell apart."""
        for reach in dict.fromkeys(lever.reach for lever in levers):
            rivals = (lever for lever in levers if lever.reach == reach)
            best = max(rivals, key=lambda lever: self._gain([lever], project))
            changed = sum(self.calls[key] for key in self._reached(best, project))
            if self._gain([best], project) > 0 and changed > 1:
                yield best

    def _gain(self, levers: Iterable[Lever], project: str) -> float:
        return fsum(self.dollars[key] for lever in levers for key in self._reached(lever, project))

    def _reached(self, lever: Lever, project: str) -> list[tuple[Reach, str]]:
        parts = Reach(project, "main"), Reach(project, "subagent")
        keys = ((part, lever.lifetime) for part in parts if part.is_within(lever))
        return [key for key in keys if key in self.dollars]


def _words(
    agent: Agent, version: Version, lever: Lever, pings: int = 0, is_local: bool = False
) -> str:
    """`version` is empty where the log does not give it."""
    file = (is_local and agent.project_settings) or agent.settings
    words = lever.words.replace("{file}", file).replace("{pings}", str(pings))
    if lever.pings:  # A minute to spare, so that the last ping is in time.
        words = words.replace("{minutes}", f"{pings * lever.pings.every / 60 + 1:g}")
    if lever.since and not version:
        words = f"in {agent.name} {lever.since} or later, {words}"
    elif not lever.holds_for(version):
        was = spell_version(version)
        words = f"update {agent.name} from {was} to {lever.since} or later, and {words}"
    return sentence(words) + " Do so for this project only: others would lose." * is_local
