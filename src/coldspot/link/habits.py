"""What no two calls can tell alone: whether a difference is a habit of the app."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from coldspot.link.blame import cuts_history
from coldspot.link.edits import Edit, How
from coldspot.link.heads import head_of
from coldspot.link.steps import App, Step, body_of, layout_of
from coldspot.model.calls import Block

HABIT = 3
"""Openings that must differ in one way before that is taken for the client's doing."""
RARE = 6
"""A compaction is occasional if it comes less often than once in this many calls."""
MOST_VARIANTS = 4
"""Of one prompt in a day. Each costs a cold start, so more add up."""
_DAY = 86_400


def settle_habits(app: App) -> None:
    """Take the edits that are occasional, or meant, off the app's steps."""
    edited = [step for step in app.steps if step.body and step.body.edits]
    if not edited:
        return
    calls = Counter(step.conversation for step in app.steps)
    cuts = Counter(step.conversation for step in edited if cuts_history(body_of(step).edits))
    habits: Counter[tuple[str, str, str]] = Counter()
    for step in edited:
        if not body_of(step).continues:
            habits.update({_habit(step, edit) for edit in body_of(step).edits})

    for step in edited:
        body, times = body_of(step), cuts[step.conversation]
        if app.sampled:  # The calls that the log lacks may have come between any two cuts.
            body.compacted = body.continues and cuts_history(body.edits)
        elif times > 1 and times * RARE >= calls[step.conversation]:
            body.compacted = False
        if not body.continues:
            body.edits = [
                edit
                for edit in body.edits
                if edit.alike
                or edit.cause == "tools_reordered"
                or habits[_habit(step, edit)] >= HABIT
            ]
    _forgive_variants(app, edited)
    _find_statuses(edited)


def _habit(step: Step, edit: Edit) -> tuple[str, str, str]:
    return step.call.route.recording, edit.cause, edit.subject


def _forgive_variants(app: App, edited: Sequence[Step]) -> None:
    """An A/B test costs one cold start for each variant, and a date one for each day."""
    alike: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in edited:
        for kind in {(edit.cause, edit.subject) for edit in body_of(step).edits if _is_meant(edit)}:
            alike[kind].append(step)
    for kind, steps in alike.items():
        if any(step.previous or step.time is None for step in steps):
            continue
        if _come_daily(steps) or _recur(steps, app):
            for body in map(body_of, steps):
                body.edits = [edit for edit in body.edits if (edit.cause, edit.subject) != kind]


def _is_meant(edit: Edit) -> bool:
    """Nobody means to send the same content in another order or spelling."""
    return edit.how is How.OTHER and edit.cause != "tools_reordered"


def _come_daily(steps: Sequence[Step]) -> bool:
    """Whether each is the first of its day to differ from a call of an earlier day."""
    for step in steps:
        closest = body_of(step).closest
        if not (closest and closest.time and step.time):
            return False
        if closest.time // _DAY == step.time // _DAY and len(steps) == 1:
            return False
    times = [step.time or 0 for step in steps]
    return all(later - earlier >= _DAY / 2 for earlier, later in pairwise(times))


def _recur(steps: Sequence[Step], app: App) -> bool:
    """Whether these open a few variants of the prompt, each used by several conversations."""
    days = len({step.time // _DAY for step in steps if step.time})
    if len(steps) > MOST_VARIANTS * days:
        return False
    users = Counter(head_of(s.body.layout) for s in app.steps if s.body and not s.previous)
    variants = {head_of(layout_of(each)) for s in steps for each in (s, body_of(s).closest)}
    return len(variants) > len(steps) and all(users[head] > 1 for head in variants)


def _find_statuses(steps: Sequence[Step]) -> None:
    """History is edited once. A block that is replaced, and its replacement too, is a status."""
    put_in: dict[tuple[int, Block], Edit] = {}
    for step in steps:
        body = body_of(step)
        for edit in body.edits:
            if edit.cause == "history_edited" and edit.subject == "text":
                put_in[step.conversation, body.layout.blocks[edit.new]] = edit
                was = layout_of(body.closest).blocks[edit.old]
                if earlier := put_in.get((step.conversation, was)):
                    earlier.cause = edit.cause = "volatile_text"
