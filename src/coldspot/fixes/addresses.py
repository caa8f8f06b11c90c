"""A block's address names its place in words that hold for every request of an app."""

import re
from collections import Counter
from collections.abc import Iterator

from coldspot.fixes.draft import Draft

_NAME = re.compile(r'\{"name":"([^"]*)"')


def addresses(draft: Draft, section: str) -> Iterator[tuple[int, str]]:
    """The index and the address of each block of a section.

    "tool search", "system 0", "opening 1", "call search", "result search", and "user text 0" for
    the first text of any later turn of the user's.
    """
    blocks, indices, opening = draft.blocks, draft.section(section), draft.section("opening")
    names: dict[str, str] = {}
    in_turn: Counter[str] = Counter()
    for at in indices:
        block = blocks[at]
        if at > indices.start and block.role != blocks[at - 1].role:
            in_turn.clear()
        if section == "tools":
            yield at, f"tool {block.tag}"
        elif section == "system" or at in opening:
            yield at, f"{'system' if section == 'system' else 'opening'} {at - indices.start}"
        elif block.kind == "tool_use":
            names[block.tag] = name[1] if (name := _NAME.match(block.text)) else ""
            yield at, f"call {names[block.tag]}"
        elif block.kind == "tool_result":
            yield at, f"result {names.get(block.tag, '')}"
        else:
            yield at, f"{block.role} {block.kind} {in_turn[block.kind]}"
            in_turn[block.kind] += 1
