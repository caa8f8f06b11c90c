"""Name each difference between two prompts by its cause."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from coldspot.compare.align import Run, align, common_head
from coldspot.compare.rendering import Rendered, size_of
from coldspot.compare.text import change, same_json
from coldspot.model.calls import Block

_PAIRING_REACH = 4
_SHORTEST_REMINDER = 12
"""Characters. A shorter cut is a number that lost a digit."""


class Edit(Struct, eq=False, gc=False):
    """`removed` blocks from `old` on, in the earlier prompt, gave way to `added` from `new` on."""

    cause: str
    place: str
    """A setting's name, "tools", "system", "ids", or the kind of message block."""
    old: int
    new: int
    removed: int = 1
    added: int = 1
    changed: int = 0
    """Characters that differ."""
    behind: int = 0
    """Characters that repeat in the same block, after them."""
    alike: bool = False
    """The new block is recognisably a version of the old one."""


class Difference(Struct, eq=False, gc=False):
    shared: int
    """The length of the common prefix."""
    continues: bool
    """The later prompt takes up the earlier one's conversation, and adds to it."""
    edits: Sequence[Edit] = ()
    """In the order of the prompt. Another question, or another turn after a rewind, is none."""
    runs: Sequence[Run] = ()
    """Where the system prompt and the messages agree. Empty if the earlier is a whole prefix."""
    parting: Edit | None = None
    """Where a sibling or a rewind goes its own way."""


def difference(before: Rendered, after: Rendered) -> Difference:
    old, new = before.blocks, after.blocks
    shared = common_head(old, new)
    if shared == len(old):
        return Difference(shared, continues=len(new) > shared)
    edits = [*_settings(before, after), *_tools(before, after)]
    runs = _aligned(old, new, before.system + 1, before.messages, after.system + 1, after.messages)
    for gap in _gaps(runs):
        edits += _within_turns(old, new, *gap, "system")

    # The new turn is cut off first, or a reminder that moved there would drag the rest along.
    reply = last_reply(after)
    fresh = reply < len(new) and new.count(new[reply]) > old.count(new[reply])
    stop = reply if fresh else len(new)
    history = _aligned(old, new, before.messages + 1, len(old), after.messages + 1, stop)
    same = any(run.length for run in history)
    parting = None
    for gone, come in _gaps(history):
        found = _in_history(old, new, gone, come, last=gone.stop == len(old))
        same = same or any(edit.alike for edit in found)
        if gone.stop == len(old) and not _rewrites_end(before, gone, found, fresh):
            parting, found = found[0], [edit for edit in found if edit.cause == "keys_reordered"]
        edits += found
    matched = max((run.new + run.length for run in history if run.length), default=stop)
    grows = fresh or any(block.role == "assistant" for block in new[matched:])
    edits.sort(key=lambda edit: edit.old)
    return Difference(shared, same and grows and not parting, edits, runs + history, parting)


def last_reply(prompt: Rendered, end: int | None = None) -> int:
    """Where the last assistant turn before `end` begins; the prompt's length if there is none."""
    blocks = prompt.blocks
    place = _before_prefill(blocks) if end is None else end
    while place > prompt.messages and blocks[place - 1].role != "assistant":
        place -= 1
    while blocks[place - 1].role == "assistant":
        place -= 1
    return place if place > prompt.messages else len(blocks)


def _before_prefill(blocks: Sequence[Block]) -> int:
    return len(blocks) - (blocks[-1].role == "assistant" and blocks[-1].kind == "text")


def _settings(before: Rendered, after: Rendered) -> Iterator[Edit]:
    if before.settings is not after.settings:
        # Two models key their caches on different settings, so only the model can be compared.
        same_rules = before.rules.settings == after.rules.settings
        for name in {**before.settings, **after.settings} if same_rules else ("model", "scope"):
            was, now = before.settings.get(name), after.settings.get(name)
            if (was and was.value) != (now and now.value):
                yield Edit("setting_changed", name, before.gate(name), after.gate(name))


def _tools(before: Rendered, after: Rendered) -> Iterator[Edit]:
    old, new = before.blocks, after.blocks
    if old[1 : before.system] == new[1 : after.system]:
        return
    was = {name_of(old[i]): i for i in range(1, before.system)}
    now = {name_of(new[j]): j for j in range(1, after.system)}
    changes = [Edit("", "", i, i, added=0, changed=old[i].size) for i in _only(was, now)]
    changes += [Edit("", "", j, j, removed=0, changed=new[j].size) for j in _only(now, was)]
    kept = [(i, now[name]) for name, i in was.items() if name in now]
    shuffled = []
    for i, j in kept:
        if same_json(old[i].text, new[j].text):
            shuffled.append(Edit("keys_reordered", "tools", i, j, alike=True))
        elif old[i] is not new[j]:
            changes.append(Edit("", "", i, j, changed=new[j].size))
    if changes:
        first = min(changes, key=lambda edit: edit.old)
        changed = sum(edit.changed for edit in changes)
        place = min(first.old, before.system)
        yield Edit("tools_changed", "tools", place, first.new, first.removed, first.added, changed)
    for (i, j), expected in zip(kept, sorted(j for _, j in kept), strict=True):
        if j != expected:
            yield Edit("tools_reordered", "tools", i, expected)
            break
    yield from shuffled


def name_of(tool: Block) -> str:
    return tool.tag or tool.text


def _only(these: dict[str, int], those: dict[str, int]) -> list[int]:
    return [place for name, place in these.items() if name not in those]


def _aligned(
    old: Sequence[Block], new: Sequence[Block], i: int, i_end: int, j: int, j_end: int
) -> list[Run]:
    return [Run(i + a, j + b, length) for a, b, length in align(old[i:i_end], new[j:j_end])]


def _gaps(runs: Sequence[Run]) -> Iterator[tuple[range, range]]:
    for run, following in pairwise(runs):
        gone = range(run.old + run.length, following.old)
        come = range(run.new + run.length, following.new)
        if gone or come:
            yield gone, come


def _in_history(
    old: Sequence[Block], new: Sequence[Block], gone: range, come: range, last: bool
) -> list[Edit]:
    if last and not gone:
        return []
    if _turns(old, gone) > _turns(new, come) and not last:
        cause = "history_edited" if come else "history_trimmed"
        size = sum(map(size_of, old[gone.start : gone.stop]))
        return [Edit(cause, "turns", gone.start, come.start, len(gone), len(come), size)]
    edits = _within_turns(old, new, gone, come, "")
    # What follows the earlier prompt's end is new, not inserted.
    return [edit for edit in edits if edit.old < len(old)]


def _turns(blocks: Sequence[Block], places: range) -> int:
    """How many assistant turns end here, and are not just parts of one that stays."""
    return sum(
        blocks[place].role == "assistant" != blocks[place + 1].role for place in places[:-1]
    ) + (len(places) > 1 and blocks[places[0]].role != "assistant" == blocks[places[-1]].role)


def _rewrites_end(before: Rendered, gone: range, edits: Sequence[Edit], fresh: bool) -> bool:
    """Whether the earlier prompt's last blocks were altered, rather than left for another path."""
    old = before.blocks
    if not edits:
        return True
    if not fresh:
        return False
    said = _before_prefill(old)
    spoken = [e for e in edits if e.removed and e.old < said and old[e.old].role == "assistant"]
    if any(not edit.alike and old[edit.old].kind != "thinking" for edit in spoken):
        return False
    answered = last_reply(before, gone.start) < len(old)
    return answered or all(edit.alike or not (edit.added and edit.removed) for edit in edits)


def _within_turns(
    old: Sequence[Block], new: Sequence[Block], gone: range, come: range, place: str
) -> list[Edit]:
    """Pair the blocks of a gap by role and kind. The rest were removed or inserted."""
    edits = []
    j = come.start
    for i in gone:
        reach = [
            k
            for k in range(j, min(j + _PAIRING_REACH, come.stop))
            if (new[k].role, new[k].kind) == (old[i].role, old[i].kind)
        ]
        # With blocks to spare on either side, the nearest is not always the counterpart.
        spare = (gone.stop - i) - (come.stop - j)
        pairs = [_replaced(old, new, i, k, place) for k in (reach if spare < 0 else reach[:1])]
        pair = next((edit for edit in pairs if edit.alike), pairs[0] if pairs else None)
        if pair and spare > 0 and not pair.alike and _replaced(old, new, i + 1, j, place).alike:
            pair = None
        if pair is None:
            cause = "volatile_text" if place else "block_removed"
            edits.append(Edit(cause, place or old[i].kind, i, j, added=0, changed=old[i].size))
            continue
        edits += _inserted(new, i, range(j, pair.new), place)
        if old[i] is not new[pair.new]:
            edits.append(pair)
        j = pair.new + 1
    return edits + _inserted(new, gone.stop, range(j, come.stop), place)


def _inserted(new: Sequence[Block], i: int, come: range, place: str) -> list[Edit]:
    return [
        Edit("volatile_text", place or "text", i, j, removed=0, changed=new[j].size) for j in come
    ]


def _replaced(old: Sequence[Block], new: Sequence[Block], i: int, j: int, place: str) -> Edit:
    was, now = old[i], new[j]
    if was.text == now.text:
        return Edit("volatile_text", "ids", i, j, alike=True)
    if same_json(was.text, now.text):
        return Edit("keys_reordered", place or "messages", i, j, alike=True)
    removed, added, behind = change(was.text, now.text)
    if was.kind == "media":
        removed, added, behind = was.size, now.size, 0
    minor = 2 * max(removed, added) <= max(len(was.text), len(now.text))
    cut = not added and removed >= _SHORTEST_REMINDER
    shortened = 5 * now.size < 4 * was.size or removed > 2 * added + _SHORTEST_REMINDER
    newest = all(block.role != "assistant" for block in old[i : i + 32])
    if place:
        cause = "volatile_text"
    elif cut and newest and (minor or was.kind == "text"):
        cause = "block_removed"
    elif cut or (shortened and (was.kind != "text" or was.role == "assistant")):
        cause = "history_edited"
    else:
        cause = "volatile_text" if minor or _leads(old, i) else "history_edited"
    if was.tag or now.tag:
        alike = was.tag == now.tag and was.kind != "thinking"
    else:
        alike = cut or 5 * max(removed, added) <= len(was.text) > (0 if place else 40)
    return Edit(cause, place or was.kind, i, j, 1, 1, max(removed, added), behind, alike)


def _leads(blocks: Sequence[Block], place: int) -> bool:
    """Whether this is context set before the first question, such as a status."""
    following = blocks[place + 1 : place + 2]
    first = blocks[place - 1].kind == "setting"
    return first and bool(following) and following[0].role == blocks[place].role == "user"
