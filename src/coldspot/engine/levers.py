"""Price each setting that a coding agent has, and advise those that pay.

One setting can hold for several apps, such as a main loop and its sub-agents. So it is priced on
all the apps that it reaches, once each has been judged.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from math import fsum
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.apis.spelling import sentence
from coldspot.caches.pauses import Outcome, Pause, ping_counts, with_compaction, with_pings
from coldspot.caches.replay import WholeReplay
from coldspot.causes import expired, lifetimes, ttl_too_long
from coldspot.causes.agent_users import version_of
from coldspot.causes.case import Case, Fault, Share
from coldspot.engine import idle
from coldspot.engine.choice import MUCH_BETTER
from coldspot.engine.trial import Trial
from coldspot.fixes.markers import SetLifetime
from coldspot.link.counts import owner_of
from coldspot.link.steps import Step
from coldspot.model.calls import Usage
from coldspot.providers.agents import Agent, Lever, Version, agents, parse_version, spell_version


class AgentApp:
    """One of an agent's apps, as it was billed and under each lifetime."""

    def __init__(self, case: Case, whole: WholeReplay) -> None:
        self.case, self._whole = case, whole
        self.project = case.app.labels.get("project", "")
        self.role = "subagent" if case.app.labels.get("agent") == "subagent" else "main"
        self.usages = {step: step.usage for step in case.app.steps if step.usage}
        """With the lifetime that is advised."""

    def is_reached_by(self, lever: Lever) -> bool:
        return lever.reach in ("all", self.role)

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


class Choice(NamedTuple):
    lever: Lever
    outcomes: dict[AgentApp, Outcome]
    pings: int = 0

    @property
    def gain(self) -> float:
        return fsum(outcome.total for outcome in self.outcomes.values())


def pull_levers(cases: Iterable[Case], whole: WholeReplay) -> None:
    users: dict[Hashable, list[AgentApp]] = defaultdict(list)
    for case in cases:
        name, steps = case.app.agent, case.app.steps
        if name and not case.app.sampled and all(step.time is not None for step in steps):
            users[name, *owner_of(steps[0].call).items()].append(AgentApp(case, whole))
    for apps in users.values():
        agent = agents().get(apps[0].case.app.agent)
        if agent:
            version = version_of(step for app in apps for step in app.case.app.steps)
            installation = Installation(agent, version, apps)
            installation.set_lifetimes()
            installation.cover_pauses()
        if not (agent and agent.sets_lifetime):
            for app in apps:
                _note_overpaid(app)


class Installation:
    """One owner's copy of an agent. `version` is empty where the log does not give it."""

    def __init__(self, agent: Agent, version: Version, apps: Sequence[AgentApp]) -> None:
        self._agent, self._version, self._apps = agent, version, apps

    def set_lifetimes(self) -> None:
        """For each project. An update is asked for only where it saves much more."""
        levers = [lever for lever in self._agent.levers if lever.lifetime]
        if not levers:
            return
        version = self._version or min(parse_version(lever.since) for lever in levers)
        at_hand = [lever for lever in levers if lever.holds_for(version)]
        newest = [lever for lever in levers if not lever.before]
        projects = defaultdict(list)
        for app in self._apps:
            # Where a gateway changes the lifetime, the agent's setting is not what is wrong.
            if not app.case.fixed_by_replay("expired", "ttl_too_long"):
                projects[app.project].append(app)
        for apps in projects.values():
            now, updated = (list(_best_lifetimes(each, apps)) for each in (at_hand, newest))
            is_update_due = _gain(updated) > MUCH_BETTER * _gain(now)
            for choice in updated if is_update_due else now:
                others = (own for own in projects.values() if own is not apps)
                is_local = any(_lifetime(choice.lever, own).gain < 0 for own in others)
                self._advise_lifetime(choice, is_local)

    def _advise_lifetime(self, choice: Choice, is_local: bool) -> None:
        long = choice.lever.lifetime == "long"
        faults = []
        for app, outcome in choice.outcomes.items():
            app.usages |= outcome.usages
            if outcome.total > 0:
                faults.append(_lengthen(app, outcome) if long else _shorten(app, outcome))
        _charge(faults, (each for each in choice.outcomes.values() if each.total <= 0))
        roles = {app.role for app, outcome in choice.outcomes.items() if outcome.gains}
        for fault in faults:
            self._word(fault, choice, is_local)
            if len(roles) > 1:
                fault.advice += " It holds for the main loop and sub-agents, and is priced on both."

    def cover_pauses(self) -> None:
        """With pings or idle compaction, where a lifetime has left misses."""
        cases = [app.case for app in self._apps]
        if not any(map(idle.unsaved, cases)):
            return
        best: Choice | None = None
        for lever in self._agent.levers:
            choice = max(self._idle_choices(lever), key=lambda each: each.gain, default=None)
            if choice and choice.gain > (MUCH_BETTER * best.gain if best else 0):
                best = choice
        if not (best and idle.is_worth_it(best.gain, cases)):
            return
        faults, losses = [], []
        for app, outcome in best.outcomes.items():
            if outcome.total > 0 and (fault := idle.credit_idle(app.case, outcome)):
                fault.advice += f" {_what_it_does(best)}"
                faults.append(fault)
            else:
                losses.append(outcome)
        _charge(faults, losses)
        for fault in faults:
            self._word(fault, best, is_local=False)
            if best.lever.compaction:
                fault.risk, fault.estimated = "review", True
            else:
                fault.advice += f" {idle.NET}"

    def _idle_choices(self, lever: Lever) -> Iterator[Choice]:
        apps = [app for app in self._apps if app.is_reached_by(lever)]
        if compaction := lever.compaction:
            yield Choice(lever, {app: with_compaction(app.pauses, compaction) for app in apps})
        elif pings := lever.pings:
            long = {app: [p for p in app.pauses if p.seconds > pings.every] for app in apps}
            for most in ping_counts(pings):
                yield Choice(lever, {app: with_pings(long[app], pings, most) for app in apps}, most)

    def _word(self, fault: Fault, choice: Choice, is_local: bool) -> None:
        agent, lever = self._agent, choice.lever
        file = (is_local and agent.project_settings) or agent.settings
        words = lever.words.replace("{file}", file).replace("{pings}", str(choice.pings))
        if lever.pings:  # A minute to spare, so that the last ping is in time.
            words = words.replace("{minutes}", f"{choice.pings * lever.pings.every / 60 + 1:g}")
        if lever.since and not self._version:
            words = f"in {agent.name} {lever.since} or later, {words}"
        elif not lever.holds_for(self._version):
            was = spell_version(self._version)
            words = f"update {agent.name} from {was} to {lever.since} or later, and {words}"
        setting = sentence(words) + " Do so for this project only: others would lose." * is_local
        fault.detail["setting"] = setting
        fault.advice = " ".join(filter(None, (fault.advice, setting, lever.caveat)))


def _lifetime(lever: Lever, apps: Iterable[AgentApp]) -> Choice:
    reached = (app for app in apps if app.is_reached_by(lever))
    return Choice(lever, {app: app.under[lever.lifetime] for app in reached})


def _best_lifetimes(levers: Sequence[Lever], apps: Sequence[AgentApp]) -> Iterator[Choice]:
    """For each part of the agent that these levers tell apart."""
    for reach in dict.fromkeys(lever.reach for lever in levers):
        choices = (_lifetime(lever, apps) for lever in levers if lever.reach == reach)
        best = max(choices, key=lambda choice: choice.gain)
        if best.gain > 0 and sum(len(each.gains) for each in best.outcomes.values()) > 1:
            yield best


def _gain(choices: Iterable[Choice]) -> float:
    return fsum(choice.gain for choice in choices)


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
            part = saving / fsum(savings)
            fault.shares += [Share(s, 0.0, part * gain, False) for s, gain in outcome.gains.items()]
        for step, usage in outcome.usages.items():
            step.fixed = step.fixed or usage


def _note_overpaid(app: AgentApp) -> None:
    """A loss with no fix is still a finding."""
    if any(step.long for step in app.case.app.steps):
        outcome = app.under["short"]
        if outcome.total > 0 and len(outcome.gains) > 1:
            fault = ttl_too_long.overpaid(app.case, outcome.gains)
            fault.shares = [Share(s, gain, missed=gain > 0) for s, gain in outcome.gains.items()]
            fault.advice += f" No setting of {app.case.app.agent} is known to choose it."


def _what_it_does(choice: Choice) -> str:
    if compaction := choice.lever.compaction:
        return (
            f"Idle compaction summarises a conversation of {compaction.from_tokens:,} tokens or "
            f"more after {compaction.after / 60:g} minutes, while it is still cached. That loses "
            "detail."
        )
    return "Pings keep the entry alive."
