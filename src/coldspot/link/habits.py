"""What no two calls can tell alone: whether a difference is a habit of the app."""

from collections import Counter
from collections.abc import Sequence

from coldspot.link.blame import cuts_history
from coldspot.link.edits import Edit, What
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout
from coldspot.link.tallies import Tallies, Tally
from coldspot.link.variants import forgive_variants
from coldspot.model.calls import Block

FEWEST_ALIKE = 3
"""Openings that must differ in one way before that is taken for the client's doing."""
CALLS_PER_COMPACTION = 6
"""A compaction is occasional if it comes less often than once in this many calls."""

Way = tuple[str, What, str]
"""In which calls differ: their recording, and the kind and the subject of an edit."""


def settle_habits(app: LooseApp, tallies: Tallies) -> None:
    """Take the edits that are occasional, or meant, off the app's steps."""
    edited = [step for step in app.steps if step.body and step.body.edits]
    calls = Counter(step.conversation for step in app.steps)
    cuts = Counter(step.conversation for step in edited if cuts_history(loose_body(step).edits))
    habits = _habits(app, [step for step in edited if not loose_body(step).continues], tallies)

    for step in edited:
        body, times = loose_body(step), cuts[step.conversation]
        if app.app.sampled:  # The calls that the log lacks may have come between any two cuts.
            body.compacted = body.continues and cuts_history(body.edits)
        elif is_cut_often(times, calls[step.conversation]):
            body.compacted = False
        if not body.continues:
            body.edits = [e for e in body.edits if _is_certain(e) or _way(step, e) in habits]
    forgive_variants(app, tallies)
    _find_statuses(edited)


def is_cut_often(cuts: int, calls: int) -> bool:
    """Whether a history is cut too often to pass for compaction.

    Two cuts in 12 calls are too many. Two in 13 are not.
    """
    return cuts > 1 and calls <= cuts * CALLS_PER_COMPACTION


def _habits(app: LooseApp, openings: Sequence[LooseStep], tallies: Tallies) -> set[Way]:
    """The ways in which enough of these differ from an earlier call, where that is in doubt."""
    times, in_doubt = Counter[Way](), set[Way]()
    for step in openings:
        edits = loose_body(step).edits
        times.update({_way(step, edit) for edit in edits if not step.is_neighbour})
        in_doubt.update(_way(step, edit) for edit in edits if not _is_certain(edit))
    is_often = {
        way: tallies.count(_is_often, Tally(times=times[way]), app.app, way)
        for way in times.keys() | in_doubt
    }
    return {way for way in in_doubt if is_often[way]()}


def _is_certain(edit: Edit) -> bool:
    """Whether it is a fault even between two conversations that alone differ so."""
    return edit.alike or edit.what is What.TOOL_ORDER


def _is_often(tally: Tally) -> bool:
    return tally["times"] >= FEWEST_ALIKE


def _way(step: LooseStep, edit: Edit) -> Way:
    return step.call.route.recording, edit.what, edit.subject


def _find_statuses(steps: Sequence[LooseStep]) -> None:
    """Take a block that is replaced, and its replacement too, for text that changes.

    History is rewritten once. "3 files changed", then "4", then "5", is a status.
    """
    put_in: dict[tuple[int, Block], Edit] = {}
    for step in steps:
        body = loose_body(step)
        for edit in body.edits:
            if edit.what is What.REWRITTEN and edit.subject == "text":
                put_in[step.conversation, body.layout.blocks[edit.new]] = edit
                was = loose_layout(body.closest).blocks[edit.old]
                if earlier := put_in.get((step.conversation, was)):
                    earlier.what = edit.what = What.TEXT
