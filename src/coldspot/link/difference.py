"""How one prompt stands to an earlier one: what they share, and each edit in between."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from coldspot.link.align import Run, align, common_head
from coldspot.link.edits import BlockPairs, Edit, How, What, has_same_keys, how_it_differs
from coldspot.link.layout import Layout, size_of
from coldspot.model.calls import Block, Blocks

MOST_SHUFFLED = 64
"""Bounds the work: the blocks that are searched for another order of the same ones."""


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


def difference(before: Layout, after: Layout) -> Difference:
    old = before.blocks
    shared = common_head(old, after.blocks)
    if shared == len(old):
        return Difference(shared, continues=len(after.blocks) > shared)
    new, shuffles = _unshuffled(before, after)
    edits = [*_settings(before, after), *_tools(before, after), *shuffles]

    old_system = range(before.system + 1, before.messages)
    runs = _aligned(old, new, old_system, range(after.system + 1, after.messages))
    for gone, come in _gaps(runs):
        edits += BlockPairs(old, new, in_system=True).edits(gone, come)

    # The new turn is cut off first, or a reminder that moved there would drag the rest along.
    reply = after.last_reply()
    has_new_reply = reply < len(new) and new.count(new[reply]) > old.count(new[reply])
    stop = reply if has_new_reply else len(new)
    old_history = range(before.messages + 1, len(old))
    history = _aligned(old, new, old_history, range(after.messages + 1, stop))
    is_same_history = any(run.length for run in history)
    parting = None
    for gone, come in _gaps(history):
        found = _in_history(BlockPairs(old, new), gone, come)
        is_same_history = is_same_history or any(edit.alike for edit in found)
        if gone.stop == len(old) and not _rewrites_end(before, gone, found, has_new_reply):
            parting = found[0]
            found = [edit for edit in found if edit.what is What.KEY_ORDER]
        edits += found

    matched = max((run.new + run.length for run in history if run.length), default=stop)
    grows = has_new_reply or any(each.role == "assistant" for each in new[matched:])
    edits.sort(key=lambda edit: edit.old)
    continues = is_same_history and grows and not parting
    return Difference(shared, continues, edits, runs + history, parting)


def name_of(tool: Block) -> str:
    return tool.tag or tool.text


def _settings(before: Layout, after: Layout) -> Iterator[Edit]:
    if before.settings is after.settings:
        return
    names = {**before.settings, **after.settings}
    # Two models key their caches on different settings, so only the model can be compared.
    for name in names if before.rules.settings == after.rules.settings else ("model", "scope"):
        if before.settings.get(name) != after.settings.get(name):
            yield Edit(What.SETTING, name, before.section_of(name), after.section_of(name))


def _tools(before: Layout, after: Layout) -> Iterator[Edit]:
    if before.tools == after.tools:
        return
    old, new = before.blocks, after.blocks
    was = {name_of(old[place]): place for place in range(1, before.system)}
    now = {name_of(new[place]): place for place in range(1, after.system)}
    kept = [(place, now[name]) for name, place in was.items() if name in now]

    changes, respelt = [], []
    for name in was.keys() ^ now.keys():
        place = was.get(name) or now[name]
        size = (old if name in was else new)[place].size
        changes.append(Edit(What.TOOLS, "tools", place, place, name in was, name in now, size))
    for i, j in kept:
        if old[i] is new[j]:
            continue
        how = how_it_differs(old[i], new[j])
        if how is How.JSON and has_same_keys(old[i], new[j]):
            respelt.append(Edit(What.KEY_ORDER, "tools", i, j, alike=True, how=how))
        elif how is not How.OTHER:
            respelt.append(Edit(What.TOOLS, "tools", i, j, alike=True, how=how))
        else:
            changes.append(Edit(What.TOOLS, "tools", i, j, changed=new[j].size))
    if changes:
        first = min(changes, key=lambda edit: (edit.old, edit.added))
        first.changed = sum(edit.changed for edit in changes)
        first.added = any(edit.added and edit.new == first.new for edit in changes)
        first.old = min(first.old, before.system)
        yield first
    for (i, j), expected in zip(kept, sorted(j for _, j in kept), strict=True):
        if j != expected:
            yield Edit(What.TOOL_ORDER, "tools", i, expected)
            break
    yield from respelt


def _unshuffled(before: Layout, after: Layout) -> tuple[Blocks, list[Edit]]:
    """The later prompt with shuffled blocks back in their order, and an edit for each shuffle."""
    old, new, edits = before.blocks, after.blocks, []
    sections = [
        (before.system, after.system, before.messages),
        (before.messages, after.messages, len(old)),
    ]
    for i, j, end in sections:
        i, j = i + 1, j + 1
        while True:
            same = common_head(old, new, i, j)
            i, j = i + same, j + same
            stop = min(end, i + MOST_SHUFFLED)
            length = _shuffle_length(old[i:stop], new[j : j + MOST_SHUFFLED])
            if not length:
                break
            subject = "system" if i < before.messages else old[i].kind
            size = sum(map(size_of, old[i : i + length]))
            edit = Edit(What.TEXT, subject, i, j, length, length, 0, size, True, How.BLOCKS)
            edits.append(edit)
            new = new[:j] + old[i : i + length] + new[j + length :]
    return new, edits


def _shuffle_length(old: Blocks, new: Blocks) -> int:
    """The length of the shortest start that has the same blocks on both sides."""
    if not (old and new and new[0] in old):
        return 0
    surplus = Counter[Block]()
    for length, (was, now) in enumerate(zip(old, new, strict=False), 1):
        surplus[was] += 1
        surplus[now] -= 1
        if not any(surplus.values()):
            return length
    return 0


def _aligned(old: Blocks, new: Blocks, these: range, those: range) -> list[Run]:
    runs = align(old[these.start : these.stop], new[those.start : those.stop])
    return [Run(these.start + run.old, those.start + run.new, run.length) for run in runs]


def _gaps(runs: Sequence[Run]) -> Iterator[tuple[range, range]]:
    for run, following in pairwise(runs):
        gone = range(run.old + run.length, following.old)
        come = range(run.new + run.length, following.new)
        if gone or come:
            yield gone, come


def _in_history(pair: BlockPairs, gone: range, come: range) -> list[Edit]:
    is_last = gone.stop == len(pair.old)
    if is_last and not gone:
        return []
    if not is_last and _turns(pair.old, gone) > _turns(pair.new, come):
        what = What.REWRITTEN if come else What.TRIMMED
        size = sum(map(size_of, pair.old[gone.start : gone.stop]))
        return [Edit(what, "turns", gone.start, come.start, len(gone), len(come), size)]
    # What follows the earlier prompt's end is new, not inserted.
    return [edit for edit in pair.edits(gone, come) if edit.old < len(pair.old)]


def _turns(blocks: Sequence[Block], places: range) -> int:
    """How many assistant turns end here, and are not just parts of one that stays."""
    replies = [blocks[place].role == "assistant" for place in places]
    ended = sum(is_reply and not following for is_reply, following in pairwise(replies))
    ends_in_a_reply = len(replies) > 1 and replies[-1] and not replies[0]
    return ended + ends_in_a_reply


def _rewrites_end(before: Layout, gone: range, edits: Sequence[Edit], has_new_reply: bool) -> bool:
    """Whether the earlier prompt's last blocks were altered, rather than left for another path."""
    if not edits:
        return True
    if not has_new_reply:
        return False
    for edit in edits:
        was = before.blocks[edit.old]
        was_said = edit.removed and was.role == "assistant" and edit.old < before.before_prefill()
        if was_said and not edit.alike and was.kind != "thinking":
            return False
    if before.last_reply(gone.start) < len(before.blocks):
        return True
    return all(edit.alike or not (edit.added and edit.removed) for edit in edits)
