"""Tell the links that are certain from those that are only the best guess.

A fix may send again what the call before sent. If that call was another user's, it would leak.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from coldspot.link.layout import Layout
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout
from coldspot.link.text import sentences
from coldspot.model.calls import Blocks


def doubt_links(app: LooseApp) -> None:
    """A link is certain if the later call repeats something that no rival of the earlier had.

    Rivals are the earlier calls of that session with as many replies. Four users open with "Hi"
    and a note on their account, which their next calls leave out: all four links are in doubt.
    """
    steps = [step for step in app.steps if step.body]
    if not any(step.previous and loose_body(step).edits for step in steps):
        return
    forked = _forked_openings(steps)
    prompts: dict[Hashable, set[Blocks]] = defaultdict(set)
    holders: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    rivalries: dict[LooseStep, Hashable] = {}
    for step in steps:
        layout, before = loose_layout(step), step.previous
        if before in rivalries:
            earlier, rivalry = loose_layout(before), rivalries[before]
            kept = _pieces(layout, layout.last_reply()) & _pieces(earlier, len(earlier.blocks))
            is_unique = len(prompts[rivalry]) == 1 or 1 in map(holders[rivalry].get, kept)
            is_one_user = _user(step) == _user(before)
            body = loose_body(step)
            # What looks like a rewind with edits may be another user, who has said the same so far.
            is_next = (body.continues or not body.edits) and earlier.blocks not in forked
            body.is_certain = is_unique and is_one_user and is_next
        replies = sum(each.role == "assistant" for each in layout.blocks)
        rivalry = rivalries[step] = _user(step), replies
        if layout.blocks not in prompts[rivalry]:
            prompts[rivalry].add(layout.blocks)
            holders[rivalry].update(_pieces(layout, len(layout.blocks)))


def _user(step: LooseStep) -> Hashable:
    return step.call.session, step.call.labels.get("user")


def _forked_openings(steps: Sequence[LooseStep]) -> set[Blocks]:
    """Those that go on in more ways than they were sent, so that the log lacks somebody's."""
    times_sent = Counter(loose_layout(step).blocks for step in steps if not step.previous)
    ways: dict[Blocks, set[Blocks]] = defaultdict(set)
    for step in steps:
        if step.previous and step.previous.body and not step.previous.previous:
            layout = loose_layout(step)
            ways[loose_layout(step.previous).blocks].add(layout.blocks[layout.last_reply() :])
    return {opening for opening, own in ways.items() if len(own) > times_sent[opening]}


def _pieces(layout: Layout, end: int) -> set[Hashable]:
    """The blocks of the messages up to `end`, and the sentences of the last turn there."""
    history = layout.blocks[layout.messages + 1 : end]
    reply = layout.last_reply(end)
    turn = layout.blocks[reply:end] if reply < end else history
    return {*history, *(each.strip() for block in turn for each in sentences(block.text))}
