"""Claude Code's telemetry names the part of it that made each call: its `query_source`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from sys import intern
from typing import NamedTuple

from coldspot.logs.agents.transcript import TranscriptEntry, chain, link
from coldspot.logs.found import Found
from coldspot.logs.reader import shared_labels
from coldspot.model.calls import Call

_MAIN = {"repl_main_thread", "sdk", "main"}
_COMPACTION = "compact"


class PlaceInSession(NamedTuple):
    """What is known of where a call stands in its session."""

    name: str
    prompt: str = ""
    """The id of the person's message that the call works on."""


def link_threads(calls: Iterable[tuple[Call, PlaceInSession]]) -> None:
    """Give each call its task and `agent` label, and link each session's main loop.

    Sub-agents of one kind share a name, so their calls get no links.
    """
    loops: dict[str, list[TranscriptEntry]] = defaultdict(list)
    prompts: set[tuple[str, str]] = set()
    for call, thread in sorted(calls, key=lambda each: each[0].time or 0):
        if not (session := call.session) or not thread.name:
            continue
        is_main = thread.name.partition(":")[0] in _MAIN
        call.task = session if is_main else intern(f"{session}/{thread.name}")
        call.labels = shared_labels({**call.labels, "agent": "main" if is_main else "subagent"})
        if thread.name == _COMPACTION:
            loops[session].append(TranscriptEntry("compaction", call.time))
        elif is_main:
            if thread.prompt and (session, thread.prompt) not in prompts:
                prompts.add((session, thread.prompt))
                loops[session].append(TranscriptEntry("person", call.time))
            loops[session].append(TranscriptEntry("reply", call.time, call, call.clues.effort))
    for entries in loops.values():
        link(chain(entries))


def take_events(found: Found) -> list[Call]:
    """Take the calls of log events out from among the spans', each once: exporters send again."""
    if not any(isinstance(extra, PlaceInSession) for extra in found.extras):
        return []
    pairs = list(zip(found.calls, found.extras, strict=True))
    found.calls, found.extras = [], []
    events: dict[Hashable, tuple[Call, PlaceInSession]] = {}
    for call, extra in pairs:
        if isinstance(extra, PlaceInSession):
            first, _ = events.setdefault((call.id, call.usage), (call, extra))
            if first.file != call.file:
                found.notes.merge(first.file, call.file)
        else:
            found.calls.append(call)
            found.extras.append(extra)
    link_threads(events.values())
    return [call for call, _ in events.values()]


def with_events(traced: list[Call], events: list[Call]) -> list[Call]:
    """With tracing on as well, Claude Code reports each call twice. The event tells more."""
    if not events:
        return traced
    told = {(call.session, call.usage.output) for call in events if call.usage and call.session}
    return [c for c in traced if not c.usage or (c.session, c.usage.output) not in told] + events
