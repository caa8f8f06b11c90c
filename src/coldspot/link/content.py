"""Link the steps that have bodies, by what their prompts share."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from coldspot.link.additions import addition
from coldspot.link.align import Run, common_head
from coldspot.link.blame import blame, is_other_job
from coldspot.link.counts import owner_labels
from coldspot.link.difference import Difference, difference
from coldspot.link.edits import Edit
from coldspot.link.index import PromptIndex
from coldspot.link.layout import Layout
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout
from coldspot.model.columns import Rows

SHRUNK = 0.9
"""A prompt that repeats another whole cannot have less than this share of its tokens."""


def link_by_content(steps: Sequence[LooseStep], count: int) -> Rows:
    """For each of `count` steps, the position of the one that its body continues."""
    bodies, previous = [step for step in steps if step.body], np.full(count, -1)
    _link(bodies)
    for step in bodies:
        if step.previous:
            previous[step.position] = step.previous.position
    return previous


def _link(steps: Sequence[LooseStep]) -> None:
    indexes: dict[Hashable, PromptIndex] = defaultdict(PromptIndex)
    openings: dict[int, Layout] = {}
    latest: dict[int, LooseStep] = {}
    grown: dict[LooseStep, Sequence[Edit]] = {}
    for step in steps:
        call = step.call
        step.conversation = step.number
        closest = indexes[call.route.recording, owner_labels(call.labels)].add(step)
        if closest:
            found = _compare(step, closest)
            conversation = closest.conversation
            # An opening that was answered since is the start of many, not a turn to return to.
            is_open = closest.previous is not None or latest[conversation] is closest
            if found.continues or (is_open and _returns(found, step, openings[conversation])):
                step.previous, step.conversation = closest, conversation
            if not found.continues:
                _link_additions(step, closest, grown)
        if step.previous is None:
            openings[step.number] = loose_layout(step)
        latest[step.conversation] = step


def _link_additions(
    step: LooseStep, closest: LooseStep, grown: dict[LooseStep, Sequence[Edit]]
) -> None:
    """Link calls that have each grown from the one before. Once is a second try, or chance."""
    before, after = loose_layout(closest), loose_layout(step)
    is_one_text = len(after.blocks) == len(before.blocks)
    # Where much repeats behind a text's addition, that is the fault, and it has its edit already.
    if (is_one_text and loose_body(step).edits) or (edits := addition(before, after)) is None:
        return
    grown[step] = edits
    # What the earlier call added must be kept. Siblings part at one place, again and again.
    if closest not in grown or not (is_one_text or _shared(step) > _shared(closest)):
        return
    for each in (closest, step):
        body = loose_body(each)
        assert body.closest
        body.continues, body.edits, body.runs = True, grown[each], [Run(0, 0, _shared(each))]
        each.previous, each.conversation = body.closest, body.closest.conversation


def _shared(step: LooseStep) -> int:
    return common_head(loose_layout(loose_body(step).closest).blocks, loose_layout(step).blocks)


def compare_within(app: LooseApp) -> None:
    """Hold each opening against a call of its own app, whatever came in between."""
    openings: dict[str, LooseStep] = {}
    for step in app.steps:
        if step.body is None or step.previous:
            continue
        recording, closest = step.call.route.recording, step.body.closest
        if closest is None or closest.app is not app.app:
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
    has_shrunk = 0 < step.size < SHRUNK * closest.size
    if repeats_whole and has_shrunk and earlier.layout.rules.uses_markers:
        earlier.usage = None  # It adds up several passes.
    return found


def _returns(found: Difference, step: LooseStep, opening: Layout) -> bool:
    """Whether a call is a retry, or a rewind to a turn of the conversation with this opening."""
    before, after = loose_layout(loose_body(step).closest), loose_layout(step)
    if found.parting is None:
        has_reply = after.last_reply() < len(after.blocks)
        return has_reply and len(before.blocks) == len(after.blocks)
    return found.parting.old - before.messages > len(opening.blocks) - opening.messages
