"""Tell a client's faults from the differences that any healthy traffic has."""

from collections import Counter
from collections.abc import Sequence

from coldspot.compare import by_provider
from coldspot.compare.align import common_head
from coldspot.compare.edits import Difference, Edit, last_reply
from coldspot.compare.rendering import Rendered, size_of
from coldspot.compare.text import STAMP
from coldspot.threads.link import Link

_MATERIAL = 1000
"""Characters that must repeat behind a difference, where that is the only sign of a fault."""
_HABIT = 3
_RARE = 6
"""A compaction is occasional if it comes less often than once in this many calls."""
_HISTORY = ("history_edited", "history_trimmed")


def is_other_job(found: Difference) -> bool:
    """Another model with another brief, such as one that writes a title for the conversation."""
    places = {edit.place for edit in found.edits if not edit.alike}
    return "model" in places and bool(places & {"tools", "system"})


def blame(link: Link, found: Difference, before: Rendered, after: Rendered) -> None:
    """Give a link the edits that count."""
    link.excused = after.call.clues.compacted
    parting = found.parting
    # Siblings part at a block, unless most of that block repeats behind what differs.
    if parting and parting.cause == "volatile_text" and _counts(parting, parting.behind, True):
        found.edits, parting = [*found.edits, parting], None
    if not found.edits:
        return
    edits = [edit for edit in found.edits if not by_provider(edit, before)]
    link.excused |= len(edits) < len(found.edits)
    if before.rules.cache != after.rules.cache:
        link.excused, edits = True, []
    elif not found.continues:
        edits = _between_siblings(edits, parting, before, after)
    elif any(edit.cause == "tools_changed" for edit in edits):
        # Another agent takes the conversation over. Its brief comes with its tools.
        for edit in edits:
            if edit.place == "system" and not edit.alike:
                edit.cause = "tools_changed"

    # Behind the last marker and the last reply, a change matters only if much repeats there.
    settled = before.marked
    if found.continues and (reply := last_reply(before)) < len(before.blocks):
        settled = max(settled, reply)
    if unmarked := [edit for edit in edits if edit.old >= settled]:
        tail = sum(map(size_of, before.blocks[before.marked :]))
        changed = sum(edit.changed for edit in unmarked)
        if tail - changed < max(changed, _MATERIAL) or not found.continues:
            edits = [edit for edit in edits if edit.old < settled]
    link.edits = edits
    link.compacted = found.continues and _compacts(edits, before, after)


def _between_siblings(
    edits: Sequence[Edit], parting: Edit | None, before: Rendered, after: Rendered
) -> list[Edit]:
    """Siblings are meant to differ. An edit counts only if more repeats behind it than changed."""
    old, new = before.blocks, after.blocks

    def head(edit: Edit | None) -> int:
        if edit is None or not (edit.added and edit.removed):
            return 0
        return common_head(old[edit.old].text, new[edit.new].text)

    kept: list[Edit] = []
    limit = parted = parting.old if parting else len(old)
    behind = head(parting)
    for edit in reversed(edits):
        behind += sum(map(size_of, old[edit.old + edit.removed : limit]))
        limit = edit.old
        if _counts(edit, behind + edit.behind, same_brief=parted > before.messages):
            kept.append(edit)
            behind += max(0, old[edit.old].size - edit.changed) * edit.removed
        else:
            kept, behind, parted = [], head(edit), edit.old
    asked = sum(map(size_of, old[before.messages : parted]))
    for edit in kept:
        if edit.cause in ("tools_changed", "setting_changed"):
            edit.alike = asked >= _MATERIAL or parted == len(old)
    return kept[::-1]


def _counts(edit: Edit, behind: int, same_brief: bool) -> bool:
    if edit.cause in ("tools_reordered", "keys_reordered"):
        return True
    if edit.cause in ("tools_changed", "setting_changed"):
        return same_brief and behind > 2 * edit.changed and edit.place not in ("model", "scope")
    if edit.place == "system" and edit.alike and edit.changed <= STAMP:
        return True
    return edit.cause == "volatile_text" and behind > max(edit.changed, _MATERIAL)


def _compacts(edits: Sequence[Edit], before: Rendered, after: Rendered) -> bool:
    if not any(edit.cause in _HISTORY for edit in edits):
        return False
    was = sum(map(size_of, before.blocks[before.messages :]))
    now = sum(map(size_of, after.blocks[after.messages : last_reply(after)]))
    return 3 * now <= 2 * was or summarises(edits)


def summarises(edits: Sequence[Edit]) -> bool:
    return any(edit.place == "turns" and edit.added for edit in edits)


def excuse_rare(links: Sequence[Link], prompts: Sequence[Rendered]) -> None:
    """Settle what no two calls can tell alone: whether a difference is a habit."""
    calls = Counter(link.conversation for link in links)
    cuts = Counter(
        link.conversation for link in links if any(e.cause in _HISTORY for e in link.edits)
    )
    habits = Counter(
        kind
        for link in links
        if not link.continues
        for kind in {(edit.cause, edit.place) for edit in link.edits}
    )
    replacing = {}
    for link, prompt in zip(links, prompts, strict=True):
        if not link.edits or link.previous is None:
            continue
        times = cuts[link.conversation]
        link.compacted &= times < 2 or times * _RARE < calls[link.conversation]
        if not link.continues:
            link.edits = [
                edit
                for edit in link.edits
                if edit.alike
                or edit.cause == "tools_reordered"
                or habits[edit.cause, edit.place] >= _HABIT
            ]
        # History is edited once. A block that is replaced, and its replacement too, is a status.
        for edit in link.edits:
            if edit.cause == "history_edited" and edit.place == "text":
                replacing[link.conversation, prompt.blocks[edit.new]] = edit
                was = prompts[link.previous].blocks[edit.old]
                if earlier := replacing.get((link.conversation, was)):
                    earlier.cause = edit.cause = "volatile_text"
