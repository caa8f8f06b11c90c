"""Every break of a prefix, whatever its price: what `check` and the pytest fixture fail on."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from coldspot.compare import describe
from coldspot.compare.edits import Edit
from coldspot.compare.rendering import Rendered, render
from coldspot.diagnose.content.kinds import kind_of, words
from coldspot.diagnose.partition import has_body
from coldspot.model.calls import Call
from coldspot.providers import Catalog
from coldspot.threads import Link, thread
from coldspot.threads.blame import summarises


class FoundBreak(NamedTuple):
    call: Call
    previous: Call
    cause: str
    path: str
    was: str
    now: str
    title: str
    fix: str


class Breaks(NamedTuple):
    compared: list[Call]
    """The calls that had an earlier one to be held against."""
    found: list[FoundBreak]


def prefix_breaks(calls: Sequence[Call], catalog: Catalog) -> Breaks:
    """The calls are earliest first. Those with no whole request body are passed over."""
    worlds: dict[str, list[Rendered]] = defaultdict(list)
    for call in calls:
        if has_body(call):
            worlds[call.route.recording].append(render(call, catalog.rules(call.model, call.route)))
    breaks = Breaks([], [])
    for prompts in worlds.values():
        for after, link in zip(prompts, thread(prompts), strict=True):
            if link.previous is None:
                continue
            before = prompts[link.previous]
            breaks.compared.append(after.call)
            for edit in _counted(link, before, after):
                found = describe(edit, before, after)
                example = found.cause, found.path, found.was, found.now
                title, fix = words(edit, before, found.path)
                breaks.found.append(FoundBreak(after.call, before.call, *example, title, fix))
    return breaks


def _counted(link: Link, before: Rendered, after: Rendered) -> list[Edit]:
    """The first edit of each kind. Two calls cannot tell a rare cut from a sliding window."""
    if after.call.clues.compacted or (link.compacted and summarises(link.edits)):
        return []
    firsts = {kind_of(edit): edit for edit in reversed(link.edits) if edit.old < before.marked}
    return sorted(firsts.values(), key=lambda edit: edit.old)
