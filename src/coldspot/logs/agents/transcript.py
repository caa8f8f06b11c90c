"""What coding agents' transcripts share: a tree of entries, from which calls get their links."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from coldspot.logs.found import Found
from coldspot.model.calls import Call, Clues

Kind = Literal["person", "input", "compaction", "reply", "other"]
"""A person's message; a tool's result or other input; a summary; the model's reply."""


class TranscriptEntry(Struct, gc=False):
    kind: Kind
    time: float | None
    call: Call | None = None
    """A reply's call. Several entries can share one."""
    effort: str = ""
    id: Hashable = None
    parent: Hashable = None
    searches_tools: bool = False
    """The reply asks for a tool search, so the next call carries its result."""


def chain(entries: Iterable[TranscriptEntry]) -> list[TranscriptEntry]:
    """Make each entry follow the one before it in time, for a log that has no links of its own."""
    entries = list(entries)
    if all(entry.time is not None for entry in entries):
        entries.sort(key=attrgetter("time"))
    for number, entry in enumerate(entries):
        entry.id = number
    for before, entry in pairwise(entries):
        entry.parent = before.id
    return entries


def link(entries: list[TranscriptEntry]) -> None:
    """Give each call its parent, the clues that lie between the two, and its request's time.

    A call that has a time keeps it. One that has no task gets its parent's, or starts its own.
    """
    by_id = {entry.id: entry for entry in entries if entry.id is not None}
    searching = {id(entry.call) for entry in entries if entry.searches_tools and entry.call}
    linked: set[int] = set()
    for reply in sorted([each for each in entries if each.call], key=lambda each: each.time or 0):
        if not (call := reply.call) or id(call) in linked:
            continue
        linked.add(id(call))
        between, parent, is_whole = _walk_up(reply, by_id)
        compacted = user_turn = False
        asked, effort = 0.0, reply.effort
        for entry in between:
            effort = effort or entry.effort
            if entry.kind != "other":
                asked = max(asked, entry.time or 0)
                compacted |= entry.kind == "compaction"
                user_turn |= entry.kind == "person"
        call.parent = parent.id if parent else "" if is_whole else None
        call.task = call.task or (parent and parent.task) or f"{call.session}/{call.id}"
        if call.time is None:
            call.time = min(asked, reply.time or asked) or reply.time
        effort = effort or (parent.clues.effort if parent else "")
        call.clues = _clues(call.clues, compacted, user_turn, effort)
        if id(parent) in searching:
            call.clues = replace(call.clues, after_tool_search=True)


def link_each_task(
    calls: Iterable[Call], events: Iterable[tuple[str | None, TranscriptEntry]]
) -> None:
    """Make each call follow the one before it in its task. Each event comes with its task."""
    tasks: dict[str | None, list[TranscriptEntry]] = defaultdict(list)
    for task, entry in events:
        tasks[task].append(entry)
    for call in calls:
        tasks[call.task].append(TranscriptEntry("reply", call.time, call, call.clues.effort))
    for entries in tasks.values():
        link(chain(entries))


def _walk_up(
    reply: TranscriptEntry, by_id: dict[Hashable, TranscriptEntry]
) -> tuple[list[TranscriptEntry], Call | None, bool]:
    """The entries back to the previous call, that call, and whether no link was missing."""
    between: dict[Hashable, TranscriptEntry] = {}
    entry = reply
    while entry.parent is not None:
        if entry.parent not in by_id or entry.parent in between:
            return list(between.values()), None, False
        entry = by_id[entry.parent]
        if entry.call and entry.call is not reply.call:
            return list(between.values()), entry.call, True
        between[entry.id] = entry
    return list(between.values()), None, True


@lru_cache(maxsize=1024)
def _clues(clues: Clues, compacted: bool, user_turn: bool, effort: str) -> Clues:
    return replace(
        clues, compacted=clues.compacted or compacted, user_turn=user_turn, effort=effort
    )


def project(folder: str | None) -> str:
    """The last name in a path of any operating system."""
    return re.split(r"[/\\]", (folder or "").rstrip("/\\"))[-1]


def folder_of(file: str) -> str:
    """A file's name up to its last separator, be it a path, a URL or a place in an archive."""
    return file.removesuffix(project(file))


def without_copies(found: Found) -> list[Call]:
    """Each call once, by the key in its extra. Resumes and branches copy history between files.

    That is the agent's way and goes unremarked, unlike a second copy of a whole file.
    """
    kept: dict[Hashable, Call] = {}
    for call, key in zip(found.calls, found.extras, strict=True):
        first = kept.setdefault(key, call)
        if first.file != call.file and _place(first) == _place(call):
            found.notes.merge(first.file, call.file)
        if call.usage and first.usage and call.usage.output > first.usage.output:
            first.usage = call.usage
    return list(kept.values())


_place = attrgetter("session", "task", "line", "time")
