"""Word each fault for the user of a coding agent, who cannot edit its requests.

A fault keeps its saving only where that user can do something about it.
"""

from collections.abc import Iterable
from functools import partial

from coldspot.causes.case import Case, Fault
from coldspot.causes.edited import UPPER_BOUND
from coldspot.causes.setting_changed import USERS_CHOICES
from coldspot.link.steps import App, Step
from coldspot.providers.agents import Topic, Version, agents, parse_version

_IN_HISTORY = {"volatile_text", "block_removed", "history_edited", "history_trimmed"}
_UNCACHED = {"no_marker", "prefix_churn", "missing_cache"}
_TOOLS = {"tools_changed", "tools_reordered"}


def version_of(steps: Iterable[Step]) -> Version:
    """That of the latest call, which is the one that its user runs now."""
    latest = last_to_tell_its_version(steps)
    return parse_version(latest.call.labels["version"]) if latest else ()


def last_to_tell_its_version(steps: Iterable[Step]) -> Step | None:
    told = [step for step in steps if "version" in step.call.labels]
    return max(told, key=lambda step: (step.time or 0, step.number), default=None)


def tip(app: App, topic: Topic) -> str:
    """What is known of this agent, with a space before it; or nothing."""
    agent = agents().get(app.agent)
    tips = [each for each in (agent.tips if agent else ()) if each.topic == topic]
    if app.version is None:
        app.version = version_of(app.steps)
    version = app.version
    return "".join(f" {each.words}" for each in tips if not version or each.holds_for(version))


def reword(case: Case) -> None:
    """The agent's lifetimes, pings and compaction come later: see `engine/levers.py`."""
    lost = set()
    for fault in case.faults.values():
        if (
            fault.suits_agents
            or fault.cause == "provider_miss"
            or not (fault.shares or fault.breaks)
        ):
            continue
        if advice := _what_to_do(fault):
            fault.advice = advice
        else:
            fault.advice = f"{fault.grounds} {_ask_its_makers(fault)}".strip()
            lost.add(fault)
    for fault in lost:
        for share in fault.shares:
            if share.saving:
                share.saving, share.step.fixed = 0.0, None
        fault.shares = [share for share in fault.shares if share.missed]
        fault.risk, fault.working, fault.fix_with = "none", {}, set()
        fault.detail.pop("saving_is", None)
    for fault in case.faults.values():
        fault.fixes = tuple(
            fix for fix in fault.fixes if not fix.is_in_request and fault not in lost
        )
        if fault.fix_with & lost:
            fault.fix_with -= lost
            fault.detail["saving_is"] = "upper bound"
    case.taken = ()


def _what_to_do(fault: Fault) -> str:
    app, cause = fault.app, fault.cause
    about = partial(tip, app)
    step = fault.breaks[0] if fault.breaks else fault.shares[0].step
    change = fault.locate(step) if fault.locate else None
    if cause == "setting_changed":
        name = (
            next((e.subject for e in step.body.edits if e.cause == cause), "") if step.body else ""
        )
        if choice := USERS_CHOICES.get(name or (change.path if change else "")):
            remedy = choice.advice + (about(choice.topic) if choice.topic else "")
            return f"After each change the history is paid for again. {remedy}"
    elif fault.fixes and not any(fix.is_in_request for fix in fault.fixes):
        return fault.advice  # The fault is a gateway's.
    elif cause == "volatile_text" and _is_billing_line(step, fault) and about("billing line"):
        fault.risk = "none"
        return f"Only the Claude API takes this line out of the prompt.{about('billing line')}"
    elif cause in _TOOLS and change and _may_be_a_servers(change.was + change.now):
        fault.detail["saving_is"] = "upper bound"
        return f"{connect_servers_first(app)} {UPPER_BOUND}"
    elif cause in _UNCACHED and not any(each.read or each.write for each in app.steps):
        fault.detail["saving_is"] = "upper bound"
        return (
            f"{app.agent} used no cache here. Check that prompt caching is on in its settings, and "
            f"that no gateway on the way drops it.{about('caching off')} {UPPER_BOUND}"
        )
    return ""


def _may_be_a_servers(tools: str) -> bool:
    """A log without content does not name the tools."""
    return "mcp__" in tools or not tools


def _is_billing_line(step: Step, fault: Fault) -> bool:
    if not step.body:
        return False
    blocks = step.body.layout.blocks
    return any(
        edit.cause == fault.cause and edit.added and blocks[edit.new].kind == "billing"
        for edit in step.body.edits
    ) and fault.path(step) in ("system[0]", "messages[0].content[0]")


def connect_servers_first(app: App) -> str:
    return (
        "Connect MCP servers and enable plugins before a session starts, and leave them until it "
        f"ends.{tip(app, 'servers')}"
    )


def _ask_its_makers(fault: Fault) -> str:
    app = fault.app
    known = tip(app, "history") if fault.cause in _IN_HISTORY else ""
    if fault.cause == "volatile_text":
        known += " If a hook or an instruction file of yours adds this text, keep that the same."
    if fault.cause == "below_minimum":
        return f"{app.agent} builds these requests itself. The marker costs nothing."
    return (
        f"{app.agent} builds these requests itself. Update it and, if the fault stays, show this "
        f"finding to its makers.{known}"
    )
