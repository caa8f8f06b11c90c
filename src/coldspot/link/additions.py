"""Conversations that take no turns: each call holds the one before, with more put into it.

An agent may keep all that it has seen in one text, or its history between a fixed start and a
request that is new each time.
"""

from coldspot.link.align import common_head
from coldspot.link.edits import SHORTEST_RECOGNISED, Edit, How, What
from coldspot.link.layout import Layout
from coldspot.link.text import common_ends
from coldspot.model.calls import Blocks


def addition(before: Layout, after: Layout) -> list[Edit] | None:
    """The edits by which a prompt's messages grew where the two part. None if they did not.

    New blocks are no edit, since a marker before what follows them is all that they need. Nor is
    a longer text, for a cache that reads up to any token.
    """
    old, new = before.blocks, after.blocks
    at = common_head(old, new)
    if not before.messages < at < min(len(old), len(new)):
        return None
    if _has_new_turns(old[at:], new[at:]):
        return []
    was, now = old[at], new[at]
    if not (was.kind == now.kind == "text" and was.role == now.role != "assistant"):
        return None
    head, tail = common_ends(was.text, now.text)
    is_longer = head > SHORTEST_RECOGNISED and head + tail == len(was.text)
    if not is_longer or any(each.role == "assistant" for each in new[at:]):
        return None
    edit = Edit(What.TEXT, "text", at, at, 1, 1, now.size - was.size, tail, True, How.LONGER)
    return [edit] if after.rules.uses_markers else []


def _has_new_turns(old: Blocks, new: Blocks) -> bool:
    """Whether the later ending has more blocks, and more replies among them."""
    return len(new) > len(old) and _replies(new) > _replies(old)


def _replies(blocks: Blocks) -> int:
    return sum(each.role == "assistant" for each in blocks)
