"""Price each setting that a coding agent has, and advise those that pay.

One setting can hold for several apps, such as a main loop and its sub-agents. So it is priced on
all the apps that it reaches, once each has been judged.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from heapq import nlargest
from itertools import chain
from math import fsum
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.caches.pauses import Outcome, Pause, ping_gains, with_compaction, with_pings
from coldspot.caches.replay import WholeReplay
from coldspot.causes import expired, lifetimes, ttl_too_long
from coldspot.causes.agent_users import last_to_tell_its_version, version_of
from coldspot.causes.case import Case, Fault, Share
from coldspot.engine import idle
from coldspot.engine.settings import Part, Prospects, Setting, Settings
from coldspot.engine.trial import Trial
from coldspot.fixes.markers import SetLifetime
from coldspot.link.counts import owner_of
from coldspot.link.steps import Step
from coldspot.model.calls import Usage
from coldspot.providers.agents import Agent, Lever, agents


class AgentApp:
    """One of an agent's apps, as it was billed and under each lifetime."""

    def __init__(self, case: Case, whole: WholeReplay) -> None:
        self.case, self._whole = case, whole
        role = "subagent" if case.app.labels.get("agent") == "subagent" else "main"
        self.part = Part(case.app.labels.get("project", ""), role)
        self.usages = {step: step.usage for step in case.app.steps if step.usage}
        """With the lifetime that is advised."""

    @cached_property
    def under(self) -> dict[str, Outcome]:
        case = self.case
        trial = Trial(case, self._whole) if case.requests else None
        outcomes = {}
        for lifetime in ("short", "long"):
            usages = lifetimes.relived(case, long=lifetime == "long")
            if trial:
                billed = zip(trial.steps, trial.bill((SetLifetime(lifetime),)).usages, strict=True)
                usages |= {step: usage for step, usage in billed if step.is_replayed}
            outcomes[lifetime] = _outcome(usages)
        return outcomes

    @cached_property
    def pauses(self) -> list[Pause]:
        return idle.pauses_of(self.case, self.usages)


def _outcome(usages: dict[Step, Usage]) -> Outcome:
    outcome = Outcome()
    for step, usage in usages.items():
        was = step.usage
        assert was
        if gain := step.prices.input_cost(was) - step.prices.input_cost(usage):
            outcome.gains[step], outcome.usages[step] = gain, replace(usage, output=was.output)
            if usage.read > was.read:
                outcome.rescued[step] = False
    return outcome


Outcomes = dict[AgentApp, Outcome]
Owner = tuple[str, ...]
"""Names one owner's copy of an agent: the agent, and the owner's labels."""


class Pulled(NamedTuple):
    """What one copy's settings would gain on these calls, and those that are advised."""

    prospects: Prospects
    settings: Settings


def pull_levers(
    cases: Iterable[Case], whole: WholeReplay, decided: Mapping[Owner, Settings]
) -> dict[Owner, Pulled]:
    """`decided` holds the settings that were chosen on more calls than these."""
    users: dict[Owner, list[AgentApp]] = defaultdict(list)
    for case in cases:
        name, steps = case.app.agent, case.app.steps
        if name and not case.app.sampled and all(step.time is not None for step in steps):
            users[name, *chain(*owner_of(steps[0].call).items())].append(AgentApp(case, whole))
    pulled = {}
    for owner, apps in users.items():
        agent = agents().get(owner[0])
        if agent:
            pulled[owner] = Installation(agent, apps).advise(decided.get(owner))
        if not (agent and agent.sets_lifetime):
            for app in apps:
                _note_overpaid(app)
    return pulled


class Installation:
    """One owner's copy of an agent."""

    def __init__(self, agent: Agent, apps: Sequence[AgentApp]) -> None:
        self._agent, self._apps, self._prospects = agent, apps, Prospects(agent.name)

    def advise(self, decided: Settings | None) -> Pulled:
        prospects, projects = self._prospects, self._price_lifetimes()
        if told := last_to_tell_its_version(s for app in self._apps for s in app.case.app.steps):
            prospects.latest = told.time or 0, told.number, version_of([told])
        chosen = decided or prospects.lifetimes()
        settings: Settings = {project: chosen[project] for project in projects}
        for project, apps in projects.items():
            for setting in settings[project]:
                self._advise_lifetime(setting, apps)

        self._price_covers()
        settings[None] = (decided or prospects.cover())[None]
        for setting in settings[None]:
            self._advise_cover(setting)
        return Pulled(prospects, settings)

    def _price_lifetimes(self) -> dict[str, list[AgentApp]]:
        """Gives the apps that a lifetime is chosen for, by project."""
        projects = defaultdict(list)
        for app in self._apps if self._agent.sets_lifetime else ():
            # Where a gateway changes the lifetime, the agent's setting is not what is wrong.
            if not app.case.fixed_by_replay("expired", "ttl_too_long"):
                projects[app.part.project].append(app)
                for lifetime, outcome in app.under.items():
                    self._prospects.dollars[app.part, lifetime] += outcome.total
                    self._prospects.calls[app.part, lifetime] += len(outcome.gains)
        return projects

    def _advise_lifetime(self, setting: Setting, apps: Sequence[AgentApp]) -> None:
        lever = self._agent.levers[setting.lever]
        outcomes = {app: app.under[lever.lifetime] for app in apps if app.part.is_reached_by(lever)}
        for app, outcome in outcomes.items():
            app.usages |= outcome.usages
        credit = _lengthen if lever.lifetime == "long" else _shorten
        changed = [app for app, outcome in outcomes.items() if outcome.gains]
        gaining = [app for app in changed if app.part.role in setting.gaining] or _gaining(outcomes)
        faults = [credit(app, outcomes[app]) for app in gaining]
        _charge(faults, _losses(outcomes, gaining))
        for fault in faults:
            self._word(fault, setting)
            if setting.reaches_both:
                fault.advice += " It holds for the main loop and sub-agents, and is priced on both."

    def _price_covers(self) -> None:
        cases, prospects = [app.case for app in self._apps], self._prospects
        prospects.unsaved = sum(map(idle.unsaved_cost, cases))
        if not (prospects.unsaved or cases[0].ballot.is_shared):
            return
        for at, lever in enumerate(self._agent.levers):
            if lever.compaction:
                prospects.idle[at, 0] = fsum(o.total for o in self._covered(lever, 0).values())
            elif lever.pings:
                apps = (app for app in self._apps if app.part.is_reached_by(lever))
                pauses = chain.from_iterable(app.pauses for app in apps)
                for pings, gain in ping_gains(pauses, lever.pings).items():
                    prospects.idle[at, pings] = gain

    def _covered(self, lever: Lever, pings: int) -> Outcomes:
        apps = [app for app in self._apps if app.part.is_reached_by(lever)]
        if lever.compaction:
            return {app: with_compaction(app.pauses, lever.compaction) for app in apps}
        assert lever.pings
        return {app: with_pings(app.pauses, lever.pings, pings) for app in apps}

    def _advise_cover(self, setting: Setting) -> None:
        lever = self._agent.levers[setting.lever]
        outcomes = self._covered(lever, setting.pings)
        gaining = _gaining(outcomes)
        faults, losses = [], _losses(outcomes, gaining)
        for app in gaining:
            if fault := idle.credit_idle(app.case, outcomes[app]):
                fault.advice += f" {_what_it_does(lever)}"
                faults.append(fault)
            else:
                losses.append(outcomes[app])
        _charge(faults, losses)
        for fault in faults:
            self._word(fault, setting)
            if lever.compaction:
                fault.risk, fault.estimated = "review", True
            else:
                fault.advice += f" {idle.NET}"

    def _word(self, fault: Fault, setting: Setting) -> None:
        caveat = self._agent.levers[setting.lever].caveat
        fault.detail["setting"] = setting.words
        fault.advice = " ".join(filter(None, (fault.advice, setting.words, caveat)))


def _gaining(outcomes: Outcomes) -> list[AgentApp]:
    """Those with a finding. A setting that pays only in other shards is charged to one here."""
    changed = [app for app, outcome in outcomes.items() if outcome.gains]
    gaining = [app for app in changed if outcomes[app].total > 0]
    return gaining or nlargest(1, changed, key=lambda app: len(outcomes[app].gains))


def _losses(outcomes: Outcomes, gaining: Sequence[AgentApp]) -> list[Outcome]:
    return [outcome for app, outcome in outcomes.items() if app not in gaining]


def _lengthen(app: AgentApp, outcome: Outcome) -> Fault:
    case = app.case
    fault = expired.outlived(case, max(outcome.gains, key=outcome.gains.__getitem__))
    known = {share.step for share in idle.unsaved(case)}
    for step, usage in outcome.usages.items():
        assert step.usage
        if step not in known and (kept := usage.read - step.usage.read) > step.sender.slack:
            # The start that a conversation would have shared with an earlier one.
            fault.shares.append(Share(step, step.prices.over_a_hit(step.usage, kept), tokens=kept))
            step.expected = 0.0
    _credit_lifetime(case, fault, outcome)
    return fault


def _shorten(app: AgentApp, outcome: Outcome) -> Fault:
    case = app.case
    fault = ttl_too_long.overpaid(case, outcome.gains)
    for other in case.faults.values():
        for share in other.shares if other is not fault else ():
            step, prices = share.step, share.step.prices
            if share.saving > 0 and step in outcome.gains and step.usage and step.usage.write_long:
                # The write that this fix spares has become cheaper, and is not saved twice.
                share.saving *= (prices.write - prices.read) / (prices.write_long - prices.read)
    _credit_lifetime(case, fault, outcome)
    return fault


def _credit_lifetime(case: Case, fault: Fault, outcome: Outcome) -> None:
    """A call that another finding mends stays mended, with its writes at the new lifetime."""
    usages = {
        step: replace(step.fixed, write_long=step.fixed.write if usage.write_long else 0)
        for step, usage in outcome.usages.items()
        if step.fixed
    }
    idle.credit(case, fault, replace(outcome, usages=outcome.usages | usages))


def _charge(faults: Sequence[Fault], losses: Iterable[Outcome]) -> None:
    """What a setting costs the apps that it does not help comes off the findings that advise it."""
    savings = [fsum(share.saving for share in fault.shares) for fault in faults]
    for outcome in losses:
        for fault, saving in zip(faults, savings, strict=True):
            part = saving / fsum(savings) if faults[1:] else 1.0
            fault.shares += [Share(s, 0.0, part * gain, False) for s, gain in outcome.gains.items()]
        for step, usage in outcome.usages.items():
            step.fixed = step.fixed or usage


def _note_overpaid(app: AgentApp) -> None:
    """A loss with no fix is still a finding."""
    if not any(step.long for step in app.case.app.steps):
        return
    outcome = app.under["short"]
    if app.case.ballot.pays("overpaid", outcome.total, len(outcome.gains) > 1) and outcome.gains:
        fault = ttl_too_long.overpaid(app.case, outcome.gains)
        fault.shares = [Share(s, gain, missed=gain > 0) for s, gain in outcome.gains.items()]
        fault.advice += f" No setting of {app.case.app.agent} is known to choose it."


def _what_it_does(lever: Lever) -> str:
    if compaction := lever.compaction:
        return (
            f"Idle compaction summarises a conversation of {compaction.from_tokens:,} tokens or "
            f"more after {compaction.after / 60:g} minutes, while it is still cached. That loses "
            "detail."
        )
    return "Pings keep the entry alive."
