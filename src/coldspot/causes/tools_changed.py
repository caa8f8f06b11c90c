"""Tools are added, removed or reworded between calls that share a prefix."""

from collections import defaultdict
from collections.abc import Sequence

from coldspot.apis.blocks import sorted_keys
from coldspot.causes.agent_users import connect_servers_first
from coldspot.causes.case import Case, Edited, Fault, Miss, Sign
from coldspot.causes.edited import Options, edit_cause, keep, versions
from coldspot.causes.kin import kin
from coldspot.causes.moves import Moves
from coldspot.fixes.history import OfferAllTools, tools_of
from coldspot.link.habits import HABIT
from coldspot.link.heads import head_of
from coldspot.link.layout import size_of
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.model.calls import Block
from coldspot.model.rewrites import words

MOST_TOOLS = 16
"""Tools so many times as long as a request's head cost more to read than the head does to write."""
_UNFIXED = (
    "Offering every tool on every call would cost more than it saves. Keep one list of tools: put "
    "what differs behind one general tool, or load it later, as with defer_loading."
)


def _options(case: Case, edited: Sequence[Edited]) -> Options:
    yield from _move_descriptions(case, edited)
    tools: dict[int, dict[str, Block]] = {}
    borrows = False
    for steps in kin(case, edited):
        union = tools_of(steps)
        longest = max(sum(map(size_of, head)) for head in {head_of(layout_of(s)) for s in steps})
        if sum(map(size_of, union.values())) <= MOST_TOOLS * longest:
            tools |= dict.fromkeys((step.conversation for step in steps), union)
            borrows |= _differ_by_conversation(steps)
    briefs = [each for each in edited if each.edit.subject == "system"]
    brief = next(
        iter(keep(briefs, "Keep the system prompt too, and append the new brief.", "review")), ()
    )
    if tools:
        yield (OfferAllTools(tools, ("tools_reordered", "tools") in case.edits, borrows), *brief)


def _differ_by_conversation(steps: Sequence[Step]) -> bool:
    """Whether one of these conversations is never offered a tool as another is. A fork, which
    repeats a conversation's messages, counts as a part of it."""
    offered: dict[int, dict[str, Block]] = defaultdict(dict)
    owners: dict[int, int] = {}
    for step in steps:
        body = body_of(step)
        is_fork = body.closest and any(
            edit.alike and edit.subject == "tools" for edit in body.edits
        )
        parent = body.closest.conversation if body.closest and is_fork else step.conversation
        owner = owners.setdefault(step.conversation, owners.get(parent, parent))
        offered[owner] |= tools_of([step])
    union = {name: sorted_keys(tool) for name, tool in tools_of(steps).items()}
    return any(
        {name: sorted_keys(tool) for name, tool in own.items()} != union for own in offered.values()
    )


def _move_descriptions(case: Case, edited: Sequence[Edited]) -> Options:
    """A description that holds the time, or other text that must change."""
    reworded: dict[str, dict[Step, str]] = defaultdict(dict)
    for each in edited:
        was, now = versions(each)
        if was and now and was.kind == "tool" and was.tag == now.tag and words(was) != words(now):
            reworded[now.tag][each.step] = words(now)
    for tool, texts in reworded.items():
        if len(set(texts.values())) >= HABIT:
            yield from Moves("tools", list(texts), case.requests, tool).best()


def _explain(case: Case) -> None:
    _forgive_own_tools(case)
    # Without a body, only the provider's own diagnosis shows it.
    # An agent that searches for tools loads those of MCP servers with no miss.
    deferring = {step.conversation for step in case.counted if step.call.clues.after_tool_search}
    for miss in case.misses[Sign.UNREAD]:
        clues, defers = miss.step.call.clues, miss.step.conversation in deferring
        if clues.after_tool_search:
            case.claim(_tool_search(case, miss), miss)
        elif clues.miss_reason == "tools_changed":
            fault = case.fixed_by_replay("tools_changed") or _diagnosed(case, miss, defers)
            case.claim(fault, miss, case.hit_rate(miss.step.sender) * (not defers))
            fault.breaks.append(miss.step)


def _forgive_own_tools(case: Case) -> None:
    """Conversations may each have a tool of their own, where a timed log shows that it is free."""
    edited = case.edits.get(("tools_changed", "tools"), ())
    if any(step.previous or step.time is None or edit.alike for step, edit in edited):
        return
    if edited and not (fault := case.faults["tools_changed", "tools"]).shares:
        fault.breaks = []


def _diagnosed(case: Case, miss: Miss, defers: bool) -> Fault:
    advice = "The provider reports that the tools changed. Offer one set, in one order, throughout."
    if agent := case.app.agent:
        advice = f"The provider reports that {agent} changed its list of tools. "
        if defers:
            advice += (
                "The log does not show why: with tool search on, MCP servers are not the cause."
            )
        else:
            advice += connect_servers_first(case.app)
    title = "The tools change in mid-conversation"
    fault = case.counted_fault("tools_changed", miss.step.sender, title, advice)
    fault.suits_agents = True
    return fault


def _tool_search(case: Case, miss: Miss) -> Fault:
    sender = miss.step.sender
    advice = (
        f"{sender.route.agent or 'The agent'} loaded a deferred tool by itself, and the history "
        "was written again. No setting of yours causes this, and none is known to prevent it."
    )
    title = "A tool search changes the tools in mid-conversation"
    fault = case.counted_fault("tools_changed", sender, title, advice, "search")
    fault.risk, fault.suits_agents = "none", True
    return fault


CAUSE = edit_cause(
    "tools_changed",
    "review",
    lambda edited: "The tools change, from {path} on",
    _options,
    _explain,
    _UNFIXED,
)
