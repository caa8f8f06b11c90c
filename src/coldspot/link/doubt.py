"""Tell the links that are certain from those that are only the best guess.

A fix may send again what the call before sent. If that call was another user's, it would leak.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence, Set

from coldspot.link.layout import Layout
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout
from coldspot.link.text import sentences
from coldspot.model.calls import Block, Blocks


def doubt_links(app: LooseApp) -> None:
    """A link is certain if the later call repeats something that no rival of the earlier had.

    Rivals are the earlier calls of that session with as many replies. Four users open with "Hi"
    and a note on their account, which their next calls leave out: all four links are in doubt.
    """
    steps = [step for step in app.steps if step.body]
    if not any(step.previous and loose_body(step).edits for step in steps):
        return
    forked = _forked_openings(steps)
    rivals: dict[Hashable, Rivals] = defaultdict(Rivals)
    rivals_of: dict[LooseStep | None, Rivals] = {}
    for step in steps:
        layout, body, before = loose_layout(step), loose_body(step), step.previous
        if before and before in rivals_of:
            earlier = loose_layout(before)
            # What looks like a rewind with edits may be another user, who has said the same so far.
            is_next = (body.continues or not body.edits) and earlier.blocks not in forked
            is_next = is_next and _user(step) == _user(before)
            body.is_certain = is_next and rivals_of[before].single_out(earlier, layout)
        replies = sum(each.role == "assistant" for each in layout.blocks)
        rivals_of[step] = rivals[_user(step), replies]
        rivals_of[step].add(layout)


class Rivals:
    """Distinct prompts, and how many of them hold each block and each sentence."""

    def __init__(self) -> None:
        self._prompts: set[Blocks] = set()
        self._holders: Counter[Hashable] = Counter()
        self._uncut: list[Layout] = []
        """Blocks mostly tell prompts apart, so these are cut into sentences only if they do not."""

    def add(self, layout: Layout) -> None:
        if layout.blocks not in self._prompts:
            self._prompts.add(layout.blocks)
            self._holders.update(_blocks(layout, len(layout.blocks)))
            self._uncut.append(layout)

    def single_out(self, earlier: Layout, later: Layout) -> bool:
        """Whether the later prompt repeats something that only the earlier of these holds."""
        if len(self._prompts) == 1 or self._holds_alone(_blocks, earlier, later):
            return True
        while self._uncut:
            layout = self._uncut.pop()
            self._holders.update(_sentences(layout, len(layout.blocks)))
        return self._holds_alone(_sentences, earlier, later)

    def _holds_alone(
        self, pieces: Callable[[Layout, int], Set[Hashable]], earlier: Layout, later: Layout
    ) -> bool:
        kept = pieces(later, later.last_reply()) & pieces(earlier, len(earlier.blocks))
        return 1 in map(self._holders.get, kept)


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


def _blocks(layout: Layout, end: int) -> set[Block]:
    """Those of the messages up to `end`."""
    return set(layout.blocks[layout.messages + 1 : end])


def _sentences(layout: Layout, end: int) -> set[str]:
    """Those of the last turn before `end`."""
    reply = layout.last_reply(end)
    turn = layout.blocks[reply if reply < end else layout.messages + 1 : end]
    return {each.strip() for block in turn for each in sentences(block.text)}
