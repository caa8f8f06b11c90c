"""Link the steps that have bodies, by what their prompts share."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from coldspot.link.blame import blame, is_other_job
from coldspot.link.counts import OWNER_LABELS
from coldspot.link.difference import Difference, difference
from coldspot.link.index import Index
from coldspot.link.layout import Layout
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout

SHRUNK = 0.9
"""A prompt that repeats another whole cannot have less than this share of its tokens."""


def link_by_content(steps: Sequence[LooseStep]) -> None:
    """The steps have bodies, and are earliest first."""
    indexes: dict[Hashable, Index] = defaultdict(Index)
    openings: dict[int, Layout] = {}
    latest: dict[int, LooseStep] = {}
    for step in steps:
        call = step.call
        step.conversation = step.number
        closest = indexes[call.route.recording, *map(call.labels.get, OWNER_LABELS)].add(step)
        if closest:
            found = _compare(step, closest)
            conversation = closest.conversation
            # An opening that was answered since is the start of many, not a turn to return to.
            is_open = closest.previous is not None or latest[conversation] is closest
            if found.continues or (is_open and _returns(found, step, openings[conversation])):
                step.previous, step.conversation = closest, conversation
        if step.previous is None:
            openings[step.number] = loose_layout(step)
        latest[step.conversation] = step


def compare_within(app: LooseApp) -> None:
    """Hold each opening against a call of its own app, whatever came in between."""
    openings: dict[str, LooseStep] = {}
    for step in app.steps:
        if step.body is None or step.previous:
            continue
        recording, closest = step.call.route.recording, step.body.closest
        if closest is None or closest.app is not app:
            step.body.edits = ()
            if sibling := openings.get(recording):
                _compare(step, sibling)
                step.body.continues = False
        openings[recording] = step


def _compare(step: LooseStep, closest: LooseStep) -> Difference:
    body, earlier = loose_body(step), loose_body(closest)
    found = difference(earlier.layout, body.layout)
    if found.continues and is_other_job(found):
        found.continues, found.edits = False, ()
    body.closest, body.continues, body.runs = closest, found.continues, found.runs
    blame(body, found, earlier.layout)

    repeats_whole = found.continues and not (found.runs or body.excused)
    if repeats_whole and 0 < step.size < SHRUNK * closest.size and closest.rules.uses_markers:
        earlier.usage = None  # It adds up several passes.
    return found


def _returns(found: Difference, step: LooseStep, opening: Layout) -> bool:
    """Whether a call is a retry, or a rewind to a turn of the conversation with this opening."""
    before, after = loose_layout(loose_body(step).closest), loose_layout(step)
    if found.parting is None:
        has_reply = after.last_reply() < len(after.blocks)
        return has_reply and len(before.blocks) == len(after.blocks)
    return found.parting.old - before.messages > len(opening.blocks) - opening.messages
