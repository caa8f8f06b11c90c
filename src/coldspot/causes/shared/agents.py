"""What to tell the user of a coding agent, who cannot edit its requests."""

from math import inf

import numpy as np
from msgspec.structs import replace

from coldspot.causes.fault import IS_UPPER_BOUND, UPPER_BOUND, Fault
from coldspot.causes.shared.breaks import describe
from coldspot.causes.shared.edited import Edited
from coldspot.link.edits import What
from coldspot.link.steps import App, body_of, layout_of
from coldspot.providers.agents import Topic, Version, agents, parse_version

_IN_HISTORY = {What.TEXT, What.REMOVED, What.REWRITTEN, What.TRIMMED}


def last_version(app: App) -> tuple[float, Version]:
    """The time of the latest call that tells a version, and that one, which its user runs now."""
    tells = app.steps.table.call.labels.column(lambda labels: "version" in labels, bool)
    if not (told := app.steps.at(tells[app.steps.positions])):
        return -inf, ()
    table, at = told.table, told.positions[-1]
    return np.nan_to_num(table.time[at]), parse_version(table.call.labels.at(at)["version"])


def tip(app: App, topic: Topic) -> str:
    """What is known of this agent, with a space before it; or nothing."""
    agent = agents().get(app.agent)
    tips = [each for each in (agent.tips if agent else ()) if each.topic == topic]
    version = last_version(app)[1] if tips else ()
    return "".join(f" {each.words}" for each in tips if not version or each.holds_for(version))


def connect_servers_first(app: App) -> str:
    return (
        "Connect MCP servers and enable plugins before a session starts, and leave them until it "
        f"ends.{tip(app, 'servers')}"
    )


def about_servers(app: App, edited: Edited) -> str:
    """Advice where the tools that changed may be an MCP server's. A log may not name them."""
    step, edit = edited
    change = describe(edit, layout_of(body_of(step).closest), layout_of(step))
    tools = change.was + change.now
    return f"{connect_servers_first(app)} {UPPER_BOUND}" if "mcp__" in tools or not tools else ""


def if_caching_is_off(fault: Fault, app: App) -> Fault:
    """A fault of uncached repeats, worded for an agent that never used the cache."""
    if not app.agent or any(step.read or step.write for step in app.steps):
        return fault
    advice = (
        f"{app.agent} used no cache here. Check that prompt caching is on in its settings, and "
        f"that no gateway on the way drops it.{tip(app, 'caching off')} {UPPER_BOUND}"
    )
    detail = {**fault.detail, **IS_UPPER_BOUND}
    return replace(fault, advice=advice, detail=detail, suits_agents=True)


def ask_its_makers(fault: Fault, app: App) -> str:
    """The advice for a fault that its user can do nothing about."""
    kinds = {edit.what for edit in fault.edits}
    known = tip(app, "history") if kinds & _IN_HISTORY else ""
    if What.TEXT in kinds:
        known += " If a hook or an instruction file of yours adds this text, keep that the same."
    return (
        f"{fault.grounds} {app.agent} builds these requests itself. Update it and, if the fault "
        f"stays, show this finding to its makers.{known}"
    ).lstrip()
