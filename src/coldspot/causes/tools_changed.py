"""Tools are added, removed or reworded between calls that share a prefix."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from coldspot.apis.blocks import sorted_keys
from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import Fault, Option, counted_place
from coldspot.causes.shared.agents import about_servers, connect_servers_first
from coldspot.causes.shared.edited import (
    EditCause,
    Edited,
    Ways,
    appended_change,
    edits_by_place,
    keep,
    versions,
)
from coldspot.causes.shared.moves import Moves
from coldspot.causes.shared.related import related_conversations
from coldspot.fixes.history import OfferAllTools, tools_of
from coldspot.link.edits import What
from coldspot.link.habits import FEWEST_ALIKE
from coldspot.link.heads import head_of
from coldspot.link.layout import size_of
from coldspot.link.steps import Sender, Step, body_of, layout_of
from coldspot.model.calls import Block
from coldspot.model.rewrites import words
from coldspot.remedies.content import ReadAgain

MOST_TOOLS = 16
"""Bounds the work: tools so many times as long as a head cost more to read than it to write."""
_UNFIXED = (
    "Offering every tool on every call would cost more than it saves. Keep one list of tools: put "
    "what differs behind one general tool, or load it later, as with defer_loading."
)


def _ways(case: Case, edited: Sequence[Edited]) -> Ways:
    yield from _move_descriptions(case, edited)
    tools: dict[int, dict[str, Block]] = {}
    borrows = False
    for steps in related_conversations(case, edited):
        union = tools_of(steps)
        longest = max(sum(map(size_of, head)) for head in {head_of(layout_of(s)) for s in steps})
        if sum(map(size_of, union.values())) <= MOST_TOOLS * longest:
            tools |= dict.fromkeys((step.conversation for step in steps), union)
            borrows |= _differ_by_conversation(steps)
    tools |= _of_neighbours(case, tools)
    briefs = [each for each in edited if each.edit.subject == "system"]
    brief = next(
        iter(keep(briefs, "Keep the system prompt too, and append the new brief.", "review")), ()
    )
    if tools:
        is_reordered = (What.TOOL_ORDER, "tools") in case.once(edits_by_place)
        appended = appended_change(edited, "tools")
        yield (OfferAllTools(tools, is_reordered, borrows, appended), *brief)


def _of_neighbours(
    case: Case, tools: Mapping[int, dict[str, Block]]
) -> dict[int, dict[str, Block]]:
    """The tools of the conversations that are here only in part: as those that start alike."""
    openings = [request.step for request in case.requests if not request.step.previous]
    by_start = {
        layout_of(step).tools: tools[step.conversation]
        for step in reversed(openings)
        if step.conversation in tools and not step.is_neighbour
    }
    lent = ((step, layout_of(step).tools) for step in openings if step.is_neighbour)
    return {step.conversation: by_start[start] for step, start in lent if start in by_start}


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


def _move_descriptions(case: Case, edited: Sequence[Edited]) -> Ways:
    """A description that holds the time, or other text that must change."""
    reworded: dict[str, dict[Step, str]] = defaultdict(dict)
    for each in edited:
        was, now = versions(each)
        if was and now and was.kind == "tool" and was.tag == now.tag and words(was) != words(now):
            reworded[now.tag][each.step] = words(now)
    for tool, texts in reworded.items():
        if len(set(texts.values())) >= FEWEST_ALIKE:
            yield from Moves("tools", list(texts), case.requests, tool).best()


def _in_content(case: Case) -> Iterator[Fault]:
    """Conversations may each have a tool of their own, where a timed log shows that it is free."""
    for fault in _EDITS.in_content(case):
        edited = case.once(edits_by_place)[What.TOOLS, fault.place]
        is_meant = not any(s.previous or s.time is None or edit.alike for s, edit in edited)
        if fault.unfixed and (item := appended_change(edited, "tools")):
            fault = replace(fault, unfixed=f"To change the tools with no miss, append {item}.")
        yield replace(fault, breaks_only_at_a_cost=is_meant)


def _in_misses(case: Case) -> Iterator[Fault]:
    """Without a body, only the provider's own diagnosis shows it."""
    yield from _EDITS.in_misses(case)
    for sender, misses in by_sender(case.misses[Sign.UNREAD]).items():
        searched = [miss for miss in misses if miss.step.call.clues.after_tool_search]
        if searched:
            yield _tool_search(sender, searched)
        diagnosed = [
            miss
            for miss in misses
            if miss.step.call.clues.miss_reason == "tools_changed"
            if not miss.step.call.clues.after_tool_search
        ]
        if diagnosed:
            yield _diagnosed(case, sender, diagnosed)


def _diagnosed(case: Case, sender: Sender, misses: Sequence[Miss]) -> Fault:
    # An agent that searches for tools loads those of MCP servers with no miss.
    searching = {step.conversation for step in case.app.steps if step.call.clues.after_tool_search}
    avoidable = [miss for miss in misses if miss.step.conversation not in searching]
    advice = "The provider reports that the tools changed. Offer one set, in one order, throughout."
    if agent := case.app.agent:
        advice = f"The provider reports that {agent} changed its list of tools. "
        if avoidable:
            advice += connect_servers_first(case.app)
        else:
            advice += (
                "The log does not show why: with tool search on, MCP servers are not the cause."
            )
    return Fault(
        "tools_changed",
        counted_place(sender),
        "The tools change in mid-conversation",
        advice,
        options=[Option(ReadAgain(avoidable))],
        misses=misses,
        breaks=[miss.step for miss in misses],
        joins=["tools_changed"],
        evidence="counts",
        suits_agents=True,
    )


def _tool_search(sender: Sender, misses: Sequence[Miss]) -> Fault:
    return Fault(
        "tools_changed",
        counted_place(sender, "search"),
        "A tool search changes the tools in mid-conversation",
        f"{sender.route.agent or 'The agent'} loaded a deferred tool by itself, and the history "
        "was written again. No setting of yours causes this, and none is known to prevent it.",
        misses=misses,
        evidence="counts",
        risk="none",
        suits_agents=True,
    )


_EDITS = EditCause(
    What.TOOLS, lambda edited: "The tools change, from {path} on", _ways, _UNFIXED, about_servers
)
CAUSE = Cause(
    "tools_changed",
    "review",
    _in_content,
    in_misses=_in_misses,
    action="Send the same tools on every call",
)
